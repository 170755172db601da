import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.frozen import FrozenEstimator

import public_data
from cfguard import ColumnMap, Constraints, RecourseClassifier, honor_report
from cfguard.datasets import make_lending
from ledger_cases import day, lender, people, promise, training


@pytest.fixture
def promised(file_ledger):
    """Subject 1, aged 30 in Leeds, was told to raise savings from 10 to 50."""
    lender(file_ledger).issue(people(10), subject_ids=[1], as_of=day(0))
    return file_ledger


def answer(model, X, when=10):
    return model.decide(X, subject_ids=[1], as_of=day(when)).iloc[0]


@pytest.mark.parametrize(
    ("case", "savings", "level", "reason", "decision"),
    [
        (1, 10, 50, "changes_not_made", 0),
        (2, 49, 50, "changes_not_made", 0),
        (3, 10, 70, "changes_not_made", 0),
        (4, 50, 70, "override", 1),
        (6, 50, 50, "honored", 1),
        (7, 10, 5, "changes_not_made", 1),
        (8, 65, 60, "honored", 1),
    ],
)
def test_each_possible_case(ledger, case, savings, level, reason, decision):
    lender(ledger).issue(people(10), subject_ids=[1], as_of=day(0))
    got = answer(lender(ledger, level), people(savings))

    assert (got["case"], got["reason"], got["decision"]) == (case, reason, decision)
    assert ledger.returns()[["case", "uce"]].to_numpy().tolist() == [[case, case == 4]]


@pytest.mark.parametrize(
    ("X", "reason", "detail"),
    [
        (people(69, age=31), "override", ""),
        (people(50, age=32), "drifted", "age"),
        (people(50, age=np.nan, city="York"), "drifted", "age, city"),
        (people(49, city="York"), "changes_not_made", "savings"),
        (people(np.nan), "changes_not_made", "savings"),
    ],
)
def test_the_region_decides(promised, X, reason, detail):
    got = answer(lender(promised, 70), X)
    assert (got["reason"], got["detail"], got["decision"]) == (reason, detail, reason == "override")


def test_a_promise_is_kept_once_and_a_retry_gets_the_same_answer(ledger):
    lender(ledger).issue(people(10), subject_ids=[1], as_of=day(0))
    model, X = lender(ledger, 70), people([50, 50, 55, 50]).set_axis([9, 9, 3, 1])
    first = model.decide(X, subject_ids=[1, 1, 1, 2], as_of=day(10))
    assert first["reason"].tolist() == ["override", "override", "already_redeemed", "no_commitment"]
    assert first["decision"].tolist() == [1, 1, 0, 0]
    assert first.pop("retry").tolist() == [False, True, False, False]

    head = ledger.head()
    again = model.decide(X, subject_ids=[1, 1, 1, 2], as_of=day(10.5))
    assert again.pop("retry").tolist() == [True, True, True, False]
    pd.testing.assert_frame_equal(again, first)
    assert answer(lender(ledger, 40), people(50.0), 10.9).tolist() == [*first.iloc[0], True]
    assert ledger.head() == head
    assert answer(model, people(50), 12)["reason"] == "already_redeemed"
    assert answer(model, people(50), 5)["reason"] == "already_redeemed"


def test_a_commitment_holds_from_issue_through_its_last_moment(promised):
    model = lender(promised, 70)
    reasons = [answer(model, people(50), when)["reason"] for when in (-1, 365.001, 365)]
    assert reasons == ["no_commitment", "expired", "override"]


def test_withdrawal_needs_a_reason_and_ends_the_promise(ledger):
    lender(ledger).issue(people([10, 10]), subject_ids=[1, 2], as_of=day(0))
    with pytest.raises(ValueError, match="why"):
        ledger.withdraw(1, reason=" ")
    with pytest.raises(ValueError, match="no commitment 9"):
        ledger.withdraw([1, 9], reason="fraud", as_of=day(5))
    assert len(ledger.in_force(day(6))) == 2

    ledger.withdraw(1, reason="fraud", as_of=day(5))
    assert [len(ledger.in_force(day(n))) for n in (4, 5)] == [2, 1]
    assert ledger.commitment(1).withdrawal_reason == "fraud"
    got = lender(ledger, 70).decide(people([50, 50]), subject_ids=[1, 2], as_of=day(6))
    assert got["reason"].tolist() == ["withdrawn", "override"]
    with pytest.raises(ValueError, match="2 is redeemed"):
        ledger.withdraw(2, reason="regret", as_of=day(3))


def test_the_stored_label_is_given_whatever_the_model_is_set_to(file_ledger):
    labels = ("no", "yes, approved")
    lender(file_ledger, labels=labels).issue(people(10), subject_ids=[1], as_of=day(0))
    with pytest.raises(ValueError, match="promise the label 'yes, approved'"):
        answer(lender(file_ledger, 70), people(50))
    got = answer(lender(file_ledger, 70, labels=labels, favorable_label=None), people(50))
    assert (got["decision"], got["model_decision"]) == ("yes, approved", "no")


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X[["city", "age", "savings"]],
        lambda X: X.astype({"savings": "float32", "age": "Int16", "city": "category"}),
        lambda X: X.drop(columns="city"),
        lambda X: pl.from_pandas(X),
    ],
)
def test_columns_may_be_reordered_retyped_or_dropped(promised, change):
    model = lender(promised, 70, X=change(training()), constraints=None)
    got = model.decide(change(people([49, 50])), subject_ids=[1, 1], as_of=day(1))
    assert got["reason"].tolist() == ["changes_not_made", "override"]


def test_a_dropped_column_that_was_asked_for_must_be_shown(promised):
    model = lender(promised, 99, X=training()[["age", "city"]], column="age", constraints=None)
    assert answer(model, people(50)[["age", "city"]])["reason"] == "unverified"
    assert answer(model, people(np.nan))["reason"] == "unverified"
    assert answer(model, people(49))["reason"] == "changes_not_made"
    assert answer(model, people(50))["reason"] == "override"


def test_a_column_that_now_means_something_else_blocks_only_open_commitments(promised):
    model = lender(promised, X=training().assign(age="adult"), constraints=None)
    with pytest.raises(ValueError, match="'age' held numbers"):
        answer(model, people(50, age="adult"))
    assert answer(model, people(50, age="adult"), 400)["reason"] == "expired"


def test_renamed_and_added_columns_follow_the_column_map(promised):
    def change(X):
        return X.rename(columns={"savings": "funds"}).assign(score=600)

    model = lender(promised, 70, X=change(training()), column="funds", constraints=None)
    with pytest.raises(ValueError, match="column_map"):
        answer(model, change(people(50)))
    assert answer(model, change(people(50)), 400)["reason"] == "expired"
    model.set_params(column_map=ColumnMap(renamed={"savings": "funds"}, added={"score": 0}))
    assert answer(model, change(people(50)))["reason"] == "override"


def test_arrays(file_ledger):
    X = training()[["savings", "age"]].to_numpy()
    options = {"X": X, "column": 0, "constraints": Constraints(immutable=[1])}
    lender(file_ledger, **options).issue(X[10:11], subject_ids=[1], as_of=day(0))
    assert answer(lender(file_ledger, 70, **options), [[50, X[10, 1]]])["reason"] == "override"


@pytest.mark.parametrize(("stored", "returned"), [("float64", "float32"), ("float32", "float64")])
@pytest.mark.parametrize("target", [0.1, 0.51])
def test_float_precision_loses_no_promise(file_ledger, stored, returned, target):
    promise(file_ledger, people([0.0, 0.0]).astype({"savings": stored}), people([target] * 2))
    model = lender(file_ledger, X=training().astype({"savings": float}))
    got = answer(model, people(target).astype({"savings": returned}))
    assert got["reason"] == "override"


def test_no_rows(promised):
    assert lender(promised).decide(people(1)[:0], subject_ids=[]).shape == (0, 7)


def test_an_override_is_not_hidden_from_the_honor_rate(promised):
    assert honor_report(lender(promised, 70), promised, as_of=day(1)).rate == 0


def test_uces_over_time(ledger):
    lender(ledger).issue(people([10] * 4), subject_ids=range(4), as_of=day(0))
    lender(ledger).decide(people(50), subject_ids=[0], as_of=day(5))
    lender(ledger, 70).decide(
        people([50, 75, 50], [30, 30, 40]), subject_ids=[1, 2, 3], as_of=day(70)
    )
    counts = ledger.uces()

    assert counts.index.astype(str).tolist() == ["2025-01", "2025-02", "2025-03"]
    assert counts[["returns", "met", "uces", "for_review"]].to_numpy().tolist() == [
        [1, 1, 0, 0],
        [0, 0, 0, 0],
        [3, 2, 1, 1],
    ]
    assert counts["uce_rate"].iloc[-1] == 0.5
    assert ledger.uces(day(1)).empty


@pytest.mark.parametrize("kind", ["lr", "rf", "hgb"])
def test_the_fingerprint_changes_with_the_model_and_not_with_a_reload(kind):
    X, y = make_lending(60)
    fitted = public_data.pipeline(kind).fit(X, y)
    reloaded = pickle.loads(pickle.dumps(fitted))
    reloaded.predict(X)
    other = public_data.pipeline(kind).fit(X[5:], y[5:])
    marks = [
        RecourseClassifier(FrozenEstimator(m)).fit(X, y).fingerprint_
        for m in (fitted, reloaded, other)
    ]
    assert marks[0] == marks[1] != marks[2]


@pytest.mark.parametrize(
    ("stored", "returned"),
    [
        (lambda v: Decimal(str(v)), np.float32),
        (np.float32, lambda v: Decimal(str(v))),
        (lambda v: Decimal(str(v)), float),
    ],
)
def test_decimals_lose_no_promise(file_ledger, stored, returned):
    promise(file_ledger, people(stored(0.25)), people(stored(0.51)))
    model = lender(file_ledger, X=training().astype({"savings": float}))
    X = people([returned(0.5), returned(0.51)])
    got = model.decide(X, subject_ids=[0, 0], as_of=day(1))
    assert got["reason"].tolist() == ["changes_not_made", "override"]


def test_a_date_is_the_same_as_an_object_or_a_timestamp(file_ledger):
    before = people(10).assign(opened=pd.Series([pd.Timestamp("2020-03-01")], dtype=object))
    promise(file_ledger, before, before.assign(savings=50), subject_ids=[1])
    model = lender(file_ledger, 70, X=training().assign(opened=date(2020, 1, 1)))
    assert answer(model, people(50).assign(opened=date(2020, 3, 2)))["reason"] == "drifted"
    assert answer(model, people(50).assign(opened=date(2020, 3, 1)))["reason"] == "override"


@pytest.mark.parametrize("was", [1, None])
def test_a_number_may_turn_into_a_level_of_text(file_ledger, was):
    def with_children(X, levels):
        return X.assign(
            children=pd.Series(np.resize(np.array(levels, object), len(X)), dtype=object)
        )

    model = lender(file_ledger, X=with_children(training(), [1, 2, "3+"]))
    model.issue(with_children(people(10), [was]), subject_ids=[1], as_of=day(0))
    assert answer(model, with_children(people(50), ["9+"]))["reason"] == "drifted"
    assert answer(model, with_children(people(50), [was]))["reason"] == "honored"


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_drift_of_exactly_the_tolerance_counts(file_ledger, dtype):
    ages = np.arange(1, 100) / 10
    before = people([10] * 99, ages).astype({"age": dtype})
    promise(
        file_ledger,
        before,
        before.assign(savings=50),
        constraints=Constraints(tolerance={"age": 0.1}),
    )
    model = lender(file_ledger, 70, X=training().astype({"age": dtype}))
    for drift, reason in [(0.101, "drifted"), (0.1, "override")]:
        back = people([50] * 99, np.round(ages + drift, 3)).astype({"age": dtype})
        assert set(model.decide(back, subject_ids=range(99), as_of=day(1))["reason"]) == {reason}


def test_text_where_an_imported_column_was_empty_has_drifted(file_ledger):
    promise(file_ledger, people(10, city=np.nan), people(50, city=np.nan), subject_ids=[1])
    model = lender(file_ledger, 70)
    reasons = [answer(model, people(50, city=city))["reason"] for city in ("York", None)]
    assert reasons == ["drifted", "override"]


def test_a_retry_may_come_in_other_dtypes(promised):
    model = lender(promised, 70)
    assert [answer(model, people(v))["reason"] for v in (50, "50")] == ["override"] * 2


def test_other_values_under_a_new_name_are_no_retry(promised):
    assert answer(lender(promised, 70), people(50))["reason"] == "override"
    renamed = {"savings": "funds"}
    model = lender(
        promised,
        70,
        X=training().rename(columns=renamed),
        column="funds",
        constraints=None,
        column_map=ColumnMap(renamed=renamed),
    )
    assert answer(model, people(0).rename(columns=renamed))["decision"] == 0
    assert answer(model, people(50).rename(columns=renamed))["decision"] == 1


def test_numbered_columns_in_another_order(file_ledger):
    def numbered(X):
        return X[["savings", "age"]].set_axis([0, 1], axis=1)

    promise(file_ledger, numbered(people(10)), numbered(people(50)), subject_ids=[1])
    X = numbered(training())[[1, 0]]
    assert honor_report(
        lender(None, X=X, column=0, constraints=None), file_ledger, as_of=day(1)
    ).rate
    model = lender(file_ledger, 70, X=X, column=0, constraints=None)
    assert answer(model, numbered(people(50)))["reason"] == "override"


def test_a_withdrawal_with_notice_waits_for_its_time(file_ledger):
    lender(file_ledger).issue(people([10, 10]), subject_ids=[1, 2])
    later = pd.Timestamp.now("UTC") + pd.Timedelta(days=30)
    file_ledger.withdraw([1, 2], reason="The product ends.", as_of=later)
    assert [len(file_ledger.in_force(when)) for when in (None, later)] == [2, 0]

    file_ledger.withdraw(2, reason="fraud")
    got = lender(file_ledger, 70).decide(people([50, 50]), subject_ids=[1, 2])
    assert got["reason"].tolist() == ["override", "withdrawn"]
    assert file_ledger.commitment(2).withdrawal_reason == "fraud"
