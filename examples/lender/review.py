"""Audit candidate.joblib by age, and write audit.html."""

import argparse

import joblib

import applications
from cfguard import audit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("month", type=int, choices=applications.MONTHS)
arguments = parser.parse_args()

X, y = applications.read(arguments.csv)
X_train, y_train = applications.training(X, y, arguments.month)
report = audit(
    joblib.load("candidate.joblib"),
    *applications.holdout(X, y),
    sensitive_features="age",
    bands={"age": applications.AGE_EDGES},
    favorable_label=applications.REPAID,
    X_train=X_train,
    y_train=y_train,
)
report.to_html("audit.html")
print(report)
