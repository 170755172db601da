"""Inputs that once gave silly advice, or a false "impossible"."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from optbinning import BinningProcess
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)
from xgboost import XGBClassifier

from cfguard import Constraints, RecourseClassifier

N = 3000


@pytest.fixture(params=["default", "unrestricted"])
def fit(request):
    free = request.param == "unrestricted"

    def fitted(estimator, X, y, **limits):
        constraints = Constraints(better="either" if free else {}, **limits)
        durability = None if free else "auto"
        return RecourseClassifier(
            estimator, favorable_label=1, constraints=constraints, durability=durability
        ).fit(X, y)

    return fitted


def in_batches(model, people, bounds=lambda rows: None):
    """Yield the table for the first rows, explained 200, 20 and 1 at a time."""
    for size, n_rows in ((200, 200), (20, 40), (1, 5)):
        batches = (people[k : k + size] for k in range(0, min(n_rows, len(people)), size))
        advice = [model.explain(rows, bounds=bounds(rows)) for rows in batches]
        yield pd.concat([each.to_table().assign(path=each.path) for each in advice])


def assert_found_alike(model, people, path, **options):
    assert len(people) >= 40
    whole, *parts = in_batches(model, people, **options)
    for table in (whole, *parts):
        assert set(table["status"]) == {"found"}
        assert set(table["path"]) == {path}
        np.testing.assert_allclose(table["cost"], whole["cost"][: len(table)])
        np.testing.assert_allclose(table["durability"], whole["durability"][: len(table)], 1e-3)


def boosting(**options):
    return LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1, n_jobs=1, **options)


def test_outliers_move_neither_steps_nor_costs():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"utilization": rng.random(N), "debt_ratio": rng.gamma(4, 0.1, N)})
    y = (4 * X["utilization"] + 3 * X["debt_ratio"] + rng.logistic(size=N) / 2 < 4).astype(int)
    wild = X.copy()
    wild.iloc[:12] = rng.uniform(1000, 50_000, (12, 2))
    clean, model = (RecourseClassifier(boosting(), favorable_label=1).fit(t, y) for t in (X, wild))
    measures = ["scale", "step", "high"]
    np.testing.assert_allclose(model.levers_[measures], clean.levers_[measures], rtol=0.1)
    changes = model.explain(X[:600]).to_frame()
    assert len(changes) > 100
    assert (changes["advised"] > 0).all()


def test_raw_credit_gets_steps_that_suit_ratios_and_keeps_off_its_codes(load):
    data = load("credit")
    model = RecourseClassifier(
        boosting(), favorable_label=0, threshold=0.92, constraints=Constraints(immutable=["age"])
    ).fit(data.X[:40_000], data.y[:40_000])
    ratio, late = data.X.columns[0], ["late30", "late60", "late90"]
    assert model.levers_.loc[ratio, "step"] <= 0.05
    assert all(98 in codes for codes in model.levers_.loc[late, "special"])
    people = pd.concat([data.X[40_000:41_000], data.X[data.X["late30"] == 98][:20]])
    changes = model.explain(people).to_frame()
    assert (changes["advised"][changes["feature"] == ratio] == 0).mean() < 0.2
    assert (changes[changes["feature"].isin(late)][["current", "advised"]] < 90).all(axis=None)


@pytest.mark.parametrize("codes", [[-9, -8, -7], [96, 98]])
def test_advice_leads_neither_to_nor_from_a_code(fit, codes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"inquiries": rng.integers(0, 12, N), "score": rng.integers(40, 90, N)})
    y = (X["score"] / 10 - X["inquiries"] / 2 + rng.normal(size=N) > 4).astype(int)
    X.loc[::7, "inquiries"] = rng.choice(codes, len(X[::7]))
    card = make_pipeline(BinningProcess(list(X), special_codes=codes), LogisticRegression())
    changes = fit(card, X, y, immutable=["score"]).explain(X[:600]).to_frame()
    assert len(changes) > 50
    assert changes[["current", "advised"]].isin(range(12)).all(axis=None)


@pytest.mark.parametrize(
    ("limits", "expected"), [({}, {"low", "high"}), ({"bounds": {"account": ["high"]}}, {"high"})]
)
def test_unknown_is_not_advised_and_bounds_take_levels(limits, expected):
    rng, odds = np.random.default_rng(0), {"none": 0.2, "low": 0.6, "high": 0.8, "unknown": 0.95}
    X = pd.DataFrame({"account": rng.choice(list(odds), 800)})
    y = (rng.random(800) < X["account"].map(odds)).astype(int)
    estimator = make_pipeline(OneHotEncoder(), LogisticRegression())
    model = RecourseClassifier(estimator, favorable_label=1, constraints=Constraints(**limits))
    assert set() < set(model.fit(X, y).explain(X).counterfactuals["account"]) <= expected


@pytest.mark.parametrize("immutable", [["savings"], []])
def test_lightgbm_with_zero_as_missing(fit, immutable):
    rng = np.random.default_rng(0)
    savings = np.where(rng.random(N) < 0.25, 0, rng.gamma(2, 2000, N).round(2))
    X = pd.DataFrame({"income": rng.uniform(10, 100, N).round(2), "savings": savings})
    score = X["income"] / 30 + np.where(savings == 0, 3, savings / 2000) + rng.normal(0, 0.3, N)
    model = fit(boosting(zero_as_missing=True), X, 1 * (score > 5), immutable=immutable)
    assert_found_alike(model, X[(savings == 0) & (model.predict(X) == 0)], "trees")


@pytest.mark.parametrize(
    "step", [FunctionTransformer(np.log1p), PowerTransformer(), QuantileTransformer()], ids=repr
)
@pytest.mark.parametrize("steps", [{}, {"savings": 1}], ids=["round", "fine"])
def test_a_curved_transform_with_bounds_per_row(fit, step, steps):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"savings": rng.lognormal(8, 1.3, N).round(), "age": rng.integers(20, 70, N)})
    y = 1 * (np.log1p(X["savings"]) + X["age"] / 20 + rng.normal(0, 0.3, N) > 10.5)
    model = fit(make_pipeline(step, LogisticRegression()), X, y, immutable=["age"], steps=steps)
    need = model.explain(X[:500]).counterfactuals["savings"]
    for table in in_batches(
        model, X.loc[need.index], lambda rows: {"savings": (None, need[rows.index] + 10)}
    ):
        assert set(table["status"]) == {"found"}


MARK = 49_999
INTERIOR = {
    "trees": ([RobustScaler()], XGBClassifier(n_estimators=15, max_depth=3, n_jobs=1)),
    "linear": (
        [
            SimpleImputer(missing_values=MARK, strategy="constant", fill_value=100_000),
            StandardScaler(),
        ],
        LogisticRegression(),
    ),
}


@pytest.mark.parametrize("path", INTERIOR)
def test_one_interior_value_that_counts_as_missing(fit, path):
    """For XGBoost it is the median, which scales to the 0 that a sparse matrix leaves out."""
    rng, (steps, classifier) = np.random.default_rng(0), INTERIOR[path]
    limit = np.where(rng.random(N) < 0.3, MARK, rng.integers(1000, 100_000, N))
    jobs = rng.choice([f"j{k}" for k in range(20)], N)
    X = pd.DataFrame({"savings": rng.integers(1, 100, N), "limit": limit, "job": jobs})
    score = X["savings"] / 30 + np.where(limit == MARK, 3, 2 * (limit > 80_000))
    encode = make_column_transformer(
        (OneHotEncoder(), ["job"]), (make_pipeline(*steps), ["limit"]), remainder=StandardScaler()
    )
    y = 1 * (score + rng.normal(0, 0.1, N) > 4.6)
    model = fit(make_pipeline(encode, classifier), X, y, immutable=["limit", "job"])
    assert_found_alike(model, X[(limit == MARK) & (model.predict(X) == 0)], path)


def test_one_table_has_every_row_and_all_about_it(fit):
    X = pd.DataFrame({"savings": np.arange(100), "age": np.arange(100) * 37 % 100})
    model = fit(LogisticRegression(), X, 1 * (X.sum(axis=1) > 120), immutable=["age"])
    people = pd.DataFrame({"savings": [90, 10, 10], "age": [90, 80, 0]}, index=["a", "b", "c"])
    table = model.explain(people).to_table()
    assert table["status"].to_dict() == {"a": "already_favorable", "b": "found", "c": "impossible"}
    assert (table["reason"] != "").tolist() == [False, False, True]
    assert table.loc["b", "changes"].startswith("raise savings from 10 to")
    assert table["n_changes"].tolist() == [0, 1, 0]
    np.testing.assert_allclose(table["probability_before"], model.predict_proba(people)[:, 1])
    assert (table["probability_after"] > 0.5).tolist() == [False, True, False]
    assert table["cost"].notna().tolist() == [False, True, False]


@pytest.fixture(scope="module")
def coded():
    """Late payments decide, and 98 stands for "not known"."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"late": rng.integers(0, 6, N), "income": rng.integers(1000, 5000, N)})
    X.loc[:40, "late"] = 98
    y = (2 - X["late"] + X["income"] / 5000 + rng.logistic(size=N) > 0).astype(int)
    return X, y


@pytest.mark.parametrize("better", [{}, "either"])
@pytest.mark.parametrize(("special", "status"), [(None, "not_found"), ([98], "impossible")])
def test_only_a_declared_code_makes_advice_impossible(coded, better, special, status):
    X, y = coded
    rules = Constraints(better=better, special=special, steps={"income": 100})
    model = RecourseClassifier(LogisticRegression(), favorable_label=1, constraints=rules)
    advice = model.fit(X, y).explain(X[:5])
    assert (advice.status == status).all()
    assert advice.reason.str.contains("the special code in late").all()


def test_running_out_of_options_is_not_impossibility(coded):
    X, y = coded
    model = RecourseClassifier(LogisticRegression(), favorable_label=1).fit(X, y)
    advice = model.explain(X[100:300], n_options=5)
    assert advice.found.any()
    assert set(advice.options[-1].status[advice.found]) == {"not_found"}
