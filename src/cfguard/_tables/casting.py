"""Bringing a column to another dtype without losing a value."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard._errors import PersonalValueError
from cfguard._tables.columns import columns_of
from cfguard._values import as_floats, as_python, holds_numbers, same_values

_FLOAT_NOISE = 1e-12
# What a missing value becomes in a form, or by `astype(str)`.
_BLANKS = {"", "nan", "None", "<NA>", "NaT"}
_FLAGS = {"true": True, "false": False}


def cast_column(values: pd.Series, dtype: Any, *, numeric: bool) -> pd.Series:
    """Cast to `dtype`, or to the nearest dtype that loses no value, such as NaN or a new level."""
    is_time = isinstance(dtype, pd.DatetimeTZDtype) or types.is_datetime64_dtype(dtype)
    if numeric or is_time or types.is_bool_dtype(dtype):
        values = _without_blanks(values)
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
            raise PersonalValueError(
                f"Column {values.name!r} held True and False at fit, but now holds "
                f"{as_python(odd.iloc[0])!r}. Convert it to booleans."
            )
        if isinstance(dtype, np.dtype) and values.isna().any():
            return values.astype(float)
    if is_time:
        if holds_numbers(values) and values.notna().any():
            raise PersonalValueError(
                f"Column {values.name!r} held times at fit, but now holds the number "
                f"{as_python(values.dropna().iloc[0])!r}, whose unit is unclear. Convert it, as in "
                "pd.to_datetime(values, unit='ms')."
            )
        # A time without a zone is in UTC.
        values = pd.to_datetime(values, utc=True).dt.tz_convert(getattr(dtype, "tz", None))
    if types.is_object_dtype(dtype):
        return values.astype(object).where(values.notna(), np.nan)
    return values.astype(dtype)


def _without_blanks(values: pd.Series, levels: Collection[Any] = ()) -> pd.Series:
    """Read a blank as a missing value, unless it is one of the `levels`."""
    if values.dtype.kind not in "OUT":
        return values
    blank = [
        isinstance(v, str) and v.strip() in _BLANKS and v not in levels for v in values.tolist()
    ]
    return values.astype(object).mask(blank, np.nan) if any(blank) else values


def as_levels(values: pd.Series, levels: Collection[Any]) -> pd.Series:
    """Read the code 3.0 as the level "3" or "03", the text "3" as 3, and "" as missing."""
    known = set(levels)
    strangers = [value for value in values.dropna().unique().tolist() if value not in known]
    if not strangers:
        return values
    values = _without_blanks(values, known)
    listed = pd.Series(list(levels), dtype=object)
    spelled = pd.to_numeric(listed, errors="coerce").to_numpy(float)
    is_text = np.array([isinstance(level, str) for level in levels], dtype=bool)
    read = {}
    twins: list[Any]
    for value in strangers:
        if isinstance(value, str) and value.lower() in _FLAGS and _are_flags(levels):
            twins = [_FLAGS[value.lower()]]
        elif isinstance(value, str) and not is_text.all():
            twins = listed[~is_text & (spelled == pd.to_numeric(value, errors="coerce"))].tolist()
        elif isinstance(value, Real) and not isinstance(value, bool):
            written = [str(value).removesuffix(".0")] if is_text.all() else []
            twins = listed[is_text & (spelled == value)].tolist() or written
        else:
            continue
        if len(twins) > 1:
            raise PersonalValueError(
                f"Column {values.name!r} held text at fit, but now holds the number {value!r}, "
                f"which may be {twins[0]!r} or {twins[1]!r}. Read the column as text."
            )
        if twins:
            read[value] = twins[0]
    if not read:
        return values
    objects = [read.get(value, value) for value in values.tolist()]
    return pd.Series(objects, values.index, dtype=object, name=values.name)


def _are_flags(levels: Collection[Any]) -> bool:
    return len(levels) > 0 and all(isinstance(level, bool | np.bool_) for level in levels)


def _cast_numbers(values: pd.Series, dtype: Any) -> pd.Series:
    if not types.is_numeric_dtype(values.dtype):
        parsed = pd.to_numeric(values.astype(object), errors="coerce")
        odd = values[parsed.isna() & values.notna()]
        if len(odd):
            raise PersonalValueError(
                f"Column {values.name!r} held numbers at fit, but now holds "
                f"{as_python(odd.iloc[0])!r}. Convert it to numbers, with NaN where missing."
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


def overwrite(values: Any, where: np.ndarray, pool: Any, picks: np.ndarray) -> Any:
    """Set `values[where]` to the picks from the pool. The dtype widens only if it must."""
    if isinstance(values, pd.arrays.SparseArray):  # which can't be written to
        dense = overwrite(np.array(values), where, pool, picks)
        return pd.arrays.SparseArray(dense, fill_value=values.fill_value)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        pool = np.asarray(pool, dtype=float)
        with np.errstate(invalid="ignore"):
            if values.dtype.kind != "f" and (pool.astype(values.dtype) != pool).any():
                values = values.astype(float)
    else:
        numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
        cast = cast_column(pd.Series(pool), values.dtype, numeric=numeric)
        if cast.dtype != values.dtype:
            values = columns_of(pd.DataFrame({0: values}).astype(cast.dtype))[0].copy()
        pool = cast.to_numpy() if isinstance(values, np.ndarray) else cast.array
    values[where] = pool.take(picks)
    return values


def cast_like(values: pd.Series, *anchors: pd.Series) -> pd.Series:
    """Bring values to the dtype of `anchors`, and onto an anchor that only rounding keeps them off.

    Nobody must miss a target of 0.51 because their 0.51 came as a float32.
    """
    target = anchors[-1]
    is_exact = target.dtype.kind in "biu"
    if values.dtype == target.dtype and (is_exact or same_values(values, target).all()):
        return values
    held = types.infer_dtype(target, skipna=True)
    numeric = holds_numbers(target)
    single = types.is_float_dtype(values) and getattr(values.dtype, "itemsize", 8) == 4
    if held in ("string", "categorical"):
        values = as_levels(values, target.dropna().unique().tolist())
    elif held == "boolean":
        values = as_levels(values, (False, True))
    # Decimals are left as they come, since parsing would turn them into floats.
    stored = cast_column(values, target.dtype, numeric=numeric and held != "decimal")
    for anchor in anchors:
        if numeric and held != "integer":
            near = _same_numbers(stored, anchor, single)
        elif held in ("date", "datetime") and target.dtype == object:
            near = _instants(stored) == _instants(anchor)
        else:
            break
        if (near & ~same_values(stored, anchor)).any():
            stored = stored.mask(near, anchor)
    return stored


def _same_numbers(values: pd.Series, anchor: pd.Series, single: bool) -> np.ndarray:
    exact = as_floats(anchor)
    with np.errstate(over="ignore"):
        exact = exact.astype(np.float32) if single else exact
    if values.dtype == object:
        values = pd.to_numeric(values, errors="coerce")
    return np.isclose(as_floats(values), exact, rtol=_FLOAT_NOISE, atol=0)


def _instants(values: pd.Series) -> pd.Series:
    return pd.to_datetime(values.astype(str), utc=True, errors="coerce", format="ISO8601")
