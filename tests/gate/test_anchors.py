"""The anchor: it moves by group, and a change of holdout hides nothing."""

from datetime import date

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from cfguard.gate import Gate, Waiver
from gate_kit import FAIR, Approves, Rates, applicants, holdout, outcome_of, updated

X, y, LOG_ODDS = applicants(18_000, shares=(1 / 3,) * 3)
APPROVALS = FAIR | {"group_quality": False}


def approving(**shares):
    ranks = X.groupby("group")["log_odds"].rank(pct=True).to_numpy()
    return Rates(ranks, 1 - X["group"].map(shares).to_numpy())


def releases(models, options):
    """Judge each model in turn, and update to it."""
    entries, checks = updated({}, "assert_fair", models[0], X, y, **options), []
    for model in models[1:]:
        checks.append(outcome_of(Gate(entries).assert_fair, model, X, y, **options))
        entries = updated(entries, "assert_fair", model, X, y, **options)
    return checks


def drifts(check, group):
    return any(d.startswith("Slow drift") and f"for '{group}'" in d for d in check.details)


@pytest.mark.parametrize("order", [1, -1], ids=["gains", "accepted losses"])
def test_a_groups_auc_cannot_slide_behind_the_changes_of_another(order):
    noise, models = np.random.default_rng(1).normal(size=len(X)), []
    for a, c in zip([0, 0.45, 0.65, 0.82, 1], [4, 2.2, 1.4, 0.8, 0][::order], strict=True):
        blur = X["group"].map({"a": a, "b": 0, "c": c}).to_numpy()
        models.append(Rates(expit(LOG_ODDS + blur * noise)))
        models[-1].predict = Rates(expit(LOG_ODDS)).predict
    checks = releases(models, FAIR | {"tolerances": {"calibration": 1}})
    assert not drifts(checks[0], "a")
    assert any(drifts(check, "a") for check in checks)


@pytest.mark.parametrize(("c", "step"), [(0.3, 0.06), (0.5, -0.06)], ids=["gains", "losses"])
def test_a_groups_approvals_cannot_slide_behind_the_changes_of_another(c, step):
    models = [approving(a=0.6 - 0.012 * i, b=0.6, c=c + step * i) for i in range(4)]
    checks = releases(models, APPROVALS)
    assert [drifts(check, "a") for check in checks] == [False, False, True]


def test_a_group_that_gains_is_anchored_against_what_all_groups_share():
    shares = [(0.6, 0.3), (0.7, 0.4), (0.7, 0.5), (0.7, 0.5), (0.7, 0.48), (0.7, 0.46)]
    checks = releases([approving(a=ab, b=ab, c=c) for ab, c in shares], APPROVALS)
    assert [check.verdict for check in checks] == ["pass"] * 4 + ["fail"]


def test_a_group_that_is_first_measured_after_the_anchor_cannot_slide_either():
    noise, in_c = np.random.default_rng(1).normal(size=len(X)), X["group"] == "c"
    fewer = X["group"].mask(in_c & (X.index % 4 == 0), "a")
    options = FAIR | {"sensitive_features": fewer, "tolerances": {"calibration": 1}}
    models = [Rates(expit(LOG_ODDS + b * (fewer == "c") * noise)) for b in (0, 0, 0.6, 0.85)]
    for model in models:
        model.predict = Rates(expit(LOG_ODDS)).predict
    entries = updated({}, "assert_fair", models[0], X, y, **options, min_group_size=5000)
    for model in models[1:3]:
        entries = updated(entries, "assert_fair", model, X, y, **options)
    assert drifts(outcome_of(Gate(entries).assert_fair, models[3], X, y, **options), "c")


def test_what_an_update_accepts_passes_afterwards():
    rng = np.random.default_rng(0)
    for _ in range(15):
        old, new = (approving(**{g: rng.uniform(0.5, 0.65) for g in "abc"}) for _ in range(2))
        assert releases([old, new, new], APPROVALS)[1].verdict == "pass"


def test_a_waiver_does_not_block_a_new_holdout_and_still_expires():
    entries = updated({}, "assert_fair", Approves(), *holdout(), **FAIR)
    waivers, worse, later = [Waiver(*entries, "Known", date.max)], Approves(0.5, 0.3), holdout(5000)
    check = Gate(entries, waivers=waivers, update=True).assert_fair(worse, *later, **FAIR)
    entries = {check.key: check.entry}
    assert Gate(entries, waivers=waivers).assert_fair(worse, *later, **FAIR).verdict == "waived"
    assert "Slow drift" in str(outcome_of(Gate(entries).assert_fair, worse, *later, **FAIR))


def test_a_broken_loader_fails_until_a_second_update_and_a_new_column_does_not():
    model = LogisticRegression().fit(X[["log_odds"]], y)
    entries = updated({}, "assert_consistent", model, X, y)
    wider = X.assign(unread=1)
    gate = Gate(updated(entries, "assert_consistent", model, wider, y), strict=True)
    assert gate.assert_consistent(model, wider, y).details == []

    broken = X.assign(log_odds=X["log_odds"].mask(X.index % 2 == 0, 0))
    update = Gate(entries, update=True).assert_consistent(model, broken, y)
    row = next(row for row in update.changes if row["figure"] == "AUC")
    assert row["before"] == pytest.approx(entries["consistency"]["metrics"]["auc"], abs=1e-6)
    assert "Moved with the holdout: AUC went" in str(update)
    assert "Check how X is loaded" in str(update)
    entries = {update.key: update.entry}
    assert outcome_of(Gate(entries).assert_consistent, model, broken, y).verdict == "fail"
    gate = Gate(updated(entries, "assert_consistent", model, broken, y))
    assert gate.assert_consistent(model, broken, y).verdict == "pass"


def test_unproven_drift_is_shown_when_the_model_and_the_holdout_change_at_once():
    entries = updated({}, "assert_fair", Approves(), *holdout(1000), **APPROVALS)
    later = Approves(0.5, 0.45), *holdout(1200)
    update = Gate(entries, update=True).assert_fair(*later, **APPROVALS)
    assert "The model is not the baseline's" in str(update)
    check = Gate({update.key: update.entry}).assert_fair(*later, **APPROVALS)
    assert "since the anchor, but chance might explain it" in str(check)
    for each in (update, check):
        rows = [row["shown"] for row in each.changes if "since the anchor" in row["figure"]]
        assert ["50.0%", "45.0%", "-5.0 points"] in rows


def test_a_renamed_group_is_said_to_lose_its_anchor():
    X, y = holdout()
    entries = updated({}, "assert_fair", Approves(), X, y, **FAIR)
    check = Gate(entries, update=True).assert_fair(Approves(), X.replace("b", "B"), y, **FAIR)
    assert "lost for 1 group that vanished or was renamed. Starting without one: 'B'" in str(check)
