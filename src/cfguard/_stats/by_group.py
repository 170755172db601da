"""Metrics by group, with intervals that come from confusion counts instead of rows.

`counts` has a row for each group, with the weight in the four cells of `rates`. `squares` has the
squared weights in the same cells, from which the effective number of rows follows.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfguard._stats.intervals import (
    Z95,
    effective_size,
    estimate,
    one_share,
    resample_counts,
    two_shares,
)
from cfguard._stats.rates import RATES, confusion_counts, divide, rate, rates_of, support
from cfguard._tables.groups import SMALL_GROUP, Groups

DEFAULT_METRICS = (
    "selection_rate",
    "true_positive_rate",
    "false_positive_rate",
    "accuracy",
    "precision",
)

Metric = str | Callable[..., float]
Metrics = Metric | Sequence[Metric] | Mapping[str, Metric]


def read_metrics(metrics: Metrics) -> dict[str, Metric]:
    """Return each metric under the name to show, as a known rate's name or as a function."""
    listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
    named = listed.items() if isinstance(listed, Mapping) else [(None, each) for each in listed]
    found: dict[str, Metric] = {}
    for name, metric in named:
        if isinstance(metric, str):
            rates = rates_of(metric)
            found |= {(name if name and len(rates) == 1 else rate): rate for rate in rates}
            continue
        if not callable(metric):
            raise TypeError(f"metrics holds {metric!r}. Pass a name or a function(y_true, y_pred).")
        own_name = getattr(getattr(metric, "func", metric), "__name__", "metric")
        if name is None and callable(found.get(own_name)):
            raise ValueError(f"Two metrics are named {own_name!r}. Pass a dict to name them.")
        # fairlearn reports an undefined rate as 0, so its rates are computed here instead.
        from_fairlearn = getattr(metric, "__module__", "").startswith("fairlearn")
        known = from_fairlearn and own_name in RATES
        found[name or own_name] = own_name if known else metric
    if not found:
        raise ValueError(f"metrics is empty. Choose from {list(RATES)}.")
    return found


def measure_groups(
    groups: Groups,
    actual: np.ndarray,
    accepted: np.ndarray,
    weights: np.ndarray,
    metrics: Mapping[str, Metric],
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return a row for each metric and group."""
    counts, squares, rows = weighted_counts(groups, actual, accepted, weights)
    tables = []
    for name, metric in metrics.items():
        if isinstance(metric, str):
            n = support(metric, rows)
            figures = _rate(metric, counts, squares)
        else:
            n = rows.sum(axis=-1)
            weighted = bool((weights != 1).any() or groups.memberships)
            of_counts = _on_counts(name, metric, weighted=weighted)
            figures = _function(of_counts, counts, squares, rng)
        names = {"metric": name, "group": groups.labels, "n": n.round().astype(int)}
        table = pd.DataFrame(names | figures)
        status = np.select([table["value"].isna(), n < SMALL_GROUP], ["undefined", "small"], "ok")
        tables.append(table.assign(status=status))
    return pd.concat(tables, ignore_index=True)


def weighted_counts(
    groups: Groups, actual: np.ndarray, accepted: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Return the confusion counts of the weights, of their squares, and of the rows with any."""
    terms = [(weights, 1), (weights, 2), (weights > 0, 1)]
    return [confusion_counts(groups, actual, accepted, *term) for term in terms]


def rate_and_size(
    name: str, counts: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's rate, and the effective number of rows that it rests on."""
    return rate(name, counts), effective_size(support(name, counts), support(name, squares))


def everyone_else(sums: np.ndarray) -> np.ndarray:
    """Turn sums for each group, along the first axis, into sums for all the other groups."""
    return np.asarray((sums.sum(axis=0) - sums).clip(0))


def _rate(name: str, counts: np.ndarray, squares: np.ndarray) -> dict[str, Any]:
    """A rate's difference from the whole is that from everyone else, times their share of it."""
    own = rate_and_size(name, counts, squares)
    test = two_shares(*own, *rate_and_size(name, everyone_else(counts), everyone_else(squares)))
    overall, size = rate_and_size(name, counts.sum(axis=0), squares.sum(axis=0))
    others = 1 - divide(support(name, counts), support(name, counts).sum())
    # That share is an estimate too. A group that is the whole differs from it by exactly 0.
    doubt = Z95 * test["value"] * np.sqrt(others * (1 - others) / size)
    below, above = (
        np.where(others == 0, 0, np.hypot(others * (test[end] - test["value"]), doubt))
        for end in ("low", "high")
    )
    value = own[0] - overall
    difference = {"value": value, "low": value - below, "high": value + above}
    return _columns(one_share(*own), float(overall), difference)


def _function(
    of_counts: Callable[[np.ndarray], float],
    counts: np.ndarray,
    squares: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Take the standard errors from a bootstrap of the function's linear approximation."""
    total, n_draws = counts.sum(axis=0), 2000 if len(counts) <= 100 else 500
    drawn = resample_counts(counts, squares, n_draws, rng)
    others = resample_counts(everyone_else(counts), everyone_else(squares), n_draws, rng)
    value, overall = np.array([of_counts(each) for each in counts]), of_counts(total)
    draws = (drawn * np.array([_slopes(of_counts, each) for each in counts])).sum(axis=-1)
    apart = draws - (drawn + others) @ _slopes(of_counts, total)
    own = estimate(value, draws.std(axis=0))
    return _columns(own, overall, estimate(value - overall, apart.std(axis=0)))


def _columns(own: dict[str, Any], overall: float, difference: dict[str, Any]) -> dict[str, Any]:
    return {part: own[part] for part in ("value", "low", "high")} | {
        "overall": overall,
        "difference": difference["value"],
        "difference_low": difference["low"],
        "difference_high": difference["high"],
    }


def _on_counts(
    name: str, metric: Callable[..., float], *, weighted: bool
) -> Callable[[np.ndarray], float]:
    """Turn a function of labels into one of counts: four weighted rows stand for all rows."""
    takes_weights = "sample_weight" in inspect.signature(metric).parameters
    if weighted and not takes_weights:
        raise TypeError(f"The metric {name!r} has no sample_weight parameter. Add one.")

    def of_counts(counts: np.ndarray) -> float:
        if not counts.any():
            return np.nan
        if takes_weights:
            cells = np.flatnonzero(counts)
            return float(metric(cells // 2, cells % 2, sample_weight=counts[cells]))
        cells = np.repeat(np.arange(4), counts.astype(int))
        return float(metric(cells // 2, cells % 2))

    return of_counts


def _slopes(of_counts: Callable[[np.ndarray], float], counts: np.ndarray) -> np.ndarray:
    """Estimate a metric's change for each further row in each cell (the delta method)."""
    step = counts.sum() / 1000
    step = np.ceil(step) if (counts == counts.round()).all() else step
    start = of_counts(counts + step)
    return divide([of_counts(counts + step + step * e) - start for e in np.eye(4)], step)
