"""A model that was fitted on polars gets polars, with the dtypes that it saw."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from cfguard import CommitmentClassifier, Constraints, Ledger

COLUMNS = {
    "enum": pl.Series(["high", "low", None], dtype=pl.Enum(["low", "medium", "high"])),
    "categorical": pl.Series(["b", None, "a"], dtype=pl.Categorical),
    "text": pl.Series(["x", None, ""]),
    "small integers": pl.Series([1, None, 3], dtype=pl.Int8),
    "unsigned": pl.Series([1, 2, 3], dtype=pl.UInt32),
    "float32": pl.Series([0.1, None, 3], dtype=pl.Float32),
    "nan": pl.Series([0.1, np.nan, 3]),
    "flag": pl.Series([True, None, False]),
    "decimal": pl.Series([Decimal("0.29"), None, Decimal("1.10")], dtype=pl.Decimal(9, 2)),
    "date": pl.Series([dt.date(2020, 1, 31), None, dt.date(1960, 2, 1)]),
    "zoned": pl.Series(
        [dt.datetime(2020, 6, 1, 9), None, dt.datetime(2021, 1, 1)]
    ).dt.replace_time_zone("Europe/Oslo"),
    "duration": pl.Series([dt.timedelta(days=2), None, dt.timedelta(seconds=1)]),
}


class Insistent(ClassifierMixin, BaseEstimator):
    """Accepts savings from 5, and fails on any dtype or value of `other` that it didn't see."""

    def fit(self, X, y):
        self.classes_, self.seen_ = np.array([0, 1]), X
        return self

    def predict(self, X):
        assert X.schema == self.seen_.schema
        assert set(map(str, X["other"])) <= set(map(str, self.seen_["other"]))
        return (X["savings"] >= 5).to_numpy().astype(int)


@pytest.mark.parametrize("other", COLUMNS.values(), ids=COLUMNS)
def test_dtypes_and_values_survive_advice_and_the_ledger(other, tmp_path):
    X = pl.DataFrame({"savings": [1, 2, 9], "other": other})
    ledger = Ledger.create(tmp_path / "ledger.db")
    model = CommitmentClassifier(
        Insistent(),
        favorable_label=1,
        constraints=Constraints(
            immutable=["other"], tolerance={"other": 0}, better={"savings": "higher"}
        ),
        ledger=ledger,
    )
    advice = model.fit(X, [0, 0, 1]).issue(X, subject_ids=[1, 2, 3])
    assert advice.counterfactuals["savings"].tolist() == [5, 5]
    assert model.fit(X, [0, 0, 1]).retrain_report_.rate == 1
    back = model.decide(X.with_columns(savings=pl.lit(5, pl.Int64)), subject_ids=[1, 2, 3])
    assert back["reason"].tolist() == ["honored", "honored", "no_commitment"]


def test_polars_needs_no_pyarrow():
    script = """
import sys

class Without:
    def __init__(self, finder):
        self.finder = finder

    def find_spec(self, name, *rest):
        return None if name == "pyarrow" else self.finder.find_spec(name, *rest)

    def __getattr__(self, name):
        return getattr(self.finder, name)

sys.meta_path[:] = map(Without, sys.meta_path)
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from cfguard import Constraints, RecourseClassifier

X = pl.DataFrame({"savings": [0, 1, 2, 7, 8, 9], "job": list("ababab")})
encode = make_column_transformer((OneHotEncoder(), ["job"]), remainder=StandardScaler())
model = RecourseClassifier(make_pipeline(encode, LogisticRegression()), favorable_label=1)
model.set_params(constraints=Constraints(better={"savings": "higher"}))
print(model.fit(X, [0, 0, 0, 1, 1, 1]).explain(X).found.sum(), "pyarrow" in sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout.strip() == "3 False", ran.stderr
