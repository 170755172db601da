"""Decide a month's applications with released.joblib, and write to the people it refuses."""

import argparse

import joblib

import applications

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("month", type=int, choices=applications.MONTHS)
arguments = parser.parse_args()
month = arguments.month

model = joblib.load("released.joblib")
X, _ = applications.between(*applications.read(arguments.csv), month, month)

# decide comes first: whoever has kept their side of a commitment is approved, and gets no notice.
decisions = model.decide(X, subject_ids=X.index)
refused = X[decisions["decision"] != applications.REPAID]
advice = model.issue(refused, subject_ids=refused.index, sensitive_features="age")

letters = decisions.join(model.notices(advice))
letters.to_csv(f"decisions-{month}.csv", index_label="subject_id")
print(f"Approved {len(X) - len(refused):,} of {len(X):,} applications.")
print(advice)
