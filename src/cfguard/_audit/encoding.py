"""Any column as levels or numbers, for the models that the audit fits itself."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard._audit.context import AuditContext, largest
from cfguard._tables.encoding import Encoding
from cfguard._tables.groups import SMALL_GROUP, Groups
from cfguard._values import as_floats, holds_numbers

MOST_ROWS_MODELED = 20_000
MOST_CELLS_MODELED = 10_000_000


def modeled_rows(context: AuditContext) -> np.ndarray:
    return context.sample(min(MOST_ROWS_MODELED, MOST_CELLS_MODELED // context.X.shape[1]))


def modeled_groups(groups: Groups, rows: np.ndarray) -> list[int]:
    """Return the codes of the largest groups that have enough of the rows, and leave enough."""
    sizes = np.bincount(groups.codes[rows], minlength=len(groups.labels))
    return [c for c in largest(groups) if min(sizes[c], len(rows) - sizes[c]) >= SMALL_GROUP]


def numbers_of(values: pd.Series) -> np.ndarray | None:
    """Return a column of amounts or times as floats, NaN where missing; None for categories."""
    if values.dtype.kind in "mM":
        return as_floats((values - values.min()).dt.total_seconds())
    if not holds_numbers(values):
        return None
    numbers = as_floats(values)
    return np.where(np.isfinite(numbers), numbers, np.nan)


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


def design(
    frame: pd.DataFrame, most_terms: int, *, curves: bool = False
) -> dict[Hashable, np.ndarray]:
    """Encode each column as a block: its `Encoding`, and an indicator if any value is missing.

    With `curves`, amounts also get hinges, so that a linear model can follow a bend.
    """
    terms = max(2, min(50, most_terms // max(frame.shape[1], 1)))
    blocks = {}
    for name, values in frame.items():
        numbers = numbers_of(values)
        known = values.astype(str).where(values.notna()) if numbers is None else pd.Series(numbers)
        is_amount = numbers is not None and bool(known.notna().any())
        encoded = Encoding.learn(known, is_amount, terms)(known)
        parts = [encoded, known.isna().to_numpy()] if known.hasnans else [encoded]
        if curves and is_amount:
            knots = np.quantile(encoded, np.linspace(0, 1, min(terms, 8))[1:-1])
            parts += [np.maximum(encoded - knot, 0) for knot in np.unique(knots)]
        blocks[name] = np.column_stack(parts)
    return blocks
