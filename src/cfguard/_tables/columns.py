"""Rows as one array per column, for the hot loops where a DataFrame costs too much."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

# One column: a numpy array of numbers or objects, or else one of pandas' own arrays.
Values: TypeAlias = Any
Columns = Mapping[Hashable, Values]


def columns_of(frame: pd.DataFrame) -> dict[Hashable, Any]:
    return {name: array_of(values) for name, values in frame.items()}


def frame_of(columns: Columns, index: pd.Index | None = None) -> pd.DataFrame:
    # pandas would infer another dtype for a bare array of objects.
    kept = {
        name: pd.Series(values, index, dtype=object) if values.dtype == object else values
        for name, values in columns.items()
    }
    return pd.DataFrame(kept, index=index, copy=False)


def array_of(column: pd.Series) -> Values:
    # Times stay in pandas' array, since numpy turns nanoseconds into plain integers.
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM"
    return column.values if is_plain else column.array


def series_of(values: Values, name: Hashable = None) -> pd.Series:
    dtype = object if values.dtype == object else None  # as in `frame_of`
    return pd.Series(values, dtype=dtype, name=name, copy=False)


def rows_of(columns: Columns, rows: np.ndarray) -> dict[Hashable, Values]:
    return {name: values.take(rows) for name, values in columns.items()}
