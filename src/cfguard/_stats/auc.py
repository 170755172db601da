"""The area under the ROC curve, with each row's influence on it (DeLong et al., 1988).

A row's *placement* is the share of the other class that it is ranked rightly against, with a tie
as half. The AUC is the mean placement of either class. A row's influence is its placement less the
AUC, times its share of its class's weight. The squares of the influences add up to the variance of
the AUC, and those of their differences between two models to the variance of the difference.
"""

import numpy as np

from cfguard._stats.rates import divide


def auc_with_influence(
    scores: np.ndarray, actual: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the AUC of all rows, and each row's influence. `actual` marks the positive class."""
    (auc,), influence = auc_by_group(scores, actual, weights, np.zeros(len(scores), dtype=np.intp))
    return float(auc), influence


def auc_by_group(
    scores: np.ndarray, actual: np.ndarray, weights: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's AUC, and each row's influence on its own group's.

    `codes` numbers the groups from 0. A group that lacks a class gets NaN.
    """
    ranks = _ranks(scores, codes)

    def below(side: np.ndarray) -> np.ndarray:
        """Return, for each row, the share of this class in its group that scores less."""
        tied, totals = np.bincount(ranks, weights * side), np.bincount(codes, weights * side)
        in_earlier_groups = np.cumsum(totals) - totals
        return divide((np.cumsum(tied) - tied / 2)[ranks] - in_earlier_groups[codes], totals[codes])

    placements = np.where(actual, below(~actual), 1 - below(actual))
    positive, negative = (np.bincount(codes, weights * side) for side in (actual, ~actual))
    aucs = divide(np.bincount(codes, weights * np.where(actual, placements, 0)), positive)
    class_weights = np.where(actual, positive[codes], negative[codes])
    return aucs, weights * divide(placements - aucs[codes], class_weights)


def _ranks(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Number the rows by group and then by score. Rows that tie in a group share a number."""
    order = np.lexsort((scores, codes))
    scores, codes = scores[order], codes[order]
    is_new = np.append(True, (scores[1:] != scores[:-1]) | (codes[1:] != codes[:-1]))
    ranks = np.empty_like(order)
    ranks[order] = np.cumsum(is_new) - 1
    return ranks
