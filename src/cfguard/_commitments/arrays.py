"""Columns as bare arrays. For one person, building a Series takes longer than judging it."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cfguard._tables.columns import Columns, array_of

# One column: a numpy array of numbers or objects, or else one of pandas' own arrays.
Values: TypeAlias = Any


def values_of(column: pd.Series) -> Values:
    # Times stay in pandas' array, since numpy turns nanoseconds into plain integers.
    return column.array if column.dtype.kind in "mM" else array_of(column)


def arrays_of(frame: pd.DataFrame) -> Columns:
    return {name: values_of(column) for name, column in frame.items()}


def series_of(values: Values, name: Hashable = None) -> pd.Series:
    # Left to itself, pandas would infer another dtype for objects.
    dtype = object if values.dtype == object else None
    return pd.Series(values, dtype=dtype, name=name, copy=False)


def rows_of(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values.take(rows) for name, values in columns.items()}
