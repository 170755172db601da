"""Levers: the things that a person can change, each with its allowed values on one axis.

The search never sees values, only positions on these axes. New values lie at whole positions;
a person's own value may lie between them.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from cfguard._tables.columns import Columns
from cfguard._values import as_floats, as_objects


@dataclass(frozen=True, kw_only=True)
class Lever:
    columns: tuple[Hashable, ...]
    low: float
    high: float
    unit_cost: float  # of one position where ordered, and of any change where not
    ordered: bool
    direction: int = 0  # 1 for up only, -1 for down only

    def locate(self, rows: Columns) -> np.ndarray:
        """Return each row's position, or NaN where its value has to stay, as a gap does."""
        raise NotImplementedError

    def values_at(self, positions: np.ndarray, column: Hashable) -> tuple[Any, np.ndarray]:
        """Return the values of `column` at `positions`, as a pool of values and picks from it."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Amount(Lever):
    """A numeric column. Position k is k steps above zero."""

    step: float
    ordered: bool = True

    def locate(self, rows: Columns) -> np.ndarray:
        positions = in_steps(as_floats(rows[self.columns[0]]), self.step)
        return np.where(np.isfinite(positions), positions, np.nan)

    def values_at(self, positions: np.ndarray, column: Hashable) -> tuple[Any, np.ndarray]:
        decimals = max(0, -int(Decimal(str(self.step)).normalize().as_tuple().exponent))
        # Adding 0.0 turns -0.0 into 0.0.
        return np.round(positions * self.step, decimals) + 0.0, np.arange(len(positions))


@dataclass(frozen=True, kw_only=True)
class Choice(Lever):
    """A category, or a group of dummies. Position k is the k-th level."""

    levels: tuple[tuple[Any, ...], ...]  # each with one value per column
    positions: Mapping[tuple[Any, ...], float]  # also places ordinal levels that fit never saw

    def locate(self, rows: Columns) -> np.ndarray:
        unknown = np.nan if self.ordered else -1.0
        keys = zip(*(as_objects(rows[name]) for name in self.columns), strict=True)
        return np.array([np.nan if None in k else self.positions.get(k, unknown) for k in keys])

    def values_at(self, positions: np.ndarray, column: Hashable) -> tuple[Any, np.ndarray]:
        part = self.columns.index(column)
        used, picks = np.unique(positions.astype(int), return_inverse=True)
        return [self.levels[position][part] for position in used], picks


def in_steps(values: Any, step: float) -> np.ndarray:
    """Divide by the step, without the noise that makes 0.3 / 0.1 fall short of 3."""
    positions = np.asarray(values, dtype=float) / step
    nearest = np.round(positions)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(positions - nearest) <= 1e-12 * np.abs(nearest), nearest, positions)
