"""Random frames, models and constraints, against brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from advice_oracle import Opaque, assert_no_change_to_spare, assert_sound, optimum
from cfguard import Constraints, RecourseClassifier

GRADES = ["low", "mid", "high", "top"]
MODELS = {
    "logistic": (LogisticRegression(), "linear"),
    "ridge": (RidgeClassifier(), "linear"),
    "tree": (DecisionTreeClassifier(max_depth=6, random_state=0), "trees"),
    "forest": (ensemble.RandomForestClassifier(8, max_depth=5, random_state=0), "trees"),
    "extra": (ensemble.ExtraTreesClassifier(8, max_depth=5, random_state=0), "trees"),
    "boosting": (ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0), "trees"),
    "histogram": (ensemble.HistGradientBoostingClassifier(max_iter=10), "trees"),
    "xgboost": (XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1), "trees"),
    "lightgbm": (LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1), "trees"),
    "svc": (SVC(), "any model"),
    "neighbors": (KNeighborsClassifier(), "any model"),
    "predict only": (Opaque(LogisticRegression(), shows=None), "any model"),
}
SCALERS = [
    preprocessing.StandardScaler(),
    preprocessing.MinMaxScaler(),
    preprocessing.KBinsDiscretizer(4, strategy="uniform"),
    preprocessing.QuantileTransformer(n_quantiles=20),
    preprocessing.PowerTransformer(),
    "passthrough",
]
ENCODERS = [
    preprocessing.OneHotEncoder(),
    preprocessing.OneHotEncoder(drop="first", sparse_output=False),
    preprocessing.OrdinalEncoder(),
]


def random_task(seed, classifier):
    rng, n = np.random.default_rng(seed), 400
    X = pd.DataFrame({
        "amount": rng.normal(2, 1.5, n),
        "count": rng.integers(0, 9, n),
        "fixed": rng.normal(size=n),
        "grade": rng.choice(GRADES, n),
        "code": rng.choice([3, 10, 42], n),
    })  # fmt: skip
    parts = [X["amount"], X["count"] / 2, X["fixed"], X["grade"].map(GRADES.index), X["code"] == 10]
    score = np.column_stack(parts).astype(float) @ rng.normal(size=5) + rng.normal(size=n) / 2
    n_classes = 2 + (seed % 3 == 2)
    y = pd.qcut(score + np.sin(X["amount"] * X["count"] / 3), n_classes, labels=False)
    X.loc[rng.random(n) < 0.05, "amount"] = np.nan
    numbers = make_pipeline(SimpleImputer(add_indicator=seed % 2 == 1), SCALERS[seed % 6])
    encode = make_column_transformer(
        (numbers, ["amount", "count", "fixed"]),
        (ENCODERS[rng.integers(3)], ["grade", "code"]),
        sparse_threshold=float(isinstance(classifier, XGBClassifier | LogisticRegression)),
    )
    roles = {"immutable": ["fixed"], "increase_only": [], "decrease_only": [], "free": []}
    for name in ("amount", "count", "grade"):
        roles[rng.choice(list(roles), p=[0.15, 0.25, 0.2, 0.4])].append(name)
    del roles["free"]
    constraints = Constraints(
        **roles,
        steps={"amount": [0.25, 0.1, 0.5][rng.integers(3)]},
        bounds={"amount": (0.3, 4.1)} if rng.random() < 0.5 else {},
        ordinal={"grade": GRADES},
        categorical=["code"],
        costs={"code": rng.uniform(0.1, 1), "count": rng.uniform(0.5, 2)},
        max_changes=[None, None, 1, 2][rng.integers(4)],
    )
    return make_pipeline(encode, classifier), X, y, constraints, int(rng.integers(n_classes))


@pytest.mark.parametrize("name", MODELS)
def test_advice_is_sound_and_near_the_optimum(name):
    classifier, path = MODELS[name]
    ours, best = [], []
    for seed in range(6):
        pipeline, X, y, constraints, label = random_task(seed, classifier)
        constraints = replace(constraints, better="either")
        model = RecourseClassifier(
            pipeline, favorable_label=label, constraints=constraints, durability=None
        )
        people = X[:12]
        advice = model.fit(X, y).explain(people)
        assert_sound(advice, model, people, X, constraints, label)
        assert_no_change_to_spare(advice, model, people, label)
        assert set(advice.path[advice.found]) <= {path}
        for k in np.flatnonzero(advice.status != "already_favorable"):
            least = optimum(model, people.iloc[k], X, constraints, label)
            if path != "any model" or advice.status.iloc[k] == "impossible":
                assert advice.status.iloc[k] == ("impossible" if np.isnan(least) else "found")
            if not np.isnan(least):
                ours.append(advice.cost.iloc[k])
                best.append(least)
    ours, best = np.array(ours), np.array(best)
    assert len(best) > 15
    assert not np.isnan(ours).any()
    assert (ours >= best - 1e-9).all()
    if path == "linear":
        np.testing.assert_allclose(ours, best, rtol=1e-3)
    assert ours.mean() <= best.mean() * (1.3 if path == "any model" else 1.02)


@pytest.mark.parametrize("name", MODELS)
def test_default_advice_is_sound_and_goes_the_better_way(name):
    classifier, path = MODELS[name]
    n_found = 0
    for seed in range(6):
        pipeline, X, y, constraints, label = random_task(seed, classifier)
        model = RecourseClassifier(pipeline, favorable_label=label, constraints=constraints)
        people = X[:12]
        advice = model.fit(X, y).explain(people)
        assert_sound(advice, model, people, X, constraints, label)
        assert advice.durability[advice.found].between(0, 1).all()
        assert set(advice.path[advice.found]) <= {path}
        for column in ("amount", "count"):
            rise = (advice.counterfactuals[column] - people[column][advice.found]).fillna(0)
            way = {"higher": 1, "lower": -1}.get(model.levers_.loc[column, "better"], 0)
            assert set(np.sign(rise)) <= {0, way}
        n_found += advice.found.sum()
    assert n_found > 15


@pytest.mark.parametrize(("durability", "better"), [("auto", {}), (None, "either")])
@pytest.mark.parametrize("name", ["logistic", "forest", "histogram", "svc", "predict only"])
def test_a_rows_advice_does_not_depend_on_its_batch(name, durability, better):
    pipeline, X, y, _, label = random_task(0, MODELS[name][0])
    constraints = Constraints(immutable=["fixed"], better=better)
    model = RecourseClassifier(
        pipeline, favorable_label=label, constraints=constraints, durability=durability
    ).fit(X, y)
    whole = model.explain(X[:80]).counterfactuals
    assert len(whole) > 20
    pd.testing.assert_frame_equal(model.explain(X[:80][::-1]).counterfactuals[::-1], whole)
    for label in whole.index[:6]:
        alone = model.explain(X.loc[[label]]).counterfactuals
        pd.testing.assert_frame_equal(alone, whole.loc[[label]], check_exact=True)


@pytest.mark.parametrize("name", ["logistic", "lightgbm"])
def test_one_row_with_gaps_or_codes_gets_its_advice_from_one_call(name, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 20, (3000, 3)).astype(float), columns=["a", "b", "c"])
    gap, code = rng.random((2, len(X))) < 0.3
    y = 1 * (X.sum(axis=1) - 8 * gap + rng.logistic(0, 3, len(X)) > 25)
    X = X.assign(a=X["a"].mask(gap), b=X["b"].mask(code, 98))
    pipeline = make_pipeline(
        SimpleImputer(add_indicator=True), preprocessing.StandardScaler(), MODELS[name][0]
    )
    constraints = Constraints(special={"b": [98]})
    model = RecourseClassifier(pipeline, favorable_label=1, constraints=constraints).fit(X, y)
    odd = X[gap | code][:100]
    whole = model.explain(odd)
    durable = whole.durability[whole.durability > 0.9].index[:15]
    assert len(durable) == 15

    calls, impute = [], SimpleImputer.transform
    for label in durable:
        alone = model.explain(odd.loc[[label]])
        pd.testing.assert_frame_equal(alone.counterfactuals, whole.counterfactuals.loc[[label]])
        assert alone.durability[label] == pytest.approx(whole.durability[label])
    monkeypatch.setattr(SimpleImputer, "transform", lambda *a: calls.append(1) or impute(*a))
    for label in durable:
        model.explain(odd.loc[[label]])
    assert len(calls) == len(durable)
