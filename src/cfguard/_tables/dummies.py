"""Finding the columns that encode one category, as `pd.get_dummies` leaves them.

Changed one by one, they would describe people who can't exist: with two jobs, or with none.
"""

import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from cfguard._values import as_floats

# With fewer rows, unrelated flags may well add up to 1 in each.
FEWEST_ROWS = 20
# Flags count as exclusive only where unrelated ones would have met in this many rows.
FEWEST_MEETINGS = 5

Group = tuple[Hashable, ...]


def find_dummies(table: pd.DataFrame, flags: Sequence[Hashable]) -> tuple[Group, ...]:
    """Group those of the columns of 0 and 1 that are never set together."""
    names = [name for name in flags if table[name].notna().all()]
    if len(names) < 2 or len(table) < FEWEST_ROWS:
        return ()
    is_set = sparse.vstack([sparse.csr_array(as_floats(table[name])[None]) for name in names])
    together = sparse.csr_array(is_set @ is_set.T)  # in how many rows each two are both set
    groups = list(_complete_runs(together, len(table)))
    # A level may have been dropped, or the columns reordered. Then only the names tell.
    left = sorted(set(range(len(names))).difference(*groups))
    by_prefix: dict[str, list[int]] = {}
    for k in left:
        if prefix := re.match(r"(.*__)?[^_=:]+[_=:]", str(names[k])):  # as in "encoder__job_"
            by_prefix.setdefault(prefix[0], []).append(k)
    for members in by_prefix.values():
        groups += _exclusive_sets(together, np.array(members), len(table))
    return tuple(tuple(names[k] for k in group) for group in groups)


def _complete_runs(together: sparse.csr_array, n_rows: int) -> Iterator[list[int]]:
    """Yield the runs of neighbors of which each row has exactly one set."""
    so_far, start = np.r_[0, together.diagonal().cumsum()], 0
    while start < together.shape[0]:
        end = int(so_far.searchsorted(so_far[start] + n_rows))
        fits = start + 1 < end < len(so_far) and together[start:end, start:end].sum() == n_rows
        if fits:
            yield list(range(start, end))
        start = end if fits else start + 1


def _exclusive_sets(
    together: sparse.csr_array, members: np.ndarray, n_rows: int
) -> Iterator[list[int]]:
    """Set aside the flag that meets the most others, until none meet. Then do so with the rest."""
    while len(members) > 1:
        counts = together[members][:, members].toarray()
        meets, kept = counts - np.diag(counts.diagonal()) > 0, np.ones(len(members), dtype=bool)
        clashes = meets.sum(axis=1)
        while (clashes * kept).any():
            worst = (clashes * kept).argmax()
            kept[worst], clashes = False, clashes - meets[worst]
        if kept.sum() < 2:
            return
        sizes = counts.diagonal()[kept]
        if (sizes.sum() ** 2 - sizes @ sizes) / (2 * n_rows) >= FEWEST_MEETINGS:
            yield members[kept].tolist()
        members = members[~kept]
