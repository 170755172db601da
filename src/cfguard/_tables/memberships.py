"""Sensitive attributes that are known only as probabilities, as from BISG."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cfguard._tables.frames import container_of
from cfguard._tables.groups import (
    MAX_CODES,
    MISSING,
    Bands,
    Groups,
    Memberships,
    read_bands,
    sensitive_columns,
    split,
)
from cfguard._values import as_floats, holds_numbers
from cfguard._wording import shorten

# Published probabilities are rounded, so a row may add up to this much more or less than 1.
ROUNDING = 0.03
UNNAMED = "group"


def read_memberships(
    sensitive_features: Any, X: Any, bands: Bands | None = None
) -> tuple[tuple[Groups, ...], dict[str, pd.Series]]:
    """Like `read_attributes`, with probabilities as weights. Also return the columns given.

    These are probabilities: a table under one name, columns that add up to 1 in each row, and any
    other column with many values from 0 to 1 that `bands` doesn't cut.
    """
    columns, tables = columns_and_tables(sensitive_features, X)
    edges = read_bands(bands, columns)
    tabled = {name for names in tables.values() for name in names}
    loose = [n for n, v in columns.items() if n not in {*tabled, *edges} and _are_fractions(v)]
    if len(loose) > 1 and _add_up(_matrix({name: columns[name] for name in loose})).all():
        tables[" / ".join(loose) if UNNAMED in {*columns, *tables} else UNNAMED] = loose
    else:
        tables |= {name: [name] for name in loose if columns[name].nunique() > MAX_CODES}

    table_of = {column: name for name, names in tables.items() for column in names}
    attributes = (
        from_probabilities(name, {column: columns[column] for column in tables[name]})
        if name in tables
        else split(name, columns[name], edges.get(name))
        for name in dict.fromkeys(table_of.get(column, column) for column in columns)
    )
    return tuple(attributes), columns


def columns_and_tables(
    sensitive_features: Any, X: Any
) -> tuple[dict[str, pd.Series], dict[str, list[str]]]:
    """Return every column given, and the names of those that make up each named table."""
    if not isinstance(sensitive_features, Mapping) or not sensitive_features:
        return sensitive_columns(sensitive_features, X), {}
    columns: dict[str, pd.Series] = {}
    tables = {}
    for name, given in sensitive_features.items():
        is_table = container_of(given) != "numpy" or getattr(given, "ndim", 1) == 2
        found = sensitive_columns(given if is_table else {name: given}, X)
        if repeated := found.keys() & columns.keys():
            raise ValueError(f"sensitive_features has {min(repeated)!r} twice. Rename one.")
        columns |= found
        if is_table:
            tables[str(name)] = list(found)
    return columns, tables


def from_probabilities(name: str, columns: Mapping[str, pd.Series]) -> Groups:
    """Make a group of each column. A single column is a group, and all who are not in it."""
    for column, values in columns.items():
        if not holds_numbers(values) or ((values < 0) | (values > 1)).any():
            raise ValueError(
                f"The table for {name!r} must hold each group's probability, from 0 to 1, but its "
                f"column {column!r} holds other values. Divide percentages by 100."
            )
    shares, labels = _matrix(columns), list(columns)
    if len(labels) == 1:
        shares, labels = np.column_stack([shares, 1 - shares]), [*labels, f"not {labels[0]}"]
    if n_wrong := int((~_add_up(shares)).sum()):
        raise ValueError(
            f"The probabilities for {name!r} ({shorten(labels)}) don't add up to 1 in {n_wrong:,} "
            "rows. Add a column for everyone else, or leave a row blank where it is unknown."
        )
    blank = np.isnan(shares).all(axis=1)
    shares = np.column_stack([np.nan_to_num(shares), blank])
    shares /= shares.sum(axis=1, keepdims=True)

    # Seeded by the name, so that the draws are unrelated to any that made the data.
    luck = np.random.default_rng(zlib.crc32(name.encode(errors="replace"))).random(len(shares))
    drawn = (shares.cumsum(axis=1)[:, :-1] <= luck[:, None]).sum(axis=1)
    used, codes = np.unique(drawn, return_inverse=True)
    every_group = np.broadcast_to(np.arange(len(used)), (len(codes), len(used)))
    return Groups(
        name,
        codes,
        tuple([*labels, MISSING][code] for code in used),
        memberships=Memberships(every_group, shares[:, used], tuple(columns)),
    )


def _are_fractions(values: pd.Series) -> bool:
    if not holds_numbers(values):
        return False
    known = as_floats(values.dropna())
    return bool(((known >= 0) & (known <= 1)).all() and (known % 1 > 0).any())


def _matrix(columns: Mapping[str, pd.Series]) -> np.ndarray:
    return np.column_stack([as_floats(values) for values in columns.values()])


def _add_up(shares: np.ndarray) -> np.ndarray:
    return (np.abs(np.nansum(shares, axis=1) - 1) <= ROUNDING) | np.isnan(shares).all(axis=1)
