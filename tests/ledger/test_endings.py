"""A commitment that has ended stays so, and one person gets one approval."""

import shutil
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

from cfguard import Ledger, letter
from cfguard._ledger import chain, records
from cfguard._times import as_time
from cfguard.metrics._follow_through import read_history
from ledger_cases import day, lender, people, promise

FORMAT_1 = Path(__file__).parent / "format_1" / "ledger.sqlite"


def reason(ledger, savings=50, when=None, subject=1):
    got = lender(ledger, 99).decide(people(savings), subject_ids=[subject], as_of=when)
    return got["reason"].item()


def shift_the_clock(monkeypatch, **by):
    for module in (chain, records):
        monkeypatch.setattr(
            module, "as_time", lambda when=None: as_time(when or as_time() + timedelta(**by))
        )


def test_a_withdrawal_counts_however_early_the_decision_is_dated(ledger):
    lender(ledger).issue(people(10), subject_ids=[1], as_of=day(0))
    ledger.withdraw(1, reason="fraud", as_of=day(5))
    assert [reason(ledger, when=day(n)) for n in (0, 4.9, 6)] == ["withdrawn"] * 3
    assert [ledger.commitment(1, day(n)).status for n in (4, 5)] == ["open", "withdrawn"]


@pytest.mark.parametrize("seconds", [2, 10**6])
def test_a_withdrawal_counts_on_a_clock_that_is_behind(ledger, monkeypatch, seconds):
    model = lender(ledger)
    model.issue(people(10), subject_ids=[1])
    ledger.withdraw(1, reason="fraud")
    shift_the_clock(monkeypatch, seconds=-seconds)

    assert reason(ledger) == ledger.commitment(1).status == "withdrawn"
    assert len(ledger.in_force()) == 0
    assert model.issue(people(10), subject_ids=[1]).commitment_ids.item() == 2


def test_local_time_without_a_zone_is_not_taken_for_notice(file_ledger):
    lender(file_ledger).issue(people(10), subject_ids=[1])
    in_auckland = pd.Timestamp.now("Pacific/Auckland").tz_localize(None)
    file_ledger.withdraw(1, reason="fraud", as_of=in_auckland)
    assert reason(file_ledger) == "withdrawn"


def test_notice_that_has_run_out_stops_retries_and_backdated_calls(ledger, monkeypatch):
    lender(ledger).issue(people([10, 10]), subject_ids=[1, 2])
    end = as_time() + timedelta(days=30)
    ledger.withdraw([1, 2], reason="The product ends.", as_of=end)
    before, after = end - timedelta(hours=1), end + timedelta(hours=1)
    assert [reason(ledger, when=when) for when in (before, after)] == ["override", "withdrawn"]

    shift_the_clock(monkeypatch, days=31)
    assert reason(ledger, when=before, subject=2) == "withdrawn"


def test_a_letter_promises_nothing_beyond_a_notice(ledger):
    model = lender(ledger)
    model.issue(people([10, 10]), subject_ids=[1, 2])
    at_issue, first, second = as_time(), letter(ledger, 1), letter(ledger, 2)
    end = at_issue + timedelta(days=30)
    ledger.withdraw(1, reason="The product ends.", as_of=end)

    until = f"valid until {end:%B} {end.day}, {end:%Y, %H:%M} UTC"
    assert until in letter(ledger, 1)
    assert until in model.notices(model.issue(people(10), subject_ids=[1])).item()
    assert (letter(ledger, 1, as_of=at_issue), letter(ledger, 2)) == (first, second)


def refuse_twelve_times(ledger):
    """Return twelve files of subject 1, each of which meets just one commitment."""
    ages = range(20, 80, 5)
    for age in ages:
        lender(ledger).issue(people(10, age), subject_ids=[1], as_of=day(0))
    return people([50] * 12, list(ages))


@pytest.mark.parametrize("rows_per_call", [1, 12])
def test_a_redemption_ends_the_persons_other_commitments(ledger, rows_per_call):
    back, model = refuse_twelve_times(ledger), lender(ledger, 70)
    lender(ledger).issue(people(10), subject_ids=[2], as_of=day(0))
    got = pd.concat(
        model.decide(back[n : n + rows_per_call], subject_ids=[1] * rows_per_call, as_of=day(9 + n))
        for n in range(0, 12, rows_per_call)
    )

    assert got["reason"].tolist() == ["override"] + ["already_redeemed"] * 11
    assert got["decision"].sum() == 1
    statuses = ledger.commitments(day(30))["status"]
    assert statuses.tolist() == ["redeemed", *["superseded"] * 11, "open"]
    assert ledger.in_force(day(30)).ids.tolist() == [13]
    assert len(ledger.in_force(day(8))) == 13
    assert model.decide(back[1:2], subject_ids=[1], as_of=day(2))["decision"].item() == 0
    assert [ledger.summary(day(30))[name] for name in ("superseded", "uces")] == [11, 1]
    with pytest.raises(ValueError, match="2 is superseded"):
        ledger.withdraw(2, reason="fraud", as_of=day(1))
    ledger.verify()

    lender(ledger).issue(people(10), subject_ids=[1], as_of=day(40))
    assert reason(ledger, when=day(41)) == "override"


def test_a_superseded_commitment_is_watched_only_until_it_ends(file_ledger):
    back = refuse_twelve_times(file_ledger)
    for n in range(2):
        lender(file_ledger).decide(back[n : n + 1], subject_ids=[1], as_of=day(9 + n))
    history = read_history(file_ledger, day(100))
    assert history["done"].dropna().to_dict() == {1: 9}
    assert set(history["watched"].drop(1)) == {9}


def test_a_commitment_of_format_1_outlives_the_redemption_of_another(path):
    ledger = Ledger(shutil.copy(FORMAT_1, path))
    promise(ledger, people([10, 10]), people([20, 90]), subject_ids=["c", "c"])
    assert reason(ledger, 20, day(5), "c") == "override"
    held = ledger.commitments(day(6), subject_id="c")
    assert held["status"].tolist() == ["open", "redeemed", "superseded"]
    assert reason(ledger, 50, day(6), "c") == "override"
