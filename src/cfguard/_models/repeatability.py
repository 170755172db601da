"""Refusing a model whose decision doesn't follow from a row's values, since no advice can hold."""

from typing import Any

import numpy as np
import pandas as pd

from cfguard._models.model import Model

_MOST_ROWS = 256


def require_deciding_by_columns(model: Model, rows: pd.DataFrame, favorable_label: Any) -> None:
    """Refuse a model that needs more than the columns: other arguments, or the index."""
    model.require_arguments((), "Advice")
    rows = rows.head(_MOST_ROWS)
    if not model.score_methods or rows.index.equals(pd.RangeIndex(len(rows))):
        return
    own, renumbered = (
        model.scores(r, favorable_label) for r in (rows, rows.reset_index(drop=True))
    )
    if not np.allclose(own, renumbered, equal_nan=True):
        raise _unrepeatable(model)


def require_repeatable(model: Model, rows: pd.DataFrame) -> None:
    """Refuse a model whose answer for the same values changes between calls."""
    if not len(rows):
        return
    rows = rows.iloc[np.arange(max(len(rows), _MOST_ROWS)) % len(rows)]
    # In another order, since a seeded model repeats its draws, position by position.
    first, second = (model.predict(r.reset_index(drop=True)) for r in (rows, rows.iloc[::-1]))
    if (first != second[::-1]).any():
        raise _unrepeatable(model)


def _unrepeatable(model: Model) -> ValueError:
    return ValueError(
        f"{type(model.estimator).__name__} predicts at random, or reads the index of X: the same "
        "values got different answers in two calls, so no advice can be relied on. Wrap a "
        "deterministic model, and give it all that it reads as columns."
    )
