"""CatBoost's fast path, against the search for any model and against brute force."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from advice_oracle import Opaque
from cfguard import Constraints, RecourseClassifier

N, TEXT = 1200, ["job", "phone"]
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "job": rng.choice(list("abcde"), N),
        "savings": rng.integers(0, 12, N) / 10,  # tenths, which float32 can't hold
        "phone": rng.choice(["no", "yes"], N),
        "late": rng.integers(0, 6, N),
        "history": np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N)),
    }
)
SCORE = (
    3 * X["savings"]
    - 0.6 * X["late"]
    + 2 * X["history"].fillna(-1)
    + X["job"].map({"a": -1, "b": 1, "c": 0, "d": 1.5, "e": -0.5})
    + (X["phone"] == "yes")
    + rng.normal(size=N) / 2
)
y = (SCORE > 1).astype(int)
NUMBERS = X.drop(columns=TEXT)
FREE = Constraints(immutable=["history"], better="either", steps={"savings": 0.1})


def catboost(**options):
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return CatBoostClassifier(**{"iterations": 20, "depth": 3, **quiet, **options})


def wrapped(estimator, X, y=y, constraints=FREE, durability=None, **options):
    return RecourseClassifier(
        estimator, favorable_label=1, constraints=constraints, durability=durability, **options
    ).fit(X, y)


def least_costs(model, X, people):
    """Try every combination of the values seen. NaN where none is accepted."""
    names, scale = list(X.columns.drop("history")), model.levers_["scale"]
    grid = pd.DataFrame(itertools.product(*(X[name].unique() for name in names)), columns=names)
    least = []
    for _, person in people.iterrows():
        rows = grid.assign(history=person["history"])[X.columns].astype(X.dtypes)
        cost = sum(
            rows[n] != person[n] if n in TEXT else (rows[n] - person[n]).abs() / scale[n]
            for n in names
        )
        least.append(cost[model.predict(rows).ravel() == 1].min())
    return np.array(least, dtype=float)


def rescaled():
    model = catboost().fit(NUMBERS, y)
    model.set_scale_and_bias(0.6, -0.4)
    return wrapped(FrozenEstimator(model), NUMBERS), NUMBERS


def stopped_early():
    model = catboost(iterations=200, learning_rate=0.9, early_stopping_rounds=3)
    model.fit(NUMBERS[:900], y[:900], eval_set=(NUMBERS[900:], y[900:]))
    assert model.tree_count_ < 50
    return wrapped(FrozenEstimator(pickle.loads(pickle.dumps(model))), NUMBERS), NUMBERS


def case(estimator, X, *labels, **options):
    return lambda: (wrapped(estimator, X, *labels, **options), X)


THREE = np.digitize(SCORE, [0, 2.5])
ENCODE = make_column_transformer((OneHotEncoder(), TEXT), remainder=StandardScaler())
CASES = {
    "numbers": case(catboost(), NUMBERS),
    "missing is highest": case(catboost(nan_mode="Max"), NUMBERS),
    "threshold": case(catboost(), NUMBERS, threshold=0.8),
    "three classes": case(catboost(), NUMBERS, THREE),
    "scale and bias": rescaled,
    "early stopping": stopped_early,
    "depthwise": case(catboost(grow_policy="Depthwise"), NUMBERS),
    "lossguide, three classes": case(catboost(grow_policy="Lossguide"), NUMBERS, THREE),
    "one-hot categories": case(catboost(cat_features=TEXT, one_hot_max_size=9), X),
    "category statistics": case(catboost(cat_features=TEXT), X),
    "categories, three classes": case(catboost(cat_features=TEXT), X, THREE),
    "categorical dtype": case(
        catboost(cat_features=TEXT), X.astype(dict.fromkeys(TEXT, "category"))
    ),
    "in a pipeline": case(make_pipeline(ENCODE, catboost()), X),
}


@pytest.mark.parametrize("name", CASES)
def test_the_fast_path_finds_the_optimum(name):
    model, table = CASES[name]()
    people = table[model.predict(table).ravel() != 1][:40]
    least = least_costs(model, table, people)
    for rows in (slice(None), slice(5)):  # a few rows are read from tables
        advice = model.explain(people[rows])
        assert advice.why_slow is None
        assert set(advice.path) == {"trees"}
        slack = 0.03 if "three classes" in name else 1e-9  # that search can run out of budget
        np.testing.assert_allclose(advice.cost, least[rows], rtol=slack)
        assert ((advice.status == "impossible") == np.isnan(least[rows])).all()


def test_durable_advice_agrees_with_the_search_for_any_model():
    options = {"constraints": Constraints(immutable=["history"]), "durability": "auto"}
    estimator = catboost(cat_features=tuple(TEXT))
    fast, slow = (wrapped(each, X, **options) for each in (estimator, Opaque(estimator)))
    people = X[fast.predict(X) == 0][:40]
    ours, theirs = fast.explain(people), slow.explain(people)
    assert set(ours.path[ours.found]) == {"trees"}
    assert (ours.found == theirs.found).all()
    assert ours.cost.mean() <= theirs.cost.mean() * 1.02
    same = (ours.to_text() == theirs.to_text()) & ours.found
    assert same.sum() >= 10
    np.testing.assert_allclose(ours.durability[same], theirs.durability[same], atol=0.01)


@pytest.mark.parametrize("container", [pl.from_pandas, pd.DataFrame.to_numpy])
@pytest.mark.parametrize("table", [NUMBERS, X], ids=["numbers", "categories"])
def test_other_containers_get_the_same_advice(container, table):
    table = table.dropna()
    text = [k for k, name in enumerate(table) if name in TEXT]
    costs = []
    for rows in (table, container(table)):
        model = wrapped(catboost(cat_features=text), rows, y[table.index].to_numpy(), None)
        advice = model.explain(rows[:60])
        assert set(advice.path[advice.found]) == {"trees"}
        costs.append(advice.cost.to_numpy())
    np.testing.assert_allclose(*costs)


def test_a_number_in_cat_features_is_a_code():
    table = X.assign(job=X["job"].map({"a": 10, "b": 250, "c": 31, "d": 47, "e": 900}))
    model = wrapped(catboost(cat_features=TEXT), table)
    advice = model.explain(table[:200])
    assert set(advice.path[advice.found]) == {"trees"}
    assert set(model.levers_.loc["job", "levels"]) == set(table["job"])


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"max_ctr_complexity": 4, "depth": 5, "iterations": 60}, "max_ctr_complexity=1"),
        ({"grow_policy": "Depthwise"}, "grow_policy"),
    ],
)
def test_other_models_say_why_they_are_slow_and_still_get_advice(options, why):
    labels = ((SCORE + 4 * ((X["job"] < "c") == (X["phone"] == "no"))) > 3).astype(int)
    model = wrapped(catboost(cat_features=TEXT, **options), X, labels)
    advice = model.explain(X[:30])
    assert why in advice.why_slow
    assert set(advice.path[advice.found]) == {"any model"}
    assert (model.predict(advice.counterfactuals) == 1).all()
