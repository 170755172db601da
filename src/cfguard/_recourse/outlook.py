"""Forecasts of whether advice will survive a retrain, and of whether it really helps.

A fitted model's score is signal plus noise, and a search for the cheapest accepted change finds the
noise. A trend has little noise, but misses part of the signal. So each forecast blends the two,
which shrinks a score that stands out from its surroundings.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from cfguard._constraints.trend import Trend
from cfguard._tables.columns import Columns

RETRAIN, OUTCOME = range(2)
# A retrain's error has heavier tails than a normal one, and its size is itself an estimate.
DEGREES_OF_FREEDOM = 10
# What each change takes from the forecasts, since the search picks it where the noise helps.
OPTIMISM = np.array([0.1, 0.1])


@dataclass(frozen=True, eq=False)
class Forecast:
    """`(intercept + on_margin * margin + on_trend * trend(row)) / error`, in standard errors."""

    intercept: float
    on_margin: float
    on_trend: float
    trend: Trend
    error: float


@dataclass(frozen=True, eq=False)
class Outlook:
    """The margin that a retrain would give, and the real outcome's lead over the cut-off."""

    retrain: Forecast
    outcome: Forecast

    @property
    def on_margin(self) -> np.ndarray:
        return np.array([each.on_margin / each.error for each in (self.retrain, self.outcome)])

    def forecasts(self, margins: np.ndarray, rows: Columns) -> np.ndarray:
        """Return a row for each person, with a column for RETRAIN and one for OUTCOME."""
        return np.asarray(np.outer(margins, self.on_margin) + self.without_margin(rows))

    def without_margin(self, rows: Columns) -> np.ndarray:
        both = (self.retrain, self.outcome)
        return np.column_stack([(f.intercept + f.on_trend * f.trend(rows)) / f.error for f in both])

    def effects(self, name: Hashable, values: Any) -> np.ndarray:
        """Return what one column's values add to each forecast."""
        both = (self.retrain, self.outcome)
        return np.column_stack([f.on_trend / f.error * f.trend.effect(name, values) for f in both])


def chance_of(forecasts: np.ndarray) -> np.ndarray:
    return np.asarray(special.stdtr(DEGREES_OF_FREEDOM, forecasts))


def demand_for(chance: float) -> float:
    return float(special.stdtrit(DEGREES_OF_FREEDOM, chance))
