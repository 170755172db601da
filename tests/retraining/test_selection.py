import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from matplotlib.figure import Figure
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline

from cfguard import (
    Ledger,
    fairness_scorer,
    follow_through,
    honor_report,
    honor_scorer,
    refit_within,
)
from cfguard.metrics import plot_tradeoff, recourse_gap_scorer
from public_data import pipeline


@pytest.fixture(scope="module")
def plain(later):
    return pipeline("lr").fit(*later)


def test_parallel_search_over_wrapper_and_inner_parameters(issuer, later):
    before = issuer.ledger.in_force().head, len(issuer.ledger.commitments())
    search = GridSearchCV(
        clone(issuer),
        {"strategy": ["augment", "adaptive"], "estimator__clf__C": [0.1, 1]},
        scoring={
            "accuracy": "accuracy",
            "honor": honor_scorer(),
            "fairness": fairness_scorer(sensitive_features="sex", favorable_label=1),
        },
        refit=refit_within("accuracy", honor=0.99, fairness=-0.2),
        cv=2,
        n_jobs=2,
        error_score="raise",
    ).fit(*later, sample_weight=np.ones(len(later[1])))
    results = search.cv_results_
    adaptive = results["param_strategy"] == "adaptive"
    assert (results["mean_test_honor"][adaptive] >= 0.99).all()
    assert (results["mean_test_honor"][~adaptive] < 0.99).all()
    assert search.best_params_["strategy"] == "adaptive"
    assert honor_scorer()(search, *later) >= 0.99
    assert (issuer.ledger.in_force().head, len(issuer.ledger.commitments())) == before

    ax = plot_tradeoff(search, ax=Figure().subplots())
    assert len(ax.collections[0].get_offsets()) == 4
    assert "chosen" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_honor_scorer_finds_the_ledger_or_asks_for_it(issuer, plain, later, tmp_path):
    assert honor_scorer()(Pipeline([("model", issuer)]), *later) == 1
    assert honor_scorer(Ledger.create(tmp_path / "empty.db"))(plain, *later) == 1
    with pytest.raises(ValueError, match=r"honor_scorer\(ledger\)"):
        honor_scorer()(plain, *later)


def test_honor_scorer_variants(issuer, plain):
    ledger = issuer.ledger
    report = honor_report(plain, ledger)
    assert honor_scorer(ledger)(plain) == report.rate
    assert honor_scorer(ledger, region=True)(plain) == pytest.approx(report.region_rate)
    assert honor_scorer(ledger, worst_group="region")(plain) == report.by("region")["rate"].min()
    chances = follow_through(ledger)[report.commitments["commitment_id"]]
    expected = np.average(report.commitments["honored"], weights=chances)
    assert honor_scorer(ledger, weighted=True)(plain) == pytest.approx(expected)


@pytest.mark.parametrize("source", ["column", "series", "routed"])
def test_fairness_scorer_equals_fairlearn_in_each_fold(source, later):
    X, y = later
    weights = np.random.default_rng(0).random(len(y))
    given = {"column": "sex", "series": X["sex"][::-1], "routed": None}[source]
    scorer = fairness_scorer(sensitive_features=given, favorable_label=1)
    folds, steps = KFold(2, shuffle=True, random_state=0), pipeline("lr")
    with config_context(enable_metadata_routing=True):
        steps[0].transformers[0][1].set_fit_request(sample_weight=False)
        steps[-1].set_fit_request(sample_weight=False)
        routed = {"sensitive_features": X["sex"].to_numpy()} if given is None else {}
        params = {"sample_weight": weights, **routed}
        scores = cross_validate(steps, X, y, cv=folds, scoring=scorer, params=params)["test_score"]
    for score, (train, test) in zip(scores, folds.split(X), strict=True):
        decisions = pipeline("lr").fit(X.iloc[train], y[train]).predict(X.iloc[test])
        expected = demographic_parity_difference(
            y[test], decisions, sensitive_features=X["sex"][test], sample_weight=weights[test]
        )
        assert score == pytest.approx(-expected)


def test_groups_that_cannot_follow_a_fold_are_refused_at_once(later):
    for values in (later[0]["sex"].to_numpy(), later[0]["sex"].tolist()):
        with pytest.raises(TypeError, match="Name a column of X"):
            fairness_scorer(sensitive_features=values, favorable_label=1)


def test_recourse_gap(issuer, later):
    X = later[0][:200]
    advice = issuer.explain(X)
    costs = advice.cost.fillna(advice.cost.max())[advice.status != "already_favorable"]
    expected = np.ptp(costs.groupby(X["sex"]).mean())
    assert recourse_gap_scorer(sensitive_features="sex")(issuer, X) == pytest.approx(-expected)


def test_refit_within_rejects_nan_and_raises_without_a_candidate():
    results = {"mean_test_auc": [0.9, np.nan, 0.7, 0.8], "mean_test_honor": [np.nan, 1, 1, 0.99]}
    assert refit_within("auc", honor=0.99)(results) == 3
    with pytest.raises(ValueError, match=r"best honor is 1 against a floor of 1\.1"):
        refit_within("auc", honor=1.1)(results)
    with pytest.raises(ValueError, match="no score named 'honour'"):
        refit_within("auc", honour=0.9)(results)
