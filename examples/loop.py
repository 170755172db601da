"""Advise, commit and retrain on a CSV of your own, whose last column is the outcome.

    python examples/loop.py german.csv --favorable 1 --immutable age sex

The model is fitted on a third of the rows and advises the next third. It is then retrained on
both, with and without its commitments, and compared on the rest.

Fields may be separated by commas, semicolons or tabs. Since 1,234 and 1.234 can each mean two
things, say which with --thousands and --decimal. The default is 1234.5.
"""

import argparse
import csv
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
parser.add_argument("--codes", nargs="*", default=[], help="columns of numbers that aren't amounts")
parser.add_argument("--thousands", help="the mark in 1,234 or 1.234")
parser.add_argument("--decimal", default=".", help="the mark in 0.5 or 0,5")
parser.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16")
arguments = parser.parse_args()

try:
    table = pd.read_csv(
        arguments.csv,
        sep=None,  # commas, semicolons or tabs, as the first line has them
        engine="python",
        thousands=arguments.thousands,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
        skipinitialspace=True,
        na_values=["?", "-"],
        dtype=dict.fromkeys(arguments.codes, str),
    )
except (OSError, ValueError, csv.Error) as error:
    parser.error(f"{arguments.csv} must be a header and then rows, in --encoding: {error}")
table = table.dropna(how="all", ignore_index=True).dropna(how="all", axis="columns")
table = table.rename(columns=str.strip).replace(r"\s+$", "", regex=True)
as_read = (
    f"{arguments.csv} was read as {len(table):,} rows with the columns {table.columns.tolist()}. "
    "Its first line must be the header, and its last column every row's outcome."
)
if table.empty or table.iloc[:, -1].isna().any():
    parser.error(as_read)
X, y = table.iloc[:, :-1], table.iloc[:, -1].convert_dtypes().astype(str)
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
        constraints=Constraints(immutable=arguments.immutable, categorical=arguments.codes),
        ledger=ledger,
    )
    try:
        model.fit(X_first, y_first)
    except ValueError as error:
        parser.error(f"{error}\n{as_read} For numbers, see --thousands, --decimal and --codes.")
    applicants = applicants[:1000]
    advice = model.issue(applicants, subject_ids=applicants.index)
    print(advice, end="\n\n")
    if not advice.found.any():
        parser.exit(1, "Nobody got advice, so there is no promise to keep. Try more rows.\n")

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
