"""What fit learns for advice must never trouble a fit that works on the bare model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from cfguard import RecourseClassifier

RNG, N = np.random.default_rng(0), 200
X = pd.DataFrame({"a": RNG.normal(size=N), "b": RNG.normal(size=N)})
y = 1 * (X["a"] + RNG.normal(size=N) / 2 > 0).to_numpy()
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
ON_A = make_pipeline(make_column_transformer(("passthrough", ["a"])), LogisticRegression())
ODD_COLUMNS = {
    "constant": 1.5,
    "empty": np.nan,
    "empty objects": None,
    "empty integers": pd.array([None] * N, dtype="Int64"),
    "empty category": pd.Categorical([None] * N, ["x"]),
    "infinite": np.where(y, np.inf, X["b"]),
    "enormous": X["a"] * 1e300,
    "minute": X["a"] * 1e-300,
    "largest integers": y.astype("uint64") * np.uint64(2**64 - 1),
    "half precision": X["a"].astype("float16"),
    "boolean with gaps": pd.array([None, *map(bool, y[1:])], dtype="boolean"),
    "mixed objects": np.array([1, "x", 2.5, None], dtype=object)[y * 2 + np.arange(N) % 2],
    "lists": [[k] for k in y],
    "complex": X["a"] + 1j,
    "durations": pd.to_timedelta(y, unit="D"),
    "intervals": pd.cut(X["a"], 4),
    "sparse": pd.arrays.SparseArray(y * 2.0, fill_value=0.0),
}
CASES = {name: (ON_A, X.assign(odd=values), y, None) for name, values in ODD_COLUMNS.items()} | {
    "one row": (TREE, X[:1], [1], None),
    "two rows": (LogisticRegression(), X[:2], [0, 1], None),
    "one class": (TREE, X, np.ones(N, dtype=int), None),
    "one favorable row": (LogisticRegression(), X, 1 * (X.index == 0), None),
    "one unfavorable row": (HistGradientBoostingClassifier(max_iter=5), X, 1 * (X.index > 0), None),
    "as few rows as neighbors": (KNeighborsClassifier(), X[:5], [0, 1, 0, 1, 1], None),
    "only constants": (LogisticRegression(), X * 0, y, None),
    "only gaps": (TREE, X * np.nan, y, None),
    "only dates": (DummyClassifier(), pd.DataFrame({"d": pd.to_datetime(y)}), y, None),
    "separable": (TREE, X, 1 * (X["a"] > 0), None),
    "thousands of columns": (
        TREE,
        X.join(pd.DataFrame(RNG.random((N, 2100))).add_prefix("c")),
        y,
        None,
    ),
    "some zero weights": (LogisticRegression(), X, y, np.arange(N) % 2),
    "one weighted row": (TREE, X, y, 1.0 * (X.index == 0)),
    "a class without weight": (TREE, X, y, y),
    "negative weights": (LogisticRegression(), X, y, np.where(X.index % 9, 1, -0.5)),
    "one weight for all": (LogisticRegression(), X, y, 2.0),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fit_that_is_quiet_on_the_bare_model_is_quiet_and_can_advise(name):
    estimator, table, outcome, weights = CASES[name]
    params = {} if weights is None else {"sample_weight": weights}
    with warnings.catch_warnings(record=True) as caught:  # an error could be swallowed
        warnings.simplefilter("always")
        bare = clone(estimator).fit(table, outcome, **params)
        model = RecourseClassifier(estimator, favorable_label=1).fit(table, outcome, **params)
    assert [f"{each.filename}:{each.lineno} {each.message}" for each in caught] == []
    assert (model.predict(table) == bare.predict(table)).all()
    advice = model.explain(table[:10])
    assert ((advice.status == "already_favorable") == (bare.predict(table[:10]) == 1)).all()
    assert advice.durability[advice.found].between(0, 1).all()
    assert not advice.found.any() or (bare.predict(advice.counterfactuals) == 1).all()


def test_a_refit_that_lacks_a_level_leaves_the_model_its_advice():
    table = pd.DataFrame({"a": np.linspace(0, 1, 1200), "branch": [f"b{n}" for n in range(1200)]})
    encode = make_column_transformer((OneHotEncoder(), ["branch"]), remainder="passthrough")
    model = RecourseClassifier(make_pipeline(encode, LogisticRegression()), favorable_label=True)
    assert model.fit(table, table["a"] > 0.5).explain(table[:5]).found.all()


def test_a_models_warning_is_not_repeated_by_the_refits():
    estimator = LogisticRegression(max_iter=1)
    with pytest.warns(match="failed to converge") as caught:
        RecourseClassifier(estimator, favorable_label=1).fit(X, y)
    assert len(caught) == 1
