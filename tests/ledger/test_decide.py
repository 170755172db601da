import pickle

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

    head = ledger.head()
    pd.testing.assert_frame_equal(model.decide(X, subject_ids=[1, 1, 1, 2], as_of=day(10.5)), first)
    assert answer(lender(ledger, 40), people(50.0), 10.9).tolist() == first.iloc[0].tolist()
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
    with pytest.raises(ValueError, match="promises the label 'yes, approved'"):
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
    assert lender(promised).decide(people(1)[:0], subject_ids=[]).shape == (0, 6)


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
