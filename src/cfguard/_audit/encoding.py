"""Any column as levels or numbers, for the models that the audit fits itself."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard._tables.encoding import Encoding
from cfguard._values import as_floats, holds_numbers

# The share of an amount's values, at each end, that count as outliers.
OUTLYING = 0.005


def numbers_of(values: pd.Series) -> np.ndarray | None:
    """Return a column of amounts or times as floats, NaN where missing; None for categories."""
    return _as_amounts(values) if values.dtype.kind in "mM" or holds_numbers(values) else None


def _as_amounts(values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, tz=values.dt.tz)
    numbers = as_floats(values.dt.total_seconds() if values.dtype.kind == "m" else values)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def rounded(value: Any) -> str:
    """Write an amount to three digits, or a time to the day, so that it is nobody's own value."""
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return str(value.floor("D")).removesuffix(" 00:00:00")
    return f"{float(f'{value:.3g}'):,.10g}"


def level_codes(values: pd.Series) -> np.ndarray:
    """Number a column's distinct values, the most common first, missing included."""
    hashable = values.astype(str) if types.is_object_dtype(values) else values
    codes, _ = pd.factorize(hashable, use_na_sentinel=False)
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]


def binned(values: pd.Series, n_bins: int) -> np.ndarray:
    """Code a column by level or, if it is an amount with many values, by quantile."""
    numbers = numbers_of(values)
    if numbers is None:
        return level_codes(values)
    known = numbers[~np.isnan(numbers)]
    edges = np.unique(known)
    if len(edges) > 4 * n_bins:
        edges = np.unique(np.quantile(known, np.linspace(0, 1, n_bins + 1)[:-1], method="lower"))
        # A common value, such as a gain of zero, gets a bin of its own.
        common = edges[[(known == edge).mean() > 1 / n_bins for edge in edges]]
        edges = np.union1d(edges, np.nextafter(common, np.inf))
    return np.where(np.isnan(numbers), 0, np.searchsorted(edges, numbers, side="right"))


@dataclass(frozen=True, eq=False)
class _Block:
    encoding: Encoding
    marks_missing: bool
    # For an amount: the range that outliers are drawn in to, and where its line may bend.
    limits: tuple[float, float] | None
    knots: np.ndarray

    @classmethod
    def learn(cls, values: pd.Series, n_terms: int, curves: bool) -> "_Block":
        numbers = numbers_of(values)
        if numbers is None or np.isnan(numbers).all():
            encoding = Encoding.learn(_as_text(values), False, n_terms)
            return cls(encoding, bool(values.hasnans), None, np.empty(0))
        low, high = np.nanquantile(numbers, [OUTLYING, 1 - OUTLYING])
        limits = (low, high) if low < high else (-np.inf, np.inf)
        known = pd.Series(numbers.clip(*limits))
        encoding = Encoding.learn(known, True)
        quantiles = np.linspace(0, 1, min(n_terms, 8))[1:-1] if curves else np.empty(0)
        knots = np.unique(np.quantile(encoding(known), quantiles))
        return cls(encoding, bool(known.hasnans), limits, knots)

    def __call__(self, values: pd.Series) -> np.ndarray:
        if self.limits is None:
            known = _as_text(values)
        else:
            known = pd.Series(_as_amounts(values).clip(*self.limits))
        encoded = self.encoding(known)
        hinges = [np.maximum(encoded - knot, 0) for knot in self.knots]
        return np.column_stack([encoded, *[known.isna()] * self.marks_missing, *hinges])


@dataclass(frozen=True, eq=False)
class Design:
    """Each column as a block of numbers: its `Encoding`, and a mark if any value was missing."""

    by_column: dict[Hashable, _Block]

    @classmethod
    def learn(cls, frame: pd.DataFrame, most_terms: int, *, curves: bool = False) -> "Design":
        """With `curves`, amounts also get hinges, so that a linear model can follow a bend."""
        n_terms = max(2, min(50, most_terms // max(frame.shape[1], 1)))
        return cls({name: _Block.learn(values, n_terms, curves) for name, values in frame.items()})

    def blocks(self, frame: pd.DataFrame) -> dict[Hashable, np.ndarray]:
        return {name: block(frame[name]) for name, block in self.by_column.items()}

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        return np.hstack(list(self.blocks(frame).values()))


def _as_text(values: pd.Series) -> pd.Series:
    return values.astype(str).where(values.notna())
