"""Users' tables and per-row values, read into pandas and handed back in their own container."""

from collections.abc import Hashable, Iterable
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

Container = Literal["pandas", "polars", "numpy"]


def container_of(X: Any) -> Container:
    if isinstance(X, pd.DataFrame):
        return "pandas"
    return "polars" if nw.dependencies.is_polars_dataframe(X) else "numpy"


def as_frame(X: Any) -> pd.DataFrame:
    """Read a table as a pandas frame. An array's columns are named 0, 1, 2 and so on."""
    if sparse.issparse(X):
        raise TypeError(
            "X is sparse, but advice and audits are stated in named, dense columns. Pass the raw "
            "table and move the encoder into the Pipeline, or pass X.toarray()."
        )
    container = container_of(X)
    if container == "polars":
        return nw.from_native(X, eager_only=True).to_pandas()
    if container == "pandas":
        if not X.columns.is_unique:
            repeated = X.columns[X.columns.duplicated()][0]
            raise ValueError(f"X has more than one column named {repeated!r}. Rename or drop one.")
        return X
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table with one row per person, but its shape is {array.shape}. "
            "For one person, pass a one-row table such as X.iloc[[0]] or X[:1]."
        )
    return pd.DataFrame(array).infer_objects()


def to_container(frame: pd.DataFrame, container: Container) -> Any:
    if container == "polars":
        import polars

        # Arrow can't hold Decimals and the floats that advice puts among them in one column.
        decimals = [name for name, values in frame.items() if _has_decimals(values)]
        return polars.from_pandas(frame.astype(dict.fromkeys(decimals, float)))
    return frame if container == "pandas" else frame.to_numpy()


def _has_decimals(values: pd.Series) -> bool:
    return values.dtype == object and any(isinstance(value, Decimal) for value in values)


def take_rows(values: Any, rows: np.ndarray) -> Any:
    """Pick rows of a table or a vector by position, in its own container."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.iloc[rows]
    return [values[row] for row in rows] if isinstance(values, list | tuple) else values[rows]


def per_row(values: Any, index: pd.Index, name: str) -> pd.Series:
    """Read one value for each row of a table, by position, as a Series on the table's index."""
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must hold one value per row of X, not {values!r}. Pass a list.")
    if len(values) != len(index):
        raise ValueError(f"{name} has {len(values)} values, but X has {len(index)} rows.")
    if isinstance(values, pd.Series):
        if not values.index.equals(index) and values.index.isin(index).all():
            raise ValueError(
                f"{name} has the index labels of X in another order, so it is unclear which value "
                f"belongs to which row. Pass {name}.loc[X.index], or an array to go by position."
            )
        return values.set_axis(index)
    if isinstance(values, pd.DataFrame | dict | set) or getattr(values, "ndim", 1) != 1:
        raise TypeError(f"{name} must be a list, an array or a Series of one value per row of X.")
    return pd.Series(values.to_list() if hasattr(values, "to_list") else values, index=index)


def require_columns(names: Iterable[Hashable], known: Iterable[Hashable], where: str) -> None:
    """Raise if `where` names a column that doesn't exist, and suggest the nearest one."""
    known = dict.fromkeys(known)
    for name in names:
        if name not in known:
            close = get_close_matches(str(name), [c for c in known if isinstance(c, str)], n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {shorten(known)}."
            raise ValueError(f"{where} names the column {name!r}, which X doesn't have. {hint}")


def shorten(values: Iterable[Any], most: int = 8) -> str:
    """List values for a message."""
    listed = [repr(plain(value)) for value in values]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def plain(value: Any) -> Any:
    """Turn a numpy scalar into Python's own, and any kind of gap into None."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    return value.item() if isinstance(value, np.generic) else value


def as_floats(values: Any) -> np.ndarray:
    """Return a Series or an array as floats, with NaN for every kind of gap."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return np.asarray(values, dtype=float)
    return pd.Series(values).to_numpy(dtype=float, na_value=np.nan)


def as_objects(values: Any) -> np.ndarray:
    """Return a Series or an array as Python objects, with None for every kind of gap."""
    listed = np.array(values.astype(object))
    listed[np.asarray(pd.isna(values))] = None
    return listed


def same_values(first: Any, second: Any) -> np.ndarray:
    """Compare two columns by position, whatever their dtypes. A gap equals a gap."""
    if all(isinstance(s.dtype, np.dtype) and s.dtype.kind in "biuf" for s in (first, second)):
        left, right = np.asarray(first), np.asarray(second)
        return np.asarray((left == right) | ((left != left) & (right != right)))
    return np.asarray(as_objects(first) == as_objects(second), dtype=bool)
