"""What a model saw at fit: its columns, their dtypes, ranges and levels."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard._tables.casting import as_levels, cast_column
from cfguard._tables.dummies import Group, find_dummies
from cfguard._tables.frames import Container, as_frame, container_of
from cfguard._tables.plain_state import PlainState
from cfguard._tables.polars_frames import PolarsType, polars_type, to_polars
from cfguard._values import as_floats, holds_numbers
from cfguard._wording import shorten

MAX_LEVELS = 1000
_CATEGORIES = {"string", "boolean", "categorical", "mixed-integer", "empty"}


@dataclass(frozen=True)
class Column(PlainState):
    """One training column. Advice never changes one of kind "other", such as a date."""

    name: Hashable
    dtype: Any = None  # None where it is unknown, which leaves values as they come
    kind: Literal["number", "category", "other"] = "other"
    low: float = np.nan
    high: float = np.nan
    mean: float = np.nan
    whole: bool = False
    # None beyond MAX_LEVELS distinct values, so that names and IDs are not kept in the model.
    levels: tuple[Any, ...] | None = None
    polars_type: PolarsType = ()

    @classmethod
    def outline(cls, name: Hashable, values: pd.Series) -> "Column":
        """Note the dtype and the kind only."""
        if holds_numbers(values):
            return cls(name, values.dtype, "number")
        held = types.infer_dtype(values, skipna=True)
        levels = (False, True) if held == "boolean" else None
        return cls(
            name, values.dtype, "category" if held in _CATEGORIES else "other", levels=levels
        )

    @classmethod
    def learn(cls, name: Hashable, values: pd.Series) -> "Column":
        column = cls.outline(name, values)
        if column.kind == "number":
            numbers = as_floats(values)
            finite = numbers[np.isfinite(numbers)]
            if not len(finite):
                return replace(column, levels=())
            distinct = pd.unique(finite[: 2 * MAX_LEVELS])  # most amounts need no full pass
            if len(distinct) <= MAX_LEVELS:
                distinct = pd.unique(finite)
            return replace(
                column,
                low=float(finite.min()),
                high=float(finite.max()),
                mean=float(finite.mean()),
                whole=bool((finite == np.round(finite)).all()),
                levels=tuple(np.sort(distinct).tolist()) if len(distinct) <= MAX_LEVELS else None,
            )
        if column.kind == "category":
            seen = pd.Series(values.unique()).dropna()
            levels = tuple(sorted(seen.tolist(), key=str)) if len(seen) <= MAX_LEVELS else None
            is_flag = types.infer_dtype(values, skipna=True) == "boolean"
            mean = float(np.nanmean(as_floats(values))) if is_flag else np.nan
            return replace(column, mean=mean, levels=levels)
        return column

    @property
    def is_flag(self) -> bool:
        """Whether it holds only 0 and 1, or False and True."""
        return not np.isnan(self.mean) and self.levels is not None and set(self.levels) <= {0, 1}

    def takes(self, dtype: Any) -> bool:
        """Whether values of this dtype need no cast. Objects may be codes of the wrong type."""
        if self.dtype is None:
            return True
        may_differ = self.kind == "category" and self.levels and types.is_object_dtype(dtype)
        return not may_differ and _same_dtype(dtype, self.dtype)

    def cast(self, values: pd.Series) -> pd.Series:
        if self.kind == "category":
            levels = getattr(self.dtype, "categories", self.levels)
            if levels is None and types.is_numeric_dtype(values):  # too many texts to keep
                values = as_levels(values, ())
            elif levels is not None and len(levels):
                values = as_levels(values, levels)
        return cast_column(values, self.dtype, numeric=self.kind == "number")


@dataclass(frozen=True)
class Schema:
    """The columns seen at fit, in their order, and the container that they came in."""

    columns: Mapping[Hashable, Column]
    container: Container
    index_names: tuple[Hashable, ...] = ()  # of the named levels of a pandas index
    dummies: tuple[Group, ...] = ()  # columns that encode one category, as far as the rows show

    @classmethod
    def learn(
        cls, X: Any, describe: Callable[[Hashable, pd.Series], Column] = Column.learn
    ) -> "Schema":
        frame, container = as_frame(X), container_of(X)
        columns = {name: describe(name, values) for name, values in frame.items()}
        if container == "polars":
            columns = {n: replace(c, polars_type=polars_type(X[n])) for n, c in columns.items()}
        return cls(columns, container, tuple(n for n in frame.index.names if n is not None))

    def only(self, names: Iterable[Hashable]) -> "Schema":
        """Keep these columns, in this order."""
        columns = {name: self.columns[name] for name in names}
        groups = (tuple(name for name in group if name in columns) for group in self.dummies)
        return replace(self, columns=columns, dummies=tuple(g for g in groups if len(g) > 1))

    def select(self, X: Any) -> pd.DataFrame:
        """Return the fit-time columns of X in fit-time order, with X's own index and dtypes."""
        frame, names = as_frame(X), list(self.columns)
        if frame.columns.tolist() == names:
            return frame
        if self.container == "numpy" or has_no_names(frame, names):
            if frame.shape[1] != len(names):
                raise ValueError(
                    f"X has {frame.shape[1]} columns, but the model was fitted on {len(names)}."
                )
            return frame.set_axis(names, axis=1)
        if missing := [name for name in names if name not in frame.columns]:
            raise ValueError(
                f"X lacks the column {shorten(missing)}, which the model was fitted on. "
                "Add it, or restore its name."
            )
        return frame[names]

    def conform(self, X: Any) -> pd.DataFrame:
        """Return X's fit-time columns in fit-time order and dtypes."""
        frame = self.select(X)
        recast = {
            name: column.cast(frame[name])
            for (name, column), dtype in zip(self.columns.items(), frame.dtypes, strict=True)
            if not column.takes(dtype)
        }
        if recast:
            frame = frame.copy(deep=False)
            for name, values in recast.items():
                frame[name] = values
        return frame

    def present(self, X: Any) -> Any:
        """Return a copy of X with the columns, order, dtypes and container that fit saw.

        It is a copy because some preprocessing writes into the table that it is given.
        """
        if self.container == container_of(X) == "polars" and self._has_polars_types(X):
            return X.select(list(self.columns))  # pandas would blur NaN and null
        frame = self.conform(X)
        if self.container == "polars":
            return to_polars(frame, {name: c.polars_type for name, c in self.columns.items()})
        return frame.copy() if self.container == "pandas" else frame.to_numpy(copy=True)

    def _has_polars_types(self, X: Any) -> bool:
        return all(
            name in X.columns
            and column.polars_type
            and column.polars_type[:1] == polars_type(X[name])[:1]
            for name, column in self.columns.items()
        )


def has_no_names(frame: pd.DataFrame, expected: Collection[Hashable]) -> bool:
    """Whether columns are merely numbered, as an array's are, and so go by position."""
    numbers = list(range(frame.shape[1]))
    return frame.columns.tolist() == numbers and set(expected) != set(numbers)


def _same_dtype(first: Any, second: Any) -> bool:
    if first is second:
        return True
    # Unordered categorical dtypes compare equal in any order, but models read their codes.
    if isinstance(first, pd.CategoricalDtype) and first == second:
        return bool(first.categories.equals(second.categories))
    return bool(first == second)


def schema_of(X: Any) -> Schema | None:
    """Learn the schema of a table. Sparse matrices and lists of texts have none."""
    try:
        schema = Schema.learn(X)
    except (TypeError, ValueError):
        return None
    flags = [name for name, column in schema.columns.items() if column.is_flag]
    return replace(schema, dummies=find_dummies(as_frame(X), flags)) if flags else schema
