"""The values that a person's own are compared with: each column's quantiles, and nobody's row."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._constraints.rules import Rules
from cfguard._constraints.spread import is_no_answer
from cfguard._tables.casting import overwrite
from cfguard._tables.columns import Columns
from cfguard._values import as_floats, as_python

# Each column is cut into this many equal parts of the applicants. One more place holds its most
# typical value.
N_PARTS = 32
TYPICAL, N_PLACES = N_PARTS, N_PARTS + 1
# An amount has at most this many distinct values, since each costs a prediction for every person.
N_QUANTILES = 8
MOST_ROWS = 20_000
# Of names, IDs and the like, only a value that this many people share is kept.
FEWEST_SHARING = 5


@dataclass(frozen=True, eq=False)
class Reference:
    """For each column, `N_PLACES` plain values. Each column is sorted apart from the others.

    Only the dummies of one category stay together. A column of lists or other objects has none.
    """

    values: Mapping[Hashable, Any]

    @classmethod
    def learn(cls, rules: Rules, table: pd.DataFrame) -> "Reference":
        table = table.sample(MOST_ROWS, random_state=0) if len(table) > MOST_ROWS else table
        values: dict[Hashable, Any] = {}
        for name, column in rules.schema.columns.items():
            if name in rules.groups:
                if name not in values:
                    values |= _dummies(table[list(rules.groups[name])])
            elif is_graded(rules, name):
                values[name] = _amounts(as_floats(table[name]), rules.special(name))
            elif column.kind != "other":
                values[name] = _levels(table[name], is_personal=column.levels is None)
            elif column.dtype.kind in "Mm":
                values[name] = _times(table[name])
        return cls({name: places for name, places in values.items() if places is not None})

    def appended_to(self, people: Columns) -> dict[Hashable, Any]:
        """Return the people's columns with the places appended, in the dtypes that hold both.

        A column without a reference repeats the first person's value there.
        """
        n_people = len(next(iter(people.values())))
        rows = np.r_[np.arange(n_people), np.zeros(N_PLACES, dtype=int)]
        is_place, pool = np.arange(len(rows)) >= n_people, {}
        for name, own in people.items():
            pool[name] = own.take(rows)
            if name in self.values:
                pool[name] = overwrite(pool[name], is_place, self.values[name], np.arange(N_PLACES))
        return pool


def is_graded(rules: Rules, name: Hashable) -> bool:
    """Whether a column is an amount, and not a flag that is merely stored as one."""
    levels = rules.schema.columns[name].levels
    return rules.is_amount(name) and (levels is None or len(levels) > 2)


def _middles(n_rows: int, n_parts: int) -> np.ndarray:
    """Return the middle row of each of `n_parts` equal parts, repeated to fill `N_PARTS`."""
    middles = ((np.arange(n_parts) + 0.5) * n_rows / n_parts).astype(int)
    return np.repeat(middles, N_PARTS // n_parts)


def _amounts(numbers: np.ndarray, special: Any) -> np.ndarray:
    numbers = np.sort(numbers)
    real = numbers[np.isfinite(numbers) & ~np.isin(numbers, special)]
    typical = real if len(real) else numbers
    # Where most people share a value, such as 0, finer quantiles reach the few who don't.
    cuts = (numbers[_middles(len(numbers), n)] for n in (N_PARTS, N_PARTS // 2, N_QUANTILES))
    finest = next(parts for parts in cuts if len(np.unique(parts)) <= N_QUANTILES)
    return np.r_[finest, typical[len(typical) // 2]]


def _times(times: pd.Series) -> tuple[str, ...] | None:
    if (known := times.dropna().sort_values()).empty:
        return None
    return tuple(map(str, known.iloc[np.r_[_middles(len(known), N_QUANTILES), len(known) // 2]]))


def _levels(values: pd.Series, *, is_personal: bool) -> tuple[Any, ...] | None:
    counts = values.value_counts(dropna=False, sort=False)
    counts = counts[counts >= (FEWEST_SHARING if is_personal else 1)]
    if counts.empty:  # free text is compared with none
        return ("",) * N_PLACES if pd.api.types.is_string_dtype(values.dropna()) else None
    levels = [as_python(level) for level in counts.index]
    parts = [levels[k] for k in _by_frequency(counts.tolist(), levels)]
    answers = (level for level in parts if level is not None and not is_no_answer(level))
    return (*parts, next(answers, parts[0]))


def _dummies(dummies: pd.DataFrame) -> dict[Hashable, tuple[Any, ...]]:
    counts = dummies.value_counts(dropna=False, sort=False)
    levels = [tuple(map(as_python, level)) for level in counts.index]
    parts = [levels[k] for k in _by_frequency(counts.tolist(), levels)]
    return dict(zip(dummies, zip(*parts, parts[0], strict=True), strict=True))


def _by_frequency(counts: list[int], levels: list[Any]) -> np.ndarray:
    """Return the level in the middle of each part, with the commonest first."""
    order = np.array(sorted(range(len(levels)), key=lambda k: (-counts[k], str(levels[k]))))
    ends = np.cumsum(np.array(counts)[order])
    return order[np.searchsorted(ends, _middles(ends[-1], N_PARTS), side="right")]
