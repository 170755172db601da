"""Fairness and consistency, as plain functions and against a baseline."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fairlearn

from cfguard.gate import Gate, GateFailure, Waiver, assert_consistent, assert_fair
from gate_kit import FAIR, Approves, Says, holdout, outcome_of, updated

X, y = holdout()


def compare(old, new, X=X, y=y, **options):
    options = FAIR | options
    gate = Gate(updated({}, "assert_fair", old, X, y, **options))
    return outcome_of(gate.assert_fair, new, X, y, **options)


@pytest.mark.parametrize("metric", ["demographic_parity", "equal_opportunity", "equalized_odds"])
def test_the_gap_is_fairlearns(metric):
    rng = np.random.default_rng(0)
    groups, decisions = rng.integers(0, 4, len(X)), rng.integers(0, 2, len(X))
    options = {"sensitive_features": groups, "favorable_label": 1, "metric": metric}
    check = assert_fair(Says(decisions), X, y, max_gap=1, **options)
    oracle = getattr(fairlearn, f"{metric}_difference")(y, decisions, sensitive_features=groups)
    assert check.figures["gap"] == pytest.approx(oracle)


def test_a_gap_equal_to_the_limit_passes_despite_rounding():
    assert 0.8 - 0.7 > 0.1
    assert assert_fair(Approves(0.8, 0.7), X, y, **FAIR, max_gap=0.1).verdict == "pass"
    with pytest.raises(GateFailure, match=r"0\.1005, above max_gap=0\.1\b(?s:.*)70\.0% for 'b'"):
        assert_fair(Approves(0.8, 0.6995), X, y, **FAIR, max_gap=0.1)


class Defaults(Approves):
    favorable_label = 0


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Approves(1, 1), {}, "constant model"),
        (Approves(0.001, 0.001), {}, "constant model"),
        (Approves(), {"favorable_label": "yes"}, "not one of the classes"),
        (Approves(), {"favorable_label": None}, "Set favorable_label"),
        (Defaults(), {}, "built with favorable_label=0"),
        (Approves(), {"max_gap": 5}, "from 0 to 1"),
        (Approves(), {"max_gap": np.nan}, "from 0 to 1"),
        (Approves(), {"tolerance": None}, "from 0 to 1"),
        (Approves(), {"max_gap": None}, "needs an absolute limit"),
        (Approves(), {"metric": "demographic_party"}, "Did you mean 'demographic_parity'"),
        (Approves(), {"sensitive_features": "grup"}, "Did you mean 'group'"),
        (Approves(), {"sensitive_features": ["a"] * len(X)}, "needs two groups"),
        (Says(np.where(y, "yes", "no")), {}, "the same class labels"),
        (Says(np.where(y, 1, np.nan)), {}, "missing .NaN. for 2,000"),
        (Says(X["score"]), {}, "not scores"),
        (Says(y[:5]), {}, "has 5 values"),
    ],
)
def test_what_could_look_fair_fails_with_its_cause(model, options, message):
    with pytest.raises(GateFailure, match=message):
        assert_fair(model, X, y, **FAIR | {"max_gap": 0.1} | options)


@pytest.mark.parametrize(
    ("b", "verdict", "said"),
    [
        (0.4, "pass", "no decision changed"),
        (0.395, "pass", "was 0.100"),
        (0.375, "pass", "Worse, but within the tolerance"),
        (0.365, "fail", "from 40.0% to 36.5% for 'b' (n=2,000): the gap grew by 3.5 points"),
        (0.7, "fail", "the gap grew by 10.0 points"),
        (0.5, "pass", "Improved"),
    ],
)
def test_verdicts(b, verdict, said):
    check = compare(Approves(0.5, 0.4), Approves(0.5, b))
    assert check.verdict == verdict
    assert said in str(check)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (Approves(0.5, 0.56), Approves(0.5, 0.44), "'b' fell behind by 12.0 points"),
        (Approves(0.5, 0.6), Approves(0.5, 0.5), "'b' fell behind by 10.0 points"),
        (Approves(0.6, 0.5), Approves(0.52, 0.48), "'a' fell behind by 6.0 points"),
    ],
    ids=["the gap changes sides", "it closes from above", "both lose"],
)
@pytest.mark.parametrize("metric", ["demographic_parity", "predictive_parity"])
def test_a_group_that_loses_against_the_others_fails_whatever_the_gap_does(old, new, said, metric):
    check = compare(old, new, metric=metric)
    assert check.verdict == "fail"
    assert said in str(check)


def test_a_loss_that_all_groups_share_is_for_the_consistency_check():
    old, new = Approves(0.7, 0.6), Approves(0.6, 0.5)
    assert compare(old, new).verdict == "pass"
    gate = Gate(updated({}, "assert_consistent", old, X, y))
    with pytest.raises(GateFailure, match=r"Approval rate went from 65\.0% to 55\.0%"):
        gate.assert_consistent(new, X, y, favorable_label=1)


def test_many_groups_raise_no_more_false_alarms():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 12, len(X))

    def noisy():
        return Says(y ^ (rng.random(len(X)) < 0.1))

    checks = [compare(noisy(), noisy(), sensitive_features=groups, tolerance=0) for _ in range(40)]
    assert sum(check.verdict == "fail" for check in checks) <= 1


def test_a_tiny_group_neither_masks_a_regression_nor_causes_one():
    groups = X["group"].mask(X.index < 3, "tiny")
    masked = compare(Approves(), Approves(0.5, 0.4), sensitive_features=groups)
    assert masked.figures["gap"] == masked.figures["baseline_gap"]
    assert masked.verdict == "fail"
    old = Approves(0.3, 0.3)
    check = compare(old, Says(old.predict(X) | (X.index == 0)), sensitive_features=groups)
    assert check.verdict == "pass"
    assert "Too small to judge: a tiny group" in str(check)
    new = Says(old.predict(X) | (X.index < 3))
    check = compare(old, new, sensitive_features=groups, min_group_size=30)
    assert check.verdict == "pass"
    assert "has 3 rows, under min_group_size=30" in str(check)


def test_a_group_of_a_few_people_is_named_only_on_request():
    options = FAIR | {"sensitive_features": X["group"].mask(X.index < 4, "Doe"), "max_gap": 0.1}
    hidden = str(outcome_of(assert_fair, Approves(), X, y, **options))
    assert "a tiny group" in hidden
    assert "Doe" not in hidden
    assert "Doe" in str(outcome_of(Gate(show_values=True).assert_fair, Approves(), X, y, **options))


@pytest.mark.parametrize(
    ("assertion", "options", "step"),
    [("assert_fair", FAIR, 0.012), ("assert_consistent", {"tolerances": {"error_rate": 1}}, 0.014)],
)
def test_small_steps_fail_once_they_add_up(assertion, options, step):
    entries, verdicts = updated({}, assertion, Approves(), X, y, **options), []
    for i in range(1, 5):
        model = Approves(0.5, 0.5 - i * step)
        check = outcome_of(getattr(Gate(entries), assertion), model, X, y, **options)
        verdicts.append(check.verdict)
        assert ("Slow drift" in str(check)) == (check.verdict == "fail")
        entries = updated(entries, assertion, model, X, y, **options)
    assert verdicts == ["pass", "pass", "fail", "pass"]


def test_an_improvement_becomes_the_anchor():
    entries = {}
    for b in (0.3, 0.5, 0.47):
        entries = updated(entries, "assert_fair", Approves(0.5, b), X, y, **FAIR)
    with pytest.raises(GateFailure, match=r"Slow drift.* the gap grew by 6\.0 points"):
        Gate(entries).assert_fair(Approves(0.5, 0.44), X, y, **FAIR)


RICH = X.assign(
    count=np.arange(len(X)) % 7,
    flag=X["score"] > 0.2,
    gappy=np.where(X["score"] < 0.1, np.nan, 0.1),
    note=np.where(X["score"] < 0.3, None, "text"),
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)), unit="D"),
)
SHUFFLED = np.random.default_rng(0).permutation(len(X))
SAME = {
    "columns reversed": (RICH.iloc[:, ::-1], y),
    "rows shuffled": (RICH.iloc[SHUFFLED], y.iloc[SHUFFLED]),
    "narrow": (RICH.astype({"score": "float32", "count": "int8", "flag": int}), y.astype(bool)),
    "categories": (RICH.astype(dict.fromkeys(["group", "count", "note"], "category")), list(y)),
    "nullable": (RICH.convert_dtypes(), y.astype("Int64")),
    "arrow": (RICH.convert_dtypes(dtype_backend="pyarrow"), y.astype(float)),
    "objects": (RICH.astype(object), y.astype(object)),
    "seconds": (RICH.astype({"day": "datetime64[s]"}), y.to_numpy()),
    "polars": (pl.from_pandas(RICH), pl.Series(y)),
}


@pytest.mark.parametrize(("X_now", "y_now"), SAME.values(), ids=SAME)
def test_the_same_holdout_in_another_form_is_no_change(X_now, y_now):
    model, fair = (
        Approves(0.5, 0.4),
        {"sensitive_features": ["group", "flag"], "favorable_label": 1},
    )
    entries = updated({}, "assert_fair", model, RICH, y, **fair)
    gate = Gate(updated(entries, "assert_consistent", model, RICH, y))
    assert "no decision changed" in gate.assert_fair(model, X_now, y_now, **fair).summary
    assert gate.assert_consistent(model, X_now, y_now).figures["flips"] == 0


@pytest.mark.parametrize(
    ("X_now", "y_now", "options", "said"),
    [
        (RICH[1:], y[1:], {}, "had 4,000 rows and now has 3,999"),
        (RICH.assign(count=RICH["count"].mask(RICH.index == 5, 9)), y, {}, "X changed"),
        (RICH.assign(count=RICH["count"].to_numpy()[SHUFFLED]), y, {}, "X changed"),
        (RICH.assign(gappy=RICH["gappy"].fillna(0)), y, {}, "X changed"),
        (RICH.rename(columns={"count": "gappy", "gappy": "count"}), y, {}, "X changed"),
        (RICH, y.mask(y.index == 0, 1), {}, "y .or favorable_label. changed"),
        (RICH, y.to_numpy()[::-1], {}, "no longer line up"),
        (RICH, y, {"favorable_label": 0}, "no longer line up"),
        (RICH, y, {"sensitive_features": {"group": "flag"}}, "sensitive_features changed"),
    ],
)
def test_a_changed_holdout_is_reported_as_that_despite_a_waiver(X_now, y_now, options, said):
    entries = updated({}, "assert_fair", Approves(), RICH, y, **FAIR)
    gate = Gate(entries, waivers=[Waiver(*entries, "Known", date.max)])
    with pytest.raises(GateFailure, match=f"holdout is not the baseline's .*{said}"):
        gate.assert_fair(Approves(), X_now, y_now, **FAIR | options)


def test_a_waiver_covers_its_last_day_and_needs_a_reason_and_a_date():
    today = datetime.now(UTC).date()
    for expires, verdict in ((today, "waived"), (today - timedelta(1), "fail")):
        gate = Gate(waivers=[Waiver("consistency", "Known", expires)])
        check = outcome_of(gate.assert_consistent, Approves(0.9), X, y, min_accuracy=0.9)
        assert check.verdict == verdict
    with pytest.raises(ValueError, match="needs a reason"):
        Waiver("consistency", " ", today)
    with pytest.raises(ValueError, match="must expire on"):
        Waiver("consistency", "Known", None)


def test_flips_are_counted_among_any_number_of_classes():
    rng = np.random.default_rng(0)
    old = rng.choice(list("abcde"), len(X))
    new = np.where(old == "e", "a", old)
    gate = Gate(updated({}, "assert_consistent", Says(old), X))
    assert gate.assert_consistent(Says(old), X, max_flip_rate=0).figures["flips"] == 0
    with pytest.raises(GateFailure, match=f"0 lose .* and {(old == 'e').sum()} gain it"):
        gate.assert_consistent(Says(new), X, favorable_label="a")


def test_consistency_has_an_accuracy_floor():
    with pytest.raises(GateFailure, match="constant model"):
        assert_consistent(Approves(0, 0), X, y, min_accuracy=0.4)
    with pytest.raises(GateFailure, match="Pass y"):
        assert_consistent(Approves(), X, min_accuracy=0.4)
    gate = Gate(updated({}, "assert_consistent", Approves(), X, y))
    with pytest.raises(GateFailure, match=r"Accuracy went from 100\.0% to 95\.0%: -5\.0 points"):
        gate.assert_consistent(Approves(0.55, 0.55), X, y)


@pytest.mark.parametrize("new", [Approves(0.46, 0.55), Approves(0.5, 0.55)])
def test_the_side_that_fell_behind_reads_worse(new):
    rows = compare(Approves(), new, group_quality=False).changes
    assert [row["group"] for row in rows if row["standing"] == "worse"] == ["a"]


def test_no_row_of_a_report_and_no_stored_gap_is_about_a_few_people():
    options = FAIR | {"sensitive_features": X["group"].mask(X.index < 1, "solo")}
    first = Gate({}, update=True).assert_fair(Approves(), X, y, **options)
    assert "gap" not in first.entry["metrics"]
    for check in (first, compare(Approves(), Approves(), **options)):
        assert min(row["rows"] for row in check.changes if row["rows"] is not None) > 900


def test_rows_without_weight_do_not_count():
    model, options = Approves(), FAIR | {"max_gap": 1}
    with pytest.raises(GateFailure, match=r"100\.0% of sample_weight, the same decision"):
        assert_fair(model, X, y, **options, sample_weight=model.predict(X))
    options["sensitive_features"] = X["group"].mask(X.index < 50, "c")
    with pytest.raises(GateFailure, match=r"for 'c': none .* with a sample_weight above 0"):
        assert_fair(model, X, y, **options, sample_weight=1 * (X.index >= 50))
    check = assert_fair(
        model, X, y, **options, sample_weight=1 * (X.index >= 44), min_group_size=30
    )
    assert "'c' has 6 rows with a sample_weight above 0, under min_group_size" in str(check)


@pytest.mark.parametrize("b", [0.5, 0.2], ids=["within the limit", "beyond it"])
def test_a_waiver_does_not_excuse_a_missing_entry(b):
    waivers, options = [Waiver("parity", "Known", date.max)], FAIR | {"name": "parity"}
    arguments = Approves(0.5, b), X, y
    with pytest.raises(GateFailure, match="the baseline has no entry"):
        Gate({}, waivers=waivers).assert_fair(*arguments, **options, max_gap=0.1)
    first = Gate({}, waivers=waivers, update=True).assert_fair(*arguments, **options, max_gap=0.1)
    gate = Gate({"parity": first.entry}, waivers=waivers)
    assert gate.assert_fair(*arguments, **options, max_gap=0.1).verdict in ("pass", "waived")
