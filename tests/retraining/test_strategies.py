import pickle
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from cfguard import BrokenCommitmentsWarning, Constraints
from cfguard.datasets import make_lending
from public_data import pipeline


@pytest.fixture(scope="module")
def retrained(issuer, later):
    return clone(issuer).fit(*later)


def test_augment_adds_each_point_once(issuer, later):
    X, y = later
    points = issuer.ledger.in_force().cohorts[0].regions.after
    encode = pipeline("lr")[0].fit(X)
    expected = LogisticRegression(max_iter=1000).fit(
        encode.transform(pd.concat([X, points])), [*y, *[1] * len(points)]
    )
    model = clone(issuer).set_params(strategy="augment").fit(X, y)
    np.testing.assert_allclose(model.estimator_[-1].coef_, expected.coef_, atol=1e-6)
    assert model.retrain_report_.n_refits == 1


def test_rebalancing_keeps_the_weighted_class_shares(issuer, later):
    class Watched(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            self.share_ = np.average(y, weights=sample_weight)
            return super().fit(X, y, sample_weight)

    model = clone(issuer).set_params(estimator=pipeline(Watched()), strategy="augment")
    for rebalance in (False, True):
        share = model.set_params(rebalance=rebalance).fit(*later).estimator_[-1].share_
        assert (share == pytest.approx(later[1].mean())) == rebalance
        assert model.retrain_report_.class_balance.loc[1, "retrained"] == pytest.approx(share)


def test_new_advice_holds_under_the_plain_fit_too(retrained, later):
    advice = retrained.explain(make_lending(300, random_state=5)[0])
    assert len(advice.counterfactuals) > 20
    assert (pipeline("lr").fit(*later).predict(advice.counterfactuals) == 1).all()


def test_expired_commitments_are_not_trained_on(issuer, later):
    model = clone(issuer).fit(*later, as_of=datetime.now(UTC) + timedelta(days=400))
    plain = pipeline("lr").fit(*later)
    np.testing.assert_array_equal(model.predict_proba(later[0]), plain.predict_proba(later[0]))
    assert "No open commitments" in repr(model.retrain_report_)


def test_a_user_can_write_a_strategy(issuer, later):
    def heavier_and_heavier(retraining):
        draws, owners = retraining.draw(2)
        rows = pd.concat([retraining.points, draws])
        labels = np.r_[retraining.labels, retraining.labels[owners]]
        for weight in (0.2, 20):
            retraining.attempt(retraining.refit(rows, labels, weight))

    model = clone(issuer).set_params(strategy=heavier_and_heavier)
    report = model.fit(*later).retrain_report_
    assert (report.strategy, report.rate) == ("heavier_and_heavier", 1)
    assert report.history["kept"].tolist() == [False, False, True]
    with pytest.warns(BrokenCommitmentsWarning, match="max_decision_change"):
        model.set_params(max_decision_change=report.history["decision_change"][1]).fit(*later)
    assert model.retrain_report_.history["kept"].tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (lambda run: run.refit(run.points, run.labels), "not a Pipeline"),
        (lambda run: run.refit(run.points, run.labels, -1), "finite weights"),
        (lambda run: run.refit(run.points, [1]), "labels has 1 values"),
    ],
)
def test_a_strategys_mistake_is_named(strategy, message, issuer, later):
    with pytest.raises((TypeError, ValueError), match=message):
        clone(issuer).set_params(strategy=strategy).fit(*later)


@pytest.mark.parametrize("number", [0, 1])
def test_a_model_that_changed_after_it_was_judged_is_refused(number, issuer, later):
    def careless(retraining):
        retraining.attempt(retraining.refit(retraining.points, retraining.labels, 20))
        retraining.attempts[number].estimator[-1].intercept_ -= 5

    with pytest.raises(ValueError, match=rf"changed the model of attempts\[{number}\]"):
        clone(issuer).set_params(strategy=careless).fit(*later)


def test_the_report_knows_the_added_rows_of_an_earlier_refit(issuer, later):
    def first_of_two(retraining):
        first, _ = (retraining.refit(retraining.points, retraining.labels, w) for w in (1, 20))
        return retraining.attempt(first)

    own, augmented = (
        clone(issuer).set_params(strategy=strategy).fit(*later).retrain_report_.class_balance
        for strategy in (first_of_two, "augment")
    )
    assert own.equals(augmented)


def test_a_refit_after_an_erasure_takes_the_advised_row_out_of_the_model(promise, later):
    model = promise(pipeline(KNeighborsClassifier()), strategy="augment", durability=None)
    (cohort,) = model.ledger.in_force().cohorts

    def holds_the_row():
        row = model.estimator_[0].transform(cohort.regions.after[:1])
        return model.estimator_[-1].kneighbors(row)[0].min() < 1e-6

    model.fit(*later).ledger.erase(cohort.info["subject_id"].iloc[0])
    assert holds_the_row()
    model.fit(*later)
    assert not holds_the_row()


def test_max_refits_stops_the_fit_and_the_user_is_told(issuer, later):
    with pytest.warns(BrokenCommitmentsWarning, match="max_refits=0"):
        report = clone(issuer).set_params(max_refits=0).fit(*later).retrain_report_
    assert (report.n_refits, report.rate) == (0, report.rate_before)


def test_the_report_agrees_with_the_models(retrained, later):
    X, y = later
    report, plain = retrained.retrain_report_, pipeline("lr").fit(X, y)
    owed = retrained.ledger.in_force()
    regions = owed.cohorts[0].regions
    frame = report.to_frame()
    for column, model in (("plain", plain), ("retrained", retrained)):
        assert frame.loc["honor_rate", column] == model.predict(regions.after).mean()
        assert frame.loc["accuracy", column] == pytest.approx(model.score(X, y))
        assert frame.loc["approval_rate", column] == pytest.approx(model.predict(X).mean())
        chances, approved = model.predict_proba(X)[:, 1], model.predict(X) == 1
        assert frame.loc["bad_rate", column] == pytest.approx(1 - y[approved].mean())
        predicted = 1 - chances[approved].mean()
        assert frame.loc["predicted_bad_rate", column] == pytest.approx(predicted)
        assert frame.loc["auc", column] == pytest.approx(roc_auc_score(y, chances))
        assert frame.loc["brier_score", column] == pytest.approx(brier_score_loss(y, chances))
    newly = pd.Series(retrained.predict(X) > plain.predict(X))
    assert report.newly_approved == pytest.approx(newly.mean())
    by_group = report.decisions_by("sex")["newly_approved"].to_dict()
    assert by_group == pytest.approx(newly.groupby(X["sex"]).mean().to_dict())
    with pytest.raises(ValueError, match=r"not counted by 'income', only by .*'sex'"):
        report.decisions_by("income")
    scores = retrained.predict_proba(regions.after)[:, 1]
    np.testing.assert_allclose(report.commitments["certainty"], scores)
    rng = np.random.default_rng(123)
    returns = pd.concat([regions.sample(rng) for _ in range(50)])
    assert report.region_rate == pytest.approx(retrained.predict(returns).mean(), abs=0.015)
    by_sex = pd.Series(plain.predict(regions.after)).groupby(regions.before["sex"].to_numpy())
    assert report.by("sex")["rate_before"].to_dict() == by_sex.mean().to_dict()
    assert report.by("advice")["n"].sum() == len(owed)
    assert report.ledger_head == owed.head


def test_the_printed_report_picks_the_groups_that_the_change_falls_on(issuer, later):
    X, y = make_lending(3000, drift=0.3, random_state=3)
    is_near = np.abs(pipeline("lr").fit(*later).predict_proba(X)[:, 1] - 0.5) < 0.15
    branch = np.where(is_near, "north", np.where(X.index % 2, "south", "east"))
    X = X.assign(country="here", coin=X.index % 2, day=X.index % 3, branch=branch)
    text = repr(clone(issuer).fit(*later, holdout=(X, y)).retrain_report_)
    first, second = re.findall("Decisions by (.*)", text)
    assert first == "branch"
    assert second in ("coin", "day")  # the user's own groups come before immutable columns


def test_no_band_of_look_alikes_ends_at_one_persons_value(issuer, later):
    X, y = later[0][:300], later[1][:300]
    X = X.assign(income=X["income"].round(-2) + 0.37)
    model = clone(issuer).set_params(
        estimator=pipeline(KNeighborsClassifier()),
        constraints=Constraints(immutable=["income"]),
        strategy="augment",
    )
    assert ".37" not in " ".join(model.fit(X, y).retrain_report_.decisions_by("income").index)


def test_the_report_shows_users_text_as_text_and_holds_no_subject_ids(promise, later):
    def odd(X):
        return X.assign(sex=X["sex"].replace("male", "<b>\x1b[31m"))

    model = promise(pipeline("lr"), prepare=odd)
    ids = [f"secret-{i}" for i in range(20)]
    model.issue(odd(later[0][:20]), subject_ids=ids, sensitive_features="sex")
    report = model.fit(odd(later[0]), later[1]).retrain_report_
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<b>\\x1b" in repr(report)
    assert b"secret-" not in pickle.dumps(model)
