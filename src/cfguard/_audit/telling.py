"""How well a column's values tell some rows from the others, as an AUC on held-out rows."""

from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit.encoding import binned, level_codes, numbers_of
from cfguard._stats.intervals import estimate, one_share

N_BINS = 12
# An AUC of 0.5 is a coin toss, and one under this is little better.
WEAK = 0.6


def readings(values: pd.Series) -> list[np.ndarray]:
    """Code a column by quantile and, if its numbers may be codes such as postal ones, by value."""
    by_quantile, numbers = binned(values, N_BINS), numbers_of(values)
    if numbers is None or (np.nan_to_num(numbers) % 1).any():
        return [by_quantile]
    by_value = level_codes(values)
    repeats = by_quantile.max() < by_value.max() < len(values) / 2
    return [by_quantile, by_value] if repeats else [by_quantile]


def held_out_auc(levels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Rank the levels on each half of the rows, and score that ranking on the other half.

    `levels` has a code for each row, and `inside` a mask of rows for each AUC wanted. The halves
    are the even and the odd rows, so the rows must be in random order.
    """
    # The counts have the axes mask, half and level.
    width = levels.max() + 1
    cells = levels + width * (np.arange(len(levels)) % 2)
    total = np.bincount(cells, minlength=2 * width).reshape(2, width)
    hits = np.array([np.bincount(cells, each, 2 * width) for each in inside])
    hits = hits.reshape(len(inside), 2, width)
    # Each level gets one more row at the overall share, so that a rare level is not ranked by luck.
    shares = (hits + hits.sum(axis=(1, 2), keepdims=True) / len(levels)) / (total + 1)
    order = np.argsort(shares[:, ::-1], axis=-1, kind="stable")  # by the other half
    positives, negatives = (np.take_along_axis(each, order, -1) for each in (hits, total - hits))
    wins = (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=(1, 2))
    pairs = (positives.sum(axis=-1) * negatives.sum(axis=-1)).sum(axis=1)
    return np.asarray(wins / pairs.clip(1))


def best_auc(of_column: list[np.ndarray], inside: np.ndarray) -> np.ndarray:
    """Return the `held_out_auc` of the better of a column's `readings`."""
    return np.max([held_out_auc(levels, inside) for levels in of_column], axis=0)


def with_interval(auc: Any, inside: np.ndarray) -> dict[str, Any]:
    """Add an interval from the bound on an AUC's variance, and a p-value for being above WEAK.

    The p-value is twice the one-sided one, which pays for the choice between two readings.
    """
    fewer = np.minimum(inside.sum(axis=-1), (~inside).sum(axis=-1))
    above = estimate(np.clip(auc - WEAK, 0, None), np.sqrt(WEAK * (1 - WEAK) / fewer))
    return one_share(auc, fewer) | {"p": above["p"]}


def auc_words(row: Any) -> str:
    return f"an AUC of {row.value:.2f} (95% interval {row.low:.2f} to {row.high:.2f})"
