"""Fit a month's model so that the open commitments hold, and save it as candidate.joblib."""

import argparse

import joblib

import applications
import policy
from cfguard import Ledger

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("month", type=int, choices=applications.MONTHS)
arguments = parser.parse_args()
month = arguments.month

X, y = applications.read(arguments.csv)
X_train, y_train = applications.training(X, y, month)
X_recent, y_recent = applications.recent(X, y, month)

# Only the first month may create the ledger. Later, a missing one must stop the job.
ledger = Ledger.create("commitments.db", exist_ok=True) if month == 1 else Ledger("commitments.db")
model = policy.build(ledger).fit(
    X_train,
    y_train,
    holdout=(X_recent, y_recent),
    # A Pipeline hands these to the booster as they are, so they must be its features already.
    booster__eval_X=policy.features(X_recent),
    booster__eval_y=y_recent,
)
joblib.dump(model, "candidate.joblib")
print(model.levers_[["role", "better", "step", "low", "high", "special"]], end="\n\n")
print(model.retrain_report_)
