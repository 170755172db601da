"""Saving a fitted wrapper, and telling one model from another."""

import pickle
from datetime import timedelta

import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import cfguard
import model_zoo as zoo
from cfguard import (
    ColumnMap,
    CommitmentClassifier,
    Condition,
    Constraints,
    Ledger,
    Ratio,
    RecourseClassifier,
    Terms,
    VersionMismatchWarning,
)
from cfguard.datasets import make_lending


def in_many_dtypes(X):
    return zoo.with_categories(X).assign(
        sex=X["sex"].astype("string"),
        age=X["age"].astype("Int64"),
        band=pd.cut(X["age"], [0, 30, 100]),
        note=X["region"].astype(object),
        opened=pd.Timestamp("2020-01-01", tz="UTC"),
        burden=X["card_debt"] / X["income"],
    )


def through_skops(model, folder):
    saved = skops.io.dumps(model)
    return skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))


def through_mlflow(model, folder):
    trusted = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    mlflow.sklearn.save_model(
        model, folder / "model", skops_trusted_types=trusted, pip_requirements=[]
    )
    assert (folder / "model/model.skops").exists()
    return mlflow.sklearn.load_model(str(folder / "model"))


def through_pickle(model, folder):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("through", [through_skops, through_mlflow, through_pickle])
@pytest.mark.parametrize(
    "table",
    [in_many_dtypes, lambda X: zoo.as_polars(zoo.with_categories(X).assign(burden=0.5))],
    ids=["pandas", "polars"],
)
def test_a_saved_model_does_all_that_it_did(through, table, tmp_path):
    X, y = make_lending(600)
    keep = make_column_transformer((StandardScaler(), zoo.NUMBERS))
    movable = ("income", "savings", "card_debt", "burden")
    model = CommitmentClassifier(
        make_pipeline(keep, LogisticRegression()),
        favorable_label=1,
        threshold=0.7,
        constraints=Constraints(
            immutable=[name for name in table(X).columns if name not in movable],
            steps={"income": 500},
            relations=[Ratio("burden", "card_debt", "income")] if table is in_many_dtypes else [],
            near_data=True,
        ),
        ledger=Ledger.create(tmp_path / "ledger.db"),
        terms=Terms(timedelta(days=90), conditions=[Condition("unemployment", above=8)]),
        column_map=ColumnMap(renamed={"salary": "income"}),
    ).fit(table(X), y)
    people = table(make_lending(20, random_state=1)[0])
    model.issue(people, subject_ids=range(20))
    X, y = make_lending(600, drift=0.3, random_state=2)
    model.fit(table(X), y)

    loaded = through(model, tmp_path)
    np.testing.assert_array_equal(loaded.predict(people), model.predict(people))
    assert loaded.fingerprint_ == model.fingerprint_
    assert loaded.explain(people).to_json() == model.explain(people).to_json()
    assert repr(loaded.retrain_report_) == repr(model.retrain_report_)
    pd.testing.assert_frame_equal(loaded.retrain_report_.history, model.retrain_report_.history)
    assert loaded.issue(people, subject_ids=range(20)).commitment_ids.notna().any()
    assert loaded.decide(people, subject_ids=range(20))["reason"].eq("changes_not_made").any()


def test_the_state_does_not_grow_with_the_rows():
    def size(n_rows):
        X, y = make_lending(n_rows)
        model = CommitmentClassifier(zoo.logistic(), favorable_label=1).fit(zoo.numbers(X), y)
        return len(pickle.dumps(model))

    assert size(50_000) < 1.2 * size(5000) < 30_000


X, y = make_lending(300)
X = zoo.numbers(X)


def test_another_version_is_reported():
    model = RecourseClassifier(zoo.logistic()).fit(X, y)
    assert model.cfguard_version_ == cfguard.__version__
    model.cfguard_version_ = "0.0.7"
    with pytest.warns(
        VersionMismatchWarning, match=f"cfguard 0.0.7, and this is {cfguard.__version__}"
    ):
        pickle.loads(pickle.dumps(model))


def fingerprint(fitted):
    return RecourseClassifier(FrozenEstimator(fitted)).fit(X, y).fingerprint_


@pytest.mark.parametrize(
    "model",
    [KNeighborsClassifier, zoo.catboost, zoo.xgboost, zoo.lightgbm, zoo.forest, zoo.scorecard],
)
def test_the_fingerprint_follows_the_decisions_and_not_the_use(model):
    fitted = model().fit(X, y)
    before = fingerprint(fitted)
    fitted.predict(X)
    assert fingerprint(fitted) == fingerprint(pickle.loads(pickle.dumps(fitted))) == before
    assert fingerprint(model().fit(X[:200], y[:200])) != before


SHIFT = 0


def shifted(rows):
    return rows + SHIFT


def test_the_fingerprint_reads_the_functions_in_a_model(monkeypatch):
    fitted = zoo.logistic().fit(X, y)

    def of(function):
        return fingerprint(make_pipeline(FunctionTransformer(function), fitted))

    def adding(amount):
        return lambda rows: rows + amount

    assert of(lambda rows: rows + 0) == of(lambda rows: rows + 0) != of(lambda rows: rows + 5)
    assert of(adding(1)) == of(adding(1)) != of(adding(2))
    before = of(shifted)
    monkeypatch.setitem(globals(), "SHIFT", 5)
    assert of(shifted) != before
