"""Comparing a person who has come back with the region of their commitment."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.column_map import ColumnMap, current_names
from cfguard._commitments.column_regions import ColumnRegions
from cfguard._commitments.regions import Regions
from cfguard._tables.casting import as_levels, cast_like
from cfguard._values import as_floats, holds_numbers, same_values


@dataclass(frozen=True)
class Fulfillment:
    """How one return compares with one commitment, as lists of columns."""

    short: list[Hashable]  # asked for, and not reached
    unknown: list[Hashable]  # asked for, and no longer collected, a code, or out of range
    drifted: list[Hashable]  # not asked for, and worse by more than is made up for, or not real
    person_changed: bool

    @property
    def made_changes(self) -> bool:
        return not (self.short or self.unknown)

    @property
    def met(self) -> bool:
        return self.made_changes and not self.drifted


def judge(
    regions: Regions, returned: pd.DataFrame, model_columns: Sequence[Hashable], mapping: ColumnMap
) -> list[Fulfillment]:
    """Judge `returned` against `regions`, row for row, whatever its columns are called today."""
    returned = returned.reset_index(drop=True)
    sources = current_names(list(regions.tolerance), model_columns, mapping)
    values = {name: returned[today] for name, today in sources.items()}
    known = dict.fromkeys(sources, True)
    # A column that the model has dropped is still judged wherever the caller supplies a value.
    for name in regions.tolerance.keys() - sources.keys():
        today = mapping.renamed.get(name, name)
        if today in returned and today not in model_columns:
            values[name], known[name] = returned[today], returned[today].notna()
    return _fulfillments(regions, values, known)


def judge_what_remains(regions: Regions, returned: pd.DataFrame) -> list[Fulfillment]:
    """Judge on the columns that kept their name and dtype. Ended commitments need no more."""
    values = {
        name: returned[name].reset_index(drop=True)
        for name, dtype in regions.after.dtypes.items()
        if name in returned and returned[name].dtype == dtype
    }
    return _fulfillments(regions, values, dict.fromkeys(values, True))


def _fulfillments(
    regions: Regions, values: Mapping[Hashable, pd.Series], known: Mapping[Hashable, Any]
) -> list[Fulfillment]:
    """A value that is not `known` has not drifted, but can't show that a change was made."""
    names = np.fromiter(regions.tolerance, dtype=object)
    seen = np.column_stack([np.broadcast_to(known.get(n, False), len(regions)) for n in names])
    returned = {name: column.after for name, column in regions.columns.items()}
    for position, name in enumerate(names):
        if name in values:
            given = _comparable(values[name], regions.columns[name])
            if not seen[:, position].all():
                given = given.astype(object).where(seen[:, position], returned[name].astype(object))
            returned[name] = given
    same = np.column_stack([same_values(regions.columns[n].before, returned[n]) for n in names])
    changed = (seen & ~same).any(axis=1).tolist()
    verdicts, unseen = regions.judge(returned), regions.asked_matrix & ~seen
    masks = (verdicts.short, verdicts.unverified | unseen, verdicts.drifted)
    return [
        Fulfillment(names[short].tolist(), names[unknown].tolist(), names[drifted].tolist(), moved)
        for short, unknown, drifted, moved in zip(*masks, changed, strict=True)
    ]


def _comparable(values: pd.Series, column: ColumnRegions) -> pd.Series:
    old, new, kind = column.before, column.after, column.kind
    has_points = any(tolerance.points for tolerance in column.tolerances)
    is_empty = new.dtype.kind == "f" and np.isnan(as_floats(new)).all()
    if is_empty and not (has_points and kind.numeric):
        # An empty column is read as floats, whatever it is for. Only a missing value equals it.
        return pd.Series(np.where(values.isna(), np.nan, 0.0))
    if not kind.numeric and (has_points or kind.order):  # a level may come back as another type
        listed = [level for t in column.tolerances if t.points for level in t.points.by_level]
        known = dict.fromkeys([*new.dropna().unique().tolist(), *(kind.order or ()), *listed])
        values = as_levels(values, [level for level in known if level is not None])
    levels = new.dtype == object and not kind.numeric
    if levels and holds_numbers(new) and not holds_numbers(values):
        return values  # among levels such as 1, 2 and "3+", a number may well turn into text
    return cast_like(values, old, new)
