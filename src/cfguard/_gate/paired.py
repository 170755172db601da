"""The gate's rule: did a rate move between two releases, on the same people?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

ALPHA = 0.01
POWER = 0.8


@dataclass(frozen=True)
class TestedChanges:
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
