"""The gate's rule: which changes of a figure are regressions, doubts or improvements.

A change is a regression if it does more harm than the tolerance allows and chance doesn't explain
it. The tolerance is needed because a refit truly moves each figure a little, which a large holdout
would detect.

A test claims a `weight` of the error rate, and `needs` no more than the chance that it passes its
tolerance by luck. `tested` shares the rate out by those two, which sets each test's `margin`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfguard._gate.gauges import Gauge
from cfguard._stats.chance import Chance, error_per_weight

# The most that chance alone may fail a whole run, all checks together. It is reached only on a
# holdout so small that the tolerances don't help.
ERROR_RATE = 0.02
# A change that chance exceeds this seldom is a doubt, although one among many proves nothing.
_UNUSUAL = 0.01
# Among more groups than this, it must be rarer in proportion, or some group would always give one.
_FEW_GROUPS = 10
# Comparisons between groups get this many times the error rate of each other figure in their check.
_PRIORITY = 30
# A majority against the others mostly repeats their own tests, so it gets less.
_MAJORITY_PRIORITY = 0.2
# Only this many of the largest groups are also compared in pairs.
_MOST_PAIRED = 50
# The baseline holds single precision, and 0.3 - 0.2 must meet a tolerance of 0.1.
_ROUNDING = 1e-6
OTHERS = -1  # in place of a group's position: all the other groups together


@dataclass(frozen=True)
class Shift:
    """A figure before and after, with an element for each group."""

    gauge: Gauge
    before: np.ndarray
    chance: Chance

    @cached_property
    def measured(self) -> np.ndarray:
        """The positions of the groups that have both values."""
        return np.flatnonzero(np.isfinite(self.gauge.values - self.before))


@dataclass(frozen=True)
class Changes:
    """The tests of one figure, with an element for each test.

    A test is of one group alone, or of the group against `other`: another group, or OTHERS.
    """

    shift: Shift
    group: np.ndarray
    other: np.ndarray | None
    other_values: np.ndarray | None  # with the columns before and after
    rows: np.ndarray  # on the smaller side
    size: np.ndarray  # of the change that chance would have to explain
    harm: np.ndarray  # negative for a change for the better
    tolerance: np.ndarray
    chance: Chance
    weight: np.ndarray  # its claim on the error rate
    # How often chance would do more harm than the tolerance, with a column for each direction.
    needs: np.ndarray
    error_rate: np.ndarray | float = _UNUSUAL  # in each direction

    @cached_property
    def margin(self) -> np.ndarray:
        """The largest change that is put down to chance."""
        return self._reach(self.error_rate)

    @cached_property
    def worse(self) -> np.ndarray:
        """A regression: beyond the tolerance, and more than chance explains."""
        return self.beyond & (self.size > self.margin)

    @cached_property
    def better(self) -> np.ndarray:
        return (-self.harm > self._allowed) & (self.size > self.margin)

    @property
    def beyond(self) -> np.ndarray:
        """Worse by more than the tolerance, by chance or not."""
        return self.harm > self._allowed

    @property
    def slipped(self) -> np.ndarray:
        """Worse by more than half of the tolerance, by chance or not."""
        return self.harm > self._allowed / 2

    @cached_property
    def tolerated(self) -> np.ndarray:
        """Surely worse, by more than half of the tolerance but not by all of it."""
        return self.slipped & (self.size > self.margin) & ~self.worse

    @cached_property
    def too_small(self) -> np.ndarray:
        """Chance could hide twice the tolerance, and the change is too slight to tell anyway."""
        hidden = np.minimum(self._unusual, self._unusual + self.harm)
        return (hidden > 2 * self._allowed) & ~self.worse & ~self.better

    @cached_property
    def doubtful(self) -> np.ndarray:
        """Beyond the tolerance without proof. Among many groups, it must also be unusual."""
        beyond = self.beyond & ~self.worse
        if self.shift.gauge.whom.labels is None:
            return beyond | self.too_small
        return beyond & (self.size > self._unusual) & ~self.too_small

    @property
    def detectable(self) -> np.ndarray:
        """The least harm that fails."""
        return np.maximum(self.margin, self.tolerance)

    @property
    def movers(self) -> np.ndarray:
        """The side of each test that moved more: a group, or OTHERS."""
        if self.other is None:
            return self.group
        own, theirs = self._moves
        return np.where(abs(own) >= abs(theirs), self.group, self.other)

    @property
    def losers(self) -> np.ndarray:
        """The side of each test that fell behind: a group, or OTHERS."""
        if self.other is None:
            return self.group
        own, theirs = self._moves
        is_behind = (own < theirs) != self.shift.gauge.figure.counts_refusals
        return np.where(is_behind, self.group, self.other)

    @property
    def unjudged(self) -> np.ndarray:
        """The groups that no test can judge. This has an element for each group."""
        unjudged = np.ones(len(self.shift.before), dtype=bool)
        unjudged[self.group[~self.too_small]] = False
        if self.other is not None:
            unjudged[self.other[~self.too_small & (self.other != OTHERS)]] = False
            # If a majority can't be compared with the others, it is they who are too few.
            sizes = self.shift.gauge.sizes
            unjudged &= 2 * sizes <= sizes.sum()
        return unjudged

    @property
    def _moves(self) -> tuple[np.ndarray, np.ndarray]:
        """After minus before, for each test's group and for its other side."""
        assert self.other_values is not None
        own = (self.shift.gauge.values - self.shift.before)[self.group]
        return own, self.other_values[:, 1] - self.other_values[:, 0]

    @cached_property
    def _allowed(self) -> np.ndarray:
        """The tolerance, with room for rounding."""
        return self.tolerance + _ROUNDING * np.maximum(abs(self.shift.before[self.group]), 1)

    @cached_property
    def _unusual(self) -> np.ndarray:
        """The change from which an unproven one is a doubt."""
        return self._reach(_UNUSUAL / max(1, len(self.shift.measured) / _FEW_GROUPS))

    def _reach(self, probability: np.ndarray | float) -> np.ndarray:
        """How far chance reaches. If anything changed, that is further than one person's share."""
        is_share = self.shift.gauge.figure.unit == "share"
        least = np.where(is_share & (self.chance.variance > 0), 1.5 / self.rows, 0)
        return np.maximum(self.chance.reach(probability), least)


def tested(shifts: Sequence[Shift], error_rate: float) -> list[Changes]:
    """Test all these figures, so that chance fails any of them at most at the `error_rate`."""
    tests = [_between(s) if s.gauge.figure.is_between_groups else _own(s) for s in shifts]
    if not tests:
        return []
    weights = np.concatenate([np.repeat(each.weight, each.needs.shape[1]) for each in tests])
    needs = np.concatenate([each.needs.ravel() for each in tests])
    share = error_per_weight(error_rate, weights, needs)
    return [replace(each, error_rate=np.minimum(share * each.weight, _UNUSUAL)) for each in tests]


def _own(shift: Shift) -> Changes:
    """Test each group against its own earlier value."""
    gauge, groups = shift.gauge, shift.measured
    change, sizes = (gauge.values - shift.before)[groups], gauge.sizes[groups]
    # For a cost, and for a number above 1, the tolerance is a share of the earlier value.
    scale = np.maximum(abs(shift.before[groups]), 0 if gauge.figure.unit == "cost" else 1)
    (harm,) = gauge.figure.harms
    chance, tolerance = shift.chance[groups], gauge.figure.tolerance * scale
    return Changes(
        shift,
        group=groups,
        other=None,
        other_values=None,
        rows=sizes,
        size=abs(change),
        harm={"rise": change, "fall": -change, "move": abs(change)}[harm],
        tolerance=tolerance,
        chance=chance,
        weight=sizes / sizes.sum(),
        needs=np.column_stack([chance.tail(tolerance)] * (2 if harm == "move" else 1)),
    )


def _between(shift: Shift) -> Changes:
    """Test each group against the others, and each pair of groups that is measured precisely.

    The gap between the extremes would not do: a tiny group at either end masks all the others.
    """
    gauge, figure = shift.gauge, shift.gauge.figure
    group, other, table = _comparisons(shift)
    other_before, other_after, other_size, other_variance, other_fourth = table.T
    before, after, own = shift.before[group], gauge.values[group], shift.chance[group]
    change = (after - before) - (other_after - other_before)
    theirs, tolerance = Chance(other_variance, other_fourth), np.full(len(group), figure.tolerance)
    chance = Chance(own.variance + theirs.variance, own.fourth + theirs.fourth)
    harm = np.zeros(len(group))
    needs = np.zeros((2, len(group)))  # as the group falls behind, and as it pulls ahead
    if "gap" in figure.harms:
        harm = abs(after - other_after) - abs(before - other_before)
        # A gap that closes must open again on the other side to do harm.
        leads = np.maximum([before - other_before, other_before - before], 0)
        needs += [chance.tail(tolerance + 2 * lead) for lead in leads]
    if "loss" in figure.harms:
        fall = np.where(change < 0, before - after, other_before - other_after)
        loss = np.minimum(fall, abs(change))
        # A gap that closes is an improvement only if hardly anyone lost by it.
        harm = np.where(loss > figure.tolerance / 2, np.maximum(harm, loss), harm)
        needs += [own.tail(tolerance), theirs.tail(tolerance)]
    # Tiny groups could make no use of the error rate.
    weight = 1 / (1 / gauge.sizes[group] + 1 / other_size)
    weight[(other == OTHERS) & (gauge.sizes[group] > other_size)] *= _MAJORITY_PRIORITY
    return Changes(
        shift,
        group=group,
        other=other,
        other_values=table[:, :2],
        rows=np.minimum(gauge.sizes[group], other_size),
        size=abs(change),
        harm=harm,
        tolerance=tolerance,
        chance=chance,
        weight=_PRIORITY * weight / weight.sum(),
        needs=np.minimum(needs, chance.tail(tolerance)).T,
    )


def _comparisons(shift: Shift) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each test's group, its other side, and a table with a row about that other side.

    The columns are its value before, its value after, its rows, and the variance and the fourth
    cumulant of its change.
    """
    gauge, chance, groups = shift.gauge, shift.chance, shift.measured
    table = np.column_stack(
        [shift.before, gauge.values, gauge.sizes, chance.variance, chance.fourth]
    )
    if len(groups) <= 2:
        return groups[:-1], groups[1:], table[groups[1:]]
    # The others' rate is the mean of their rates by mass. So their rows add up, and a variance and
    # a fourth cumulant mix by the second and fourth power of the masses.
    powers, masses = np.array([1, 1, 0, 2, 4]), gauge.masses[groups, None]
    weighted = table[groups] * masses**powers
    others = (1 - np.eye(len(groups))) @ weighted / (masses.sum() - masses) ** powers
    largest = groups[np.argsort(-gauge.sizes[groups], kind="stable")[:_MOST_PAIRED]]
    precise = largest[chance[largest].reach(_UNUSUAL) <= gauge.figure.tolerance]
    first, second = (precise[side] for side in np.triu_indices(len(precise), 1))
    return (
        np.concatenate([groups, first]),
        np.concatenate([np.full(len(groups), OTHERS), second]),
        np.concatenate([others, table[second]]),
    )
