from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from cfguard import ByCertainty, Terms, follow_through, honoring_cost
from ledger_cases import day, lender, people, promise


def test_without_history_everyone_is_assumed_to_follow_through(ledger):
    assert follow_through(ledger).empty
    promise(ledger, people([10, 20]), people([50, 50]))
    assert follow_through(ledger, day(1)).to_dict() == {1: 1, 2: 1}


def test_chances_match_what_happens_although_most_commitments_are_still_open(file_ledger):
    rng, n, today = np.random.default_rng(0), 6000, 400
    saves = rng.random(n) < 0.5
    issued = np.floor(today * rng.random(n) ** 0.3)
    acts = rng.random(n) < np.where(saves, 0.7, 0.2)
    back = issued + np.ceil(rng.uniform(30, 200, n))
    back = np.ceil(back / 10) * 10
    after = people(np.where(saves, 50, 10), city=np.where(saves, "Leeds", "York"))
    promise(file_ledger, people([10] * n), after, issued_at=[day(d) for d in issued])
    model = lender(file_ledger)
    for when in np.unique(back[back <= today]):
        rows = np.flatnonzero(acts & (back == when))
        model.decide(after.iloc[rows], subject_ids=rows, as_of=day(when))

    chances = follow_through(file_ledger, day(today))
    rows, estimate = chances.index - 1, chances.to_numpy()
    assert chances.index.equals(file_ledger.in_force(day(today)).ids)
    assert (acts & (back <= today))[saves].mean() < 0.35  # what counting returns would say
    for part in (saves & (issued > 370), ~saves & (issued > 370), issued < 180):
        assert estimate[part[rows]].mean() == pytest.approx(acts[rows][part[rows]].mean(), abs=0.07)


@pytest.mark.parametrize("returning", [1, 6, 10])
def test_returns_that_all_come_at_one_moment(file_ledger, returning):
    promise(file_ledger, people([10] * 100), people([50] * 100))
    count = 10 * returning
    lender(file_ledger).decide(people([50] * count), subject_ids=range(count), as_of=day(30))
    promise(file_ledger, people(10), people(50), subject_ids=[100], issued_at=day(380))
    assert follow_through(file_ledger, day(380)).item() == pytest.approx(returning / 10, abs=0.03)


def test_the_cost_of_each_share(ledger):
    after = people(range(45, 55))
    promise(ledger, people([0] * 10), after, terms=Terms(rate=0.5, selection=ByCertainty()))
    model, head = lender(ledger, 50), ledger.head()
    costs = honoring_cost(model, ledger, loss="age", shares=[1, 0.7, 0.5, 0], as_of=day(1))

    risk = 30 * model.predict_proba(after)[:, 0]
    expected = {
        "owed": [10, 7, 5, 0],
        "refused": [5, 2, 0, 0],
        "expected_overrides": [5.0, 2, 0, 0],
        "expected_loss": [risk[:5].sum(), risk[3:5].sum(), 0, 0],
    }
    pd.testing.assert_frame_equal(costs.reset_index(drop=True), pd.DataFrame(expected))
    assert ledger.head() == head
    assert not honoring_cost(model, ledger, loss=1, as_of=day(999)).any(axis=None)


def test_amounts_may_be_decimals(file_ledger):
    lender(file_ledger).issue(people(10), subject_ids=[1])
    file_ledger.record_indicator("unemployment", Decimal("5.1"))
    assert file_ledger.indicators()["value"].tolist() == [5.1]

    model = lender(file_ledger, 70)
    costs = [honoring_cost(model, file_ledger, loss=loss) for loss in (Decimal(100), 100)]
    assert costs[0].equals(costs[1])
    with pytest.raises(TypeError, match="loss is a list"):
        honoring_cost(model, file_ledger, loss=[100])
