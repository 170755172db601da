"""What an estimator hands to a ledger. Importing this doesn't import SQLAlchemy."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.column_map import ColumnMap
from cfguard._commitments.regions import Regions
from cfguard._commitments.terms import Terms
from cfguard._ledger.subjects import Subjects
from cfguard._tables.frames import Container, as_frame
from cfguard._tables.groups import sensitive_columns
from cfguard._tables.schema import MAX_LEVELS


@dataclass(frozen=True)
class AdviceBatch:
    """Advice to be recorded in one event. All parts align by row."""

    regions: Regions
    subjects: Subjects
    groups: pd.DataFrame
    cost: np.ndarray
    durability: np.ndarray
    favorable_label: Any
    terms: Terms
    model: Mapping[str, Any]  # the fingerprint and name of what gave the advice
    container: Container
    levels: Mapping[Hashable, tuple[Any, ...]]  # see `impersonal_levels`


@dataclass(frozen=True)
class Applications:
    """The rows to decide about, and what the model says of them. All parts align by row."""

    rows: pd.DataFrame  # the model's columns, and any others that the caller supplied
    subjects: Subjects
    predictions: np.ndarray
    presented: pd.DataFrame  # the model's columns, in the dtypes that it was fitted with
    column_map: ColumnMap
    classes: Sequence[Any]
    favorable_label: Any  # None where the model doesn't say
    model: Mapping[str, Any]  # its fingerprint and name


def impersonal_levels(rows: pd.DataFrame) -> dict[Hashable, tuple[Any, ...]]:
    """List the levels of each categorical dtype, for the part of a ledger that is never erased.

    A level that at most one row has may tell of a person. It is None, unless it is on a scale.
    """
    levels = {}
    for name, dtype in rows.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) <= MAX_LEVELS:
            counts = rows[name].value_counts(sort=False).items()
            levels[name] = tuple(level if dtype.ordered or n > 1 else None for level, n in counts)
    return levels


def groups_frame(sensitive_features: Any, X: Any) -> pd.DataFrame:
    """Read the groups to record with each row of X, of which there may be none."""
    columns = {} if sensitive_features is None else sensitive_columns(sensitive_features, X)
    rows = pd.RangeIndex(len(as_frame(X)))
    return pd.DataFrame({name: values.set_axis(rows) for name, values in columns.items()}, rows)
