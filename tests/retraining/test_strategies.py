import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from cfguard import BrokenCommitmentsWarning, honor_report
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


def test_the_accuracy_budget_holds_and_the_user_is_told(issuer):
    X, y = make_lending(2000, downturn=0.4, random_state=2)
    with pytest.warns(BrokenCommitmentsWarning, match=r"max_accuracy_loss=0\.01"):
        model = clone(issuer).set_params(max_accuracy_loss=0.01).fit(X, y)
    report = model.retrain_report_
    loss = pipeline("lr").fit(X, y).score(X, y) - model.score(X, y)
    assert report.accuracy_loss == pytest.approx(loss)
    assert loss <= 0.01
    assert report.stopped_by == "max_accuracy_loss"
    broken = honor_report(model, issuer.ledger).broken
    assert set(report.broken["commitment_id"]) == set(broken["commitment_id"]) != set()
    affordable = report.history[report.history["accuracy_loss"] <= 0.01]
    assert report.rate == affordable["honor_rate"].max()
    assert clone(issuer).set_params(max_accuracy_loss=None).fit(X, y).retrain_report_.rate == 1


def test_max_refits_stops_the_fit_and_the_user_is_told(issuer, later):
    with pytest.warns(BrokenCommitmentsWarning, match="max_refits=0"):
        report = clone(issuer).set_params(max_refits=0).fit(*later).retrain_report_
    assert (report.n_refits, report.rate) == (0, report.rate_before)


def test_a_model_that_memorizes_is_judged_on_held_out_rows(issuer, later):
    forest = pipeline(RandomForestClassifier(20, random_state=0))
    report = clone(issuer).set_params(estimator=forest).fit(*later).retrain_report_
    assert report.estimated_on == "held-out"
    assert report.accuracy_before < 0.9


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
    scores = retrained.predict_proba(regions.after)[:, 1]
    np.testing.assert_allclose(report.commitments["certainty"], scores)
    rng = np.random.default_rng(123)
    returns = pd.concat([regions.sample(rng) for _ in range(50)])
    assert report.region_rate == pytest.approx(retrained.predict(returns).mean(), abs=0.015)
    by_sex = pd.Series(plain.predict(regions.after)).groupby(regions.before["sex"].to_numpy())
    assert report.by("sex")["rate_before"].to_dict() == by_sex.mean().to_dict()
    assert report.by("advice")["n"].sum() == len(owed)
    assert report.ledger_head == owed.head


def test_the_report_shows_users_text_as_text_and_holds_no_subject_ids(promise, later):
    def odd(X):
        return X.assign(sex=X["sex"].replace("male", "<b>\x1b[31m"))

    model = promise(pipeline("lr"), prepare=odd)
    model.issue(odd(later[0][:20]), subject_ids=[f"secret-{i}" for i in range(20)])
    report = model.fit(odd(later[0]), later[1]).retrain_report_
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<b>\\x1b" in repr(report)
    assert b"secret-" not in pickle.dumps(model)
