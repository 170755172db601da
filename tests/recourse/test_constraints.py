import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from advice_oracle import Opaque
from cfguard import AtMost, Constraints, Derived, Linked, Ratio, RecourseClassifier
from cfguard import recourse_quality as quality
from cfguard.datasets import make_lending
from public_data import pipeline

X, y = make_lending(1500)
PEOPLE = X[:80]


def fitted(kind="lr", X=X, y=y, **constraints):
    estimator = Opaque(pipeline("lr")) if kind == "opaque" else pipeline(kind)
    model = RecourseClassifier(estimator, favorable_label=1, constraints=Constraints(**constraints))
    return model.fit(X, y)


def all_but(*names, table=X):
    return table.columns.drop(list(names))


@pytest.mark.parametrize("kind", ["lr", "hgb", "opaque"])
def test_a_value_outside_its_bounds_may_stay_but_no_new_one_lies_outside(kind):
    advice = fitted(kind, bounds={"savings": (5000, 9000), "card_debt": (None, 4000)}).explain(
        PEOPLE
    )
    before, after = PEOPLE[advice.found], advice.counterfactuals
    moved = after["savings"] != before["savings"]
    assert moved.any()
    assert after["savings"][moved].between(5000, 9000).all()
    assert not after["savings"][~moved].between(5000, 9000).all()
    assert (after["card_debt"][after["card_debt"] != before["card_debt"]] <= 4000).all()


@pytest.mark.parametrize("kind", ["lr", "hgb", "opaque"])
def test_bounds_for_single_applicants(kind):
    model, most = fitted(kind), PEOPLE["savings"] + np.where(PEOPLE.index % 2, 500, np.nan)
    free = model.explain(PEOPLE).counterfactuals
    held = model.explain(PEOPLE, bounds={"savings": (None, most)}).counterfactuals
    assert (free["savings"] > most[free.index]).any()
    assert not (held["savings"] > most[held.index]).any()
    pd.testing.assert_frame_equal(held[held.index % 2 == 0], free[free.index % 2 == 0])


def test_bounds_may_reach_past_the_training_range():
    person = X[:1].assign(late_payments=100)
    frozen = all_but("savings")
    assert fitted(immutable=frozen).explain(person).status.tolist() == ["impossible"]
    advice = fitted(immutable=frozen, bounds={"savings": (0, math.inf)}).explain(person)
    assert advice.counterfactuals["savings"].item() > X["savings"].max()


def test_floats_get_round_amounts_and_whole_floats_stay_whole():
    table = X.assign(savings=X["savings"] * 1.0371, card_debt=X["card_debt"].astype(float))
    changes = fitted("hgb", table).explain(table[:200]).to_frame()
    advised = changes.groupby("feature")["advised"].agg(list)
    assert all(value % 100 == 0 for value in advised["savings"])
    assert all(value % 1 == 0 for value in advised["card_debt"])


@pytest.mark.parametrize("hide", [Opaque, clone])
def test_freezing_the_only_feature_that_matters_leaves_no_advice(hide):
    model = RecourseClassifier(
        hide(pipeline(DecisionTreeClassifier())),
        favorable_label=True,
        constraints=Constraints(immutable=["age"]),
    ).fit(X, X["age"] > 40)
    advice = model.explain(X[X["age"] < 30][:3])
    assert set(advice.status) == {"not_found" if hide is Opaque else "impossible"}
    assert advice.reason.str.contains("within the constraints").all()


def test_freezing_everything_is_impossible_with_a_reason():
    advice = fitted("opaque", immutable=X.columns).explain(PEOPLE)
    assert set(advice.status) == {"already_favorable", "impossible"}
    assert "nothing that this person can change" in repr(advice)


@pytest.mark.parametrize("kind", ["lr", "rf", "opaque"])
@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_groups_stay_one_hot(kind, drop_first):
    table = pd.get_dummies(X[["savings", "region"]], drop_first=drop_first, dtype=int)
    dummies = list(table.columns[1:])
    model = fitted(kind, table, 1 * (X["region"] == "city"), one_hot=[dummies])
    advice = model.explain(table[:40])
    assert advice.found.sum() == (X["region"][:40] != "city").sum()
    assert (advice.counterfactuals[dummies].sum(axis=1) == (not drop_first)).all()
    assert (advice.cost.dropna() == 1).all()
    assert advice.to_frame()["cost"].sum() == advice.found.sum()


def test_codes_that_the_model_encodes_are_categories_without_being_declared():
    table = pd.DataFrame({"branch": np.tile([10, 20, 90], 50)})
    encode = make_column_transformer((OneHotEncoder(), ["branch"]))
    model = RecourseClassifier(make_pipeline(encode, LogisticRegression()), favorable_label=True)
    advice = model.fit(table, table["branch"] == 90).explain(table[:2])
    assert advice.counterfactuals["branch"].tolist() == [90, 90]


def test_an_ordered_dtype_gives_a_direction_its_order():
    table = pd.DataFrame({"grade": pd.Categorical([*"CBA"] * 40, [*"CBA"], ordered=True)})
    model = fitted(
        "lr", table, 1 * (table["grade"] == "B"), increase_only=["grade"], better="either"
    )
    assert model.explain(table[:3]).status.tolist() == ["found", "already_favorable", "impossible"]


def test_a_linked_column_follows_and_is_not_asked_for():
    model = fitted(
        immutable=all_but("years_employed"), relations=[Linked("age", follows="years_employed")]
    )
    advice = model.explain(PEOPLE)
    rise = advice.counterfactuals.select_dtypes("number") - PEOPLE[advice.found].select_dtypes(
        "number"
    )
    assert len(rise) > 3
    assert (rise["age"] == rise["years_employed"]).all()
    assert (model.predict(advice.counterfactuals) == 1).all()
    assert advice.to_frame().query("follows")["feature"].unique().tolist() == ["age"]
    assert not advice.regions.asked["age"].any()


@pytest.mark.parametrize(
    "relation",
    [Ratio("burden", "card_debt", "income"), Derived("burden", ["card_debt", "income"], np.divide)],
)
def test_a_derived_column_is_computed_again(relation):
    table = X.assign(burden=X["card_debt"] / X["income"])
    frozen = all_but("card_debt", "income", "burden", table=table)
    model = fitted("hgb", table, immutable=frozen, relations=[relation])
    answers = pickle.loads(pickle.dumps(model)).explain(table[:80]).counterfactuals
    assert len(answers) > 10
    np.testing.assert_allclose(answers["burden"], answers["card_debt"] / answers["income"])
    assert (model.predict(answers) == 1).all()


def test_one_column_is_kept_at_most_another():
    free = fitted().explain(PEOPLE).counterfactuals
    advice = fitted(relations=[AtMost("savings", "income", times=0.1)]).explain(PEOPLE)
    moved = advice.counterfactuals["savings"] != PEOPLE["savings"][advice.found]
    raised = free["savings"] > PEOPLE["savings"][free.index]
    assert free[raised].eval("savings > 0.1 * income").any()
    assert advice.counterfactuals[moved].eval("savings <= 0.1 * income").all()
    assert advice.found.sum() == len(free)


def test_near_data_makes_advice_more_plausible():
    people, frozen = X[:150], ["age", "sex"]
    plausibility = [
        quality(
            model,
            people,
            model.explain(people).counterfactuals,
            X_train=X[y == 1],
            favorable_label=1,
            constraints=model.constraints,
        )["plausibility"]
        for model in (fitted(immutable=frozen), fitted(immutable=frozen, near_data=True))
    ]
    assert len(plausibility[1]) == len(plausibility[0])
    assert plausibility[0].min() < 0.05
    assert plausibility[1].min() >= 0.099


def test_no_applicant_is_kept_in_a_pickled_model():
    table = X.assign(name=[f"person-{k}" for k in X.index])
    numbers = make_column_transformer(("passthrough", ["savings", "card_debt"]))
    model = RecourseClassifier(
        make_pipeline(numbers, DecisionTreeClassifier(max_depth=3)),
        favorable_label=1,
        constraints=Constraints(immutable=["name"]),
    ).fit(table, y)
    assert model.explain(table[:50]).found.any()
    assert b"person-" not in pickle.dumps(model)


def test_constraints_are_values():
    columns = ["age"]
    constraints = Constraints(immutable=columns, bounds={"savings": [0, 9]})
    columns.append("sex")
    same = Constraints(immutable="age", bounds={"savings": (0, 9)})
    assert constraints == same == pickle.loads(pickle.dumps(constraints))
    assert hash(constraints) == hash(same)
    with pytest.raises(TypeError):
        constraints.bounds["savings"] = (0, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"immutable": ["agee"]}, "'agee', which X doesn't have. Did you mean 'age'"),
        ({"increase_only": ["age"], "decrease_only": ["age"]}, "'age' is in both increase_only"),
        ({"immutable": ["age"], "increase_only": ["age"]}, "'age' is in both immutable"),
        ({"bounds": {"age": (60, 20)}}, r"bounds\['age'\] is \(60, 20\): low is above high"),
        ({"bounds": {"age": 60}}, r"Give \(low, high\) for an amount"),
        ({"bounds": {"age": (20, 40, 60)}}, "Give two numbers"),
        ({"bounds": {"sex": (0, 1)}}, "'sex' is no amount, and its levels are 'female', 'male'"),
        ({"steps": {"sex": 1}}, "treats 'sex' as an amount"),
        ({"steps": {"age": 0}}, r"steps\['age'\] is 0"),
        ({"steps": {"age": 0.5}}, "holds integers"),
        ({"costs": {"age": -1}}, r"costs\['age'\] is -1"),
        ({"tolerance": {"age": math.nan}}, r"tolerance\['age'\] is nan"),
        ({"increase_only": ["region"]}, "needs an order for 'region'"),
        ({"ordinal": {"region": ["city", "rural"]}}, "'region' holds 'suburb'"),
        ({"one_hot": ["age", "income"]}, "a list of two or more dummies"),
        ({"one_hot": [["age", "income"]]}, "other values than 0 and 1"),
        ({"max_changes": 0}, "max_changes must be a whole number from 1, not 0"),
        ({"relations": [Linked("age", "income"), Linked("income", "age")]}, "circle"),
    ],
)
def test_bad_constraints_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(**options).explain(PEOPLE)


@pytest.mark.parametrize("kind", ["lr", "hgb", "opaque"])
def test_bounds_for_single_applicants_hold_on_a_computed_column(kind):
    table, limit = X.assign(burden=X["card_debt"] / X["income"]), {"burden": (None, 0.05)}
    relations = [Ratio("burden", "card_debt", "income")]
    each = fitted(kind, table, relations=relations).explain(table[:40], bounds=limit)
    everyone = fitted(kind, table, relations=relations, bounds=limit).explain(table[:40])
    assert each.found.sum() > 5
    pd.testing.assert_frame_equal(each.counterfactuals, everyone.counterfactuals)
