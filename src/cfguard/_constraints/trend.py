"""The trend: the log-odds of the favorable outcome as a sum of one simple term per column."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfguard._tables.columns import Columns
from cfguard._values import as_floats, as_objects


@dataclass(frozen=True, eq=False)
class Term:
    """One column's effect: looked up for `levels`, and for other numbers read off a broken line.

    `levels` are a category's, or an amount's special codes. None stands for a missing value. The
    line is flat beyond its first and last knot, so outliers count no more than those do.
    """

    levels: tuple[Any, ...]
    effects: np.ndarray
    knots: np.ndarray  # empty for a category, whose other levels have no effect
    heights: np.ndarray

    def __call__(self, values: Any) -> np.ndarray:
        if not len(self.knots):
            return np.append(self.effects, 0.0)[level_numbers(values, self.levels)]
        numbers = as_floats(values)
        effects = np.where(np.isnan(numbers), 0.0, np.interp(numbers, self.knots, self.heights))
        for code, effect in zip(self.levels, self.effects, strict=True):
            effects[np.isnan(numbers) if code is None else numbers == code] = effect
        return effects


@dataclass(frozen=True, eq=False)
class Trend:
    intercept: float
    terms: Mapping[Hashable, Term]

    def __call__(self, rows: Columns) -> np.ndarray:
        start = np.full(len(next(iter(rows.values()))), self.intercept)
        return sum((term(rows[name]) for name, term in self.terms.items()), start)

    def effect(self, name: Hashable, values: Any) -> np.ndarray:
        """Return what one column's values add to the log-odds."""
        return self.terms[name](values) if name in self.terms else np.zeros(len(values))


def level_numbers(values: Any, levels: tuple[Any, ...]) -> np.ndarray:
    """Return each value's place among the levels, or -1."""
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places.get(value, -1) for value in as_objects(values).tolist()], dtype=int)


def ranks_of(values: Any, order: tuple[Any, ...]) -> np.ndarray:
    """Return each value's rank in an order, or NaN."""
    places = level_numbers(values, order)
    return np.where(places < 0, np.nan, places)
