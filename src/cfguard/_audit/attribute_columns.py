"""Which inputs of the model hold a sensitive attribute: under any name, coded, or as dummies."""

from collections.abc import Hashable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from cfguard._tables.groups import FEWEST_SHOWN, MAX_CODES, MISSING, Groups
from cfguard._values import as_floats, holds_numbers, same_values

# The share of a column's variation that the attribute may leave open, as where a few records were
# corrected in one place only. It is one less Goodman and Kruskal's lambda.
MISMATCH = 0.03
# Any column is constant within a group of one, so small groups count only while they hold this few.
SMALL_GROUPS_SHARE = 0.05
# So many rows rule out nearly every column, which saves reading the rest.
_FIRST_ROWS = 200


def columns_by_attribute(
    columns: Mapping[str, pd.Series], frame: pd.DataFrame, *, named: bool
) -> dict[str, Hashable]:
    """Find the column that holds each attribute: by name or else by value."""
    found: dict[str, Hashable] = {}
    for name, values in columns.items():
        if named and isinstance(values.name, str) and values.name in frame:
            found[name] = values.name
        elif matches := [column for column in frame if _is_copy(values, frame[column])]:
            found[name] = matches[0]
    return found


def _is_copy(values: pd.Series, column: pd.Series) -> bool:
    """Whether they hold the same values or, as after scaling, amounts in the same order."""

    def agree(rows: slice) -> bool:
        one, other = values.iloc[rows], column.iloc[rows]
        # Codes in another spelling are left to `holding`, since a model may be handed this column.
        if holds_numbers(one) and holds_numbers(other) and one.nunique() > MAX_CODES:
            one, other = (pd.Series(as_floats(each)).rank() for each in (one, other))
        return bool(same_values(one, other).all())

    return agree(slice(_FIRST_ROWS)) and agree(slice(None))


def holding(groups: Groups, X: pd.DataFrame, own: Mapping[str, Hashable]) -> list[Hashable]:
    """Return an attribute's own columns, and all that follow from it, such as its dummies."""
    named = [own[name] for name in groups.columns if name in own]
    if groups.memberships:
        return named
    is_small = groups.sizes[groups.codes] < FEWEST_SHOWN
    counted = ~is_small | (is_small.mean() <= SMALL_GROUPS_SHARE)
    is_missing = np.array([label == MISSING for label in groups.labels])[groups.codes]
    # A column may have a dummy for the missing values, or know what they are.
    samples = [counted, counted & ~is_missing] if is_missing.any() else [counted]

    def follows(values: pd.Series, rows: np.ndarray) -> bool:
        """Whether the column varies, and next to none of that is within the groups."""
        first = rows[:_FIRST_ROWS]
        with suppress(TypeError):  # values that can't be hashed
            if _mismatches(values.take(first), groups.codes[first]) <= 3 * MISMATCH * _FIRST_ROWS:
                varying = _mismatches(values.take(rows), np.zeros(len(rows), dtype=int))
                left = _mismatches(values.take(rows), groups.codes[rows])
                return varying > 0 and left <= MISMATCH * varying
        return False

    positions = list(map(np.flatnonzero, samples))
    others = ((name, values) for name, values in X.items() if name not in named)
    return named + [n for n, values in others if any(follows(values, rows) for rows in positions)]


def _mismatches(values: pd.Series, codes: np.ndarray) -> int:
    """Count the values that differ from the most common one of their group."""
    levels = pd.factorize(values, use_na_sentinel=False)[0]
    pairs, counts = np.unique(codes.astype(np.int64) * len(levels) + levels, return_counts=True)
    most = np.zeros(codes.max(initial=0) + 1, dtype=int)
    np.maximum.at(most, pairs // max(len(levels), 1), counts)
    return len(levels) - int(most.sum())
