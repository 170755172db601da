"""Levers: the things that a person can change, each with its allowed values on one axis.

The search never sees values, only positions on these axes. New values lie at whole positions;
a person's own value may lie between them.
"""

import math
from collections.abc import Collection, Hashable, Mapping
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
        """Return each row's position, or NaN where its value has to stay, as a missing one does."""
        raise NotImplementedError

    def values_at(self, positions: np.ndarray, column: Hashable) -> tuple[Any, np.ndarray]:
        """Return the values of `column` at `positions`, as a pool of values and picks from it."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Amount(Lever):
    """A numeric column. Position k is k steps above zero."""

    step: float
    codes: tuple[float, ...] = ()  # the positions of special codes
    ordered: bool = True

    def locate(self, rows: Columns) -> np.ndarray:
        positions = in_steps(as_floats(rows[self.columns[0]]), self.step)
        for code in self.codes:
            positions[np.abs(positions - code) <= 1e-7 * abs(code)] = np.nan  # also as a float32
        return np.where(np.isfinite(positions), positions, np.nan)

    def values_at(self, positions: np.ndarray, column: Hashable) -> tuple[Any, np.ndarray]:
        way = self.direction or 1
        for code in sorted(self.codes, reverse=way < 0):  # a code stands for the value beyond it
            positions = np.where(positions == code, code + way, positions)
        decimals = max(0, -int(Decimal(str(self.step)).normalize().as_tuple().exponent))
        # Adding 0.0 turns -0.0 into 0.0.
        return np.round(positions * self.step, decimals) + 0.0, np.arange(len(positions))


@dataclass(frozen=True, kw_only=True)
class Choice(Lever):
    """A category, or a group of dummies. Position k is the k-th level."""

    levels: tuple[tuple[Any, ...], ...]  # each with one value per column
    positions: Mapping[tuple[Any, ...], float]  # also places the levels that can't be advised

    @classmethod
    def among(
        cls,
        columns: tuple[Hashable, ...],
        ranked: list[tuple[Any, ...]],
        allowed: list[tuple[Any, ...]],
        missing: Collection[tuple[Any, ...]],
        **options: Any,
    ) -> "Choice":
        """Put the `allowed` levels at whole positions, and the other `ranked` ones between them.

        The `missing` ones have no position, so they stay as they are.
        """
        positions: dict[tuple[Any, ...], float] = {level: k for k, level in enumerate(allowed)}
        below = -1.0
        for level in ranked:
            below = math.floor(positions.setdefault(level, below + 0.5))
        return cls(
            columns=columns,
            levels=tuple(allowed),
            positions=positions | dict.fromkeys(missing, math.nan),
            low=0,
            high=len(allowed) - 1,
            **options,
        )

    def locate(self, rows: Columns) -> np.ndarray:
        # Nothing is known to be better than a level that fit never saw.
        unknown = np.nan if self.ordered or self.direction else -1.0
        keys = zip(*(as_objects(rows[name]) for name in self.columns), strict=True)
        return np.array([np.nan if None in k else self.positions.get(k, unknown) for k in keys])

    def values_at(self, positions: np.ndarray, column: Hashable) -> tuple[Any, np.ndarray]:
        part = self.columns.index(column)
        used, picks = np.unique(positions.astype(int), return_inverse=True)
        return [self.levels[position][part] for position in used], picks


def whole_steps_within(
    least: Any, most: Any, step: float, codes: Collection[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last position between two values. Neither is one of the `codes`."""
    first, last = np.ceil(in_steps(least, step)), np.floor(in_steps(most, step))
    for rising, falling in zip(sorted(codes), sorted(codes, reverse=True), strict=True):
        first, last = first + (first == rising), last - (last == falling)
    return first, last


def in_steps(values: Any, step: float) -> np.ndarray:
    """Divide by the step, without the noise that makes 0.3 / 0.1 fall short of 3."""
    positions = np.asarray(values, dtype=float) / step
    nearest = np.round(positions)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(positions - nearest) <= 1e-12 * np.abs(nearest), nearest, positions)
