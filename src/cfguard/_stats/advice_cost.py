"""What advice costs each group of refused people."""

import numpy as np
import pandas as pd

from cfguard._stats.rates import divide


def costs_of_refused(cost: pd.Series) -> np.ndarray:
    """Count a refused row without advice at the highest cost of any, so that it isn't cheap."""
    return cost.fillna(cost.max()).to_numpy()


def mean_costs(cost: pd.Series, codes: np.ndarray, weights: np.ndarray) -> pd.Series:
    """Return the mean cost by group code, the cheapest first, or NaN if nobody has advice.

    The `weights` are 0 for rows that were not refused. A group with no weight is left out.
    """
    sizes = np.bincount(codes, weights)
    means = divide(np.bincount(codes, weights * costs_of_refused(cost)), sizes)
    return pd.Series(means)[sizes > 0].sort_values()
