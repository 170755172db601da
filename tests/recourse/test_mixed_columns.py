"""Features that combine columns, and relations, keep default advice on the fast paths."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from advice_oracle import Opaque
from cfguard import AtMost, Constraints, Linked, Ratio, RecourseClassifier, recourse_quality
from public_data import pipeline

N = 2500
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": rng.lognormal(8, 0.4, N).round(),
        "debt": rng.lognormal(7, 0.6, N).round(),
        "savings": rng.lognormal(7, 0.8, N).round(),
        "years": rng.integers(0, 20, N),
        "job": rng.choice(["a", "b", "c"], N),
        "age": rng.integers(20, 70, N),
    }
)
RISK = (
    4 * X["debt"] / X["income"] - np.log(X["savings"] / 1000) - X["years"] / 8 - (X["job"] == "a")
)
y = (RISK + rng.logistic(size=N) < 0.5).astype(int)
CLASSIFIERS = {
    "linear": LogisticRegression(),
    "trees": HistGradientBoostingClassifier(max_iter=40, max_depth=3, random_state=0),
}


def burden(rows):
    return rows.assign(burden=rows["debt"] / rows["income"])


def capped_shares(rows):
    """Three levers, a category among them, and a frozen column, with a kink."""
    need = rows["debt"] * np.where(rows["job"] == "a", 1, 2)
    return rows.assign(
        cover=(rows["savings"] / need).clip(upper=2), pace=rows["debt"] / rows["age"]
    )


RELATIONS = [
    Ratio("burden", "debt", "income"),
    Linked("age", follows="years"),
    AtMost("savings", "income", times=1.5),
]
FORMS = {
    "ratio": ([burden], X, {}),
    "ratio, either way": ([burden], X, {"better": "either", "max_changes": 2}),
    "several": ([capped_shares], X, {}),
    "relations": ([], burden(X), {"relations": RELATIONS}),
}


def fitted(form, path, hide=lambda model: model):
    steps, table, limits = FORMS[form]
    estimator = make_pipeline(*map(FunctionTransformer, steps), pipeline(CLASSIFIERS[path]))
    constraints = Constraints(immutable=["age"], **limits)
    model = RecourseClassifier(hide(estimator), favorable_label=1, constraints=constraints)
    return model.fit(table, y), table[:120]


@pytest.mark.parametrize("path", CLASSIFIERS)
@pytest.mark.parametrize("form", FORMS)
def test_advice_is_as_good_as_from_asking_the_model_itself(form, path):
    model, people = fitted(form, path)
    ours, theirs = model.explain(people), fitted(form, path, Opaque)[0].explain(people)
    assert ours.why_slow is None
    assert (ours.path[ours.found] == path).mean() > 0.9
    assert ours.found.sum() >= theirs.found.sum() > 30
    assert ours.cost[theirs.found].mean() <= 1.03 * theirs.cost.mean()

    same = (ours.to_text() == theirs.to_text()) & ours.found
    assert same.sum() >= 3
    np.testing.assert_allclose(ours.durability[same], theirs.durability[same], atol=1e-4)
    judged_by = {"favorable_label": 1, "constraints": model.constraints, "X_train": FORMS[form][1]}
    quality = recourse_quality(model, people, ours.counterfactuals, **judged_by)
    assert quality["valid"].all()
    assert quality["n_violations"].sum() == 0


@pytest.mark.parametrize("path", CLASSIFIERS)
@pytest.mark.parametrize("form", ["ratio", "relations"])
def test_a_row_gets_the_same_advice_alone(form, path):
    model, people = fitted(form, path)
    whole = model.explain(people).counterfactuals
    for label in whole.index[:5]:
        alone = model.explain(people.loc[[label]]).counterfactuals
        pd.testing.assert_frame_equal(alone, whole.loc[[label]], check_exact=True)


def test_one_row_runs_the_ratio_step_a_few_times():
    calls = []

    def counted(rows):
        calls.append(len(rows))
        return burden(rows)

    estimator = make_pipeline(FunctionTransformer(counted), pipeline(CLASSIFIERS["trees"]))
    model = RecourseClassifier(estimator, favorable_label=1).fit(X, y)
    refused = model.explain(X[:60]).counterfactuals.index[:10]
    calls.clear()
    for label in refused:
        model.explain(X.loc[[label]])
    assert len(calls) <= 8 * len(refused)


def test_too_many_mixed_columns_are_said_to_be_slow():
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(1000, 9))).add_prefix("x")
    total = FunctionTransformer(lambda rows: rows.assign(total=rows.sum(axis=1)))
    model = RecourseClassifier(make_pipeline(total, LogisticRegression()), favorable_label=1)
    advice = model.fit(wide, (wide.sum(axis=1) > 0).astype(int)).explain(wide[:10])
    assert "more than 8" in advice.why_slow
    assert advice.found.any()
