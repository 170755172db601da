"""Group fairness from confusion counts. "Positive" always means the favorable outcome.

Counts have the shape (..., groups, 4), in the order TN, FP, FN, TP. Every function carries the
leading axes through, so a stack of resampled counts costs one call. An undefined rate is NaN.
"""

from typing import Any

import numpy as np

from cfguard._tables.groups import Groups
from cfguard._wording import did_you_mean

TN, FP, FN, TP = range(4)
_ALL = (TN, FP, FN, TP)

# The cells above and below the line of each rate.
RATES: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "selection_rate": ((FP, TP), _ALL),
    "base_rate": ((FN, TP), _ALL),
    "accuracy": ((TN, TP), _ALL),
    "true_positive_rate": ((TP,), (FN, TP)),
    "false_positive_rate": ((FP,), (TN, FP)),
    "false_negative_rate": ((FN,), (FN, TP)),
    "true_negative_rate": ((TN,), (TN, FP)),
    "precision": ((TP,), (FP, TP)),
    "negative_predictive_value": ((TN,), (TN, FN)),
}

# The rates that each notion of fairness wants equal across groups.
METRICS: dict[str, tuple[str, ...]] = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("true_positive_rate",),
    "equalized_odds": ("true_positive_rate", "false_positive_rate"),
    "predictive_equality": ("false_positive_rate",),
    "predictive_parity": ("precision",),
    "accuracy_parity": ("accuracy",),
}


def confusion_counts(
    groups: Groups,
    actual: np.ndarray,
    accepted: np.ndarray,
    weights: np.ndarray | None = None,
    power: int = 1,
) -> np.ndarray:
    """Count each group's rows by whether the true label and the decision are favorable."""
    cells = 2 * np.asarray(actual, dtype=bool) + np.asarray(accepted, dtype=bool)
    weights = np.ones(len(cells)) if weights is None else np.asarray(weights, dtype=float)
    return groups.sums(weights**power, cells=cells, n_cells=4, power=power)


def better_side(name: str) -> int:
    """Return 1 if a group is better off with more of a rate, and -1 if the rate is of refusals."""
    return -1 if name in ("false_negative_rate", "true_negative_rate") else 1


def rates_of(metric: str) -> tuple[str, ...]:
    """Return the rates that a fairness metric compares. A rate's own name stands for itself."""
    if metric in METRICS:
        return METRICS[metric]
    if metric in RATES:
        return (metric,)
    known = [*METRICS, *RATES]
    hint = did_you_mean(metric, known, f"Choose one of {known}.")
    raise ValueError(f"There is no fairness metric named {metric!r}. {hint}")


def rate(name: str, counts: np.ndarray) -> np.ndarray:
    """Return a rate for each group, with the shape (..., groups)."""
    return divide(counts[..., RATES[name][0]].sum(axis=-1), support(name, counts))


def support(name: str, counts: np.ndarray) -> np.ndarray:
    """Return the count that each group's rate is a share of. At 0 the rate is undefined."""
    return counts[..., RATES[name][1]].sum(axis=-1)


def gap(metric: str, counts: np.ndarray) -> np.ndarray:
    """Return the largest difference between two groups, or NaN if any rate is undefined."""
    return np.max([np.ptp(rate(name, counts), axis=-1) for name in rates_of(metric)], axis=0)


def divide(above: Any, below: Any) -> np.ndarray:
    """Divide, with NaN and no warning where the divisor is 0."""
    return np.asarray(above / np.where(below == 0, np.nan, below))
