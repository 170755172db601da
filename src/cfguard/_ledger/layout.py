"""What the commitments of one call share: columns, dtypes, their rule and the promised label."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.column_regions import Interval
from cfguard._commitments.coverage import Coverage
from cfguard._commitments.regions import Regions
from cfguard._ledger import codec
from cfguard._ledger.errors import decoding
from cfguard._tables.casting import cast_column
from cfguard._tables.columns import Values, array_of, series_of
from cfguard._tables.frames import Container
from cfguard._values import same_values

_CHUNK_VALUES = 500_000


@dataclass(frozen=True)
class StoredColumn:
    name: Hashable
    dtype: str
    # Of a categorical dtype: the levels that the model was fitted with. None withholds one.
    levels: tuple[Any, ...] = ()
    ordered: bool = False

    def decode(self, values: np.ndarray) -> Values:
        return codec.decode_column(values, "object" if self.dtype == "category" else self.dtype)

    def join(self, chunks: list[Values]) -> Values:
        """Return the decoded chunks as one array."""
        values = array_of(pd.concat(map(series_of, chunks))) if len(chunks) > 1 else chunks[0]
        if self.dtype != "category":
            return values
        dtype = pd.CategoricalDtype([v for v in self.levels if v is not None], self.ordered)
        return array_of(cast_column(series_of(values), dtype, numeric=False))


@dataclass(frozen=True)
class Layout:
    columns: tuple[StoredColumn, ...]
    coverage: Coverage
    attributes: tuple[Hashable, ...]
    favorable_label: Any
    container: Container
    whole_ids: bool  # the subject IDs were given as whole numbers

    @cached_property
    def shape(self) -> Hashable:
        """Layouts of one shape are read together. Most refits change only the rule's numbers."""
        label = repr(self.favorable_label)  # since True equals 1
        return self.columns, self.coverage.shape, self.attributes, label, self.container

    @property
    def rows_per_chunk(self) -> int:
        """Chunks bound the memory that Python's own objects take."""
        return _CHUNK_VALUES // len(self.columns) + 1

    @decoding()
    def decode_regions(
        self,
        refused: Sequence[str],
        advised: Sequence[str],
        coverages: Sequence[Coverage],
        which: np.ndarray,
    ) -> Regions:
        """Decode commitments of this shape. `which` is each one's place in `coverages`."""
        width = len(self.columns)
        old: list[list[Values]] = [[] for _ in self.columns]
        new: list[list[Values]] = [[] for _ in self.columns]
        size, touched = self.rows_per_chunk, set()
        ranges: dict[Hashable, Interval] = {}
        for start in range(0, len(refused), size):
            values = codec.decode_rows(refused[start : start + size], width)
            for position, column in enumerate(self.columns):
                old[position].append(column.decode(values[:, position]))
            rows, places, entries = _entries(advised[start : start + size])
            # Part 0 is an advised value, and parts 1 and 2 are the ends of an own range.
            parts, positions = np.divmod(places, width)
            is_change = parts == 0
            values[rows[is_change], positions[is_change]] = entries[is_change]
            for place in np.unique(places[~is_change]).tolist():
                name, own = self.columns[place % width].name, places == place
                if name not in ranges:
                    ranges[name] = np.full(len(refused), np.nan), np.full(len(refused), np.nan)
                ranges[name][place // width - 1][start + rows[own]] = entries[own]
            changed = set(np.unique(positions[is_change]).tolist())
            touched |= changed
            for position, column in enumerate(self.columns):
                new[position].append(
                    column.decode(values[:, position]) if position in changed else old[position][-1]
                )
        before, after = {}, {}
        for position, column in enumerate(self.columns):
            was, advice = old.pop(0), new.pop(0)
            before[column.name] = column.join(was)
            after[column.name] = column.join(advice) if position in touched else before[column.name]
        return Regions(before, after, coverages, which, ranges)

    @decoding()
    def decode_attributes(self, rows: Sequence[str]) -> pd.DataFrame:
        values = codec.decode_rows(rows, len(self.attributes))
        return pd.DataFrame(values, columns=list(self.attributes)).infer_objects()


def describe_columns(
    regions: Regions, levels: Mapping[Hashable, tuple[Any, ...]]
) -> tuple[StoredColumn, ...]:
    """Describe the columns of `regions`, given the levels that the model was fitted with."""
    columns = []
    for name, values in regions.advised.items():
        dtype, was = codec.dtype_name(values.dtype), regions.refused[name]
        if was.dtype is not values.dtype and dtype != codec.dtype_name(was.dtype):
            dtype = codec.dtype_name(pd.concat([series_of(was), series_of(values)]).dtype)
        ordered = bool(getattr(values.dtype, "ordered", False))
        columns.append(StoredColumn(name, dtype, levels.get(name, ()), ordered))
    return tuple(columns)


def encode_changes(regions: Regions) -> list[str]:
    """Return each row's changes as a JSON array: position, new value, position, new value.

    With n columns, the position n + k stands for column k's own lowest value, and 2n + k for its
    highest.
    """
    changes: list[list[Any]] = [[] for _ in range(len(regions))]
    for position, (name, values) in enumerate(regions.advised.items()):
        rows = np.flatnonzero(~same_values(regions.refused[name], values))
        if not len(rows):
            continue
        encoded = codec.encode_values(values.take(rows), name)
        for row, value in zip(rows.tolist(), encoded, strict=True):
            changes[row] += position, value
    if not all(changes):
        raise ValueError("Advice that changes nothing can't be recorded.")
    for position, name in enumerate(regions.tolerance):
        for part, limits in enumerate(regions.own_ranges.get(name, ()), start=1):
            rows = np.flatnonzero(np.isfinite(limits))
            for row, limit in zip(rows.tolist(), limits[rows].tolist(), strict=True):
                changes[row] += part * len(regions.tolerance) + position, limit
    return [codec.dumps(row) for row in changes]


def _entries(advised: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, the position and the value of each entry."""
    # One flat array parses several times faster than a million small ones. -1 starts each row.
    flat = codec.loads(f"[{','.join([f'-1,0,{row[1:-1]}' for row in advised])}]")
    positions = np.array(flat[::2])
    rows, real = np.cumsum(positions < 0) - 1, positions >= 0
    return rows[real], positions[real], np.fromiter(flat[1::2], dtype=object)[real]
