"""The search hands back models that work on their own, and says of them only what holds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, train_test_split
from sklearn.neighbors import KNeighborsClassifier

from cfguard import RecourseClassifier, audit
from planted_faults import fair_data
from public_data import pipeline
from stand_ins import stand_in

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
    (X_train, y_train), (X, y) = applicants(3000, 0, turned=0.4), applicants(8000, 1)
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
    for kind in ("without sex and height", "height coarsened", "C=0.1", "forest", "reweighted"):
        assert kind in tried
    assert {"frontier", "audited model"} <= set(report.tables["frontier"]["kind"])
    assert "AUC against the demographic parity gap" in report.to_html(view="compliance")


def test_an_alternative_can_be_pickled_audited_and_wrapped_for_advice(searched):
    _, X, y, report = searched
    model = report.alternatives.set_index("description")["model"]
    model = pickle.loads(pickle.dumps(model["the same model without sex and height"]))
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


def boston(table, seed, without=()):
    X, y = table.iloc[:, :-1], table["approved"]
    X_train, X, y_train, y = train_test_split(X, y, test_size=0.5, random_state=seed, stratify=y)
    model = FixedThresholdClassifier(pipeline("lr", impute=True), threshold=0.8)
    model.fit(X_train.drop(columns=list(without)), y_train)
    options = {"sensitive_features": ["race", "sex"], "favorable_label": 1}
    options["checks"] = ["alternatives", "model_families"]
    return audit(model, X, y, X_train=X_train, y_train=y_train, **options)


def check_words_and_flags(report, opening):
    """Check that they follow from the figures, and return the message."""
    tried, found = report.tables["alternatives"], report.alternatives
    (message,) = report.findings.query("check == 'alternatives'")["message"]
    assert message.startswith(opening)
    passes = (tried["gap"] <= 0.8 * tried["gap_before"]) & (
        tried["auc"].round(3) >= tried["auc_before"].round(3) - 0.0101
    )
    assert passes[tried["recommended"]].all()
    assert passes.any() == tried["recommended"].any() == opening.startswith("There is")
    for row in found.itertuples():
        no_worse = found[(found["gap"] <= row.gap) & (found["auc"] >= row.auc)]
        assert row.on_frontier == (len(no_worse) == 1)
    assert (found["auc"] >= 0.6).all()
    assert (tried["auc"] < 0.6).sum() <= 2
    assert "measured on the 498 of 995 rows" in " ".join(report.to_html().split())
    return message


@pytest.mark.parametrize(
    ("seed", "without", "opening"),
    [
        (4, (), "There is a less discriminatory alternative: the same model without race and sex"),
        (0, (), "The search is inconclusive"),
        (2, ("race", "sex"), "The search is inconclusive"),
    ],
)
def test_on_few_rows_the_words_and_the_flags_follow_from_the_figures(seed, without, opening):
    report = boston(stand_in("boston"), seed, without)
    assert "On all the rows" not in check_words_and_flags(report, opening)


@pytest.mark.parametrize(
    ("seed", "without", "opening"),
    [
        (0, (), "There is a less discriminatory alternative: the same model without race and sex"),
        (4, (), "The search is inconclusive"),
        (0, ("race", "sex"), "The search is inconclusive"),
    ],
)
def test_what_the_search_finds_in_bostons_mortgages(real_csv, seed, without, opening):
    table = pd.read_csv(real_csv("boston", "what the search finds on these splits"))
    message = check_words_and_flags(boston(table, seed, without), opening)
    assert ("On all the rows, logistic regression is less" in message) == (seed == 4)


def test_a_model_fitted_without_the_groups_is_preferred(searched):
    *_, report = searched
    found = report.alternatives
    assert (found["fitted_with_groups"] == found["description"].str.contains("reweighted")).all()
    assert found["fitted_with_groups"].any()
    assert not found["fitted_with_groups"].iloc[0]


def test_a_model_fitted_with_the_groups_comes_with_a_caveat():
    """Only reweighting can put to use a column that tells sex and nothing of the outcome."""
    rng = np.random.default_rng(0)
    is_male = rng.random(8000) < 0.5
    X = pd.DataFrame({"x": rng.normal(size=8000) + 0.4 * is_male})
    X = X.assign(height=rng.normal(size=8000) + 3 * is_male, sex=np.where(is_male, "M", "F"))
    y = np.where(rng.logistic(size=8000) < 2 * X["x"], "good", "bad")
    model = LogisticRegression().fit(X[["x", "height"]][:4000], y[:4000])
    report = audit(model, X[4000:], y[4000:], X_train=X[:4000], y_train=y[:4000], **OPTIONS)
    (found,) = report.findings.query("severity == 'warning'").itertuples()
    assert "fitted with the training rows' groups, which the law may forbid" in found.message
    assert found.action.startswith("Take legal advice")
    assert "Those marked * were fitted with" in report.to_html(view="compliance")


def test_the_worst_gap_is_addressed_even_if_a_larger_group_has_a_surer_one():
    rng = np.random.default_rng(0)
    age = rng.choice(["young", "middle", "old"], 12_000, p=[0.1, 0.6, 0.3])
    x = rng.normal(size=12_000) + pd.Series(age).map({"young": -1, "middle": -0.6, "old": 0})
    X, y = pd.DataFrame({"x": x, "age": age}), rng.logistic(size=12_000) < 1 + 2 * x
    model = LogisticRegression().fit(X[["x"]][:6000], y[:6000])
    options = {"sensitive_features": "age", "favorable_label": True}
    options["checks"] = ["alternatives", "mitigation", "base_rates"]
    report = audit(model, X[6000:], y[6000:], X_train=X[:6000], y_train=y[:6000], **options)
    for name in ("frontier", "mitigation"):
        assert set(report.tables[name]["gap_for"]) == {"age = young, against old"}
    assert report.findings.query("check == 'base_rates'")["group"].tolist() == ["young", "middle"]
