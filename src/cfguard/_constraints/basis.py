"""The ramps and indicators that a trend is made of, and the design matrix that they give."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._constraints.kinds import Kinds
from cfguard._constraints.spread import Spread, quantiles
from cfguard._constraints.trend import Term, Trend, level_numbers, ranks_of
from cfguard._tables.columns import Columns
from cfguard._values import as_floats, as_python

MOST_COLUMNS = 300
MOST_COEFFICIENTS = 600
MOST_RAMPS = 6
# A level with fewer rows has no indicator.
FEWEST_ROWS = 5


@dataclass(frozen=True, eq=False)
class Basis:
    """One column's part of the design matrix: its ramps, then its indicators.

    A ramp rises linearly from one knot to the next, and is flat elsewhere. So a term is monotone
    just where its ramps' coefficients share a sign. `levels` are those with an indicator.
    """

    levels: tuple[Any, ...]
    knots: np.ndarray
    order: tuple[Any, ...] | None = None  # an ordinal column's levels, whose ranks the knots are

    @property
    def n_ramps(self) -> int:
        return max(len(self.knots) - 1, 0)

    @property
    def width(self) -> int:
        return self.n_ramps + len(self.levels)

    def design(self, values: Any) -> np.ndarray:
        """Return a row per coefficient. Ramps run from -0.5 to 0.5, and are 0 at an indicator."""
        if not self.n_ramps:
            return level_numbers(values, self.levels) == np.arange(len(self.levels))[:, None]
        numbers = as_floats(values) if self.order is None else ranks_of(values, self.order)
        marked = np.array(
            [np.isnan(numbers) if code is None else numbers == code for code in self.levels], bool
        ).reshape(len(self.levels), len(numbers))
        ramps = ((numbers - self.knots[:-1, None]) / np.diff(self.knots)[:, None]).clip(0, 1) - 0.5
        ramps[:, marked.any(axis=0) | np.isnan(numbers)] = 0
        return np.vstack([ramps, marked])

    def term(self, coefficients: np.ndarray) -> Term:
        rises, effects = np.split(coefficients, [self.n_ramps])
        heights = np.r_[0, rises.cumsum()][: len(self.knots)] - rises.sum() / 2
        if self.order is None:
            return Term(self.levels, effects, self.knots, heights)
        by_rank = np.interp(np.arange(len(self.order)), self.knots, heights)
        return Term((*self.order, *self.levels), np.r_[by_rank, effects], np.empty(0), np.empty(0))


def bases_of(
    kinds: Kinds, spreads: Mapping[Hashable, Spread], rows: Columns, names: Iterable[Hashable]
) -> dict[Hashable, Basis]:
    """Return a basis for each of these columns that can have a term, with knots from `rows`."""
    names = [name for name in names if kinds.schema.columns[name].kind != "other"]
    room = max(1, MOST_COEFFICIENTS // max(min(len(names), MOST_COLUMNS), 1))
    bases = {name: _basis(kinds, spreads.get(name), name, rows, room) for name in names}
    return {name: basis for name, basis in bases.items() if basis.width}


def trend_of(bases: Mapping[Hashable, Basis], coefficients: np.ndarray, offset: float = 0) -> Trend:
    """Read a trend from coefficients in the order of `design_of`."""
    blocks = blocks_of({name: basis.width for name, basis in bases.items()}, start=1)
    terms = {name: bases[name].term(coefficients[block]) for name, block in blocks.items()}
    return Trend(float(coefficients[0] + offset), terms)


def design_of(bases: Mapping[Hashable, Basis], rows: Columns) -> np.ndarray:
    """Return a row per coefficient, the intercept's first, and a column per person."""
    ones = np.ones(len(next(iter(rows.values()))))
    blocks = [basis.design(rows[name]) for name, basis in bases.items()]
    return np.vstack([ones, *blocks], dtype=np.float32)


def blocks_of(widths: Mapping[Hashable, int], start: int = 0) -> dict[Hashable, slice]:
    """Return where each column's coefficients lie, when they follow each other from `start`."""
    ends = np.cumsum([start, *widths.values()]).tolist()
    return {name: slice(*span) for name, *span in zip(widths, ends, ends[1:], strict=False)}


def _basis(kinds: Kinds, spread: Spread | None, name: Hashable, rows: Columns, room: int) -> Basis:
    """Give a column up to `room` ramps, or indicators for five times as many common levels."""
    order = kinds.orders.get(name)
    if order is None and not kinds.is_amount(name):
        if kinds.schema.columns[name].levels is None:  # names or IDs, which the model mustn't hold
            return Basis((), np.empty(0))
        counts = pd.Series(rows[name]).value_counts(dropna=False, sort=False)
        counts = counts[counts >= min(FEWEST_ROWS, counts.sum() / 10)]
        levels = sorted(map(as_python, counts.index), key=str)
        size = dict(zip(map(as_python, counts.index), counts, strict=True))
        return Basis(tuple(sorted(levels, key=lambda v: -size[v])[: 5 * room]), np.empty(0))
    numbers = kinds.numbers(name, rows)
    codes = spread.special if spread and order is None else ()
    levels = [*codes, *[None] * bool(np.isnan(numbers).any())]
    values, counts = np.unique(
        numbers[np.isfinite(numbers) & ~np.isin(numbers, codes)], return_counts=True
    )
    if len(values) < 2:
        return Basis((), np.empty(0))
    # A value that most people have would otherwise take all the knots.
    capped = np.minimum(counts, max((counts.sum() - counts.max()) / 4, 1))
    knots = quantiles(values, capped, np.linspace(0.01, 0.99, min(room, MOST_RAMPS) + 1))
    return Basis(tuple(levels), np.unique(knots), order)
