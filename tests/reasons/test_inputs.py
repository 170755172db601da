"""What `reasons` takes and refuses, and what a saved model holds for it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import model_zoo as zoo
from cfguard import Wording
from public_data import pipeline
from reasons_kit import PEOPLE, X, normal_table, refused, wrapped, y


def test_any_container_order_and_labels_give_the_same_reasons():
    model = wrapped(pipeline("lr"))
    expected = model.reasons(PEOPLE.reset_index(drop=True))
    retyped = PEOPLE.iloc[:, ::-1].astype({"income": float, "region": "category"}).assign(extra=1)
    for people in (retyped.reset_index(drop=True), zoo.as_polars(PEOPLE)):
        pd.testing.assert_frame_equal(model.reasons(people), expected)
    renamed = wrapped(pipeline("lr"), X, y.map({1: "good", 0: "ugly"}), favorable_label="good")
    assert renamed.reasons(PEOPLE)["text"].tolist() == expected["text"].tolist()
    twice = model.reasons(refused(model, PEOPLE).iloc[[0, 0]])
    assert (twice["rank"] == 1).sum() == 2
    assert model.reasons(PEOPLE[:0]).dtypes.equals(expected.dtypes)
    array = zoo.numbers(X).to_numpy()
    assert wrapped(zoo.logistic(), array).reasons(array[:50])["text"].str.match(r"Column \d").all()


def test_three_classes_and_a_model_that_refuses_everyone():
    grades = np.where(y == 1, "a", np.where(X["age"] > 40, "b", "c"))
    model = wrapped(
        pipeline(HistGradientBoostingClassifier(max_iter=10)), X, grades, favorable_label="a"
    )
    assert set(model.reasons(PEOPLE).index) == set(refused(model, PEOPLE).index)
    assert wrapped(DummyClassifier(strategy="constant", constant=0)).reasons(PEOPLE).empty


def test_a_saved_model_holds_nobodys_row_and_keeps_its_wording():
    table, rng = normal_table(1500, "abcd")
    outcome = 1 * (table.sum(axis=1) > rng.logistic(size=1500))
    table["name"] = [f"Person{k}" for k in range(1500)]
    numbers = make_column_transformer(("passthrough", list("abcd")))
    wording = Wording(
        levels={"a": {None: "unknown", 98: "no file"}, "b": {False: "none", "x": "y"}},
        groups={"both": ["a", "b"]},
        codes={"both": {"other": "B1"}},
    )
    bare = make_pipeline(numbers, LogisticRegression()).fit(table, outcome)
    model = wrapped(FrozenEstimator(bare), table, outcome, wording=wording)
    reasons, saved = model.reasons(table[:40]), pickle.dumps(model)
    assert b"Person" not in saved
    held = table[list("abcd")].map(lambda v: np.float64(v).tobytes() in saved)
    assert 0 < held.sum(axis=1).max() <= 2
    assert held.sum().max() <= 20

    dumped = skops.io.dumps(model)
    loaded = skops.io.loads(dumped, trusted=skops.io.get_untrusted_types(data=dumped))
    assert loaded.wording == clone(model).wording == wording
    pd.testing.assert_frame_equal(loaded.reasons(table[:40]), reasons)


@pytest.mark.parametrize(
    ("wording", "message"),
    [
        (Wording(labels={"incom": "pay"}), r"labels=...\) names 'incom'.*Did you mean 'income'"),
        (Wording(groups={"g": ["income", "debts"]}), "names the column 'debts'"),
        (Wording(groups={"g": ["income"]}, codes={"income": "1"}), "part of a group"),
        (Wording(groups={"age": ["income"]}), "name of another column"),
        ({"labels": {}}, "must be a Wording"),
    ],
)
def test_a_wording_that_does_not_fit_the_table_fails_at_fit(wording, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wrapped(pipeline("lr"), X[:100], y[:100], wording=wording)


def test_bad_calls_say_what_is_wrong():
    with pytest.raises(ValueError, match="n must be a whole number from 1"):
        wrapped(pipeline("lr")).reasons(PEOPLE, n=0)
    with pytest.raises(ValueError, match="lacks the column 'age'"):
        wrapped(pipeline("lr")).reasons(PEOPLE.drop(columns="age"))
    with pytest.raises(ValueError, match="favorable_label"):
        wrapped(pipeline("lr"), favorable_label=None).reasons(PEOPLE)
