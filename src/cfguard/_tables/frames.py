"""Users' tables and per-row values, read into pandas and handed back in their own container."""

import sys
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from cfguard._tables.polars_frames import from_polars, to_polars
from cfguard._wording import did_you_mean, shorten

Container = Literal["pandas", "polars", "numpy"]


def container_of(X: Any) -> Container:
    if isinstance(X, pd.DataFrame):
        return "pandas"
    polars = sys.modules.get("polars")  # whoever holds a polars frame has imported it
    return "polars" if polars and isinstance(X, polars.DataFrame) else "numpy"


def as_frame(X: Any) -> pd.DataFrame:
    """Read a table as a pandas frame. An array's columns are named 0, 1, 2 and so on."""
    if sparse.issparse(X):
        raise TypeError(
            "X is sparse, but advice and audits are stated in named, dense columns. Pass the raw "
            "table and move the encoder into the Pipeline, or pass X.toarray()."
        )
    container = container_of(X)
    if container == "polars":
        return from_polars(X)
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
        return to_polars(frame, {})
    return frame if container == "pandas" else frame.to_numpy()


def copy_of(values: Any) -> Any:
    """Copy tables and vectors, also within lists, for code that may write into them."""
    if isinstance(values, np.ndarray):
        return values.copy(order="K")
    if isinstance(values, pd.DataFrame | pd.Series) or sparse.issparse(values):
        return values.copy()
    if type(values) in (list, tuple):
        return type(values)(map(copy_of, values))
    return values.clone() if container_of(values) == "polars" else values


def is_per_row(values: Any, n_rows: int) -> bool:
    """Whether this is a table or a vector with that many rows."""
    shape = (len(values),) if isinstance(values, list | tuple) else getattr(values, "shape", ())
    return tuple(shape[:1]) == (n_rows,)


def take_rows(values: Any, rows: np.ndarray) -> Any:
    """Pick rows of a table or a vector by position, in its own container."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.iloc[rows]
    if isinstance(values, list | tuple):
        return [values[row] for row in rows]
    return values.tocsr()[rows] if sparse.issparse(values) else values[rows]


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
            hint = did_you_mean(name, known, f"It has {shorten(known)}.")
            raise ValueError(f"{where} names the column {name!r}, which X doesn't have. {hint}")


def is_table(X: Any, width: int | None = None) -> bool:
    """Whether X is a frame, or an array or list of rows: of that width, if one is given."""
    if container_of(X) != "numpy":
        return True
    if isinstance(X, list | tuple):
        X = np.asarray(X[:1], dtype=object)
    return isinstance(X, np.ndarray) and X.ndim == 2 and width in (None, X.shape[1])
