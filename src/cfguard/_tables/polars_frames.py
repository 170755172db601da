"""polars frames to pandas and back, column by column, so that dtypes survive without pyarrow."""

from collections.abc import Hashable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from cfguard._values import as_floats, as_objects, holds_numbers

# A polars dtype as plain values: its name and its arguments, such as ("Datetime", "us", "UTC").
# The floats' one argument says whether their missing values are NaN, rather than null.
PolarsType = tuple[Any, ...]


def from_polars(frame: Any) -> pd.DataFrame:
    return pd.DataFrame({values.name: _from_series(values) for values in frame}, copy=False)


def to_polars(frame: pd.DataFrame, types: Mapping[Hashable, PolarsType]) -> Any:
    """Give each column its type in `types`, where that loses no value."""
    import polars as pl

    return pl.DataFrame(
        [_to_series(str(name), values, types.get(name, ())) for name, values in frame.items()]
    )


def polars_type(values: Any) -> PolarsType:
    dtype = values.dtype
    name = dtype.base_type().__name__
    if dtype.is_float():
        return name, bool(values.is_nan().any() and not values.null_count())
    if dtype.is_decimal():
        return name, dtype.precision, dtype.scale
    if name == "Datetime":
        return name, dtype.time_unit, dtype.time_zone
    simple = dtype.is_integer() or name in ("Boolean", "Date", "String", "Time")
    return (name,) if simple else ()


def _from_series(values: Any) -> pd.Series:
    import polars as pl

    dtype = values.dtype
    if isinstance(dtype, pl.Enum):
        codes = values.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, dtype.categories.to_list(), ordered=True))
    if isinstance(dtype, pl.Categorical):
        levels = values.drop_nulls().unique(maintain_order=True).to_list()
        return pd.Series(pd.Categorical(values.to_list(), levels))
    if dtype.is_nested():
        return pd.Series(values.to_list(), dtype=object)
    column = pd.Series(values.cast(pl.Datetime("ms") if dtype == pl.Date else dtype).to_numpy())
    zone = getattr(dtype, "time_zone", None)
    return column.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else column


def _to_series(name: str, values: pd.Series, wanted: PolarsType) -> Any:
    import polars as pl

    kind, *arguments = wanted or ("",)
    if kind == "Decimal":
        # Through text, since a cast would cut the float 0.29 down to 0.28.
        texts = [None if v is None else f"{v:.{arguments[1]}f}" for v in as_objects(values)]
        return pl.Series(name, texts, dtype=pl.String).cast(pl.Decimal(*arguments))
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories.tolist()
        if all(isinstance(level, str) for level in levels):
            coded = pl.Enum(levels) if values.cat.ordered else pl.Categorical
            return pl.Series(name, as_objects(values).tolist(), dtype=coded)
        values = values.astype(object)
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        series = pl.Series(name, values.dt.tz_convert(None).to_numpy())
        series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(str(values.dt.tz))
    elif isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM":
        if values.dtype.kind in "mM" and values.dt.unit == "s":  # which polars lacks
            values = values.dt.as_unit("ms")
        keeps_nan = kind.startswith("Float") and arguments[0]
        series = pl.Series(name, values.to_numpy(copy=True), nan_to_null=not keeps_nan)
    elif _holds_fractions(values):
        series = pl.Series(name, as_floats(values), nan_to_null=True)
    else:
        series = pl.Series(name, as_objects(values).tolist())
    if not kind or kind.startswith("Float"):
        return series
    cast = series.cast(getattr(pl, kind)(*arguments), strict=False)
    loses_values = cast.dtype.is_integer() and cast.ne_missing(series).any()
    return series if loses_values else cast


def _holds_fractions(values: pd.Series) -> bool:
    """Floats or Decimals, or the mix of both that advice makes and polars can't hold."""
    if values.dtype == object and any(isinstance(value, Decimal) for value in values):
        return True
    return holds_numbers(values) and not pd.api.types.is_integer_dtype(values)
