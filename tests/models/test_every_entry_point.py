"""Whatever fits and predicts alone works everywhere in cfguard, and agrees with itself alone."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.frozen import FrozenEstimator

from cfguard import (
    CommitmentClassifier,
    Constraints,
    Ledger,
    RecourseClassifier,
    audit,
    fairness_scorer,
    honor_report,
    recourse_quality,
)
from cfguard.gate import assert_commitments_honored, assert_fair, assert_recourse
from model_zoo import ZOO, as_pandas, as_polars

CHECKS = ["group_metrics", "seeds", "permutation_importance", "model_weights", "recourse"]
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def decisions(bare, X, threshold):
    """The oracle. It gets a copy, as some of these models edit their input."""
    if threshold is None:
        return np.ravel(bare.predict(deepcopy(X)))
    return (bare.predict_proba(deepcopy(X))[:, 1] >= threshold).astype(int)


def reordered(X):
    return X[list(X.columns)[::-1]]


@pytest.mark.parametrize("container", [as_pandas, as_polars], ids=["pandas", "polars"])
@pytest.mark.parametrize("case", ZOO.values(), ids=ZOO)
def test_every_entry_point_agrees_with_the_bare_model(case, container, tmp_path):
    X, y, _ = case.data(container)
    people, outcomes, sex = case.data(container, 300, random_state=1)
    untouched = as_pandas(X).copy(), as_pandas(people).copy()
    bare = case.model().fit(deepcopy(X), y, **case.fit_params(container, y))
    expected = decisions(bare, people, case.threshold)
    ledger = Ledger.create(tmp_path / "ledger.db")
    movable = ("income", "savings", "card_debt", "card debt", "housing")
    options = {
        "favorable_label": 1,
        "threshold": case.threshold,
        "constraints": Constraints(immutable=[name for name in X.columns if name not in movable]),
        "ledger": ledger,
    }
    if case.frozen:
        model = RecourseClassifier(FrozenEstimator(bare), **options).fit(reordered(X), y)
    else:
        model = CommitmentClassifier(case.model(), **options)
        model.fit(X, y, **case.fit_params(container, y))

    # From here on, the columns come in another order than at fit.
    people = reordered(people)
    np.testing.assert_array_equal(model.predict(people), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(people), expected)
    decided = model.decide(people, subject_ids=range(300))
    np.testing.assert_array_equal(decided["decision"], expected)

    assert set(model.reasons(people[:30]).index) == set(np.flatnonzero(expected[:30] == 0))
    advice = model.issue(people[:100], subject_ids=range(100))
    np.testing.assert_array_equal(advice.status == "already_favorable", expected[:100] == 1)
    assert advice.found.sum() >= 0.6 * (expected[:100] == 0).sum() > 0
    assert advice.path[advice.found].mode().tolist() == [case.path]
    assert advice.regions.tolerance["income"].points
    advised = container(advice.counterfactuals[list(X.columns)])
    assert decisions(bare, advised, case.threshold).all()
    quality = recourse_quality(model, people, advice.counterfactuals, X_train=X, favorable_label=1)
    assert quality["valid"].all()

    gap = demographic_parity_difference(outcomes, expected, sensitive_features=sex)
    groups = {"sensitive_features": sex, "favorable_label": 1}
    for judged in [model] if case.threshold else [model, bare]:
        assert honor_report(judged, ledger).rate == 1
        assert assert_commitments_honored(judged, ledger, min_region_rate=0).verdict == "pass"
        fair = assert_fair(judged, people, outcomes, max_gap=0.5, **groups)
        assert fair.figures["gap"] == pytest.approx(gap)
        scorer = fairness_scorer(sensitive_features=None, favorable_label=1)
        assert scorer(judged, people, outcomes, sensitive_features=sex) == pytest.approx(-gap)
    report = audit(model, people, outcomes, X_train=X, y_train=y, checks=CHECKS, **groups)
    assert set(report.checks.loc[["group_metrics", "seeds"], "status"]) == {"ran"}
    rates = report.tables["metrics by group"].query("metric == 'selection_rate'")["value"]
    assert np.ptp(rates) == pytest.approx(gap)
    recourse = assert_recourse(model, people[:100], min_availability=0.6)
    assert recourse.figures["refused"] == (expected[:100] == 0).sum()
    assert as_pandas(X).equals(untouched[0])
    assert as_pandas(reordered(people)).equals(untouched[1])
    if case.frozen:
        return

    X, y, _ = case.data(container, drift=0.1, random_state=2)
    bare = case.model().fit(deepcopy(X), y, **case.fit_params(container, y))
    model.set_params(max_decision_change=None).fit(X, y, **case.fit_params(container, y))
    people = reordered(people)
    plain = decisions(bare, people, case.threshold)
    np.testing.assert_array_equal(decisions(model.plain_estimator_, people, case.threshold), plain)
    assert type(model.estimator_) is type(bare)
    assert model.retrain_report_.rate_before == decisions(bare, advised, case.threshold).mean()
    honored = decisions(model.estimator_, advised, case.threshold)
    assert model.retrain_report_.rate == honored.mean() >= 0.85
    assert (model.predict(people) == plain).mean() > 0.7
    back = model.decide(advised, subject_ids=advice.counterfactuals.index)
    np.testing.assert_array_equal(back["reason"], np.where(honored, "honored", "override"))
