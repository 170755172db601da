"""Which groups' anchors an update moves, and to where.

A group's anchor moves when the update accepts its regression, or when it is clearly better than
its anchor. The other groups keep theirs, so that their small steps go on adding up.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from cfguard._gate.changes import Changes, Shift, tested
from cfguard._stats.chance import Chance


def moved_anchors(
    recent: Changes, drift: Changes, error_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return one figure's next anchor for each group, and mark the groups where it is new.

    `recent` tests the figure against the last release, and `drift` against the anchor.
    """
    if drift.other is None:
        moving = _named(recent, recent.worse) | _named(drift, drift.worse | drift.better)
        return np.where(moving, drift.shift.gauge.values, drift.shift.before), moving
    nobody = np.zeros(len(drift.shift.before), dtype=bool)
    accepted = _named(recent, recent.worse)
    # A group that gains on one group but slips against another keeps its anchor.
    moving = _causes(drift, "better", _named(drift, drift.better), nobody, error_rate)
    moving = moving & ~_named(drift, drift.tolerated | drift.doubtful)
    moving |= _causes(recent, "worse", accepted, nobody, error_rate)
    moving = _causes(drift, "worse", accepted | _named(drift, drift.worse), moving, error_rate)
    shift, moving = _in_step(drift.shift, moving)
    return shift.before, moving


def _causes(
    tests: Changes,
    reading: Literal["better", "worse"],
    suspects: np.ndarray,
    moving: np.ndarray,
    error_rate: float,
) -> np.ndarray:
    """Add suspects to `moving` until no comparison between groups reads so any more.

    One group's change shows in the comparisons of all the others. So those that depart furthest
    from the usual change go first, and the rest are tested again.
    """
    change = tests.shift.gauge.values - tests.shift.before
    while (suspects & ~moving).any():
        (left,) = tested([_in_step(tests.shift, moving)[0]], error_rate)
        named = np.flatnonzero(_named(left, getattr(left, reading)) & suspects & ~moving)
        if not len(named):
            break
        furthest = named[np.argsort(-abs(change[named] - np.nanmedian(change)), kind="stable")]
        # A tenth at a time, so that a thousand groups take few rounds.
        moving = moving | np.isin(np.arange(len(moving)), furthest[: 1 + len(named) // 10])
    return moving


def _in_step(drift: Shift, moving: np.ndarray) -> tuple[Shift, np.ndarray]:
    """Anchor these groups where they now stand against the rest, which may have moved together."""
    if not moving.any():
        return drift, moving
    gauge, staying = drift.gauge, drift.measured[~moving[drift.measured]]
    if len(staying) < 2:  # no gap is left that has an anchor
        moving, common = np.ones_like(moving), 0.0
    else:
        # What all groups share is taken as the least change of a large one that stays.
        large = staying[2 * gauge.sizes[staying] >= gauge.sizes[staying].max()]
        common = min((gauge.values - drift.before)[large], key=abs)
    chance = Chance(*np.where(moving, 0, [drift.chance.variance, drift.chance.fourth]))
    before = np.where(moving, gauge.values - common, drift.before)
    return replace(drift, before=before, chance=chance), moving


def _named(tests: Changes, chosen: np.ndarray) -> np.ndarray:
    """Mark every group that is a side of the chosen tests. OTHERS is no group."""
    other = tests.group if tests.other is None else tests.other
    return np.isin(np.arange(len(tests.shift.before)), [tests.group[chosen], other[chosen]])
