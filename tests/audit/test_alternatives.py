"""The search hands back models that work on their own, and says of them only what holds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier

from cfguard import RecourseClassifier, audit
from planted_faults import fair_data
from public_data import pipeline

OPTIONS = {"sensitive_features": "sex", "favorable_label": "good", "checks": "alternatives"}


def applicants(n_rows, seed, turned=0.0):
    """`height` tells sex and nothing else. A share of women's good labels is turned bad."""
    X, y = fair_data(n_rows, seed)
    rng, is_female = np.random.default_rng([seed, 1]), X["sex"] == "female"
    X = X.drop(columns=["age", "ethnicity"]).assign(height=rng.normal(size=n_rows) - 2 * is_female)
    return X, y.mask(is_female & (rng.random(n_rows) < turned), 0).map({0: "bad", 1: "good"})


def gap(model, X):
    return np.ptp(pd.Series(model.predict(X) == "good").groupby(X["sex"].to_numpy()).mean())


@pytest.fixture(scope="module")
def searched():
    (X_train, y_train), (X, y) = applicants(3000, 0, turned=0.4), applicants(3000, 1)
    model = FixedThresholdClassifier(pipeline("lr", impute=True), threshold=0.6)
    model.fit(X_train, y_train)
    return model, X, y, audit(model, X, y, X_train=X_train, y_train=y_train, **OPTIONS)


def test_the_recommended_model_closes_the_gap_on_fresh_rows_and_ranks_as_well(searched):
    model, _, _, report = searched
    best, (X, y) = report.alternatives.iloc[0], applicants(10_000, 2)
    assert best["recommended"]
    assert gap(best["model"], X) < gap(model, X) / 4
    assert best["gap"] == pytest.approx(gap(best["model"], X), abs=0.04)
    aucs = [roc_auc_score(y, each.predict_proba(X)[:, 1]) for each in (model, best["model"])]
    assert aucs[1] >= aucs[0]
    assert best["description"] in report.findings.query("severity == 'warning'")["message"].item()


def test_every_candidate_is_blind_and_approves_as_many(searched):
    model, X, _, report = searched
    for row in report.alternatives.itertuples():
        approved = (row.model.predict(X.drop(columns="sex").iloc[:, ::-1]) == "good").mean()
        assert approved == pytest.approx(row.approval_rate)
        assert approved == pytest.approx((model.predict(X) == "good").mean(), abs=0.002)
    tried = " ".join(report.tables["alternatives"]["model"])
    for kind in ("without sex, height", "height coarsened", "C=0.1", "forest", "reweighted"):
        assert kind in tried
    assert {"frontier", "audited model"} <= set(report.tables["frontier"]["kind"])
    assert "AUC against the demographic parity gap" in report.to_html(view="compliance")


def test_an_alternative_can_be_pickled_audited_and_wrapped_for_advice(searched):
    _, X, y, report = searched
    model = report.alternatives.set_index("description")["model"]
    model = pickle.loads(pickle.dumps(model["the same model without sex, height"]))
    X = X.drop(columns="height")
    checks = ["direct_use", "four_fifths", "ranking"]
    assert audit(model, X, y, **OPTIONS | {"checks": checks}).problems.empty
    with pytest.raises(TypeError, match="comes fitted"):
        model.fit(X, y)
    lender = RecourseClassifier(
        FrozenEstimator(model),
        favorable_label="good",
        durability=None,
    ).fit(X, y)
    advised = lender.explain(X[:10]).counterfactuals
    assert len(advised)
    assert (model.predict(advised) == "good").all()


def test_arrays_a_model_without_weights_and_another_gap():
    (X_train, y_train), (X, y) = applicants(1500, 0, turned=0.6), applicants(1500, 1)

    def as_array(X):
        return np.column_stack(
            [X["sex"] == "male", X["height"], X["late_payments"], X["debt"] / 4e3]
        )

    model = KNeighborsClassifier(60, weights="distance").fit(as_array(X_train), y_train)
    options = OPTIONS | {"sensitive_features": 0, "gap_metric": "equalized_odds"}
    found = audit(model, as_array(X), y, X_train=as_array(X_train), y_train=y_train, **options)
    found = found.alternatives
    assert found["description"].str.contains("reweighted").any()
    assert found["gap"].min() < found["audited_gap"].iloc[0] / 2
    flipped = as_array(X.assign(sex=X["sex"].map({"male": "female", "female": "male"})))
    for each in found["model"]:
        assert (each.predict(as_array(X)) == each.predict(flipped)).all()


def test_approving_more_people_is_no_way_to_be_less_discriminatory(raised):
    """Risk really differs here. A plain model has no gap only because it approves nearly all."""
    rng = np.random.default_rng(0)
    sex = rng.choice(["female", "male"], 6000)
    X = pd.DataFrame({"x": rng.normal(size=6000) + 0.8 * (sex == "male")})
    y = np.where(rng.logistic(size=6000) < 2.8 + X["x"], "good", "bad")
    model = LogisticRegression(class_weight="balanced").fit(X[:3000], y[:3000])
    options = OPTIONS | {"checks": "model_specific", "sensitive_features": {"sex": sex[3000:]}}
    report = audit(model, X[3000:], y[3000:], X_train=X[:3000], y_train=y[:3000], **options)
    assert raised(report) == []
    for name in ("model_families", "seeds", "mitigation"):
        approved = (model.predict(X[3000:]) == "good").mean()
        np.testing.assert_allclose(report.tables[name]["approval_rate"], approved)
    assert "pass sensitive_features_train" in " ".join(report.findings["message"])


def test_without_a_gap_nothing_is_searched_for(fair, run):
    report = run(fair, without=["sex"], checks="alternatives")
    assert report.alternatives.empty
    assert {"gap", "approval_rate", "auc", "model"} <= set(report.alternatives)
    assert "no alternative was searched for" in report.findings["message"].item()
