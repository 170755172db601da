"""What the commitments of one call share: columns, dtypes, tolerance and the promised label."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.regions import Regions, Tolerance
from cfguard._ledger import codec
from cfguard._ledger.errors import decoding
from cfguard._tables.casting import cast_column
from cfguard._tables.frames import Container
from cfguard._values import same_values

_CHUNK_VALUES = 500_000


@dataclass(frozen=True)
class StoredColumn:
    name: Hashable
    dtype: str
    tolerance: Tolerance
    # Of a categorical dtype: the levels that the model was fitted with. None withholds one.
    levels: tuple[Any, ...] = ()
    ordered: bool = False

    def decode(self, values: np.ndarray) -> pd.Series:
        return codec.decode_column(values, "object" if self.dtype == "category" else self.dtype)

    def join(self, chunks: list[pd.Series]) -> pd.Series:
        values = pd.concat(chunks, ignore_index=True) if len(chunks) > 1 else chunks[0]
        if self.dtype != "category":
            return values
        known = [level for level in self.levels if level is not None]
        return cast_column(values, pd.CategoricalDtype(known, self.ordered), numeric=False)


@dataclass(frozen=True)
class Layout:
    columns: tuple[StoredColumn, ...]
    attributes: tuple[Hashable, ...]
    favorable_label: Any
    container: Container
    whole_ids: bool  # the subject IDs were given as whole numbers

    @property
    def tolerance(self) -> dict[Hashable, Tolerance]:
        return {column.name: column.tolerance for column in self.columns}

    @property
    def rows_per_chunk(self) -> int:
        """Chunks bound the memory that Python's own objects take."""
        return _CHUNK_VALUES // len(self.columns) + 1

    @decoding()
    def decode_regions(self, refused: Sequence[str], advised: Sequence[str]) -> Regions:
        width = len(self.columns)
        old: list[list[pd.Series]] = [[] for _ in self.columns]
        new: list[list[pd.Series]] = [[] for _ in self.columns]
        size, touched = self.rows_per_chunk, set()
        for start in range(0, len(refused), size):
            values = codec.decode_rows(refused[start : start + size], width)
            for position, column in enumerate(self.columns):
                old[position].append(column.decode(values[:, position]))
            changed = _apply_changes(values, advised[start : start + size])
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
        return Regions(
            pd.DataFrame(before, copy=False), pd.DataFrame(after, copy=False), self.tolerance
        )

    @decoding()
    def decode_attributes(self, rows: Sequence[str]) -> pd.DataFrame:
        values = codec.decode_rows(rows, len(self.attributes))
        return pd.DataFrame(values, columns=list(self.attributes)).infer_objects()


def describe_columns(
    regions: Regions, levels: Mapping[Hashable, tuple[Any, ...]]
) -> tuple[StoredColumn, ...]:
    """Describe the columns of `regions`, given the levels that the model was fitted with."""
    columns = []
    for name, values in regions.after.items():
        dtype = codec.dtype_name(values.dtype)
        if dtype != codec.dtype_name(regions.before[name].dtype):
            dtype = codec.dtype_name(pd.concat([regions.before[name], values]).dtype)
        ordered = bool(getattr(values.dtype, "ordered", False))
        columns.append(
            StoredColumn(name, dtype, regions.tolerance[name], levels.get(name, ()), ordered)
        )
    return tuple(columns)


def encode_changes(regions: Regions) -> list[str]:
    """Return each row's changes as a JSON array: position, new value, position, new value."""
    changes: list[list[Any]] = [[] for _ in range(len(regions))]
    for position, (name, values) in enumerate(regions.after.items()):
        rows = np.flatnonzero(~same_values(regions.before[name], values))
        if not len(rows):
            continue
        for row, value in zip(rows.tolist(), codec.encode_column(values.iloc[rows]), strict=True):
            changes[row] += position, value
    if not all(changes):
        raise ValueError("Advice that changes nothing can't be recorded.")
    return [codec.dumps(row) for row in changes]


def _apply_changes(values: np.ndarray, advised: Sequence[str]) -> set[int]:
    """Write the advised values into `values`, and return the positions of the columns touched."""
    # One flat array parses several times faster than a million small ones. -1 starts each row.
    flat = codec.loads(f"[{','.join([f'-1,0,{row[1:-1]}' for row in advised])}]")
    positions = np.array(flat[::2])
    rows, real = np.cumsum(positions < 0) - 1, positions >= 0
    values[rows[real], positions[real]] = np.fromiter(flat[1::2], dtype=object)[real]
    return set(np.unique(positions[real]).tolist())
