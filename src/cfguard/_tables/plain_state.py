"""Saving without pandas objects, which formats such as skops can't hold."""

from typing import Any

import numpy as np
import pandas as pd

_FRAME, _DTYPE = "pandas frame", "pandas dtype"


class PlainState:
    """Stores its frames and pandas dtypes as arrays, lists and text, and restores them on load."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: _to_plain(value) for name, value in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _from_plain(value) for name, value in state.items()})


def _to_plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        columns = [[name, *_column_to_plain(values)] for name, values in value.items()]
        return {_FRAME: [columns, value.index.name, *_column_to_plain(value.index)]}
    if isinstance(value, pd.CategoricalDtype):
        return {_DTYPE: ["category", value.ordered, *_column_to_plain(value.categories)]}
    if isinstance(value, pd.StringDtype):
        return {_DTYPE: ["string", value.storage, value.na_value is not pd.NA]}
    if isinstance(value, pd.api.extensions.ExtensionDtype | np.dtype):
        # As text, "string[pyarrow]" would come back as pandas' own string dtype.
        is_arrow = isinstance(value, pd.ArrowDtype) and value.name == "string[pyarrow]"
        return {_DTYPE: ["named", "utf8[pyarrow]" if is_arrow else str(value)]}
    return value


def _from_plain(value: Any) -> Any:
    if isinstance(value, dict) and _FRAME in value:
        columns, index_name, *index = value[_FRAME]
        frame = pd.DataFrame({name: _column_from_plain(*column) for name, *column in columns})
        labels = pd.Index(_column_from_plain(*index), name=index_name)
        return frame.set_axis(labels) if columns else pd.DataFrame(index=labels)
    if not (isinstance(value, dict) and _DTYPE in value):
        return value
    kind, first, *rest = value[_DTYPE]
    if kind == "category":
        return pd.CategoricalDtype(pd.Index(_column_from_plain(*rest)), ordered=first)
    if kind == "string":
        return pd.StringDtype(first, np.nan) if rest[0] else pd.StringDtype(first)
    return pd.api.types.pandas_dtype(first)


def _column_to_plain(values: pd.Series | pd.Index) -> list[Any]:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return [_to_plain(dtype), values.to_numpy()]
    # Few values are distinct, and some formats store each Python object apart.
    codes, distinct = pd.factorize(values)
    is_time = dtype.kind == "M"
    return [_to_plain(dtype), codes, [str(v) if is_time else v for v in distinct.tolist()]]


def _column_from_plain(dtype: Any, array: np.ndarray, distinct: Any = None) -> pd.Series:
    if distinct is not None:
        array = np.fromiter([*distinct, None], dtype=object)[array]
    return pd.Series(array, dtype=array.dtype).astype(_from_plain(dtype))
