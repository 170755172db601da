"""The model, its cut-off, what advice may ask, and the words that applicants read.

A saved model refers to `features` by this module's name, so whatever loads it needs this file.
"""

from lightgbm import LGBMClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from applications import REPAID
from cfguard import CommitmentClassifier, Constraints, Wording

LATE = ["late30", "late60", "late90"]
# Values that are no amounts. Nearly everyone without a credit line has 0.9999999 on file.
CODES = {"utilization": [0.9999999], **{name: [96, 98] for name in LATE}}
# 1 where more of it may only raise the risk, -1 where it may only lower it, and 0 for either.
RISK = {
    "utilization": 1,
    "debt_to_income": 1,
    "debt_payments": 1,
    "income": -1,
    "open_lines": 0,
    "mortgages": 0,
    **dict.fromkeys(LATE, 1),
}

CONSTRAINTS = Constraints(
    immutable=["age", "dependents", "open_lines", "mortgages", *LATE],
    better={"utilization": "lower", "debt_payments": "lower", "income": "higher"},
    special=CODES,
    max_move={"income": "10%", "debt_payments": "30%"},
    steps={"utilization": 0.01, "debt_payments": 10, "income": 50},
)

WORDING = Wording(
    labels={
        "utilization": "share of credit limits in use",
        "debt_payments": "monthly debt payments",
        "income": "monthly income",
        "open_lines": "open loans and credit lines",
        "late30": "times 30 to 59 days late",
        "late60": "times 60 to 89 days late",
        "late90": "times 90 or more days late",
    },
    units={"utilization": "{:,.0%}", "debt_payments": "${:,.0f}", "income": "${:,.0f}"},
    # Otherwise one code gives three reasons, and a thin file reads "Mortgages: 0 (too low)".
    groups={"payment history": LATE, "mix of accounts": ["open_lines", "mortgages"]},
    levels={name: dict.fromkeys(codes, "not on file") for name, codes in CODES.items()},
    outcome="approve your loan",
    closing="To ask about this decision, call the number on your application.",
)


def features(X):
    """Add the ratio, and leave out age and dependents."""
    ratio = X["debt_payments"] / X["income"].where(X["income"] > 1)
    return X.assign(debt_to_income=ratio)[list(RISK)]


def build(ledger):
    booster = LGBMClassifier(
        n_estimators=1000,
        learning_rate=0.1,
        num_leaves=15,
        min_child_samples=100,
        early_stopping_round=20,
        monotone_constraints=list(RISK.values()),
        n_jobs=1,
        random_state=0,
        verbose=-1,
    )
    return CommitmentClassifier(
        Pipeline([("features", FunctionTransformer(features)), ("booster", booster)]),
        favorable_label=REPAID,
        threshold=0.92,
        constraints=CONSTRAINTS,
        ledger=ledger,
        wording=WORDING,
    )
