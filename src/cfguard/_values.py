"""Single values and columns of them, whichever library's types they come in."""

from collections.abc import Hashable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd


def as_python(value: Any) -> Any:
    """Turn a numpy scalar into Python's own, and any missing value into None."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    return value.item() if isinstance(value, np.generic) else value


def as_floats(values: Any) -> np.ndarray:
    """Return a Series or an array as floats, with NaN for every missing value."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return np.asarray(values, dtype=float)
    return pd.Series(values).to_numpy(dtype=float, na_value=np.nan)


def as_objects(values: Any) -> np.ndarray:
    """Return a Series or an array as Python objects, with None for every missing value."""
    values = getattr(values, "array", values)  # a Series takes five times as long
    listed = np.array(values.astype(object))
    listed[np.asarray(pd.isna(values))] = None
    return listed


def same_values(first: Any, second: Any) -> np.ndarray:
    """Compare two columns by position, whatever their dtypes. Missing equals missing."""
    if all(isinstance(s.dtype, np.dtype) and s.dtype.kind in "biuf" for s in (first, second)):
        left, right = np.asarray(first), np.asarray(second)
        return np.asarray((left == right) | ((left != left) & (right != right)))
    return np.asarray(as_objects(first) == as_objects(second), dtype=bool)


class FrozenDict(Mapping[Hashable, Any]):
    """A read-only dict that, unlike MappingProxyType, can be hashed and pickled."""

    def __init__(self, items: Mapping[Hashable, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Hashable) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


def is_number(value: Any) -> bool:
    """Whether a value is a real number. True and False are not."""
    return isinstance(value, Real) and not isinstance(value, bool | np.bool_)


def holds_numbers(values: pd.Series) -> bool:
    """Whether a column holds numbers, in any dtype. Booleans and categorical dtypes don't."""
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    return inferred in ("integer", "floating", "mixed-integer-float", "decimal")
