"""Finding the columns that encode one category, as `pd.get_dummies` leaves them.

Changed one by one, they would describe people who can't exist: with two jobs, or with none.
"""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cfguard._values import as_floats

# With fewer rows, unrelated flags may well add up to 1 in each.
FEWEST_ROWS = 20
# Flags count as exclusive only where unrelated ones would have met in this many rows.
FEWEST_MEETINGS = 5

Group = tuple[Hashable, ...]
# Each flag as one integer, with a bit for each row.
Bits = Mapping[Hashable, int]


def find_dummies(table: pd.DataFrame, flags: Sequence[Hashable]) -> tuple[Group, ...]:
    """Group those of the columns of 0 and 1 that are never set together."""
    if len(flags) < 2 or len(table) < FEWEST_ROWS:
        return ()
    bits = {
        name: int.from_bytes(np.packbits(values > 0).tobytes())
        for name in flags
        if not np.isnan(values := as_floats(table[name])).any()
    }
    groups = list(_complete_runs(bits, len(table)))
    # A level may have been dropped, or the columns reordered. Then only the names tell.
    grouped = set[Hashable]().union(*groups)
    by_prefix: dict[str, dict[Hashable, int]] = {}
    for name in (name for name in bits if name not in grouped):
        if prefix := re.match(r"(.*__)?[^_=:]+[_=:]", str(name)):  # as in "encoder__job_"
            by_prefix.setdefault(prefix[0], {})[name] = bits[name]
    for members in by_prefix.values():
        groups += _exclusive_sets(members, len(table))
    return tuple(groups)


def _complete_runs(bits: Bits, n_rows: int) -> Iterator[Group]:
    """Yield the runs of neighbors of which each row has exactly one set."""
    names, start = tuple(bits), 0
    while start < len(names):
        end, taken = start, 0
        while end < len(names) and taken.bit_count() < n_rows and not taken & bits[names[end]]:
            end, taken = end + 1, taken | bits[names[end]]
        is_complete = end > start + 1 and taken.bit_count() == n_rows
        if is_complete:
            yield names[start:end]
        start = end if is_complete else start + 1


def _exclusive_sets(bits: Bits, n_rows: int) -> Iterator[Group]:
    """Put each flag into the first set whose flags it never meets."""
    while bits:
        taken, sizes, others = 0, {}, {}
        for name, rows in bits.items():
            if taken & rows:
                others[name] = rows
            else:
                taken, sizes[name] = taken | rows, rows.bit_count()
        pairs = (taken.bit_count() ** 2 - sum(size**2 for size in sizes.values())) / 2
        if pairs / n_rows >= FEWEST_MEETINGS:
            yield tuple(sizes)
        bits = others
