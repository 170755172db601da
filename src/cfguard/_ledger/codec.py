"""Values as strict JSON, exactly. What JSON lacks is written as an object such as {"date": ...}."""

import json
import math
from collections.abc import Callable, Hashable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard._tables.columns import Columns, Values, array_of, series_of

dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_dtype_named = lru_cache(types.pandas_dtype)  # parsing a name takes longer than decoding one row

_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "datetime": pd.Timestamp,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": pd.Timedelta,
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": bytes.fromhex,
    "tuple": tuple,
    "interval": lambda parts: pd.Interval(*parts),
    "period": lambda parts: pd.Period(*parts),
}


def encode(value: Any) -> Any:
    """Return the value as JSON holds it. Every missing value is null."""
    if isinstance(value, str):
        return value
    if types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, datetime | np.datetime64):
        return {"datetime": pd.Timestamp(value).isoformat()}
    if isinstance(value, timedelta | np.timedelta64):
        return {"timedelta": pd.Timedelta(value).isoformat()}
    match value.item() if isinstance(value, np.generic) else value:
        case float(number):
            return number if math.isfinite(number) else {"float": repr(number)}
        case int(number):
            return number
        case date() | time():
            return {"date" if isinstance(value, date) else "time": value.isoformat()}
        case Decimal() | UUID():
            return {"uuid" if isinstance(value, UUID) else "decimal": str(value)}
        case bytes():
            return {"bytes": value.hex()}
        case tuple():
            return {"tuple": [encode(item) for item in value]}
        case pd.Interval():
            return {"interval": [encode(value.left), encode(value.right), value.closed]}
        case pd.Period():
            return {"period": [str(value), value.freqstr]}
    raise TypeError(f"a ledger can't store a {type(value).__name__}")


def encode_column(column: pd.Series) -> list[Any]:
    return encode_values(array_of(column), column.name)


def encode_values(values: Values, name: Hashable) -> list[Any]:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        encoded = values.tolist()
        for row in np.flatnonzero(~np.isfinite(values)):
            encoded[row] = encode(encoded[row])
        return encoded
    try:
        return [encode(value) for value in series_of(values).to_numpy(object, na_value=None)]
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} can't be recorded: {error}. Convert it to numbers or text."
        ) from None


def encode_rows(columns: Columns) -> list[str]:
    """Return each row as a JSON array."""
    encoded = [encode_values(values, name) for name, values in columns.items()]
    return [dumps(row) for row in zip(*encoded, strict=True)]


def _decode(item: dict[str, Any]) -> Any:
    if len(item) == 1:
        ((tag, content),) = item.items()
        if tag in _READERS:
            return _READERS[tag](content)
    return item


loads = json.JSONDecoder(object_hook=_decode).decode


def decode_rows(rows: Sequence[str], width: int) -> np.ndarray:
    """Read JSON arrays of `width` values as an object matrix, in one call to the parser."""
    values = loads(f"[{','.join([row[1:-1] for row in rows])}]") if width else []
    return np.fromiter(values, dtype=object, count=len(values)).reshape(len(rows), width)


def dtype_name(dtype: Any) -> str:
    """Name a dtype so that `decode_column` can restore it."""
    try:
        types.pandas_dtype(str(dtype))
    except (TypeError, NotImplementedError):
        return "object"
    return str(dtype)


def decode_column(values: np.ndarray, dtype: str) -> Values:
    try:
        target = _dtype_named(dtype)
    except (TypeError, ImportError):  # it was written where pyarrow is installed
        return array_of(series_of(values.copy()).infer_objects())
    if isinstance(target, np.dtype) and target.kind in "biuf":
        return values.astype(target)
    if isinstance(target, np.dtype) and target.kind in "OU":  # pandas 2 has no "str" dtype
        return np.where(pd.isna(values), np.nan, values)
    if isinstance(target, pd.StringDtype):
        return pd.array(values, dtype=target)
    return array_of(series_of(values.copy()).astype(target))
