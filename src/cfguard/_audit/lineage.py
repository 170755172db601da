"""Looking inside a model: its preprocessing, and what becomes of each column there."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import level_codes, numbers_of
from cfguard._seeds import seeded
from cfguard._tables.frames import as_frame

MOST_LEVELS_TRACED = 200
MOST_AMOUNTS_TRACED = 16
# A number that no real input is likely to be.
MISSING = -np.pi


@dataclass(frozen=True, eq=False)
class Trace:
    """What the preprocessing makes of one column, seen by varying it alone.

    Row i of `processed` is what `values.iloc[i]` becomes in the classifier's inputs `outputs`.
    """

    values: pd.Series
    outputs: np.ndarray
    processed: np.ndarray


def processed_matrix(context: AuditContext, frame: pd.DataFrame) -> Any:
    """Return the classifier's inputs as dense or sparse floats, only fit to be told apart.

    Text is hashed and NaN becomes `MISSING`, so that equal inputs give equal numbers.
    """
    with seeded(context.predictor.seed):
        data = context.predictor.model.transform(frame[context.predictor.columns])
    if sparse.issparse(data):
        return sparse.csr_array(data)
    table = as_frame(data)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in table.dtypes):
        return np.nan_to_num(table.to_numpy(dtype=float), nan=MISSING, posinf=1e30, neginf=-1e30)
    return np.column_stack([_as_number(values) for _, values in table.items()])


def _as_number(values: pd.Series) -> np.ndarray:
    numbers = numbers_of(values)
    if numbers is None:
        return (pd.util.hash_pandas_object(values.astype(str), index=False) % 2**40).to_numpy(float)
    return np.nan_to_num(numbers, nan=MISSING)


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def traces(context: AuditContext) -> dict[Hashable, Trace]:
    """Trace each column through the preprocessing. This needs no names from the transformers."""
    X, rows = context.X, context.sample(50_000)
    probes = {column: rows[_distinct(X[column].take(rows))] for column in context.predictor.columns}
    # The other columns are held at the values of one row, which has few missing.
    base = rows[X.take(rows[:100]).isna().sum(axis=1).argmin()]
    variants = ((np.full(len(probe), base), {column: probe}) for column, probe in probes.items())
    blocks = context.predictor.on_variants(partial(processed_matrix, context), X, variants)
    found = {}
    for (column, probe), block in zip(probes.items(), blocks, strict=True):
        outputs = np.flatnonzero(dense(block.max(axis=0) - block.min(axis=0)) > 1e-9)
        found[column] = Trace(X[column].take(probe), outputs, dense(block[:, outputs]))
    return found


def _distinct(values: pd.Series) -> np.ndarray:
    """Return positions that hold different values: common levels, or amounts across the range."""
    numbers = numbers_of(values)
    if numbers is None:
        return np.unique(level_codes(values), return_index=True)[1][:MOST_LEVELS_TRACED]
    first = np.unique(numbers, return_index=True)[1]
    return first[np.unique(np.linspace(0, len(first) - 1, MOST_AMOUNTS_TRACED).round().astype(int))]
