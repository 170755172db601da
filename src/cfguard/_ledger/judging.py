"""Comparing a person who has come back with the region of their commitment."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfguard._commitments.column_map import ColumnMap, current_names
from cfguard._commitments.column_regions import ColumnRegions
from cfguard._commitments.regions import Regions
from cfguard._tables.casting import as_levels, cast_like
from cfguard._tables.columns import Columns, Values, array_of, series_of
from cfguard._values import as_floats, as_objects, holds_numbers, same_values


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
    regions: Regions, returned: Columns, model_columns: Sequence[Hashable], mapping: ColumnMap
) -> list[Fulfillment]:
    """Judge `returned` against `regions`, row for row, whatever its columns are called today."""
    sources = current_names(list(regions.tolerance), model_columns, mapping)
    gaps = {}
    # A column that the model has dropped is still judged wherever the caller supplies a value.
    for name in regions.tolerance.keys() - sources.keys():
        today = mapping.renamed.get(name, name)
        if today in returned and today not in model_columns:
            sources[name], gaps[name] = today, np.asarray(pd.isna(returned[today]))
    return _fulfillments(regions, returned, sources, gaps)


def judge_what_remains(regions: Regions, returned: Columns) -> list[Fulfillment]:
    """Judge on the columns that kept their name and dtype. Ended commitments need no more."""
    sources = {
        name: name
        for name, advised in regions.advised.items()
        if name in returned and returned[name].dtype == advised.dtype
    }
    return _fulfillments(regions, returned, sources, {})


def _fulfillments(
    regions: Regions,
    returned: Columns,
    sources: Mapping[Hashable, Hashable],
    gaps: Mapping[Hashable, np.ndarray],
) -> list[Fulfillment]:
    """Judge the stored columns, each of which `sources` maps to its name in `returned`.

    A value without a source, or in one of the `gaps`, is unseen. It has not drifted, so the advised
    value stands in for it, but it can't show that a change was made.
    """
    values, changed = dict(regions.advised), np.zeros(len(regions), dtype=bool)
    unconfirmed = np.zeros((len(regions), len(values)), dtype=bool)
    for position, (name, column) in enumerate(regions.columns.items()):
        if name not in sources:
            unconfirmed[:, position] = column.asked
            continue
        given = _comparable(returned[sources[name]], sources[name], column)
        differs = ~same_values(column.before, given)
        if name in gaps and gaps[name].any():
            given = np.where(gaps[name], as_objects(column.after), as_objects(given))
            differs &= ~gaps[name]
            unconfirmed[:, position] = column.asked & gaps[name]
        values[name] = given
        changed |= differs
    verdicts, names = regions.judge(values), np.fromiter(regions.tolerance, dtype=object)
    masks = (verdicts.short, verdicts.unverified | unconfirmed, verdicts.drifted)
    return [
        Fulfillment(names[short].tolist(), names[unknown].tolist(), names[drifted].tolist(), moved)
        for short, unknown, drifted, moved in zip(*masks, changed.tolist(), strict=True)
    ]


def _comparable(given: Values, name: Hashable, column: ColumnRegions) -> Values:
    """Bring returned values to the stored dtype and levels. `name` is for errors."""
    kind, dtype = column.kind, column.after.dtype
    is_whole_number = kind.numeric and dtype.kind in "iu"
    if given.dtype == dtype and (is_whole_number or same_values(given, column.after).all()):
        return given
    has_points = any(tolerance.points for tolerance in column.tolerances)
    is_empty = dtype.kind == "f" and np.isnan(as_floats(column.after)).all()
    if is_empty and not (has_points and kind.numeric):
        # An empty column is read as floats, whatever it is for. Only a missing value equals it.
        return np.where(pd.isna(given), np.nan, 0.0)
    values, new = series_of(given, name), series_of(column.after)
    if not kind.numeric and (has_points or kind.order):  # a level may come back as another type
        listed = [level for t in column.tolerances if t.points for level in t.points.by_level]
        known = dict.fromkeys([*new.dropna().unique().tolist(), *(kind.order or ()), *listed])
        values = as_levels(values, [level for level in known if level is not None])
    levels = new.dtype == object and not kind.numeric
    if levels and holds_numbers(new) and not holds_numbers(values):
        return array_of(values)  # among levels such as 1, 2 and "3+", a number may turn into text
    return array_of(cast_like(values, series_of(column.before), new))
