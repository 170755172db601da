"""What advice costs each group of refused people."""

import numpy as np
import pandas as pd

from cfguard._stats.rates import divide

# No cost counts as more than this many times the 90th percentile of all.
OUTLIER = 10


def capped(cost: pd.Series) -> pd.Series:
    """Cap the costs, or one person with a ratio of 50,000 on file decides every mean."""
    return cost.clip(upper=OUTLIER * cost.quantile(0.9, interpolation="higher"))


def costs_of_refused(cost: pd.Series) -> np.ndarray:
    """Count a refused row without advice at the highest cost of any, so that it isn't cheap."""
    cost = capped(cost)
    return cost.fillna(cost.max()).to_numpy()


def mean_costs(cost: pd.Series, codes: np.ndarray, weights: np.ndarray) -> pd.Series:
    """Return the mean cost by group code, the cheapest first, or NaN if nobody has advice.

    The `weights` are 0 for rows that were not refused. A group with no weight is left out.
    """
    sizes = np.bincount(codes, weights)
    means = divide(np.bincount(codes, weights * costs_of_refused(cost)), sizes)
    return pd.Series(means)[sizes > 0].sort_values()
