"""Dropping or coarsening a column for any model, which still gets that column in its own dtype."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfguard._audit.encoding import level_codes, numbers_of

N_TIERS = 3
# A coarsened category keeps the levels that have this share of the rows, and merges the others.
COMMON = 0.1


@dataclass(frozen=True, eq=False)
class Recoding:
    """Puts each value in a tier, and replaces it with that tier's stand-in.

    An amount's tier is its place among the `edges`, and a category's its place among the `levels`.
    Whatever is missing or has no place is in the last tier.
    """

    stand_ins: pd.Series
    edges: np.ndarray | None = None
    levels: pd.Index | None = None

    @classmethod
    def dropping(cls, values: pd.Series) -> "Recoding":
        return cls(values.take([_typical(values)]))

    @classmethod
    def coarsening(cls, values: pd.Series) -> "Recoding":
        numbers = numbers_of(values)
        if numbers is None:
            shares = values.astype(str).value_counts(normalize=True)
            edges, levels = None, shares.index[shares >= COMMON]
            n_tiers = len(levels) + 1
        else:
            quantiles = np.arange(1, N_TIERS) / N_TIERS
            edges, levels = np.unique(np.nanquantile(numbers, quantiles, method="lower")), None
            n_tiers = len(edges) + 2
        tiers = cls(values[:0], edges, levels)._tiers(values)
        members = [np.flatnonzero(tiers == tier) for tier in range(n_tiers)]
        typical = [m[_typical(values.take(m))] if len(m) else _typical(values) for m in members]
        return cls(values.take(typical), edges, levels)

    @property
    def reads_values(self) -> bool:
        return len(self.stand_ins) > 1

    def __call__(self, frame: pd.DataFrame) -> pd.Series:
        """Return the column for these rows. One that is dropped need not be among them."""
        tiers = self._tiers(frame[self.stand_ins.name]) if self.reads_values else [0] * len(frame)
        return self.stand_ins.take(tiers).set_axis(frame.index)

    def _tiers(self, values: pd.Series) -> np.ndarray:
        if self.levels is not None:
            return np.asarray(self.levels.get_indexer(values.astype(str)) % (len(self.levels) + 1))
        numbers = numbers_of(values)
        assert self.edges is not None
        if numbers is None:  # all missing
            return np.full(len(values), len(self.edges) + 1)
        tiers = np.searchsorted(self.edges, numbers)
        return np.where(np.isnan(numbers), len(self.edges) + 1, tiers)


def _typical(values: pd.Series) -> int:
    """Return the position of a median amount, or of the most common level."""
    numbers = numbers_of(values)
    if numbers is None:
        return int(level_codes(values).argmin())
    return int(np.argsort(numbers, kind="stable")[(~np.isnan(numbers)).sum() // 2])
