import hashlib
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from cfguard import (
    ByCertainty,
    CommitmentClassifier,
    Condition,
    Lottery,
    ShareByKind,
    Terms,
    honor_report,
)
from ledger_cases import day, lender, people, promise, training

PROSPECT = Terms(
    rate=0.9,
    conditions=[
        Condition("unemployment", above=8, rate=0.7),
        Condition("house_prices", below=80, rate=0.7),
        Condition("honoring_loss", above=1e6),
    ],
    selection=Lottery(seed="2025"),
)


def test_the_prospect_of_ninety_seventy_or_none(ledger):
    lender(ledger, terms=PROSPECT).issue(people([10] * 100), subject_ids=range(100), as_of=day(0))
    readings = [
        ("unemployment", 8),
        ("unemployment", 9),
        ("honoring_loss", 2e6),
        ("honoring_loss", 0),
        ("unemployment", 5),
        ("house_prices", 79),
    ]
    for number, (name, value) in enumerate(readings, start=1):
        ledger.record_indicator(name, value, source="statistics office", as_of=day(number))
    owed = [set(ledger.in_force(day(number)).ids) for number in range(7)]

    assert [len(ids) for ids in owed] == [90, 90, 70, 0, 70, 90, 70]
    assert owed[2] == owed[6] < owed[0]
    assert ledger.commitment(1).terms == PROSPECT
    assert len(ledger.indicators(day(2))) == 2
    strict = lender(ledger, 70)
    assert honor_report(strict, ledger, as_of=day(6)).n_commitments == 70
    got = strict.decide(people([50] * 100), subject_ids=range(100), as_of=day(6))
    assert set(got["commitment_id"][got["decision"] == 1]) == owed[6]
    assert got["reason"].value_counts().to_dict() == {"override": 70, "not_owed": 30}

    ledger.record_indicator("house_prices", 100, as_of=day(6.1))
    later = strict.decide(people([50] * 100), subject_ids=range(100), as_of=day(6.2))
    assert later["decision"].sum() == 90


def test_fit_follows_the_terms_in_force(file_ledger):
    X = training()[["savings", "age"]]
    promise(file_ledger, X[:10], X[:10].assign(savings=60), terms=PROSPECT)
    file_ledger.record_indicator("unemployment", 9, as_of=day(5))
    model = CommitmentClassifier(LogisticRegression(), ledger=file_ledger)
    reports = [
        model.fit(X, (X["savings"] > 50).astype(int), as_of=day(n)).retrain_report_ for n in (1, 6)
    ]
    assert [report.n_commitments for report in reports] == [9, 7]


def test_terms_stay_as_they_were_issued(file_ledger):
    model = lender(file_ledger)
    model.issue(people(10), subject_ids=[1])
    model.set_params(terms=PROSPECT).issue(people(10), subject_ids=[2])
    file_ledger.record_indicator("honoring_loss", 1e9)
    assert file_ledger.commitments()["promised_rate"].tolist() == [1, 0]


def test_an_outsider_can_recompute_the_lottery(file_ledger):
    promise(file_ledger, people([10] * 37), people([50] * 37), terms=PROSPECT)

    def number(key):
        return int(hashlib.sha256(f"2025:{key}".encode()).hexdigest()[:8], 16)

    order = sorted(range(1, 38), key=number)
    tickets = [(order.index(n) + number("offset:1") / 16**8) / 37 for n in range(1, 38)]
    stored = file_ledger.commitments(day(1))
    assert stored["ticket"].tolist() == tickets
    assert stored["owed"].tolist() == [ticket < 0.9 for ticket in tickets]


def test_commitments_issued_one_at_a_time_have_the_promised_chance():
    tickets = np.array([Lottery(1)._draw(np.array([n]), None)[0] for n in range(1, 3001)])
    assert (tickets < 0.7).mean() == pytest.approx(0.7, abs=0.025)


def test_a_share_for_each_kind_and_its_effect_by_group(ledger):
    before = people([10] * 40)
    after = pd.concat([people([50] * 20), people([10] * 20, city="York")], ignore_index=True)
    terms = Terms(rate=0.9, selection=ShareByKind({"savings": 0.5}, seed=3))
    promise(ledger, before, after, terms=terms, sensitive_features={"sex": ["f"] * 20 + ["m"] * 20})

    assert ledger.owed_by("advice", day(1))["owed"].to_dict() == {"city": 18, "savings": 10}
    assert ledger.owed_by("sex", day(1))["rate"].to_dict() == {"f": 0.5, "m": 0.9}
    assert ledger.commitments(day(1))["promised_rate"].tolist() == [0.5] * 20 + [0.9] * 20
    with pytest.raises(ValueError, match="no column 'race'"):
        ledger.owed_by("race", day(1))
    with pytest.raises(ValueError, match="Did you mean 'savings'"):
        promise(ledger, before, after, terms=Terms(selection=ShareByKind({"saving": 0.5})))


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        (ByCertainty(), [8, 9, 10]),
        (ByCertainty(0.5), [6, 7, 8, 9, 10]),
        (ByCertainty(0.99), [8, 9, 10]),
    ],
)
def test_the_most_certain_are_kept_and_never_fewer_than_promised(ledger, rule, kept):
    promise(ledger, people([0] * 10), people(range(45, 55)), terms=Terms(rate=0.3, selection=rule))
    lender(ledger, 50).rank_commitments(as_of=day(5))

    assert len(ledger.in_force(day(4))) == 10
    assert ledger.in_force(day(5)).ids.tolist() == kept
    assert ledger.commitments(day(5))["certainty"].is_monotonic_increasing
    got = lender(ledger, 90).decide(people([60] * 10), subject_ids=range(10), as_of=day(6))
    assert got["commitment_id"][got["decision"] == 1].tolist() == kept


def test_other_expiries(ledger):
    promise(ledger, people(10), people(50), terms=Terms(None))
    promise(ledger, people(10), people(60), terms=Terms(expires_at="2025-01-11"))
    assert [len(ledger.in_force(day(n))) for n in (10, 11, 70_000)] == [2, 1, 1]
    assert ledger.commitment(1).expires_at is None
    with pytest.raises(ValueError, match="would promise nothing"):
        promise(ledger, people(10), people(70), terms=Terms(expires_at="2024-01-01"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Terms(365), "timedelta"),
        (lambda: Terms(timedelta(0)), "positive"),
        (lambda: Terms(rate=90), "rate must be a share from 0 to 1"),
        (lambda: Terms(rate=0.5, conditions=[Condition("x", above=1, rate=0.7)]), "only lower"),
        (lambda: Terms(conditions={"x": 1}), "Condition"),
        (lambda: Terms(selection="lottery"), "Lottery"),
        (lambda: Condition("x"), "no threshold"),
        (lambda: Condition("x", above=np.nan), "finite"),
        (lambda: Condition("x", above=1, below=2), "always hold"),
        (lambda: Lottery(None), "seed"),
    ],
)
def test_bad_terms(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
