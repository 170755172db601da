import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score, precision_score

from cfguard import Check, group_metrics
from cfguard._stats import rates
from cfguard._stats.advice_cost import mean_costs
from cfguard._stats.intervals import share_ratio, two_shares
from cfguard._tables.groups import read_groups
from interval_coverage import coverage

ORACLES = {
    "selection_rate": fairlearn.selection_rate,
    "true_positive_rate": fairlearn.true_positive_rate,
    "false_positive_rate": fairlearn.false_positive_rate,
    "false_negative_rate": fairlearn.false_negative_rate,
    "true_negative_rate": fairlearn.true_negative_rate,
    "accuracy": accuracy_score,
    "precision": precision_score,
}
ROW = st.tuples(st.integers(0, 1), st.integers(0, 1), st.sampled_from("abc"), st.floats(0.1, 9))
# Each cell of each group, so that every rate is defined.
EVERY_CELL = [(y, decided, group, 1.0) for y in (0, 1) for decided in (0, 1) for group in "abc"]


@settings(max_examples=20)
@given(st.lists(ROW, max_size=60), st.booleans())
def test_metrics_equal_fairlearns(rows, weighted):
    y, decided, groups, weights = map(np.array, zip(*rows, *EVERY_CELL, strict=True))
    weights = weights if weighted else np.ones(len(y))
    oracles = ORACLES | {"f1": f1_score}
    expected = fairlearn.MetricFrame(
        metrics=oracles,
        y_true=y,
        y_pred=decided,
        sensitive_features=groups,
        sample_params={name: {"sample_weight": weights} for name in oracles},
    )
    shared = {"sensitive_features": groups, "sample_weight": weights if weighted else None}
    found = group_metrics(y, decided, **shared, favorable_label=1, metrics=[*ORACLES, f1_score])
    for name in oracles:
        ours = found.loc["f1_score" if name == "f1" else name]
        np.testing.assert_allclose(ours["value"], expected.by_group[name])
        np.testing.assert_allclose(ours["overall"], expected.overall[name])

    counts = rates.confusion_counts(read_groups(groups, y[:, None]), y, decided, weights)
    for name in ("demographic_parity", "equalized_odds", "equal_opportunity"):
        oracle = getattr(fairlearn, f"{name}_difference")
        assert rates.gap(name, counts) == pytest.approx(oracle(y, decided, **shared))


@pytest.mark.parametrize("options", [{}, {"weighted": True}, {"as_functions": True}])
def test_intervals_cover_the_truth(options):
    covered = coverage(1500, 200, **options)
    assert 0.93 <= covered.to_numpy().mean() <= 0.97


@pytest.mark.parametrize("metric", ["true_positive_rate", fairlearn.true_positive_rate])
def test_a_group_with_no_positives_has_an_undefined_rate(metric):
    shared = {"sensitive_features": list("aabb"), "favorable_label": "yes", "metrics": metric}
    found = group_metrics(["yes", "no", "no", "no"], ["yes"] * 4, **shared).loc[
        "true_positive_rate"
    ]
    assert found["status"].tolist() == ["small", "undefined"]
    assert found["n"].tolist() == [1, 0]
    assert found.loc["b", ["value", "low", "high"]].isna().all()
    assert found.loc["a", "low"] < 0.5


def test_a_gap_over_an_undefined_rate_is_undefined():
    counts = np.array([[1, 1, 1, 1], [2, 2, 0, 0]])
    assert np.isnan(rates.gap("equalized_odds", counts))
    assert rates.gap("demographic_parity", counts) == 0


def test_a_metric_without_weights_sees_the_rows():
    def approvals(y_true, y_pred):
        return y_pred.sum()

    shared = {"sensitive_features": list("aaab"), "favorable_label": 1, "metrics": approvals}
    assert group_metrics([1, 0, 1, 0], [1, 1, 0, 1], **shared)["value"].tolist() == [2, 1]
    with pytest.raises(TypeError, match="no sample_weight"):
        group_metrics([1, 0, 1, 0], [1, 1, 0, 1], **shared, sample_weight=[1, 2, 3, 4])


@given(st.integers(5, 60), st.integers(5, 300), st.floats(0, 1), st.floats(0, 1))
def test_small_p_values_are_fishers(n, n_other, share, other):
    hits, other_hits = round(share * n), round(other * n_other)
    table = [[hits, n - hits], [other_hits, n_other - other_hits]]
    exact = 2 * min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
    p = two_shares(np.array([hits / n]), n, np.array([other_hits / n_other]), n_other)["p"][0]
    assert min(p, 0.02) == pytest.approx(min(exact, 0.02))


def test_audit_keeps_rows_whose_group_is_missing(fair, run):
    values = fair[1]["sex"].mask(np.arange(len(fair[1])) < 40)
    forms = [values.tolist(), values.to_numpy(), values.rename("group")]
    first, *others = (
        run(fair, sensitive_features=form, checks="group_metrics").tables["metrics by group"]
        for form in forms
    )
    assert first.query("metric == 'accuracy'")["n"].sum() == len(values)
    for other in others:
        pd.testing.assert_frame_equal(first, other)


def test_audit_calls_a_rate_undefined_with_its_count(fair, run):
    X_train, X, y_train, y = fair
    y = y.mask(X["ethnicity"] == "D", 0)
    report = run((X_train, X, y_train, y), sensitive_features="ethnicity", checks="group_metrics")
    (message,) = report.findings.query("feature == 'true_positive_rate' and group == 'D'").message
    assert (
        f"undefined: it rests on 0 of the group's {(X['ethnicity'] == 'D').sum()} rows" in message
    )
    assert ">undefined<" in report.to_html()


def test_audit_gives_two_columns_the_numbers_of_the_two_joined(fair, run):
    joined = {"sex & ethnicity": fair[1]["sex"] + " & " + fair[1]["ethnicity"]}
    first, second = (
        run(fair, sensitive_features=given, checks="group_metrics").tables
        for given in (["sex", "ethnicity"], joined)
    )
    name = "metrics by sex & ethnicity"
    pd.testing.assert_frame_equal(first[name], second[name])


@pytest.mark.parametrize("routing", [False, True])
def test_audit_weights_rows_with_routing_on_and_off(fair, run, routing):
    X, weights = fair[1], np.random.default_rng(0).exponential(size=len(fair[1]))
    approved = []

    def note(context):
        approved.append(context.accepted)

    with sklearn.config_context(enable_metadata_routing=routing):
        report = run(fair, sample_weight=weights, extra_checks=Check("note", "variety", note))
    found = report.tables["metrics by sex"].set_index(["metric", "group"])["value"]
    for sex in ("female", "male"):
        expected = np.average(approved[0], weights=weights * (X["sex"] == sex))
        assert found["selection_rate", sex] == pytest.approx(expected)
    assert report.rubric["covered"].all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_pred": [0.0, 0.3, 0.8, 1.0]}, "not of predict_proba"),
        ({"y_true": [1, 2, 1, 2]}, "y_true holds 1, 2, but y_pred holds 0, 1"),
        ({"sensitive_features": "sex"}, r"sensitive_features=X\['sex'\]"),
        ({"bands": [25]}, "bands must name its attribute"),
    ],
)
def test_a_newcomers_mistakes_are_named(change, message):
    given = {"y_true": [0, 1, 0, 1], "y_pred": [0, 1, 1, 1], "sensitive_features": list("aabb")}
    with pytest.raises((ValueError, TypeError), match=message):
        group_metrics(**given | change, favorable_label=1)


def test_a_rate_has_wilsons_interval():
    decided = [1] * 3 + [0] * 17 + [1] * 10
    found = group_metrics(
        decided, decided, sensitive_features=["a"] * 20 + ["b"] * 10, favorable_label=1
    ).loc["selection_rate"]
    for group, hits, n in [("a", 3, 20), ("b", 10, 10)]:
        expected = stats.binomtest(hits, n).proportion_ci(method="wilson")
        assert found.loc[group, ["low", "high"]].tolist() == pytest.approx(expected, abs=1e-6)


@given(st.integers(5, 60), st.integers(5, 300), st.floats(0, 1), st.floats(0.01, 1))
def test_a_ratio_and_a_difference_agree_on_whether_shares_differ(n, n_other, share, other):
    shares = np.array([round(share * n) / n]), n, np.array([other]), n_other
    ratio, difference = share_ratio(*shares), two_shares(*shares)
    assert ratio["low"] - 1e-9 <= ratio["value"] <= ratio["high"] + 1e-9
    assert (ratio["high"] < 1) == (difference["high"] < 0)
    assert (ratio["low"] > 1) == (difference["low"] > 0)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(1), np.random.RandomState(1)])
def test_every_kind_of_random_state_is_taken(fair, run, seed):
    shared = {"sensitive_features": list("aabb"), "favorable_label": 1, "random_state": seed}
    assert len(group_metrics([1, 0, 1, 1], [1, 0, 0, 1], **shared, metrics=f1_score)) == 2
    assert run(fair, checks="group_metrics", random_state=seed).tables


def test_the_checks_that_chance_can_trip_share_one_error_rate(fair, run):
    alphas = []
    mine = Check("mine", "preprocessing", lambda context: alphas.append(context.alpha))
    run(fair, checks=[mine, "group_sizes"])
    run(fair, checks=[mine, "group_sizes", "base_rates", "sampling", "four_fifths"])
    assert alphas == [0.05, 0.05 / 4]


def test_a_row_without_advice_is_not_counted_at_an_outliers_cost():
    cost = pd.Series([*[1.0] * 19, 50_000, np.nan])
    means = mean_costs(cost, np.array([0] * 20 + [1]), np.ones(21))
    assert means.to_dict() == pytest.approx({0: 29 / 20, 1: 10})


def test_a_group_left_without_advice_is_never_the_cheaper_one():
    cost = pd.Series([0.1, np.nan, np.nan, 0.2, 0.8, np.nan])
    means = mean_costs(cost, np.array([0, 0, 0, 1, 1, 2]), np.array([1, 1, 1, 1, 1, 0]))
    assert means.to_dict() == pytest.approx({1: 0.5, 0: 1.7 / 3})
