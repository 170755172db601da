"""Two models' decisions on the same people, where only those who flip tell them apart."""

from typing import Any

import numpy as np

from cfguard._stats.rates import rate

DRAWS = 2000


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


def shift_variance(name: str, counts: np.ndarray) -> np.ndarray:
    """Return, for each group, the bootstrap variance of its new rate minus its old one.

    People are resampled with both their decisions. Flips are spread over both directions, as they
    would be if nothing had changed, and each direction gets one more. So neither 3 flips in 3
    people nor none in 3 is taken for certainty.
    """
    cells = (counts + counts.swapaxes(-1, -2)) / 2 + np.array([[0, 0.5], [0.5, 0]])
    cells = cells.reshape(-1, 8)
    sizes = counts.reshape(-1, 8).sum(axis=1)
    shares = cells / cells.sum(axis=1, keepdims=True)
    draws = np.random.default_rng(0).multinomial(sizes, shares, size=(DRAWS, len(sizes)))
    old, new = confusions(draws.reshape(DRAWS, *counts.shape))
    return np.nanvar(rate(name, new) - rate(name, old), axis=0)


def mean_shift(shifts: np.ndarray, weights: np.ndarray | None = None) -> tuple[Any, Any]:
    """Return the mean of each person's own change, along the last axis, and its standard error."""
    weights = np.ones(shifts.shape[-1]) if weights is None else weights
    mean = np.average(shifts, axis=-1, weights=weights)
    return mean, np.linalg.norm(weights * (shifts - mean[..., None]), axis=-1) / weights.sum()
