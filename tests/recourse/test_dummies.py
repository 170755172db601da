"""Tables that come one-hot encoded, with no `one_hot` in the constraints."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from cfguard import Constraints, RecourseClassifier

rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "job": rng.choice(["casual", "permanent", "self_employed"], 2000),
        "home": rng.choice(["own", "rent"], 2000),
        "fixed": rng.normal(size=2000).round(2),
    }
)
SCORE = 3 * (PEOPLE["job"] == "permanent") + (PEOPLE["home"] == "own") + PEOPLE["fixed"]
y = 1 * (SCORE + rng.logistic(size=2000) > 2)
X = pd.get_dummies(PEOPLE)


def advice_for(table, **options):
    constraints = Constraints(**{"immutable": ["fixed"]} | options)
    model = RecourseClassifier(LogisticRegression(), favorable_label=1, constraints=constraints)
    return model.fit(table, y).explain(table[:200])


@pytest.mark.parametrize(
    "table",
    [
        X,
        X.astype(float),
        X.drop(columns="job_casual"),
        X.iloc[:, [1, 4, 0, 2, 5, 3]],
        X.drop(columns="job_casual").assign(job_changed=rng.random(2000) < 0.5),
    ],
    ids=["flags", "floats", "a level dropped", "shuffled", "beside another flag"],
)
def test_dummies_get_the_advice_of_a_declared_group(table):
    groups = [[n for n in table if n in X and n.startswith(stem)] for stem in ("job", "home")]
    found, declared = advice_for(table), advice_for(table, one_hot=groups)
    assert found.found.sum() > 50
    pd.testing.assert_frame_equal(found.counterfactuals, declared.counterfactuals)
    assert found.counterfactuals[groups[0]].sum(axis=1).max() == 1


def test_dummies_without_names_stay_one_hot():
    advised = advice_for(X.to_numpy(float), immutable=[0]).counterfactuals
    assert len(advised) > 50
    assert (advised[[1, 2, 3]].sum(axis=1) == 1).all()
    assert (advised[[4, 5]].sum(axis=1) == 1).all()


def test_one_immutable_dummy_freezes_its_category():
    advice = advice_for(X, immutable=["fixed", "job_casual"])
    assert set(advice.to_frame()["feature"]) == {"home_own", "home_rent"}


def test_a_switch_is_worded_as_one_change():
    texts = set(advice_for(X, immutable=["fixed", "home_own"]).to_text())
    assert "change job from self employed to permanent" in texts


def test_flags_that_can_be_set_together_stay_apart():
    flags = X[["fixed"]].assign(has_job=X["job_permanent"], has_home=X["home_own"])
    assert advice_for(flags).counterfactuals[["has_job", "has_home"]].all(axis=1).any()


def test_a_constraint_on_a_flag_keeps_it_out_of_a_group():
    advised = advice_for(X, increase_only=["job_casual"]).counterfactuals
    assert advised.filter(like="job").sum(axis=1).max() == 2


def test_a_code_is_changed_and_not_raised():
    table = PEOPLE[["fixed"]].assign(job=1 * (PEOPLE["job"] == "permanent") + 1)
    assert "change job from 1 to 2" in set(advice_for(table, categorical=["job"]).to_text())
