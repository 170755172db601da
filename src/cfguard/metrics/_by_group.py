"""Metrics by group, with intervals that come from confusion counts instead of rows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cfguard._tables.frames import per_row
from cfguard._tables.groups import Bands, Groups, read_groups
from cfguard._tables.labels import favorable_index, read_labels
from cfguard._wording import shorten
from cfguard.metrics import fairness

SMALL_GROUP = 30
DEFAULT_METRICS = (
    "selection_rate",
    "true_positive_rate",
    "false_positive_rate",
    "accuracy",
    "precision",
)

Metric = str | Callable[..., float]
Metrics = Metric | Sequence[Metric] | Mapping[str, Metric]


def group_metrics(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    favorable_label: Any,
    metrics: Metrics = DEFAULT_METRICS,
    sample_weight: Any = None,
    bands: Bands | None = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Measure decisions by group and against the whole, with 95% intervals.

    Parameters
    ----------
    y_true, y_pred : one label per row
    sensitive_features : one value per row, or a table or dict of them
        Several attributes give their intersections.
    favorable_label : label
        The outcome that counts as positive.
    metrics : name, function, or a list or dict of them
        A function takes `y_true` and `y_pred` as 1 (favorable) and 0, as fairlearn's and
        scikit-learn's do.
    sample_weight : one weight per row
    bands : dict of attribute to edges
    random_state : int

    Returns
    -------
    DataFrame
        Indexed by metric and group. `value` lies between `low` and `high`, and `difference`, which
        is `value` less `overall`, between `difference_low` and `difference_high`. `n` counts the
        rows that the value rests on, and `status` is "ok", "small" or "undefined".

    Examples
    --------
    >>> table = group_metrics(
    ...     [1, 0, 1, 1], [1, 0, 0, 1], sensitive_features=list("aabb"), favorable_label=1
    ... )
    >>> table.loc["true_positive_rate", "value"].to_dict()
    {'a': 1.0, 'b': 0.5}
    """
    if isinstance(sensitive_features, str):
        raise TypeError(
            "There is no X to take a column from. Pass its values, as in "
            f"sensitive_features=X[{sensitive_features!r}]."
        )
    given = (y_true, y_pred, sensitive_features)
    indexes = (each.index for each in given if isinstance(each, pd.Series | pd.DataFrame))
    index = next((each for each in indexes if len(each) == len(y_true)), pd.RangeIndex(len(y_true)))
    truth, decided = read_labels(y_true, index, "y_true"), read_labels(y_pred, index, "y_pred")
    seen = [each.drop_duplicates().tolist() for each in (truth, decided)]
    _require_alike(*seen)
    favorable_index(dict.fromkeys(seen[0] + seen[1]), favorable_label)
    groups = read_groups(sensitive_features, pd.DataFrame(index=index), bands)
    actual, accepted = ((labels == favorable_label).to_numpy(bool) for labels in (truth, decided))
    weights = read_row_weights(sample_weight, index)
    rng = np.random.default_rng(random_state)
    table = measure_groups(groups, actual, accepted, weights, read_metrics(metrics), rng)
    return table.drop(columns="z").set_index(["metric", "group"])


def _require_alike(actual: list[Any], decided: list[Any]) -> None:
    """Refuse scores, and labels in two codings. Either would count as unfavorable."""
    if any(isinstance(v, float) and not v.is_integer() for v in set(decided) - set(actual)):
        raise ValueError(
            f"y_pred holds scores such as {shorten(decided, 2)}, not class labels. Pass the result "
            "of predict, not of predict_proba."
        )
    of_two_types = len({any(isinstance(v, str) for v in each) for each in (actual, decided)}) > 1
    if of_two_types or (len(actual) == len(decided) == 2 and set(actual) != set(decided)):
        raise ValueError(
            f"y_true holds {shorten(actual)}, but y_pred holds {shorten(decided)}. Give both the "
            "same labels."
        )


def read_row_weights(sample_weight: Any, index: pd.Index) -> np.ndarray | None:
    if sample_weight is None:
        return None
    return fairness.read_weights(per_row(sample_weight, index, "sample_weight"), len(index))


def read_metrics(metrics: Metrics) -> dict[str, Metric]:
    """Return each metric under the name to show, as a known rate's name or as a function."""
    listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
    named = listed.items() if isinstance(listed, Mapping) else [(None, each) for each in listed]
    found: dict[str, Metric] = {}
    for name, metric in named:
        if isinstance(metric, str):
            rates = fairness.rates_of(metric)
            found |= {(name if name and len(rates) == 1 else rate): rate for rate in rates}
            continue
        if not callable(metric):
            raise TypeError(f"metrics holds {metric!r}. Pass a name or a function(y_true, y_pred).")
        own_name = getattr(getattr(metric, "func", metric), "__name__", "metric")
        if name is None and callable(found.get(own_name)):
            raise ValueError(f"Two metrics are named {own_name!r}. Pass a dict to name them.")
        # fairlearn reports an undefined rate as 0, so its rates are computed here instead.
        from_fairlearn = getattr(metric, "__module__", "").startswith("fairlearn")
        known = from_fairlearn and own_name in fairness.RATES
        found[name or own_name] = own_name if known else metric
    if not found:
        raise ValueError(f"metrics is empty. Choose from {list(fairness.RATES)}.")
    return found


def measure_groups(
    groups: Groups,
    actual: np.ndarray,
    accepted: np.ndarray,
    weights: np.ndarray | None,
    metrics: Mapping[str, Metric],
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return a row for each metric and group. `z` is its difference over its standard error."""
    count = partial(fairness.confusion_counts, groups, actual, accepted)
    counts, rows = count(weights), count(None if weights is None else weights > 0)
    squares = counts if weights is None else count(weights**2)
    total, n_draws = counts.sum(axis=0), 2000 if len(counts) <= 100 else 500
    drawn = fairness.resample_counts(counts, n_draws, rng, squares)
    others = (total - counts).clip(0), (squares.sum(axis=0) - squares).clip(0)
    drawn_total = drawn + fairness.resample_counts(others[0], n_draws, rng, others[1])

    tables = []
    overall: Any
    for name, metric in metrics.items():
        if isinstance(metric, str):
            value, overall = fairness.rate(metric, counts), fairness.rate(metric, total)
            draws, overall_draws = fairness.rate(metric, drawn), fairness.rate(metric, drawn_total)
            n = fairness.support(metric, rows)
        else:
            of_counts = _on_counts(name, metric, weighted=weights is not None)
            value, overall = np.array([of_counts(each) for each in counts]), of_counts(total)
            slopes = np.array([_slopes(of_counts, each) for each in counts])
            draws = value + ((drawn - drawn.mean(axis=0)) * slopes).sum(axis=-1)
            moved = drawn_total - drawn_total.mean(axis=0)
            overall_draws, n = overall + moved @ _slopes(of_counts, total), rows.sum(axis=-1)
        low, high = fairness.interval(draws)
        below, above = fairness.interval(draws - overall_draws)
        difference = value - overall
        columns = {
            "metric": name,
            "group": groups.labels,
            "n": n.astype(int),
            "value": value,
            "low": np.minimum(low, value),
            "high": np.maximum(high, value),
            "overall": float(overall),
            "difference": difference,
            "difference_low": np.minimum(below, difference),
            "difference_high": np.maximum(above, difference),
            "status": np.select([np.isnan(value), n < SMALL_GROUP], ["undefined", "small"], "ok"),
            "z": fairness.divide(difference, (draws - overall_draws).std(axis=0)),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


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
    return fairness.divide([of_counts(counts + step + step * e) - start for e in np.eye(4)], step)
