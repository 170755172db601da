"""Promises are not paid for with other people's decisions, beyond what the user allows."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

from cfguard import (
    BrokenCommitmentsWarning,
    CommitmentClassifier,
    Constraints,
    Ledger,
    honor_report,
    honoring_cost,
)
from cfguard.datasets import make_lending
from public_data import pipeline

DOWNTURN = {"drift": 0.2, "downturn": 0.25}
X, y = make_lending(2000, random_state=2, **DOWNTURN)
NEW, OUTCOMES = make_lending(10_000, random_state=3, **DOWNTURN)


def flips(model, rows):
    """Return the shares that are newly approved and newly refused."""
    least, column = model.threshold or 0.5, list(model.classes_).index(model.favorable_label)
    plain = model.plain_estimator_.predict_proba(rows)[:, column] > least
    ours = model.predict(rows) == model.favorable_label
    return (ours & ~plain).mean(), (plain & ~ours).mean()


@pytest.mark.parametrize(
    "classifier",
    ["lr", RandomForestClassifier(21, random_state=0), KNeighborsClassifier(1)],
    ids=["linear", "forest that knows its rows by heart", "nearest neighbor"],
)
def test_the_budget_holds_on_new_applicants(classifier, issuer):
    model = clone(issuer).set_params(estimator=pipeline(classifier), durability=None)
    unlimited = max(flips(model.fit(X, y), NEW))
    budget = unlimited / 2
    with pytest.warns(BrokenCommitmentsWarning, match=r"max_decision_change=.*decide\(\)"):
        report = model.set_params(max_decision_change=budget).fit(X, y).retrain_report_
    assert 0 < max(flips(model, NEW)) <= budget + report.refit_noise + 0.002
    assert report.rate_before < report.rate
    assert report.stopped_by == "max_decision_change"
    assert report.accuracy_before < 0.9
    broken = honor_report(model, issuer.ledger).broken
    assert set(report.broken["commitment_id"]) == set(broken["commitment_id"])


def test_it_binds_by_default_and_decide_keeps_the_rest(promise):
    default = CommitmentClassifier(pipeline("lr")).max_decision_change
    model = promise(pipeline("lr"), max_decision_change=default)
    with pytest.warns(BrokenCommitmentsWarning):
        report = model.fit(X, y).retrain_report_
    assert max(flips(model, NEW)) <= 0.025
    (cohort,) = model.ledger.in_force().cohorts
    decided = model.decide(cohort.regions.after, subject_ids=cohort.info["subject_id"].tolist())
    assert (decided["decision"] == 1).all()
    assert (decided["reason"] == "override").sum() == len(report.broken) > 0


def test_the_table_of_budgets_tells_what_a_larger_one_buys(issuer):
    model = clone(issuer).set_params(durability=None, max_decision_change=0.0)
    with pytest.warns(BrokenCommitmentsWarning):
        report = model.fit(X, y).retrain_report_
    assert flips(model, X) == (0, 0)
    budgets = report.budgets
    assert len(budgets) > 3
    assert budgets["honor_rate"].is_monotonic_increasing
    model.set_params(max_decision_change=budgets.index[-1]).fit(X, y)
    assert model.retrain_report_.rate == budgets["honor_rate"].iloc[-1] >= 0.99
    drawn = report.plot().axes[0].lines[0]
    np.testing.assert_array_equal(drawn.get_xydata(), budgets["honor_rate"].reset_index())


def test_noise_that_any_refit_has_is_allowed_for_and_shown(issuer, later):
    # Some versions of scikit-learn repeat most of a bootstrap's draws when a few rows are added.
    noisy = pipeline(
        BaggingClassifier(n_estimators=5, max_samples=0.6, bootstrap=False, random_state=0)
    )
    model = clone(issuer).set_params(estimator=noisy, durability=None, max_decision_change=0.04)
    report = model.fit(*later).retrain_report_
    people = make_lending(4000, drift=0.3, random_state=5)[0]
    reseeded = clone(noisy).set_params(clf__random_state=1).fit(*later)
    noise = (reseeded.predict(people) != model.plain_estimator_.predict(people)).mean() / 2
    assert report.refit_noise == pytest.approx(noise, abs=0.025)
    assert report.newly_approved > 0.04
    assert report.rate > 0.95 > 0.7 > report.rate_before
    assert f"flips {report.refit_noise:.1%}" in repr(report)


def test_accuracy_is_a_second_limit(issuer):
    X, y = make_lending(2000, downturn=0.45, random_state=2)
    with pytest.warns(BrokenCommitmentsWarning, match=r"max_accuracy_loss=0\.005"):
        model = clone(issuer).set_params(max_accuracy_loss=0.005).fit(X, y)
    loss = pipeline("lr").fit(X, y).score(X, y) - model.score(X, y)
    assert model.retrain_report_.accuracy_loss == pytest.approx(loss)
    assert loss <= 0.005


@pytest.mark.filterwarnings("ignore::cfguard.BrokenCommitmentsWarning")
def test_a_holdout_is_what_the_budget_and_the_report_are_measured_on(issuer):
    model = clone(issuer).set_params(max_decision_change=0.02, durability=None)
    nearly = NEW[np.abs(pipeline("lr").fit(X, y).predict_proba(NEW)[:, 1] - 0.5) < 0.1]
    rows = nearly.assign(branch=np.where(nearly.index % 2, "odd", "even")).iloc[:, ::-1]
    report = model.fit(X, y, holdout=(rows, OUTCOMES[rows.index])).retrain_report_
    assert (report.newly_approved, report.newly_refused) == pytest.approx(flips(model, nearly))
    assert report.newly_approved <= 0.02 < flips(clone(model).fit(X, y), nearly)[0]
    odd = report.decisions_by("branch").loc["odd", "newly_approved"]
    assert odd == pytest.approx(flips(model, nearly[rows["branch"] == "odd"])[0])


@pytest.mark.parametrize(
    ("holdout", "message"),
    [
        (NEW, r"tuple \(X, y\)"),
        ((NEW, OUTCOMES[:5]), "has 5 values"),
        ((NEW, OUTCOMES.map({0: "bad", 1: "good"})), "label '(bad|good)'"),
        ((NEW.drop(columns="income"), OUTCOMES), "lacks the column 'income'"),
    ],
)
def test_a_bad_holdout_is_named(holdout, message, issuer):
    with pytest.raises(ValueError, match=message):
        clone(issuer).fit(X, y, holdout=holdout)


def test_the_cost_of_honoring_is_not_hidden_by_retraining(issuer):
    model = clone(issuer).fit(X, y)
    cost = honoring_cost(model, model.ledger, loss=100)
    assert cost.equals(honoring_cost(model.plain_estimator_, model.ledger, loss=100))
    assert cost.loc[1.0, "refused"] > 10


@pytest.mark.filterwarnings("ignore::cfguard.BrokenCommitmentsWarning")
def test_a_lenders_cut_off_does_not_creep_over_three_months(load, tmp_path):
    data = load("credit")
    rows, bad = data.X[:30_000], data.y[:30_000]
    levers = Constraints(immutable=[name for name in rows if "late" in name or name == "age"])
    model = CommitmentClassifier(
        LGBMClassifier(num_leaves=15, n_estimators=50, n_jobs=1, verbose=-1),
        favorable_label=0,
        threshold=0.92,
        constraints=levers,
        ledger=Ledger.create(tmp_path / "ledger.db"),
    )
    for start in range(0, 6000, 2000):
        model.fit(rows[start : start + 12_000], bad[start : start + 12_000])
        applicants = rows[start + 12_000 : start + 14_000]
        model.issue(applicants, subject_ids=applicants.index)
    model.fit(rows[6000:18_000], bad[6000:18_000])
    assert model.retrain_report_.n_commitments > 500
    assert model.retrain_report_.rate > model.retrain_report_.rate_before
    assert max(flips(model, rows[18_000:])) < 0.02


def test_the_report_weighs_classes_and_holds_no_value_of_the_holdout(issuer, later):
    X, y = make_lending(300, random_state=3)
    X["phone"], weights = 5_550_001_234 + 7919 * np.arange(300), 1 + 4 * (later[1] == 0)
    report = clone(issuer).fit(*later, sample_weight=weights, holdout=(X, y)).retrain_report_
    bands = " ".join(report.decisions_by("phone").index)
    assert not any(str(number) in bands for number in X["phone"])
    assert report.class_balance["plain"][1] == pytest.approx(np.average(later[1], weights=weights))


@pytest.mark.filterwarnings("ignore::cfguard.BrokenCommitmentsWarning")
def test_a_stable_model_on_few_rows_is_allowed_next_to_no_noise(issuer):
    neighbors = pipeline(KNeighborsClassifier(25))
    model = clone(issuer).set_params(estimator=neighbors, durability=None, max_decision_change=0.02)
    report = model.fit(X[:300], y[:300]).retrain_report_
    assert report.stopped_by == "max_decision_change"
    assert report.refit_noise < 0.005
