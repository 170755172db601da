"""Reasons that are read from trees or coefficients, against those from asking the model."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier

import model_zoo as zoo
from cfguard import Wording
from public_data import pipeline
from reasons_kit import PEOPLE, Opaque, X, wrapped, y


def with_oddities(table):
    rows = np.arange(len(table))
    return table.assign(
        income=table["income"].mask(rows % 40 == 3),
        region=table["region"].mask((rows % 45 == 0) & (table["savings"] < 6000), "island"),
    )


def burden(table):
    return zoo.numbers(table).assign(burden=table["card_debt"] / table["savings"])


LINEAR = pipeline("lr")
LINEAR.steps.insert(-1, ("impute", SimpleImputer(add_indicator=True)))
READABLE = {
    "logistic": LINEAR,
    "hgb": pipeline(HistGradientBoostingClassifier(max_iter=20)),
    "lightgbm": pipeline(
        LGBMClassifier(n_estimators=20, min_child_samples=3, verbose=-1, n_jobs=1)
    ),
    "a ratio inside": make_pipeline(
        FunctionTransformer(burden), XGBClassifier(n_estimators=20, n_jobs=1)
    ),
}


@pytest.mark.parametrize("groups", [{}, {"means": ["income", "savings", "region"]}])
@pytest.mark.parametrize("name", READABLE)
def test_reading_the_model_gives_the_reasons_of_asking_it(name, groups):
    table, people = with_oddities(X), with_oddities(PEOPLE)
    outcome = y.mask(table["region"] == "island", 0)
    options = {"threshold": 0.7, "wording": Wording(groups=groups)}
    read, asked = (
        wrapped(estimator, table, outcome, **options).reasons(people)
        for estimator in (READABLE[name], Opaque(READABLE[name]))
    )
    pd.testing.assert_frame_equal(read, asked, atol=1e-4)
    assert name == "a ratio inside" or read["text"].str.contains("island").any()


@pytest.mark.parametrize(
    "estimator", [pipeline(RandomForestClassifier(10, random_state=0)), LINEAR]
)
def test_a_readable_model_is_not_asked_about_each_swap(estimator, monkeypatch):
    model = wrapped(estimator, with_oddities(X))
    model.reasons(PEOPLE)
    asked, transform = [], StandardScaler.transform
    monkeypatch.setattr(
        StandardScaler,
        "transform",
        lambda self, rows: asked.append(len(rows)) or transform(self, rows),
    )
    model.reasons(with_oddities(PEOPLE))
    assert 0 < sum(asked) <= 4 * len(PEOPLE)
