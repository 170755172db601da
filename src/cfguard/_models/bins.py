"""Rounding rows for a further fit of histogram boosting, which bins them anew.

It gives each value a bin of its own only while a column has at most `max_bins` values. Beyond that
it cuts at quantiles, which move with the weights, and blur a column that is mostly zeros.
"""

from typing import Any

import numpy as np
import pandas as pd

from cfguard._tables.frames import as_frame
from cfguard._tables.schema import Column, Schema
from cfguard._values import as_floats


def few_values(column: np.ndarray, max_bins: int) -> np.ndarray:
    """Round a column to so few of its quantiles that each gets a bin, whatever the weights."""
    known = np.sort(column[~np.isnan(column)])
    if len(np.unique(known)) <= max_bins:
        return column
    return _nearest(column, np.unique(known[np.linspace(0, len(known) - 1, max_bins).astype(int)]))


def keeping_bins(table: Any, n_real: int, max_bins: int) -> Any:
    """Round the rows from `n_real` on to real values, where theirs would be too many for bins."""
    frame, rounded = as_frame(table), {}
    for name, column in frame.select_dtypes("number").items():
        values = as_floats(column)
        real = np.sort(pd.unique(values[:n_real]))
        real, added = real[~np.isnan(real)], values[n_real:]
        if 0 < len(real) <= max_bins < len(np.union1d(real, added)):
            rounded[name] = np.r_[values[:n_real], _nearest(added, real)]
    if not rounded:
        return table
    frame = frame.copy(deep=False)
    for name, values in rounded.items():
        frame[name] = values
    return Schema.learn(table, Column.outline).present(frame)


def _nearest(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Round to the nearest of some rising levels. NaN stays NaN."""
    nearest = levels[np.searchsorted((levels[:-1] + levels[1:]) / 2, values)]
    return np.where(np.isnan(values), np.nan, nearest)
