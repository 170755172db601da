"""Rows as one array per column, for the hot loops where a DataFrame costs too much."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

# One array per column. A DataFrame costs too much to take apart and rebuild at every step.
Columns = Mapping[Hashable, Any]


def columns_of(frame: pd.DataFrame) -> dict[Hashable, Any]:
    return {name: array_of(values) for name, values in frame.items()}


def frame_of(columns: Columns, index: pd.Index | None = None) -> pd.DataFrame:
    # pandas would infer another dtype for a bare array of objects.
    kept = {
        name: pd.Series(values, index, dtype=object) if values.dtype == object else values
        for name, values in columns.items()
    }
    return pd.DataFrame(kept, index=index, copy=False)


def array_of(values: pd.Series) -> Any:
    return values.values if isinstance(values.dtype, np.dtype) else values.array
