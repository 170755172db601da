"""The paired test: did a rate move between two releases, on the same people?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cfguard.metrics.fairness import rate

ALPHA = 0.01
DRAWS = 2000
POWER = 0.8


@dataclass(frozen=True)
class Changes:
    """Several changes that are tested together, each with an interval. More is worse."""

    change: np.ndarray
    error: np.ndarray  # standard errors
    share: np.ndarray  # of ALPHA; all changes of one check share it, so that they sum to 1
    tolerance: float

    @property
    def margin(self) -> np.ndarray:
        return -ndtri(ALPHA * self.share / 2) * self.error

    @property
    def worse(self) -> np.ndarray:
        return self.change > np.maximum(self.margin, self.tolerance + 1e-12)

    @property
    def better(self) -> np.ndarray:
        return -self.change > np.maximum(self.margin, self.tolerance + 1e-12)

    @property
    def undecided(self) -> np.ndarray:
        """Not shown to be worse, but a rise beyond the tolerance isn't ruled out. NaN counts."""
        return ~self.worse & ~(self.change + self.margin <= self.tolerance)

    @property
    def tolerated(self) -> np.ndarray:
        """Surely worse, by more than half of the tolerance but not by all of it."""
        sure = self.change > np.maximum(self.margin, self.tolerance / 2)
        return sure & ~self.worse & ~self.undecided

    @property
    def detectable(self) -> np.ndarray:
        """The smallest true change that fails with probability POWER."""
        return np.maximum(self.margin, self.tolerance) + ndtri(POWER) * self.error

    def interval(self, i: int) -> str:
        change, margin = self.change[i], self.margin[i]
        return f"{1 - ALPHA:.0%} interval {change - margin:+z.3f} to {change + margin:+z.3f}"

    def figures(self, i: int) -> dict[str, float]:
        change, margin = self.change[i], self.margin[i]
        return {
            "change": change,
            "change_low": change - margin,
            "change_high": change + margin,
            "detectable": self.detectable[i],
        }


def paired_counts(
    codes: np.ndarray, actual: np.ndarray, old: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Count rows by group, true outcome, old decision and new decision, in that order of axes."""
    cells = 8 * codes + 4 * actual + 2 * old + new
    return np.bincount(cells, minlength=8 * (codes.max() + 1)).reshape(-1, 2, 2, 2)


def confusions(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split paired counts into the old release's confusion counts and the new one's."""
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
