"""Comparing a person who has come back with the region of their commitment."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard.features.alignment import ColumnMap, current_names
from cfguard.features.regions import Regions
from cfguard.features.schema import cast_column
from cfguard.features.tables import as_floats, same_values

_FLOAT_NOISE = 1e-12


@dataclass(frozen=True)
class Verdict:
    """How one return compares with one commitment, as lists of columns."""

    short: list[Hashable]  # asked for, and not reached
    unknown: list[Hashable]  # asked for, and no longer collected
    drifted: list[Hashable]  # not asked for, and beyond their tolerance
    person_changed: bool

    @property
    def made_changes(self) -> bool:
        return not (self.short or self.unknown)

    @property
    def met(self) -> bool:
        return self.made_changes and not self.drifted


def sources_of(
    regions: Regions, returned: pd.DataFrame, model_columns: Sequence[Hashable], mapping: ColumnMap
) -> dict[Hashable, Hashable]:
    """Say which column of `returned` holds each stored column, if any does."""
    sources = current_names(list(regions.leeway), model_columns, mapping)
    # A column that the model has dropped is still judged wherever the caller supplies it.
    for name in regions.leeway:
        today = mapping.renamed.get(name, name)
        if name not in sources and today in returned and today not in model_columns:
            sources[name] = today
    return sources


def judge(
    regions: Regions, returned: pd.DataFrame, sources: dict[Hashable, Hashable]
) -> list[Verdict]:
    """Judge `returned` against `regions`, row for row. A column without a source hasn't moved."""
    returned = returned.reset_index(drop=True)
    values = pd.DataFrame(
        {
            name: as_stored(returned[sources[name]], old, regions.after[name])
            if name in sources
            else old
            for name, old in regions.before.items()
        }
    )
    names = np.fromiter(regions.leeway, dtype=object)
    known = np.array([name in sources for name in names])
    outside, asked = ~regions.inside(values).to_numpy(), regions.asked.to_numpy()
    same = np.all([same_values(regions.before[name], values[name]) for name in names], axis=0)
    masks = (asked & outside & known, asked & ~known, ~asked & outside & known)
    return [
        Verdict(names[short].tolist(), names[unknown].tolist(), names[drifted].tolist(), not stayed)
        for short, unknown, drifted, stayed in zip(*masks, same, strict=True)
    ]


def as_stored(values: pd.Series, *anchors: pd.Series) -> pd.Series:
    """Bring values to the dtype of `anchors`, and onto an anchor that only rounding keeps them off.

    Nobody must miss a target of 0.51 because their 0.51 came as a float32.
    """
    target = anchors[-1]
    held = target.infer_objects()
    numeric = types.is_numeric_dtype(held) and not types.is_bool_dtype(held)
    single = types.is_float_dtype(values) and getattr(values.dtype, "itemsize", 8) == 4
    if not numeric and types.is_float_dtype(values):
        values = values.convert_dtypes()  # the code 3.0 is the level "3"
    stored = cast_column(values, target.dtype, numeric=numeric)
    if types.is_float_dtype(target):
        for anchor in anchors:
            exact = as_floats(anchor)
            with np.errstate(over="ignore"):
                exact = exact.astype(np.float32) if single else exact
            near = np.isclose(as_floats(stored), exact, rtol=_FLOAT_NOISE, atol=0)
            stored = stored.mask(near, anchor)
    return stored
