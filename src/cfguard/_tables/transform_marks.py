"""Telling a fitted transform's output from data in people's own units."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cfguard._tables.frames import as_frame
from cfguard._values import as_floats

# Salesforce ends the names of raw fields with __c, __r and the like.
_STEP_AND_COLUMN = re.compile(r"[^_].*?__(?!(?:c|r|s|pc)$).+")


def transform_marks(X: Any) -> str | None:
    """Say why X looks like the output of a fitted scaler or encoder, or return None.

    Only marks that raw data doesn't bear by chance count: a standard normal sample, a balanced
    column of -1 and 1, or one ratio between 0 and 1 among other amounts raises no alarm.

    Examples
    --------
    >>> transform_marks(pd.DataFrame({"scale__income": [0.3], "scale__age": [1.2]}))
    "its columns have names like 'scale__income', as a ColumnTransformer gives them"
    """
    if sparse.issparse(X):
        return "it is a sparse matrix, as an encoder returns it"
    try:
        frame = as_frame(X)
    except (TypeError, ValueError):
        return None
    if frame.empty:
        return None
    if all(isinstance(name, str) and _STEP_AND_COLUMN.fullmatch(name) for name in frame.columns):
        return (
            f"its columns have names like {frame.columns[0]!r}, as a ColumnTransformer gives them"
        )

    centered, unit_range, fractional = [], [], 0
    for name, dtype in frame.dtypes.items():
        if dtype.kind != "f":
            continue
        values = as_floats(frame[name])
        values = values[np.isfinite(values)]
        if (values == np.round(values)).all():
            continue
        fractional += 1
        noise = 1e-6 if getattr(dtype, "itemsize", 8) < 8 else 1e-10
        low, high = values.min(), values.max()
        if abs(low) < noise and abs(high - 1) < noise:
            unit_range.append(name)
        elif low < 0 < high:
            spread = values.std()
            if abs(values.mean()) < noise * spread:
                if min(abs(spread - 1), abs(values.std(ddof=1) - 1)) < noise:
                    return f"column {name!r} has a mean of exactly 0 and a variance of exactly 1"
                centered.append(name)
            elif _is_robust_scaled(values, noise):
                return f"column {name!r} has a median of exactly 0 and quartiles exactly 1 apart"
    if len(centered) > 1 and 2 * len(centered) > fractional:
        return f"columns such as {centered[0]!r} have a mean of exactly 0"
    if unit_range and _are_min_max_scaled(frame, unit_range):
        return f"columns such as {unit_range[0]!r} run from exactly 0 to exactly 1"
    return None


def _is_robust_scaled(values: np.ndarray, noise: float) -> bool:
    if _are_round(values) or max((values < 0).mean(), (values > 0).mean()) > 0.5:
        return False
    lower, median, upper = np.percentile(values, [25, 50, 75])
    return bool(abs(median) < noise and abs(upper - lower - 1) < noise)


def _are_min_max_scaled(frame: pd.DataFrame, unit_range: list[Any]) -> bool:
    """Shares and scores run from 0 to 1 too, but they are few, or rounded, or often at an end."""
    amounts = sum(
        values.dtype.kind in "iuf" and values.nunique() > 2 for _, values in frame.items()
    )
    if 2 * len(unit_range) <= amounts:
        return False
    columns = [frame[name].dropna().to_numpy(dtype=float) for name in unit_range]
    return any(
        not _are_round(values) and (values == values.max()).sum() <= max(1, 0.005 * len(values))
        for values in columns
    )


def _are_round(values: np.ndarray) -> bool:
    return bool(np.allclose(values, np.round(values, 4), rtol=0, atol=2e-7))
