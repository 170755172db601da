"""Metrics by group, without an audit."""

from typing import Any

import numpy as np
import pandas as pd

from cfguard._errors import PersonalValueError
from cfguard._seeds import RandomState, as_seed
from cfguard._stats.by_group import DEFAULT_METRICS, Metrics, measure_groups, read_metrics
from cfguard._tables.groups import Bands, intersect
from cfguard._tables.labels import favorable_index, read_labels
from cfguard._tables.memberships import read_memberships
from cfguard._tables.weights import read_weights
from cfguard._types import Label, PerRow, SensitiveFeatures
from cfguard._wording import shorten


def group_metrics(
    y_true: PerRow,
    y_pred: PerRow,
    *,
    sensitive_features: SensitiveFeatures,
    favorable_label: Label,
    metrics: Metrics = DEFAULT_METRICS,
    sample_weight: PerRow | None = None,
    bands: Bands | None = None,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """Measure decisions by group and against the whole, with 95% intervals.

    Parameters
    ----------
    y_true, y_pred : one label per row
        The true outcomes, and the model's decisions.
    sensitive_features : one value per row, or a table or dict of them
        Several attributes give their intersections. Probabilities of membership count as weights.
    favorable_label : label
        The outcome that counts as positive.
    metrics : name, function, or a list or dict of them
        A function takes `y_true` and `y_pred` as 1 (favorable) and 0, as fairlearn's and
        scikit-learn's do.
    sample_weight : one number per row, optional
        The weight of each row. By default, all count the same.
    bands : dict of column to edges, optional
        Where to cut an amount into groups, as in ``{"age": [30, 50]}``. By default, at its
        quartiles.
    random_state : int, Generator, RandomState or None
        For the intervals of a function.

    Returns
    -------
    DataFrame
        Indexed by metric and group. `value` lies between `low` and `high`, and `difference`, which
        is `value` less `overall`, between `difference_low` and `difference_high`. `n` counts the
        rows that the value rests on, and `status` is "ok", "small" or "undefined".

    Examples
    --------
    >>> from cfguard import group_metrics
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
    groups = intersect(read_memberships(sensitive_features, pd.DataFrame(index=index), bands)[0])
    actual, accepted = ((labels == favorable_label).to_numpy(bool) for labels in (truth, decided))
    weights = read_weights(sample_weight, index)
    rng = np.random.default_rng(as_seed(random_state))
    table = measure_groups(groups, actual, accepted, weights, read_metrics(metrics), rng)
    return table.set_index(["metric", "group"])


def _require_alike(actual: list[Any], decided: list[Any]) -> None:
    """Refuse scores, and labels in two codings. Either would count as unfavorable."""
    if any(isinstance(v, float) and not v.is_integer() for v in set(decided) - set(actual)):
        raise ValueError(
            f"y_pred holds scores such as {shorten(decided, 2)}, not class labels. Pass the result "
            "of predict, not of predict_proba."
        )
    of_two_types = len({any(isinstance(v, str) for v in each) for each in (actual, decided)}) > 1
    if of_two_types or (len(actual) == len(decided) == 2 and set(actual) != set(decided)):
        raise PersonalValueError(
            f"y_true holds {shorten(actual)}, but y_pred holds {shorten(decided)}. Give both the "
            "same labels."
        )
