"""The region that a commitment covers: what counts as having followed the advice.

1. Each asked value is reached or passed, within the range of real values and the relations.
2. Each other value is as it was, better, or a little worse.
3. Where 2 fails for real values only, the rest of the file may make up for them, in points.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfguard._commitments.column_regions import ColumnRegions, Interval, within
from cfguard._commitments.coverage import Coverage, Tolerance
from cfguard._constraints.relations import AtMost, Ratio
from cfguard._tables.columns import Columns, columns_of, frame_of, rows_of
from cfguard._values import as_floats, same_values

# A likely return passes an asked amount by up to this share of the change.
OVERSHOOT = 0.25
_ROUNDING = 1e-6


class Verdicts(NamedTuple):
    """Why returns aren't covered. Each array has a row per return, and a column per column."""

    short: np.ndarray  # asked for, and not reached
    unverified: np.ndarray  # asked for, and a code, out of range or against a relation
    drifted: np.ndarray  # not asked for, and worse by more than is made up for, or not real

    @property
    def at_fault(self) -> np.ndarray:
        return self.short | self.unverified | self.drifted


@dataclass(frozen=True)
class Regions:
    """One region per row, numbered from 0: the person as refused, the advice, and the rule."""

    refused: Columns
    advised: Columns
    coverages: Sequence[Coverage]  # all of one shape
    which: np.ndarray  # each row's place in `coverages`
    # By column, where commitments have a range of their own. NaN leaves a side to the rule.
    own_ranges: Mapping[Hashable, Interval] = field(default_factory=dict)

    @classmethod
    def under(cls, coverage: Coverage, before: pd.DataFrame, after: pd.DataFrame) -> "Regions":
        which = np.zeros(len(after), dtype=np.intp)
        return cls(columns_of(before), columns_of(after), [coverage], which)

    def __len__(self) -> int:
        return len(self.which)

    @cached_property
    def before(self) -> pd.DataFrame:
        """The refused rows, as a frame."""
        return frame_of(self.refused)

    @cached_property
    def after(self) -> pd.DataFrame:
        """The advised rows, as a frame."""
        return frame_of(self.advised)

    def take(self, rows: np.ndarray) -> "Regions":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        refused, advised = rows_of(self.refused, rows), rows_of(self.advised, rows)
        ranges = {name: (low[rows], high[rows]) for name, (low, high) in self.own_ranges.items()}
        used, which = np.unique(self.which[rows], return_inverse=True)
        coverages = [self.coverages[place] for place in used] or self.coverages[:1]
        return Regions(refused, advised, coverages, which, ranges)

    @property
    def tolerance(self) -> Mapping[Hashable, Tolerance]:
        """The tolerances of the first rule. Those of the others are of the same kinds."""
        return self.coverages[0].tolerance

    @cached_property
    def columns(self) -> dict[Hashable, ColumnRegions]:
        return {
            name: ColumnRegions(
                [coverage.tolerance[name] for coverage in self.coverages],
                self.which,
                self.refused[name],
                self.advised[name],
                self.own_ranges.get(name),
            )
            for name in self.tolerance
        }

    @cached_property
    def asked(self) -> pd.DataFrame:
        """Whether each person was asked to change each column."""
        return pd.DataFrame({name: column.asked for name, column in self.columns.items()})

    def interval(self, name: Hashable) -> Interval:
        """Return the positions that count, wherever the other columns are in their intervals."""
        return self._intervals.get(name) or self.columns[name].interval

    @cached_property
    def _intervals(self) -> dict[Hashable, Interval]:
        """The intervals that relations narrow."""
        narrowed: dict[Hashable, Interval] = {}
        for cap in self.coverages[0].caps:
            column, limit = self.columns[cap.column], self.columns[cap.limit]
            binds = self._binds(cap)
            low, high = narrowed.get(cap.column, column.interval)
            high = np.where(binds, np.minimum(high, cap.times * limit.new), high)
            narrowed[cap.column] = low, high
            least, most = narrowed.get(cap.limit, limit.interval)
            narrowed[cap.limit] = np.where(binds, np.maximum(least, high / cap.times), least), most
        return narrowed

    def _binds(self, cap: AtMost) -> np.ndarray:
        """A cap binds advice that asks to change either column, and that keeps to it itself."""
        column, limit = self.columns[cap.column], self.columns[cap.limit]
        return (column.asked | limit.asked) & (column.new <= cap.times * limit.new)

    def judge(self, returned: Columns) -> Verdicts:
        """Judge returns row for row. Their columns have the names and dtypes of the regions'."""
        counts = {name: column.counts(returned[name]) for name, column in self.columns.items()}
        for ratio in self.coverages[0].ratios:
            column, computed = self.columns[ratio.column], self._computed(ratio, returned)
            explained = column.around(np.fmin(column.new, computed), np.fmax(column.new, computed))
            counts[ratio.column] |= within(column.positions(returned[ratio.column]), explained)
        hopeless = self._beyond_making_up(returned, counts)
        outside = ~np.column_stack(list(counts.values()))
        unreal = np.column_stack(list(hopeless.values()))
        asked = np.column_stack([column.asked for column in self.columns.values()])
        drifted = (outside | unreal) & ~asked
        hopeful = np.flatnonzero(drifted.any(axis=1) & ~(unreal & ~asked).any(axis=1))
        if len(hopeful):
            theirs = rows_of(returned, hopeful)
            drifted[hopeful[self.take(hopeful)._made_up_for(theirs)]] = False
        return Verdicts(asked & outside & ~unreal, asked & unreal, drifted)

    def _beyond_making_up(
        self, returned: Columns, counts: Mapping[Hashable, np.ndarray]
    ) -> dict[Hashable, np.ndarray]:
        """Mark the values that don't count, and are unreal, have no points or break a relation."""
        rule, hopeless = self.coverages[0], {}
        computed = {ratio.column for ratio in rule.ratios}
        for name, column in self.columns.items():
            values, hopeless[name] = returned[name], ~counts[name]
            if hopeless[name].any() and name not in computed:
                has_price = (column.each("firm") == 0) & ~np.isnan(column.gain(values))
                beyond_price = ~(has_price & column.is_real(values))
                hopeless[name] &= np.where(column.asked, column.overshoots(values), beyond_price)
        for cap in rule.caps:
            value, limit = (self.columns[n].positions(returned[n]) for n in (cap.column, cap.limit))
            broken = self._binds(cap) & (value > cap.times * limit + _ROUNDING * np.abs(value))
            for name in (cap.column, cap.limit):
                hopeless[name] |= broken & self.columns[name].asked & counts[name]
        for group in rule.one_hot:
            n_set = np.nansum([as_floats(returned[name]) for name in group.columns], axis=0)
            is_no_level = (n_set > 1) | (n_set < group.fewest)
            for name in group.columns:
                hopeless[name] |= is_no_level & ~same_values(self.advised[name], returned[name])
        return hopeless

    def _computed(self, ratio: Ratio, rows: Columns) -> np.ndarray:
        above, below = (self.columns[name].positions(rows[name]) for name in ratio.inputs)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            computed = ratio.scale * above / below
        return np.where(np.isfinite(computed), computed, np.nan)

    def _made_up_for(self, returned: Columns) -> np.ndarray:
        """Whether each return gives up no more points than its commitment has to spare."""
        lead, spendable = np.array([(c.base, c.spendable) for c in self.coverages])[self.which].T
        gains, losses = np.zeros((2, len(self)))
        for name, column in self.columns.items():
            has_points = np.array([t.points is not None for t in column.tolerances])[self.which]
            lead = lead + np.where(has_points, column.advised_points, 0)
            gain = np.where(column.each("firm") > 0, 0, np.nan_to_num(column.gain(returned[name])))
            gains, losses = gains + gain.clip(min=0), losses - gain.clip(max=0)
        for ratio in self.coverages[0].ratios:  # nothing makes up for an unreal ratio
            column, values = self.columns[ratio.column], returned[ratio.column]
            losses[~(column.is_real(values) | same_values(column.after, values))] = np.inf
        # fmax: an advised point with a value that the table lacks has no lead to spend.
        return np.asarray(losses <= spendable * (np.fmax(lead, 0) + gains))

    def sample(self, rng: np.random.Generator) -> pd.DataFrame:
        """Draw a likely return from each region.

        Asked amounts are overshot. The others drift, mostly a little and sometimes far. A draw that
        its region doesn't cover is tried with little drift, and then is the advised point.
        """
        far, near = dict(self.advised), dict(self.advised)
        for name, column in self.columns.items():
            if column.kind.numeric and not column.kind.follows:
                far[name], near[name] = _drawn(column, rng)
        for drawn in (far, near):
            for ratio in self.coverages[0].ratios:
                change = self._computed(ratio, drawn) - self._computed(ratio, self.advised)
                drawn[ratio.column] = as_floats(self.advised[ratio.column]) + np.nan_to_num(change)
        moving = [name for name, column in self.columns.items() if column.kind.numeric]
        outside = np.arange(len(self))
        for fallback in (near, self.advised):
            at_fault = self.take(outside).judge(rows_of(far, outside)).at_fault
            if not len(outside := outside[at_fault.any(axis=1)]):
                break
            for name in moving:
                values = as_floats(far[name]).copy()
                values[outside] = as_floats(fallback[name])[outside]
                far[name] = values
        return frame_of(far).copy()


def _drawn(column: ColumnRegions, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw an amount twice: with drift of any size, and within the drift that always counts."""
    old, new, size = column.old, column.new, len(column.new)
    unit, (floor, ceiling) = column.each("unit"), column.real_range
    drift = np.nan_to_num(column.drift, posinf=0.0)
    luck = rng.laplace(size=size)
    little = drift * np.fmod(luck, 1)
    # Half of the way to the range's end at most, since a step such as a log may fail at the end.
    floor = np.where(np.minimum(old, new) >= 0, np.maximum(floor, 0), floor)
    with np.errstate(invalid="ignore", over="ignore"):
        overshoot = (new - old) * OVERSHOOT * rng.random(size)
        room = (floor - new) / 2, (ceiling - new) / 2

    def moved(drifting: np.ndarray) -> np.ndarray:
        shift = np.where(column.asked, overshoot, drifting)
        step = np.maximum(unit, 1)
        whole = (np.round(shift / step)).clip(np.ceil(room[0] / step), np.floor(room[1] / step))
        shift = np.where(unit > 0, whole * step, shift.clip(*room))
        return as_floats(column.after) + np.nan_to_num(shift, posinf=0.0, neginf=0.0)

    return moved(np.where(column.each("firm") > 0, little, drift * luck)), moved(little)
