"""How far chance moves a figure between two releases, and one error rate for many such tests."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from cfguard._stats.rates import divide

# From this many expected flips on, their net count is as good as normal.
_MANY_FLIPS = 1000


@dataclass(frozen=True)
class Chance:
    """The distributions of several changes, each symmetric around 0.

    A change that comes from a few flips has longer tails than a normal one. It is taken as a step
    times the difference of two Poisson counts (Skellam's distribution), with the step and the
    counts that match its variance and its `fourth` cumulant. Where that cumulant is 0, the change
    follows Student's t.
    """

    variance: np.ndarray
    fourth: np.ndarray
    freedom: Any = math.inf  # degrees of freedom of the variance

    def __getitem__(self, chosen: np.ndarray) -> "Chance":
        freedom = np.broadcast_to(self.freedom, self.variance.shape)
        return Chance(self.variance[chosen], self.fourth[chosen], freedom[chosen])

    def widened(self, variance: np.ndarray) -> "Chance":
        """Add a normal error of this variance."""
        return replace(self, variance=self.variance + variance)

    def tail(self, change: np.ndarray) -> np.ndarray:
        """Return the probability of a rise of at least `change`."""
        few, step, flips = self._flips()
        scaled = divide(change, np.sqrt(self.variance))
        tail = np.nan_to_num(special.stdtr(self.freedom, -scaled))
        # P(Skellam >= k) is a noncentral chi-squared distribution function with 2k degrees.
        # Half a step more counts a tie as half (the mid-p value).
        tail[few] = special.chndtr(flips, 2 * change[few] / step + 1, flips)
        return tail

    def reach(self, probability: Any) -> np.ndarray:
        """Return the rise that chance exceeds with this probability."""
        few, step, flips = self._flips()
        probability = np.broadcast_to(probability, few.shape)
        reach = -special.stdtrit(self.freedom, probability) * np.sqrt(self.variance)
        steps = (special.chndtridf(flips, probability[few], flips) - 1) / 2
        reach[few] = step * np.fmax(steps, 0)
        return reach

    def _flips(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the changes that few flips make up. Return their steps and expected flips too."""
        flips = divide(self.variance**2, self.fourth)
        few = flips < _MANY_FLIPS
        return few, np.sqrt(self.fourth[few] / self.variance[few]), flips[few]


def error_per_weight(error_rate: float, weights: np.ndarray, needs: np.ndarray) -> float:
    """Share an error rate among tests by their weights (Bonferroni), and return one weight's share.

    A test can't use more than it `needs`, which is the chance that it passes its tolerance at all.
    What it leaves goes to the others, so that min(needs, share * weights) sums to the error rate.
    """
    # Each candidate below gives the first tests all they need and splits the rest by weight. None
    # spends more than the error rate, so the largest is the answer.
    order = np.argsort(needs / weights)
    spent_before = np.cumsum(needs[order]) - needs[order]
    weight_left = np.cumsum(weights[order][::-1])[::-1]
    return float(((error_rate - spent_before) / weight_left).max(initial=0))
