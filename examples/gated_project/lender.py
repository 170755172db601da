"""A lender that gave advice in January and retrains in July, on newer data.

Set RETRAIN=plain to retrain without regard to that advice.
"""

import functools
import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cfguard import CommitmentClassifier, Ledger, RecourseClassifier
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from cfguard.gate import Candidate

# Fixed dates keep the commitments open whenever this runs. A real project leaves as_of out.
JANUARY, JULY = datetime(2025, 1, 15, tzinfo=UTC), datetime(2025, 7, 15, tzinfo=UTC)
AMOUNTS = ["years_employed", "income", "savings", "card_debt", "late_payments", "loan_amount"]
# A real project's ledger outlives the run. This one is removed at exit.
SCRATCH = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def build(wrapper, ledger):
    encode = make_column_transformer((StandardScaler(), AMOUNTS), (OneHotEncoder(), ["housing"]))
    return wrapper(
        make_pipeline(encode, LogisticRegression()),
        favorable_label=1,
        constraints=LENDING_CONSTRAINTS,
        ledger=ledger,
        random_state=0,
    )


@functools.cache
def candidate():
    ledger = Ledger.create(Path(SCRATCH.name) / "commitments.db")
    first = build(CommitmentClassifier, ledger).fit(*make_lending(random_state=1), as_of=JANUARY)
    applicants, _ = make_lending(600, random_state=2)
    first.issue(applicants, subject_ids=[f"applicant-{i}" for i in range(600)], as_of=JANUARY)

    wrapper = RecourseClassifier if os.environ.get("RETRAIN") == "plain" else CommitmentClassifier
    X, y = make_lending(8000, drift=0.2, random_state=3)
    model = build(wrapper, ledger).fit(X, y, as_of=JULY)

    holdout = pd.read_csv(Path(__file__).with_name("holdout.csv"))
    return Candidate(
        model,
        holdout.drop(columns="repaid"),
        holdout["repaid"],
        as_of=JULY,
        audit_options={"X_train": X, "y_train": y},
    )
