"""Tables and labels as users really hold them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from advice_oracle import Opaque
from cfguard import Constraints, Ledger, RecourseClassifier
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from public_data import pipeline

X, y = make_lending(1500)


def fitted(estimator, X=X, y=y, label=1, constraints=LENDING_CONSTRAINTS, **options):
    model = RecourseClassifier(estimator, favorable_label=label, constraints=constraints, **options)
    return model.fit(X, y)


@pytest.fixture(scope="module", params=["lr", "hgb", "opaque"])
def model(request):
    return fitted(Opaque(pipeline("lr")) if request.param == "opaque" else pipeline(request.param))


def mixed_table():
    rng, n = np.random.default_rng(0), 600
    table = pd.DataFrame({
        "small": rng.integers(-100, 100, n).astype("int8"),
        "flag": rng.random(n) < 0.5,
        "kind": pd.Categorical(rng.choice(["b", "a", "c"], n), ["c", "a", "b"]),
        "nullable": pd.array(rng.integers(0, 50, n), dtype="Int64"),
        "arrow": pd.array(rng.choice(["x", "y"], n), dtype="string[pyarrow]"),
        "object": pd.Series(rng.choice(["p", "q"], n), dtype=object),
        "single": rng.random(n).astype("float32"),
    })  # fmt: skip
    score = table["small"] / 100 + table["nullable"].astype(int) / 50 + table["single"]
    switches = [table["flag"], table["kind"] == "a", table["arrow"] == "x", table["object"] == "p"]
    return table, (score + sum(s.astype(int) for s in switches) > 3).astype(int)


@pytest.mark.parametrize("hide", [Opaque, lambda model: model], ids=["any model", "linear"])
@pytest.mark.parametrize("lever", mixed_table()[0].columns)
def test_every_dtype_can_be_changed_and_reaches_the_model_as_at_fit(hide, lever):
    table, outcome = mixed_table()
    frozen = Constraints(immutable=table.columns.drop(lever))
    model = fitted(hide(pipeline("lr")), table, outcome, constraints=frozen)
    advice = model.explain(table[:60])
    assert set(advice.to_frame()["feature"]) == {lever}
    assert advice.counterfactuals.dtypes.equals(table.dtypes)
    assert (model.predict(advice.counterfactuals) == 1).all()
    assert all(dtypes.equals(table.dtypes) for _, dtypes in getattr(model.estimator_, "seen_", []))


def test_column_order_extra_columns_and_other_dtypes_change_nothing(model):
    people = X[:40]
    expected = model.explain(people).counterfactuals
    messy = people.astype({"savings": float, "income": "Int64", "sex": "category", "age": "int8"})
    messy = messy[X.columns[::-1]].assign(note="seen")
    answers = model.explain(messy).counterfactuals
    assert answers.dtypes.equals(messy.dtypes)
    pd.testing.assert_frame_equal(answers[X.columns].astype(X.dtypes), expected)


@pytest.mark.parametrize("index", [[7, 3, 9, 1], [5, 5, 5, 2], ["a", "b", "a", "c"]])
def test_results_carry_the_index(model, index):
    refused = X[model.predict(X) == 0][:4]
    advice = model.explain(refused.set_axis(index))
    assert advice.status.index.tolist() == advice.counterfactuals.index.tolist() == index
    assert advice.cost.tolist() == model.explain(refused).cost.tolist()


def test_accepted_rows_are_already_favorable(model):
    advice = model.explain(X[:100])
    accepted = model.predict(X[:100]) == 1
    assert ((advice.status == "already_favorable") == accepted).all()
    assert advice.counterfactuals.index.equals(X[:100].index[~accepted])
    assert advice.cost[accepted].isna().all()


def test_no_rows_give_empty_advice(model):
    advice = model.explain(X[:0])
    assert advice.counterfactuals.columns.equals(X.columns)
    assert advice.to_frame().empty
    assert json.loads(advice.to_json()) == []
    assert "0 rows" in repr(advice)


def test_a_gap_stays_and_is_no_change():
    gappy = X.assign(savings=X["savings"].mask(X.index % 3 == 0))
    advice = fitted(pipeline("hgb"), gappy).explain(gappy[:150])
    gaps = gappy[:150]["savings"][advice.found].isna()
    assert gaps.sum() > 5
    assert advice.counterfactuals["savings"].isna().equals(gaps)
    assert "savings" not in set(advice.to_frame().loc[gaps.index[gaps], "feature"])


def test_dates_and_ids_pass_through():
    table = X.assign(opened=pd.Timestamp("2020-01-01"), name=[f"n{k}" for k in X.index])
    numbers = make_column_transformer((StandardScaler(), ["savings", "card_debt"]))
    estimator = make_pipeline(numbers, LogisticRegression())
    with pytest.raises(ValueError, match=r"'name' has more than 1,000 .* immutable"):
        fitted(estimator, table, constraints=Constraints(better="either")).explain(table[:5])
    for constraints in (None, Constraints(immutable=["name"], better="either")):
        model = fitted(estimator, table, constraints=constraints)
        answers = model.explain(table[:50]).counterfactuals
        assert len(answers)
        assert answers[["opened", "name"]].equals(table.loc[answers.index, ["opened", "name"]])


@pytest.mark.parametrize(
    "classifier",
    [
        HistGradientBoostingClassifier(max_iter=30),
        XGBClassifier(n_estimators=30, enable_categorical=True, n_jobs=1),
        LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1, min_data_per_group=5),
    ],
    ids=["histogram", "xgboost", "lightgbm"],
)
def test_native_categories_and_gaps_take_the_fast_path(classifier):
    rng = np.random.default_rng(0)
    job = pd.Categorical(rng.choice([*"fedcba", None], 2000), [*"fedcba"])
    table = pd.DataFrame({"pay": np.where(rng.random(2000) < 0.1, np.nan, rng.random(2000))})
    table["job"] = job
    outcome = (table["job"].isin(["a", "d"]) + table["pay"].fillna(0.9) > 1.3).astype(int)
    model = fitted(classifier, table, outcome, constraints=None)
    advice = model.explain(table[:100])
    refused = advice.status != "already_favorable"
    assert set(advice.path[advice.found]) == {"trees"}
    assert (advice.found == (refused & table[:100]["job"].notna())).all()
    assert set(advice.counterfactuals["job"]) == {"a", "d"}
    assert (model.predict(advice.counterfactuals) == 1).all()


@pytest.mark.parametrize("kind", ["lr", "rf"])
def test_pandas_polars_and_numpy_agree(kind):
    numbers = X.select_dtypes("number")
    classifier = pipeline(kind)["clf"]
    results = [
        fitted(make_pipeline(StandardScaler(), classifier), table, constraints=None)
        .explain(table[:40])
        .counterfactuals.to_numpy()
        for table in (numbers, pl.from_pandas(numbers), numbers.to_numpy())
    ]
    assert len(results[0])
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_a_polars_frame_keeps_its_extra_columns():
    numbers = X.select_dtypes("number")
    model = fitted(pipeline("lr"), numbers, constraints=None)
    advised = model.explain(pl.from_pandas(numbers[:30]).with_row_index("id")).counterfactuals
    assert advised["id"].tolist() == advised.index.tolist() != []


def test_an_index_of_floats_makes_no_difference(tmp_path):
    ledger = Ledger.create(tmp_path / "ledger.db")
    table = X.set_axis(np.random.default_rng(0).permutation(len(X)) + 1000.0)
    model = fitted(pipeline("lr"), table, y.to_numpy(), ledger=ledger)
    advice = model.issue(table.head(20), subject_ids=range(20))
    assert advice.to_text().tolist() == fitted(pipeline("lr")).explain(X[:20]).to_text().tolist()


def test_polars_decimals_are_amounts():
    table = pl.from_pandas(X[["savings", "card_debt"]])
    decimals = table.cast({"savings": pl.Decimal(12, 2)})
    estimator = make_pipeline(StandardScaler(), LogisticRegression())
    costs = [fitted(estimator, t, constraints=None).explain(t[:40]).cost for t in (table, decimals)]
    assert costs[0].notna().any()
    pd.testing.assert_series_equal(*costs)


def test_a_date_may_gain_a_time_zone():
    table = X.assign(opened=pd.Timestamp("2020-01-01"))
    numbers = make_column_transformer((StandardScaler(), ["savings", "card_debt"]))
    model = fitted(make_pipeline(numbers, LogisticRegression()), table)
    zoned = table[:40].assign(opened=pd.Timestamp("2020-01-01", tz="UTC"))
    assert model.explain(zoned).to_frame().equals(model.explain(table[:40]).to_frame())


def test_an_array_of_objects_is_advised_by_position():
    array = X.to_numpy()
    encode = make_column_transformer((OneHotEncoder(), [1, 2, 3]), remainder=StandardScaler())
    estimator = make_pipeline(encode, LogisticRegression())
    model = fitted(estimator, array, constraints=Constraints(immutable=[0, 1]))
    advice = model.explain(array[:40])
    assert advice.found.sum() == (model.predict(array[:40]) == 0).sum()
    assert (model.predict(advice.counterfactuals.to_numpy()) == 1).all()


@pytest.mark.parametrize(
    ("labels", "favorable"), [(("no", "yes"), "yes"), ((True, False), False), ((7, -1), -1)]
)
def test_any_label_type_gives_the_same_advice(labels, favorable):
    relabeled = fitted(pipeline("lr"), y=np.array(labels)[y], label=favorable)
    models = relabeled, fitted(pipeline("lr"))
    pd.testing.assert_frame_equal(*(model.explain(X[:40]).counterfactuals for model in models))
    cheapest = (model.set_params(durability=None).explain(X[:40]) for model in models)
    pd.testing.assert_frame_equal(*(advice.counterfactuals for advice in cheapest))


@pytest.mark.parametrize(("better", "least"), [("either", 11), ({}, 5)])
@pytest.mark.parametrize("kind", ["lr", "rf", "hgb"])
def test_advice_is_for_the_third_of_three_classes(load, kind, better, least):
    data = load("cmc")
    third = sorted(data.y.unique())[2]
    frozen = Constraints(immutable=["wife_age", "wife_religion"], better=better)
    model = fitted(pipeline(kind), data.X, data.y, third, frozen)
    advice = model.explain(data.X[:30])
    assert advice.found.sum() >= least
    assert (model.predict(advice.counterfactuals) == third).all()
    free = model.set_params(constraints=replace(frozen, better="either")).explain(data.X[:30])
    assert not (free.found & (advice.status == "impossible")).any()
    assert advice.reason[free.found & ~advice.found].str.contains("shows to help").all()


def test_a_hairline_split_is_rounded_past():
    table = pd.DataFrame({"x": [0.1, 0.3, 0.5003, 0.5005, 0.9]})
    steps = Constraints(steps={"x": 0.01}, better="either")
    for estimator in (DecisionTreeClassifier(), Opaque(DecisionTreeClassifier())):
        model = fitted(estimator, table, [0, 0, 0, 1, 1], constraints=steps, durability=None)
        assert model.explain(table[:1]).counterfactuals["x"].tolist() == [0.51]


def test_frozen_values_are_returned_and_exported_exactly():
    table = X.assign(exact=37.123456789 + X.index, huge=2**53 + 1 + 2 * X.index)
    model = fitted(pipeline("hgb"), table, constraints=Constraints(immutable=["exact", "huge"]))
    people = table[:40].assign(savings=1234.5678901)
    advice = model.explain(people)
    for name in ("exact", "huge"):
        assert advice.counterfactuals[name].equals(people[name][advice.found])
    records = json.loads(advice.to_json(), parse_constant=pytest.fail)
    changes = [c for record in records for c in record["changes"] if c["feature"] == "savings"]
    assert {change["current"] for change in changes} == {1234.5678901}


@pytest.mark.parametrize(
    ("people", "message"),
    [
        (X[:3].drop(columns="savings"), "lacks the column 'savings'"),
        (X[:3].assign(income="1,200"), "'income' held numbers at fit, but now holds '1,200'"),
        (X.iloc[0], r"one-row table such as X.iloc\[\[0\]\]"),
        (pd.concat([X[:3], X[:3][["age"]]], axis=1), "more than one column named 'age'"),
        (np.zeros((2, 3)), "3 columns, but the model was fitted on 10"),
    ],
)
def test_a_bad_table_is_named(model, people, message):
    with pytest.raises(ValueError, match=message):
        model.explain(people)


def test_nothing_is_guessed():
    with pytest.raises(NotFittedError):
        RecourseClassifier(pipeline("lr"), favorable_label=1).explain(X)
    with pytest.raises(ValueError, match="Set favorable_label"):
        fitted(pipeline("lr"), label=None).explain(X)
    with pytest.raises(ValueError, match="favorable_label='1' is not one of the classes: 0, 1"):
        fitted(pipeline("lr"), label="1")


def test_sparse_input_fits_and_predicts_but_gets_no_advice():
    matrix = sparse.csr_array(StandardScaler().fit_transform(X.select_dtypes("number")))
    model = fitted(LogisticRegression(), matrix, constraints=None)
    assert model.score(matrix, y) > 0.7
    with pytest.raises(TypeError, match=r"sparse.*move the encoder into the Pipeline"):
        model.explain(matrix)
