"""Matching stored commitments with any fitted model: its columns, dtypes and container."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from cfguard._commitments.cohorts import Commitments
from cfguard._commitments.column_map import ColumnMap, as_column_map, current_names
from cfguard._commitments.rows import CommitmentRows
from cfguard._models.inputs import input_columns
from cfguard._models.model import Model
from cfguard._models.nesting import wrapper_in
from cfguard._tables.schema import Column, Schema


def rows_for(
    estimator: Any, owed: Commitments, column_map: ColumnMap | None = None
) -> tuple[Model, CommitmentRows]:
    """Return the model, and the commitments in its columns.

    Without a `column_map`, that of a wrapper in the model applies.
    """
    mapping = as_column_map(column_map or getattr(wrapper_in(estimator), "column_map", None))
    model = Model.of(estimator)
    if model.schema is None:
        model = _as_issued(model, owed, mapping)
    assert model.schema is not None
    return model, CommitmentRows(owed, list(model.schema.columns), mapping).for_model(model)


def _as_issued(model: Model, owed: Commitments, mapping: ColumnMap) -> Model:
    """A bare model tells its columns at most, so dtypes and container are the issuing model's."""
    newest = owed.cohorts[-1]
    stored = newest.regions.after
    known = [mapping.renamed.get(name, name) for name in stored]
    known += [name for name in mapping.added if name not in known]
    names, container = input_columns(model.estimator, known, newest.container)
    sources = current_names(list(stored.columns), names, mapping)
    columns = {name: Column(name) for name in names}
    for old, new in sources.items():
        dtype = stored[old].dtype
        numeric = newest.regions.tolerance[old].numeric or dtype.kind in "iuf"
        columns[new] = Column(new, dtype, "number" if numeric else "other")
    model = replace(model, schema=Schema(columns, container))

    padded = {
        sources[old]: Column(sources[old], _with_stand_ins(levels))
        for old, levels in newest.levels.items()
        if old in sources and None in levels
    }
    if padded:
        # A model that reads codes needs each level in its place. One that checks names refuses.
        in_place = replace(model, schema=Schema(columns | padded, container))
        with suppress(ValueError, TypeError):
            in_place.predict(CommitmentRows(owed, names, mapping).points.head(1))
            return in_place
    return model


def _with_stand_ins(levels: tuple[Any, ...]) -> pd.CategoricalDtype:
    """Fill the places of withheld levels, so that the others keep their codes."""
    return pd.CategoricalDtype(
        [f"withheld level {code}" if level is None else level for code, level in enumerate(levels)]
    )
