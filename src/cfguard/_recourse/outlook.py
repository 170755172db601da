"""Forecasts of whether advice will survive a retrain, and of whether it really helps.

A fitted model's score is signal plus noise, and a search for the cheapest accepted change finds the
noise. The trend has little noise, but misses part of the signal. So both forecasts are regressions
on the two together. A regression shrinks a score that stands out, however the point was chosen.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

RETRAIN, OUTCOME = range(2)
# A retrain's error has heavier tails than a normal one, and its size is itself an estimate.

DEGREES_OF_FREEDOM = 10
# What each change takes from the forecasts, since the search picks it where the noise helps.
OPTIMISM = np.array([0.1, 0.0])


@dataclass(frozen=True, eq=False)
class Outlook:
    """Two forecasts, linear in the model's margin and the trend, in standard errors above 0.

    RETRAIN is the margin that a retrained model would give. OUTCOME is how far the real chance of
    the favorable outcome lies above the cut-off.
    """

    intercepts: np.ndarray
    on_margin: np.ndarray
    on_trend: np.ndarray
    margin_unit: float  # the standard error of RETRAIN, in the model's margin

    def forecasts(self, margins: np.ndarray, trends: np.ndarray) -> np.ndarray:
        """Return a row for each person and a column for each forecast."""
        return self.intercepts + margins[:, None] * self.on_margin + trends[:, None] * self.on_trend


def chance_of(forecasts: np.ndarray) -> np.ndarray:
    return np.asarray(special.stdtr(DEGREES_OF_FREEDOM, forecasts))


def demand_for(chance: float) -> float:
    return float(special.stdtrit(DEGREES_OF_FREEDOM, chance))
