"""The figures that the gate compares, against independent oracles, and its rule for chance."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from fairlearn.postprocessing import ThresholdOptimizer
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from cfguard._stats.auc import auc_with_influence
from cfguard._stats.chance import Chance, error_per_weight
from cfguard._stats.folds import FOLDS, FoldedRows, folded_auc, folded_score, variance_of
from cfguard.gate import Gate, GateFailure
from gate_kit import FAIR, Rates, Says, applicants, outcome_of, refit, updated

X, y, LOG_ODDS = applicants()
IN_B = (X["group"] == "b").to_numpy()
CHECKS = {"assert_consistent": {"favorable_label": 1}, "assert_fair": FAIR}


def released(model, X=X, y=y, entries=None, **options):
    for assertion, own in CHECKS.items():
        entries = updated(entries or {}, assertion, model, X, y, **own, **options)
    return entries


def judged(entries, model, X=X, y=y, **options):
    gate = Gate(entries)
    return [
        outcome_of(getattr(gate, a), model, X, y, **own, **options) for a, own in CHECKS.items()
    ]


def after(check, figure, group=""):
    return next(r["after"] for r in check.changes if (r["figure"], r["group"]) == (figure, group))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_are_scikit_learns(weighted):
    weights = np.random.default_rng(0).integers(0, 4, len(X)) if weighted else np.ones(len(X))
    model = Rates(expit(LOG_ODDS).round(1))  # with many ties
    decided, scores = model.predict(X), model.probabilities
    whole, by_group = judged(released(model, sample_weight=weights), model, sample_weight=weights)
    for check, group, rows in ((whole, "", np.ones_like(IN_B)), (by_group, "b", IN_B)):
        options = {"sample_weight": weights[rows]}
        table = metrics.confusion_matrix(y[rows], decided[rows], normalize="true", **options)
        bins = pd.DataFrame({"off": (y - scores) * weights, "score": scores})[rows & (weights > 0)]
        tenths = np.ceil(10 * bins["score"].rank(pct=True))
        oracle = {
            "AUC": metrics.roc_auc_score(y[rows], scores[rows], **options),
            "Approval rate": np.average(decided[rows], weights=weights[rows]),
            "Share of bad cases approved": table[0, 1],
            "Share of good cases refused": table[1, 0],
            "Calibration error": bins.groupby(tenths)["off"].sum().abs().sum()
            / weights[rows].sum(),
        }
        assert {name: after(check, name, group) for name in oracle} == pytest.approx(oracle)
    gap = demographic_parity_difference(
        y, decided, sensitive_features=X["group"], sample_weight=weights
    )
    assert by_group.figures["gap"] == pytest.approx(gap)


def test_weights_are_part_of_the_holdout_and_their_scale_is_no_evidence():
    old, new = refit(LOG_ODDS, 0), Rates(refit(LOG_ODDS, 1).probabilities, 0.5 + 0.1 * IN_B)
    for check in judged(released(old), old, sample_weight=1 + IN_B):
        assert "sample_weight changed" in str(check)
    heavy = {"sample_weight": np.full(len(X), 1000)}
    weighted, plain = judged(released(old, **heavy), new, **heavy), judged(released(old), new)
    assert "chance explains" in plain[1].details[0]
    assert [check.details[0] for check in weighted] == [check.details[0] for check in plain]


def test_a_rows_influence_is_how_far_its_weight_moves_the_auc():
    good, scores = y[:40].to_numpy() == 1, LOG_ODDS[:40].round()
    weights = np.random.default_rng(0).integers(0, 4, 40).astype(float)
    auc, influence = auc_with_influence(scores, good, weights)
    assert auc == pytest.approx(metrics.roc_auc_score(good, scores, sample_weight=weights))
    heavier = weights * (1 + 1e-6 * np.eye(40))
    moved = [metrics.roc_auc_score(good, scores, sample_weight=each) - auc for each in heavier]
    np.testing.assert_allclose(influence, np.array(moved) / 1e-6, atol=1e-7)


def test_folds_give_the_variance_of_a_change_over_holdouts():
    changes, variances, general = [], [], []
    for seed in range(150):
        _, y, log_odds = applicants(600, seed)
        good, folds = y.to_numpy() == 1, np.arange(600) % FOLDS
        rows = FoldedRows(np.zeros(600, dtype=int), folds, np.ones(600))
        scores = [log_odds, refit(log_odds, seed, noise=0.5).probabilities]
        difference = np.subtract(*(folded_auc(rows, good, each) for each in scores))
        changes.append(difference[0, 0])
        variances.append(variance_of(difference)[0])
    assert np.mean(variances) == pytest.approx(np.var(changes), rel=0.25)
    for each in scores:
        general.append(folded_score(folds, lambda i, s=each: metrics.roc_auc_score(y[i], s[i])))
    assert variance_of(np.subtract(*general))[0] == pytest.approx(variances[-1], rel=0.1)


@pytest.mark.parametrize("flips", [0.5, 4, 200, 5000])
def test_the_reach_of_chance_is_that_of_simulated_flips(flips):
    net = np.subtract(*np.random.default_rng(0).poisson(flips / 2, (2, 400_000)))
    chance = Chance(np.array([flips]), np.array([flips]))
    reach = chance.reach(0.005)
    assert reach[0] == pytest.approx(np.quantile(net, 0.995), rel=0.02, abs=0.6)
    assert chance.tail(reach)[0] == pytest.approx(0.005, rel=1e-3)


def test_tests_that_need_little_of_the_error_rate_leave_it_to_the_others():
    rng = np.random.default_rng(0)
    for _ in range(20):
        weights, needs = rng.random(10), np.append(0.5, 0.1 * rng.random(9) ** 6)
        share = error_per_weight(0.02, weights, needs)
        assert np.minimum(needs, share * weights).sum() == pytest.approx(0.02)


def test_harmless_refits_pass_cleanly_beside_groups_too_small_to_judge():
    X, y, log_odds = applicants(shares=(0.6, 0.3, 0.08, 0.015, 0.004, 0.001))
    entries = released(refit(log_odds, 0), X, y)
    runs = [judged(entries, refit(log_odds, seed), X, y) for seed in range(1, 21)]
    assert sum(all(check.verdict == "pass" for check in run) for run in runs) >= 19
    assert "Too small to judge: 'f' (approval rate" in str(runs[0][1])

    for seed in range(1, 11):
        model = refit(log_odds, seed)
        own = model.probabilities[X["group"] == "c"]
        cutoff = np.quantile(own, (own < 0.5).mean() + 0.06)
        model.cutoff = np.where(X["group"] == "c", cutoff, 0.5)
        assert "The pair that moved most is 'c'" in str(judged(entries, model, X, y)[1])


def test_a_hundred_groups_do_not_make_a_refit_inconclusive():
    X, y, log_odds = applicants(20_000)
    X["group"] = (X.index % 100).astype(str)
    entries = released(refit(log_odds, 0), X, y)
    verdicts = [judged(entries, refit(log_odds, seed), X, y)[1].verdict for seed in range(1, 11)]
    assert verdicts.count("pass") >= 8


def test_a_small_holdout_is_inconclusive_and_still_fails_a_large_change():
    X, y, log_odds = applicants(150)
    entries = released(refit(log_odds, 0, noise=0.3), X, y)
    runs = [judged(entries, refit(log_odds, seed, noise=0.3), X, y) for seed in range(1, 11)]
    verdicts = [check.verdict for run in runs for check in run]
    assert "fail" not in verdicts
    assert verdicts.count("inconclusive") >= 16
    harsh = Rates(expit(log_odds), cutoff=np.where(X["group"] == "b", 0.85, 0.5))
    assert [check.verdict for check in judged(entries, harsh, X, y)] == ["fail", "fail"]


def test_a_baseline_with_more_checks_asks_more_of_each():
    entries = released(refit(LOG_ODDS, 0))
    crowded = entries | {f"other {i}": entries["consistency"] for i in range(500)}
    harsh = Rates(refit(LOG_ODDS, 1, 0.4).probabilities, np.where(IN_B, 0.6, 0.5))
    few, many = (str(judged(each, harsh)[1]).split("explains ")[1] for each in (entries, crowded))
    assert float(many.split()[0]) > 1.3 * float(few.split()[0])


@pytest.mark.parametrize(
    ("log_odds", "said"),
    [
        (np.sign(LOG_ODDS) * np.abs(LOG_ODDS[::-1]), "AUC went"),
        (LOG_ODDS / 5, "Calibration error went"),
    ],
    ids=["ranking", "calibration"],
)
def test_scores_that_get_worse_in_one_group_fail_although_no_decision_changes(log_odds, said):
    worse = Rates(expit(np.where(IN_B, log_odds, LOG_ODDS)))
    entries = released(Rates(expit(LOG_ODDS)))
    _, check = judged(entries, worse)
    assert (check.verdict, check.summary.split("; ")[1]) == ("fail", "no decision changed")
    assert any(line.startswith(said) and "for 'b'" in line for line in check.details)
    assert "for 'a'" not in str(check)
    for excuse in ({"group_quality": False}, {"tolerances": {"auc": 0.3, "calibration": 0.3}}):
        assert Gate(entries).assert_fair(worse, X, y, **FAIR, **excuse).verdict == "pass"


def test_errors_that_rise_in_one_group_fail_although_its_approvals_stay():
    old = (LOG_ODDS > 0).astype(int)
    shuffled = np.where(IN_B & (X.index % 2 == 0), old[::-1], old)
    _, check = judged(released(Says(old)), Says(shuffled))
    assert "Share of bad cases approved went" in str(check)
    assert not any(line.startswith("Approval rate") for line in check.details)


def test_each_of_many_classes_has_its_error_rate():
    labels = np.array(list("xyz"))[np.minimum(X.index % 40, 2)]
    worse = np.where((labels == "x") & (X.index < 2000), "z", labels)
    gate = Gate(updated({}, "assert_consistent", Says(labels), X, labels))
    with pytest.raises(GateFailure, match=r"Error rate went from 0.0% to 33.3% for the class 'x'"):
        gate.assert_consistent(Says(worse), X, labels)


def test_a_model_that_stops_giving_scores_or_probabilities_fails():
    amounts = X[["log_odds"]]
    old, svm = LogisticRegression().fit(amounts, y), LinearSVC().fit(amounts, y)
    entries = released(old)
    for check in judged(entries, svm):
        assert "no longer gives probabilities" in str(check)
        assert "no longer gives scores" not in str(check)
    assert "no longer gives scores" in str(judged(entries, Says(old.predict(amounts)))[0])
    broken = Rates(np.where(X.index < 7, np.nan, expit(LOG_ODDS)))
    assert "score is missing (NaN) for 7 of" in str(judged(entries, broken)[0])


def test_a_model_that_needs_the_groups_is_compared_on_its_decisions():
    fair = ThresholdOptimizer(estimator=LogisticRegression(), predict_method="predict_proba")
    amounts, groups = X[["log_odds"]], {"sensitive_features": X["group"]}
    fair.fit(amounts, y, **groups)
    gate = Gate(updated({}, "assert_fair", fair, amounts, y, **FAIR | groups))
    assert "no decision changed" in gate.assert_fair(fair, amounts, y, **FAIR | groups).summary


def test_a_scorer_of_any_scale_tells_a_refit_from_a_loss():
    def profit(model, X, y):
        return (model.predict(X) * np.where(y == 1, 100, -150)).sum()

    options = {"scorers": {"profit": profit}, "tolerances": {"approval_rate": 1, "error_rate": 1}}
    gate = Gate(updated({}, "assert_consistent", refit(LOG_ODDS, 0), X, y, **options))
    assert gate.assert_consistent(refit(LOG_ODDS, 1), X, y, **options).verdict == "pass"
    with pytest.raises(GateFailure, match="Score 'profit' went from"):
        gate.assert_consistent(Rates(expit(LOG_ODDS), 0.4), X, y, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scorers": {"auc": len}}, "can't be named 'auc'"),
        ({"scorers": [len]}, "must name each scorer"),
        ({"scorers": {"own": lambda *_: np.nan}}, "'own' is undefined"),
        ({"tolerances": {"calibraton": 0.1}}, "Did you mean 'calibration'"),
        ({"tolerances": 0.1}, "must name its figures"),
        ({"sample_weight": -y}, "not negative"),
    ],
)
def test_a_wrong_option_fails_with_its_cause(options, message):
    with pytest.raises(GateFailure, match=message):
        Gate({}, update=True).assert_consistent(refit(LOG_ODDS, 0), X, y, **options)


class Lender(Rates):
    """Works on any holdout. `probabilities` is the log-odds that it takes from group b."""

    def predict_proba(self, X):
        own = expit(X["log_odds"] - self.probabilities * (X["group"] == "b"))
        return np.column_stack([1 - own, own])

    def predict(self, X):
        return (self.predict_proba(X)[:, 1] >= self.cutoff).astype(int)


def test_other_applicants_are_no_regression_of_the_same_model():
    later, outcomes, _ = applicants(seed=1)
    later["log_odds"] -= 0.8 * (later["group"] == "b")
    entries = released(Lender(0), later, outcomes, released(Lender(0)))
    assert {check.verdict for check in judged(entries, Lender(0), later, outcomes)} == {"pass"}


def test_a_new_holdout_hides_no_regression_that_comes_with_it():
    later, outcomes, _ = applicants(seed=1)
    entries = released(Lender(0.6), later, outcomes, released(Lender(0)))
    assert "Slow drift" in str(judged(entries, Lender(0.6), later, outcomes)[1])
    accepted = released(Lender(0.6), later, outcomes, entries)
    assert {check.verdict for check in judged(accepted, Lender(0.6), later, outcomes)} == {"pass"}


def test_the_anchor_of_one_figure_stays_when_anothers_moves():
    entries = released(Rates(expit(LOG_ODDS / 3)))
    better_calibrated = Rates(expit(LOG_ODDS), cutoff=np.quantile(expit(LOG_ODDS), 0.27))
    entries = released(better_calibrated, entries=entries)
    check, _ = judged(entries, Rates(expit(LOG_ODDS), np.quantile(expit(LOG_ODDS), 0.29)))
    assert check.details[0].startswith("Slow drift over several updates of the baseline: Approval")


def test_a_scorer_that_is_no_longer_given_is_noted():
    model = LogisticRegression().fit(X[["log_odds"]], y)
    gate = Gate(updated({}, "assert_consistent", model, X, y, scorers=["f1"]))
    assert "No longer compared: the baseline has 'f1'" in str(gate.assert_consistent(model, X, y))
