"""One column of many regions: which of its values count, and what they are worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from cfguard._commitments.coverage import Points, Tolerance
from cfguard._constraints.trend import level_numbers
from cfguard._tables.columns import Values
from cfguard._values import as_floats, as_objects, same_values

# The lowest and the highest position, for each row.
Interval: TypeAlias = tuple[np.ndarray, np.ndarray]

_ROUNDING = 2.0**-22  # twice the precision of a float32
_NO_POINTS = Points((), (), {})


@dataclass(frozen=True)
class ColumnRegions:
    """Every array has one entry per commitment.

    A *position* is a number itself, or a level's rank. It is NaN for a special code, a missing
    value and a category, and so fails every comparison.
    """

    tolerances: Sequence[Tolerance]  # all of one kind, though from different fits
    which: np.ndarray  # each row's place in `tolerances`
    before: Values
    after: Values
    # Takes the place of the tolerance's range, except where NaN. For a column that follows from
    # others, it is where those can take it.
    own_range: Interval | None

    @property
    def kind(self) -> Tolerance:
        return self.tolerances[0]

    def each(self, field: str) -> np.ndarray:
        """Return a numeric field of each row's tolerance, with NaN for None."""
        return np.array([getattr(t, field) for t in self.tolerances], dtype=float)[self.which]

    @cached_property
    def asked(self) -> np.ndarray:
        return ~same_values(self.before, self.after) & (not self.kind.follows)

    def positions(self, values: Values) -> np.ndarray:
        if self.kind.numeric:
            positions = as_floats(values)
            for end in self.stated_range if values.dtype.kind not in "iu" else ():
                with np.errstate(over="ignore", invalid="ignore"):  # 1.1 as a float32 is above 1.1
                    is_end = np.abs(positions - end) < _ROUNDING * np.abs(positions)
                positions = np.where(is_end, end, positions)
        elif self.kind.order is not None:
            ranks = level_numbers(values, self.kind.order)
            positions = np.where(ranks < 0, np.nan, ranks)
        else:
            return np.full(len(values), np.nan)
        return np.where(self._listed_in("special", values), np.nan, positions)

    @cached_property
    def old(self) -> np.ndarray:
        return self.positions(self.before)

    @cached_property
    def new(self) -> np.ndarray:
        return self.positions(self.after)

    @cached_property
    def stated_range(self) -> Interval:
        """The range that the rule gives, or the commitment's own in its place."""
        low, high = self.each("low"), self.each("high")
        if self.own_range is None or self.kind.follows:
            return low, high
        least, most = self.own_range
        return np.where(np.isnan(least), low, least), np.where(np.isnan(most), high, most)

    @cached_property
    def real_range(self) -> Interval:
        """The range of real values, which the person's own values are always within."""
        (low, high), (least, most) = self.stated_range, self.span
        return np.fmin(low, np.fmin(least, self.new)), np.fmax(high, np.fmax(most, self.new))

    @cached_property
    def span(self) -> Interval:
        """The positions that the person passes in following the advice."""
        least, most = np.minimum(self.old, self.new), np.maximum(self.old, self.new)
        if self.own_range is None or not self.kind.follows:
            return least, most
        return np.fmin(least, self.own_range[0]), np.fmax(most, self.own_range[1])

    @cached_property
    def drift(self) -> np.ndarray:
        """How far each value may move either way, whatever else happens."""
        share = self.each("share")
        with np.errstate(invalid="ignore"):
            limited = np.minimum(self.each("amount"), share * np.abs(self.new))
        limited = np.where(self.each("unit") > 0, np.round(limited), limited)
        return np.where(np.isnan(share), self.each("amount"), limited)

    def _allowance(self, side: int) -> np.ndarray:
        """How far each value may move down (-1) or up (1), with room for rounding."""
        amount, whole = self.each("amount"), self.each("unit") > 0
        # Format 1 allows the full amount in the way that time moves a column, as it does an age.
        full = np.where(whole, np.maximum(1, np.round(amount)), amount)
        drift = np.where(self.each("direction") == side, full, self.drift)
        # In binary, 0.7 + 0.1 falls short of 0.8, which must count all the same.
        size = np.maximum(np.abs(self.new), drift)
        noise = np.where(np.isfinite(size), np.minimum(_ROUNDING * size, drift / 1000), 0)
        return drift + np.where(whole | (not self.kind.numeric), 0, noise)

    def around(self, least: np.ndarray, most: np.ndarray) -> Interval:
        """Widen an interval by the drift, and on its better side to the end of the range."""
        (floor, ceiling), better = self.real_range, self.each("better")
        with np.errstate(invalid="ignore"):
            low, high = least - self._allowance(-1), most + self._allowance(1)
        low = np.where(floor >= 0, np.maximum(low, 0), low)
        return (
            np.where(better < 0, np.minimum(low, floor), low),
            np.where(better > 0, np.maximum(high, ceiling), high),
        )

    @cached_property
    def interval(self) -> Interval:
        """The positions that count, with nothing to make up for."""
        old, new, (floor, ceiling) = self.old, self.new, self.real_range
        low, high = self.around(*self.span)
        return (
            np.where(self.asked, np.where(new < old, floor, new), low),
            np.where(self.asked, np.where(new > old, ceiling, new), high),
        )

    def counts(self, values: Values) -> np.ndarray:
        """Whether each value is as asked or, where nothing was, about as good as it was."""
        counts = same_values(self.after, values)
        if counts.all():
            return counts
        positions = self.positions(values)
        if self.kind.scaled:
            counts = counts | within(positions, self.interval)
        elif self.each("better").any():
            chosen = self._listed_in("choices", values) & ~same_values(self.before, values)
            is_better = (self.each("better") > 0) & (self.gain(values) >= 0) & self.is_real(values)
            counts = counts | (is_better & (chosen | ~self.asked))
        is_free = np.isinf(self.each("amount")) & ~self.asked
        low, high = self.real_range
        return counts | (is_free & ~((positions < low) | (positions > high)))

    def overshoots(self, values: Values) -> np.ndarray:
        """Whether each value passes the advised one by more than is real, or is a code."""
        positions, (floor, ceiling) = self.positions(values), self.real_range
        too_far = np.where(self.new < self.old, positions < floor, positions > ceiling)
        return (too_far & (self.new != self.old)) | self._listed_in("special", values)

    def is_real(self, values: Values) -> np.ndarray:
        if self.kind.scaled:
            return within(self.positions(values), self.real_range)
        return ~np.asarray(pd.isna(values)) & ~self._listed_in("special", values)

    def gain(self, values: Values) -> np.ndarray:
        """Return the points over those of the advised value, or NaN where either has none."""
        return self.points(values) - self.advised_points

    @cached_property
    def advised_points(self) -> np.ndarray:
        return self.points(self.after)

    def points(self, values: Values) -> np.ndarray:
        tables = [tolerance.points or _NO_POINTS for tolerance in self.tolerances]
        points = np.full(len(values), np.nan)
        if self.kind.numeric:
            points = _on_lines(tables, self.which, self.positions(values))
        rows = np.flatnonzero(np.isnan(points))
        if len(rows) and any(table.by_level for table in tables):
            pairs = zip(self.which[rows].tolist(), as_objects(values.take(rows)), strict=True)
            points[rows] = [tables[place].by_level.get(level, np.nan) for place, level in pairs]
        return points

    def _listed_in(self, field: str, values: Values) -> np.ndarray:
        """Whether each value is among the "special" or the "choices" of its row's tolerance."""
        lists = [getattr(tolerance, field) for tolerance in self.tolerances]
        found = np.zeros(len(values), dtype=bool)
        for listed in set(lists) - {()}:
            applies = np.array([each == listed for each in lists])[self.which]
            if self.kind.numeric:
                found |= applies & np.isin(as_floats(values), listed)
            else:
                found |= applies & (level_numbers(values, listed) >= 0)
        return found


def within(positions: np.ndarray, interval: Interval) -> np.ndarray:
    return (positions >= interval[0]) & (positions <= interval[1])


def _on_lines(tables: Sequence[Points], which: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Read each position off its own table's line, which is flat beyond its ends."""
    size = max(2, *(len(table.knots) for table in tables))

    def padded(values: tuple[float, ...]) -> tuple[float, ...]:
        return values + (values[-1:] or (np.nan,)) * (size - len(values))

    knots = np.array([padded(table.knots) for table in tables]).T
    heights = np.array([padded(table.heights) for table in tables]).T
    widths, rises = np.diff(knots, axis=0), np.diff(heights, axis=0)
    points = heights[0][which].astype(float)
    for start, width, rise in zip(knots, np.where(widths > 0, widths, 1), rises, strict=False):
        points += rise[which] * ((positions - start[which]) / width[which]).clip(0, 1)
    return points
