"""Two models' decisions on the same people, where only those who flip tell them apart."""

from typing import Any

import numpy as np

from cfguard._stats.chance import Chance
from cfguard._stats.rates import RATES, divide, rate, support


def paired_counts(
    codes: np.ndarray,
    actual: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    weights: np.ndarray | None = None,
    n_groups: int = 0,
) -> np.ndarray:
    """Count rows by group, true outcome, old decision and new decision, in that order of axes."""
    cells = 8 * codes + 4 * actual + 2 * old + new
    return np.bincount(cells, weights, 8 * max(n_groups, codes.max() + 1)).reshape(-1, 2, 2, 2)


def confusions(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split paired counts into the old model's confusion counts and the new one's."""
    shape = (*counts.shape[:-3], 4)
    old, new = counts[..., 0] + counts[..., 1], counts[..., 0, :] + counts[..., 1, :]
    return old.reshape(shape), new.reshape(shape)


def chance_of_flips(
    name: str,
    codes: np.ndarray,
    actual: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    weights: np.ndarray,
    *,
    pooled: bool = True,
) -> Chance:
    """Return how far chance flips move each group's rate between two models that are alike.

    A small group shows too few flips to tell their rate. So, if `pooled`, its rows are taken to
    flip as often as all rows that count toward the rate. A group whose own flips cancel out more
    often than that keeps its own rate: a regression flips one way, and can't raise it.
    """
    if np.array_equal(old, new):
        return Chance(*np.zeros((2, codes.max() + 1)))
    steps = _steps(name, confusions(paired_counts(codes, actual, old, new, weights))[1])
    rows = paired_counts(codes, actual, old, new, weights > 0)
    # Only rows whose flip would move the rate count. The axes left are group, old and new.
    rows = (rows * (steps != 0)[..., None, None]).sum(axis=1)
    people, gained, lost = rows.sum(axis=(1, 2)), rows[:, 0, 1], rows[:, 1, 0]
    flips, among = (each.sum() if pooled else each for each in (gained + lost, people))
    # One flip more than was seen, so that none in a few rows is not taken for certainty.
    share = np.fmax((flips + 1) / (among + 2), divide(2 * np.minimum(gained, lost), people))

    def cumulant(power: int) -> np.ndarray:
        """Each row adds a Poisson number of flips either way, each of its weight times its step."""
        sums = np.bincount(2 * codes + actual, weights**power, steps.size).reshape(steps.shape)
        return share * (sums * steps**power).sum(axis=1)

    return Chance(cumulant(2), cumulant(4))


def _steps(name: str, counts: np.ndarray) -> np.ndarray:
    """Return how far one more approval moves a rate, by group and true outcome. NaN becomes 0."""
    # By true outcome, what an approval in place of a refusal adds above and below the line.
    above, below = (np.diff(np.isin(range(4), cells).reshape(2, 2) * 1).T for cells in RATES[name])
    moves = above - rate(name, counts)[:, None] * below
    return np.nan_to_num(divide(moves, support(name, counts)[:, None]))


def mean_shift(shifts: np.ndarray, weights: np.ndarray | None = None) -> tuple[Any, Any]:
    """Return the mean of each person's own change, along the last axis, and its standard error."""
    weights = np.ones(shifts.shape[-1]) if weights is None else weights
    mean = np.average(shifts, axis=-1, weights=weights)
    return mean, np.linalg.norm(weights * (shifts - mean[..., None]), axis=-1) / weights.sum()
