"""`threshold` is a cut-off on the favorable outcome, and everything sees through it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC

import model_zoo as zoo
from cfguard import Constraints, RecourseClassifier, simulate
from cfguard.datasets import make_lending

X, y = make_lending(900)
X = zoo.numbers(X)
FIXED = Constraints(immutable=["age", "late_payments"])
MODELS = {"linear": zoo.logistic, "trees": zoo.histogram_boosting}


@pytest.mark.parametrize("labels", [(0, 1), (1, 0), ("repaid", "default"), (False, True)])
@pytest.mark.parametrize("path", MODELS)
def test_it_is_a_fixed_threshold_on_the_favorable_label(path, labels):
    coded, favorable = np.array(labels)[y], labels[1]
    options = {"favorable_label": favorable, "constraints": FIXED}
    own = RecourseClassifier(MODELS[path](), threshold=0.85, **options).fit(X, coded)
    glued = FixedThresholdClassifier(
        MODELS[path](), threshold=0.85, pos_label=favorable, response_method="predict_proba"
    )
    glued = RecourseClassifier(glued, **options).fit(X, coded)
    np.testing.assert_array_equal(own.predict(X), glued.estimator_.predict(X))
    np.testing.assert_array_equal(own.predict_proba(X), glued.predict_proba(X))
    advice = own.explain(X[:80])
    assert set(advice.path[advice.found]) == {path}
    pd.testing.assert_frame_equal(advice.to_frame(), glued.explain(X[:80]).to_frame())


@pytest.mark.parametrize("favorable", [0, 1])
def test_a_probability_at_the_threshold_is_accepted_on_the_fast_path_too(favorable):
    forest = RandomForestClassifier(4, random_state=0)
    model = RecourseClassifier(forest, favorable_label=favorable, threshold=0.75, durability=None)
    model.fit(X, y)
    chances = model.predict_proba(X)[:, favorable]
    assert set(model.predict(X)[chances == 0.75]) == {favorable}
    advice = model.explain(X[:60])
    assert set(advice.path[advice.found]) == {"trees"}
    assert model.predict_proba(advice.counterfactuals)[:, favorable].min() == 0.75


@pytest.mark.parametrize(("model", "path"), [(zoo.forest, "trees"), (zoo.logistic, "any model")])
def test_of_several_classes_the_likeliest_other_one_wins_below_it(model, path):
    grades = np.where(y == 1, "approve", np.where(X["late_payments"] > 0, "refuse", "review"))
    model = RecourseClassifier(model(), favorable_label="approve", threshold=0.8).fit(X, grades)
    chances = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    expected = (
        chances.drop(columns="approve").idxmax(axis=1).mask(chances["approve"] >= 0.8, "approve")
    )
    np.testing.assert_array_equal(model.predict(X), expected)
    advice = model.explain(X[:60])
    assert advice.found.sum() == (expected[:60] != "approve").sum()
    assert set(advice.path[advice.found]) == {path}
    assert model.predict_proba(advice.counterfactuals)[:, 0].min() >= 0.8


def test_a_new_threshold_applies_without_a_refit_and_is_another_model():
    model = RecourseClassifier(zoo.logistic(), favorable_label=1, threshold=0.6).fit(X, y)
    model.explain(X[:40])
    before = model.fingerprint_
    with pytest.raises(ValueError, match="threshold was set after fit"):  # for durable advice
        model.set_params(threshold=0.9).explain(X[:40])
    advice = model.set_params(durability=None).explain(X[:40])
    assert model.predict_proba(advice.counterfactuals)[:, 1].min() >= 0.9
    assert model.fingerprint_ != before


def test_it_needs_a_favorable_label_and_probabilities():
    with pytest.raises(ValueError, match="needs favorable_label"):
        RecourseClassifier(zoo.logistic(), threshold=0.9).fit(X, y)
    with pytest.raises(TypeError, match="LinearSVC has no predict_proba"):
        RecourseClassifier(LinearSVC(), favorable_label=1, threshold=0.9).fit(X, y)


def test_a_simulation_decides_by_it():
    def approvals(threshold):
        options = {"favorable_label": 1, "constraints": FIXED, "strategies": (), "n_rounds": 1}
        run = simulate(zoo.logistic(), X, y, dates=range(len(X)), threshold=threshold, **options)
        return run.rounds["approval_rate"].mean()

    assert approvals(0.9) < approvals(None) - 0.2
