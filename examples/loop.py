"""Advise, commit and retrain on a CSV of your own, whose last column is the outcome.

    python examples/loop.py german.csv --favorable 1 --immutable age sex

The model is fitted on a third of the rows and advises the next third. It is then retrained on
both, with and without its commitments, and compared on the rest.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from cfguard import CommitmentClassifier, Constraints, Ledger

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("csv", type=Path)
parser.add_argument("--favorable", required=True, help="the outcome that people want")
parser.add_argument("--immutable", nargs="*", default=[], help="columns that nobody can change")
arguments = parser.parse_args()

table = pd.read_csv(arguments.csv)
X, y = table.iloc[:, :-1], table.iloc[:, -1].astype(str)
X_known, X_test, y_known, y_test = train_test_split(X, y, test_size=1 / 3, random_state=0)
X_first, applicants, y_first, _ = train_test_split(X_known, y_known, test_size=0.5, random_state=0)

encode = make_column_transformer(
    ("passthrough", make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)
pipeline = make_pipeline(encode, HistGradientBoostingClassifier(random_state=0))

with TemporaryDirectory() as folder:
    ledger = Ledger.create(Path(folder) / "commitments.db")
    model = CommitmentClassifier(
        pipeline,
        favorable_label=arguments.favorable,
        constraints=Constraints(immutable=arguments.immutable),
        ledger=ledger,
    ).fit(X_first, y_first)
    applicants = applicants[:1000]
    print(model.issue(applicants, subject_ids=applicants.index), end="\n\n")

    paper = clone(model).set_params(strategy="augment")
    paper.fit(X_known, y_known, holdout=(X_test, y_test))
    model.fit(X_known, y_known, holdout=(X_test, y_test))

    for name, figures in {
        "plain retraining": model.retrain_report_.to_frame()["plain"],
        "the paper's method": paper.retrain_report_.to_frame()["retrained"],
        "cfguard": model.retrain_report_.to_frame()["retrained"],
    }.items():
        print(
            f"{name:<19} promises kept {figures['honor_rate']:6.1%}"
            f"   newly approved {figures['newly_approved']:5.1%}"
            f"   newly refused {figures['newly_refused']:5.1%}"
            f"   bad rate {figures['bad_rate']:5.1%}   AUC {figures['auc']:.3f}"
        )
    print(f"\n{model.retrain_report_}")
