"""Asks any model about people with one factor's values swapped for those of the reference.

All factors' swaps are numbered through. Swaps also go the other way: a few made-up applicants, the
stand-ins, get the person's values for one factor.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfguard._recourse.reasons.factors import Factor
from cfguard._recourse.reasons.reference import N_PARTS, N_PLACES, Reference
from cfguard._tables.columns import Columns, frame_of

CELLS_PER_CALL = 1_000_000
# Each column costs time in every call, however few rows it has.
FEWEST_ROWS_PER_CALL = 2000
N_STAND_INS = 16
NO_FACTOR = -1

Ask = Callable[[pd.DataFrame], np.ndarray]


class Effects(NamedTuple):
    gains: np.ndarray  # (people, swaps): by how much the swap raises the person's score
    flips: np.ndarray  # (people, swaps): whether it is an ordinary one, and gets them accepted
    harms: np.ndarray  # (people, factors): by how much their values lower the stand-ins' scores


@dataclass(frozen=True, eq=False)
class Swaps:
    reference: Reference
    factors: Sequence[Factor]
    score: Ask
    accepts: Ask | None  # None where a score above 0 is certain to be accepted

    @cached_property
    def starts(self) -> np.ndarray:
        """Each factor's first swap, then the number of swaps."""
        return np.cumsum([0, *(len(factor.places) for factor in self.factors)])

    @cached_property
    def owners(self) -> np.ndarray:
        """Each swap's factor."""
        return np.repeat(np.arange(len(self.factors)), np.diff(self.starts))

    @cached_property
    def places(self) -> np.ndarray:
        return np.concatenate([factor.places for factor in self.factors])

    @cached_property
    def ordinary(self) -> np.ndarray:
        return np.concatenate([factor.ordinary for factor in self.factors])

    @cached_property
    def factor_of(self) -> dict[Hashable, int]:
        return {name: j for j, factor in enumerate(self.factors) for name in factor.columns}

    @cached_property
    def stand_ins(self) -> np.ndarray:
        return self.shuffled(N_STAND_INS)

    def effects(self, people: Columns) -> Effects:
        pool = self.reference.appended_to(people)
        scores = self._on_swaps(self.score, pool, np.ones_like(self.ordinary))
        if self.accepts is None:
            accepted = scores[:, np.r_[True, self.ordinary]] > 0
        else:
            accepted = self._on_swaps(self.accepts, pool, self.ordinary) > 0
        flips = np.zeros((len(scores), len(self.places)), dtype=bool)
        flips[:, self.ordinary] = accepted[:, 1:] & ~accepted[:, :1]
        return Effects(scores[:, 1:] - scores[:, :1], flips, self._harms(pool))

    def shuffled(self, n_rows: int) -> np.ndarray:
        """Make up applicants: for each, a place for every factor, spread evenly over its parts."""
        parts = (2 * np.arange(n_rows) + 1) * N_PARTS // (2 * n_rows)
        return np.random.default_rng(0).permuted(np.tile(parts[:, None], len(self.factors)), axis=0)

    def made_up(self, example: Columns, places: np.ndarray) -> Columns:
        """Return rows that hold these places. The example fills in what has no reference."""
        pool = self.reference.appended_to({name: values[:1] for name, values in example.items()})
        return {
            name: values.take(1 + places[:, self.factor_of.get(name, 0)])
            for name, values in pool.items()
        }

    def _on_swaps(self, ask: Ask, pool: Columns, chosen: np.ndarray) -> np.ndarray:
        """Ask about each person as they are, and then with each of the chosen swaps."""
        n_people = _n_people(pool)
        owners, places = np.r_[NO_FACTOR, self.owners[chosen]], np.r_[0, self.places[chosen]]
        person, swap = np.indices((n_people, len(owners))).reshape(2, -1)
        owner, donor = owners[swap], n_people + places[swap]

        def rows(name: Hashable, part: slice) -> np.ndarray:
            return np.where(owner[part] == self.factor_of.get(name), donor[part], person[part])

        return _in_calls(ask, pool, len(person), rows).reshape(n_people, -1)

    def _harms(self, pool: Columns) -> np.ndarray:
        n_people = _n_people(pool)
        # The stand-ins are scored as they are, and once for each distinct value of each factor.
        alike = np.tile(np.arange(n_people), (1 + len(self.factors), 1))
        if len(self.factor_of) == len(pool):  # or else they borrow a column from each person
            alike[0] = 0
            for j, (name, *others) in enumerate(factor.columns for factor in self.factors):
                if not others:
                    codes = pd.factorize(pool[name][:n_people], use_na_sentinel=False)[0]
                    alike[1 + j] = np.unique(codes, return_index=True)[1][codes]
        numbers = np.arange(len(alike))[:, None] * n_people + alike
        distinct, back = np.unique(numbers, return_inverse=True)
        case, stand_in = np.indices((len(distinct), N_STAND_INS)).reshape(2, -1)
        owner, person = distinct[case] // n_people - 1, distinct[case] % n_people

        def rows(name: Hashable, part: slice) -> np.ndarray:
            if (j := self.factor_of.get(name)) is None:
                return person[part]
            places = n_people + self.stand_ins[stand_in[part], j]
            return np.where(owner[part] == j, person[part], places)

        scores = _in_calls(self.score, pool, len(case), rows).reshape(-1, N_STAND_INS)
        means = scores.mean(axis=1)[back].reshape(alike.shape)
        return np.asarray(means[0] - means[1:]).T


def _n_people(pool: Columns) -> int:
    return len(next(iter(pool.values()))) - N_PLACES


def _in_calls(
    ask: Ask, pool: Columns, n_rows: int, rows: Callable[[Hashable, slice], np.ndarray]
) -> np.ndarray:
    """Ask about rows that are built from the pool one call's worth at a time, to bound memory."""
    size, answers = max(FEWEST_ROWS_PER_CALL, CELLS_PER_CALL // len(pool)), np.empty(n_rows)
    for start in range(0, n_rows, size):
        part = slice(start, start + size)
        frame = frame_of({name: values.take(rows(name, part)) for name, values in pool.items()})
        try:
            answers[part] = ask(frame)
        except ValueError as error:
            error.add_note(
                "To find reasons, the model is asked about people with one column's value swapped "
                "for a common one. List columns that must fit together in Wording(groups=...)."
            )
            raise
    return answers
