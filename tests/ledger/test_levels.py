"""A ledger keeps the levels of a categorical dtype for bare models, but none that is personal."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from cfguard import Constraints, RecourseClassifier, honor_report
from ledger_cases import day, lender, people, training

TOWNS = pd.CategoricalDtype(["Aldwick", "Boxted", "Leeds", "York"])


def in_towns(X):
    return X.astype({"city": TOWNS})


@pytest.fixture
def X():
    """One row is from Aldwick, and none from Boxted."""
    rows = in_towns(training())
    rows.loc[0, "city"] = "Aldwick"
    return rows


def test_a_level_that_only_an_erased_person_had_is_gone(file_ledger, path, X):
    model = lender(file_ledger, X=X)
    model.issue(
        in_towns(people([10] * 3, city=["Aldwick", "Boxted", "York"])), subject_ids=[1, 2, 3]
    )
    assert honor_report(model, file_ledger).people["city"].tolist() == ["Aldwick", "Boxted", "York"]

    file_ledger.erase([1, 2])
    model.issue(in_towns(people(20)), subject_ids=[4])
    assert [town for town in TOWNS.categories if town.encode() in path.read_bytes()] == [
        "Leeds",
        "York",
    ]


def as_codes(X):
    return X.assign(city=X["city"].cat.codes)


def reads_codes():
    return make_pipeline(FunctionTransformer(as_codes), LogisticRegression(max_iter=1000))


def checks_names():
    xgboost = pytest.importorskip("xgboost")
    return xgboost.XGBClassifier(n_estimators=10, enable_categorical=True)


def fitted(estimator, ledger, X):
    y = (X["savings"] >= np.where(X["city"] == "York", 30, 70)).astype(int)
    constraints = Constraints(immutable=["age", "city"])
    model = RecourseClassifier(estimator, favorable_label=1, constraints=constraints, ledger=ledger)
    return model.fit(X, y)


@pytest.mark.parametrize("make", [reads_codes, checks_names])
def test_a_bare_model_reads_the_other_levels_rightly(file_ledger, X, make):
    model = fitted(make(), file_ledger, X)
    model.issue(in_towns(people([10, 10], city=["Leeds", "York"])), subject_ids=[1, 2])
    report = honor_report(model.estimator_, file_ledger)
    assert (report.n_commitments, report.rate) == (2, 1)


def test_a_bare_model_gets_the_newest_order_of_levels(file_ledger):
    for number, levels in enumerate([["York", "Leeds"], ["Leeds", "York"]]):
        X = training().astype({"city": object}).astype({"city": pd.CategoricalDtype(levels)})
        model = fitted(reads_codes(), file_ledger, X)
        model.issue(people(10, city="York"), subject_ids=[number], as_of=day(0))
    bare, wrapped = (honor_report(m, file_ledger, as_of=day(1)) for m in (model.estimator_, model))
    assert bare.commitments["certainty"].tolist() == wrapped.commitments["certainty"].tolist()
