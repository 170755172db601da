"""What a model saw at fit: its columns, their dtypes, ranges and levels."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard.features.tables import (
    Container,
    as_floats,
    as_frame,
    container_of,
    plain,
    shorten,
    to_container,
)

MAX_LEVELS = 1000
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}
_CATEGORIES = {"string", "boolean", "categorical", "mixed-integer", "empty"}


@dataclass(frozen=True)
class Column:
    """One training column. Advice never changes one of kind "other", such as a date."""

    name: Hashable
    dtype: Any
    kind: Literal["number", "category", "other"]
    low: float = np.nan
    high: float = np.nan
    mean: float = np.nan
    whole: bool = False
    # None beyond MAX_LEVELS distinct values, so that names and IDs are not kept in the model.
    levels: tuple[Any, ...] | None = None

    @classmethod
    def learn(cls, name: Hashable, values: pd.Series) -> "Column":
        inferred = types.infer_dtype(values, skipna=True)
        if inferred in _NUMBERS:
            numbers = as_floats(values)
            finite = numbers[np.isfinite(numbers)]
            if not len(finite):
                return cls(name, values.dtype, "number", levels=())
            whole = inferred == "integer" or bool((finite == np.round(finite)).all())
            distinct = pd.unique(finite[: 2 * MAX_LEVELS])  # most amounts need no full pass
            if len(distinct) <= MAX_LEVELS:
                distinct = pd.unique(finite)
            codes = tuple(np.sort(distinct).tolist()) if len(distinct) <= MAX_LEVELS else None
            low, high, mean = float(finite.min()), float(finite.max()), float(finite.mean())
            return cls(name, values.dtype, "number", low, high, mean, whole, codes)
        if inferred in _CATEGORIES:
            seen = pd.Series(values.unique()).dropna()
            levels = tuple(sorted(seen.tolist(), key=str)) if len(seen) <= MAX_LEVELS else None
            mean = float(np.nanmean(as_floats(values))) if inferred == "boolean" else np.nan
            return cls(name, values.dtype, "category", mean=mean, levels=levels)
        return cls(name, values.dtype, "other")

    @property
    def span(self) -> float:
        """The training range, or 1 where the column had none."""
        return self.high - self.low if self.high > self.low else 1.0


@dataclass(frozen=True)
class Schema:
    """The columns seen at fit, in their order, and the container that they came in."""

    columns: Mapping[Hashable, Column]
    container: Container

    @classmethod
    def learn(cls, X: Any) -> "Schema":
        columns = {name: Column.learn(name, values) for name, values in as_frame(X).items()}
        return cls(columns, container_of(X))

    def select(self, X: Any) -> pd.DataFrame:
        """Return the fit-time columns of X in fit-time order, with X's own index and dtypes."""
        frame, names = as_frame(X), list(self.columns)
        if list(frame.columns) == names:
            return frame
        if "numpy" in (self.container, container_of(X)):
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
            name: cast_column(frame[name], column.dtype, numeric=column.kind == "number")
            for (name, column), dtype in zip(self.columns.items(), frame.dtypes, strict=True)
            if not _same_dtype(dtype, column.dtype)
        }
        if recast:
            frame = frame.copy(deep=False)
            for name, values in recast.items():
                frame[name] = values
        return frame

    def to_model(self, conformed: pd.DataFrame) -> Any:
        """Put a conformed frame into the container that the model was fitted on."""
        # A copy, because some preprocessing writes into the frame that it is given.
        return to_container(conformed.copy(), self.container)


def _same_dtype(first: Any, second: Any) -> bool:
    # Unordered categorical dtypes compare equal in any order, but models read their codes.
    if isinstance(first, pd.CategoricalDtype) and first == second:
        return bool(first.categories.equals(second.categories))
    return bool(first == second)


def cast_column(values: pd.Series, dtype: Any, *, numeric: bool) -> pd.Series:
    """Cast to `dtype`, or to the nearest dtype that loses no value, such as a gap or a level."""
    if isinstance(dtype, pd.CategoricalDtype):
        objects = values.astype(object)
        new = [v for v in objects.dropna().unique() if v not in dtype.categories]
        levels = dtype.categories.append(pd.Index(new)) if new else dtype.categories
        return objects.astype(pd.CategoricalDtype(levels, dtype.ordered))
    if numeric:
        return _cast_numbers(values, dtype)
    if types.is_bool_dtype(dtype):
        odd = values[values.notna() & ~values.astype(object).isin([True, False])]
        if len(odd):
            raise ValueError(
                f"Column {values.name!r} held True and False at fit, but now holds "
                f"{plain(odd.iloc[0])!r}. Convert it to booleans."
            )
        if isinstance(dtype, np.dtype) and values.isna().any():
            return values.astype(float)
    if isinstance(dtype, pd.DatetimeTZDtype) or types.is_datetime64_dtype(dtype):
        # A time without a zone is in UTC.
        values = pd.to_datetime(values, utc=True).dt.tz_convert(getattr(dtype, "tz", None))
    if types.is_object_dtype(dtype):
        return values.astype(object).where(values.notna(), np.nan)
    return values.astype(dtype)


def _cast_numbers(values: pd.Series, dtype: Any) -> pd.Series:
    if not types.is_numeric_dtype(values.dtype):
        parsed = pd.to_numeric(values.astype(object), errors="coerce")
        odd = values[parsed.isna() & values.notna()]
        if len(odd):
            raise ValueError(
                f"Column {values.name!r} held numbers at fit, but now holds "
                f"{plain(odd.iloc[0])!r}. Convert it to numbers, with NaN for a gap."
            )
        values = parsed
    if types.is_integer_dtype(dtype):
        numbers = as_floats(values)
        known = numbers[~np.isnan(numbers)]
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        fits = ((known == np.round(known)) & (known >= limits.min) & (known <= limits.max)).all()
        if not fits or (len(known) < len(numbers) and isinstance(dtype, np.dtype)):
            return pd.Series(numbers, index=values.index, name=values.name)
    return values.astype(dtype)
