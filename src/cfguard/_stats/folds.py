"""Figures that two releases can be compared on row by row, although no row's score is kept.

The rows are dealt into folds, alike for both releases. A figure is kept as its value and each
fold's *part*: the sum of its rows' influence on the value. The parts of independent rows are
independent, so the spread of the differences between two releases' parts gives the variance of the
difference between their values. This is the random-group method of survey statistics.

The part of a fold with one row would give that row's value away, so a small group's folds are
merged, each with the one half-way round, until all are large enough.

Each `folded_` function returns a table with a row for each group: the value, and then the parts.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfguard._stats.auc import auc_by_group
from cfguard._stats.rates import divide

FOLDS = 32
# With fewer folds, Student's t has such long tails that an unpaired test sees more.
FOLD_COUNTS = (8, 16, FOLDS)
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class FoldedRows:
    """Each row's group, fold and weight."""

    codes: np.ndarray
    folds: np.ndarray
    weights: np.ndarray

    @property
    def n_groups(self) -> int:
        return int(self.codes.max()) + 1

    def total(self, values: np.ndarray | float) -> np.ndarray:
        """Return each group's weighted sum."""
        return np.bincount(self.codes, self.weights * values, self.n_groups)

    def count(self, chosen: np.ndarray | bool = True) -> np.ndarray:
        """Count each group's chosen rows, but for those without weight."""
        return np.bincount(self.codes[(self.weights > 0) & chosen], minlength=self.n_groups)

    def count_by_fold(self, chosen: np.ndarray | bool = True) -> np.ndarray:
        """Count them with a column for each fold."""
        cells = (FOLDS * self.codes + self.folds)[(self.weights > 0) & chosen]
        return np.bincount(cells, minlength=FOLDS * self.n_groups).reshape(-1, FOLDS)

    def parts(self, influence: np.ndarray) -> np.ndarray:
        """Add up the rows' influence, with a row for each group and a column for each fold."""
        cells = FOLDS * self.codes + self.folds
        return np.bincount(cells, influence, FOLDS * self.n_groups).reshape(-1, FOLDS)


def folded_mean(rows: FoldedRows, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The mean of `values` over the `counted` rows."""
    values, sizes = np.where(counted, values, 0), rows.total(counted)
    means = divide(rows.total(values), sizes)
    influence = divide(counted * (values - means[rows.codes]), sizes[rows.codes])
    return np.column_stack([means, rows.parts(rows.weights * influence)])


def folded_auc(rows: FoldedRows, actual: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The area under the ROC curve."""
    aucs, influence = auc_by_group(scores, actual, rows.weights, rows.codes)
    return np.column_stack([aucs, rows.parts(influence)])


def folded_calibration(
    rows: FoldedRows, actual: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """The mean distance between probabilities and outcomes, over tenths of the rows by score."""
    counted = rows.weights > 0
    ranks = pd.Series(probabilities).where(counted).groupby(rows.codes).rank(pct=True).fillna(1)
    tenths = np.ceil(CALIBRATION_BINS * ranks.to_numpy()).astype(np.intp) - 1
    bins, residuals = CALIBRATION_BINS * rows.codes + tenths, actual - probabilities
    # With each bin's sign held fixed, the sum of distances is a mean over rows.
    signs = np.sign(np.bincount(bins, rows.weights * residuals))
    return folded_mean(rows, signs[bins] * residuals, counted)


def folded_score(folds: np.ndarray, score: Callable[[np.ndarray], float]) -> np.ndarray:
    """Any score of the rows at given positions. Its parts come from leaving out each fold."""
    without = np.array([score(np.flatnonzero(folds != fold)) for fold in range(FOLDS)])
    parts = (without.mean() - without) * (FOLDS - 1) / FOLDS
    return np.array([[score(np.arange(len(folds))), *parts]])


def merged(parts: np.ndarray, n_folds: int) -> np.ndarray:
    """Add up one group's parts, or its counts, into fewer folds."""
    return parts.reshape(-1, n_folds).sum(axis=0)


def most_folds(counts: np.ndarray, fewest_rows: int) -> int:
    """Return how many folds of at least so many rows a group gives, or 0 if they are too few."""
    return max((n for n in FOLD_COUNTS if merged(counts, n).min() >= fewest_rows), default=0)


def variance_of(table: np.ndarray) -> np.ndarray:
    """Return the variance of each value in a table, or in the difference of two."""
    return (table.shape[1] - 1) * table[:, 1:].var(axis=1, ddof=1)
