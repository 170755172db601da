"""How far rows lie from real data."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cfguard._constraints.rules import Rules
from cfguard._values import as_floats

SAMPLE_SIZE = 2000
NEIGHBORS = 5
# Near means no farther from its neighbors than this share of real rows are from theirs.
USUAL = 0.9


def sample_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(min(len(frame), SAMPLE_SIZE), random_state=0).reset_index(drop=True)


class Neighborhood:
    """Real rows, compared on the columns that advice can change.

    Amounts count in standard deviations, and a differing category as 1.
    """

    def __init__(self, real: pd.DataFrame, rules: Rules) -> None:
        from sklearn.neighbors import NearestNeighbors

        if len(real) <= NEIGHBORS:
            raise ValueError(f"Nearness to data needs over {NEIGHBORS} real rows, not {len(real)}.")
        self._scales: dict[Hashable, tuple[float, float]] = {}
        self._levels: dict[Hashable, pd.Index] = {}
        for name in (name for lever in rules.levers for name in lever.columns):
            if rules.is_amount(name):
                values = pd.Series(as_floats(real[name]))
                self._scales[name] = (values.median(), values.std() or 1.0)
            else:
                self._levels[name] = pd.Index(real[name].astype(object).dropna().unique())
        self._index = NearestNeighbors(n_neighbors=NEIGHBORS).fit(self._embed(real))
        self._usual = np.sort(self._index.kneighbors()[0].mean(axis=1))

    def margin(self, rows: pd.DataFrame) -> np.ndarray:
        """Above 0 for rows that are as close to real ones as real ones usually are."""
        return np.asarray(np.quantile(self._usual, USUAL) - self._distances(rows))

    def plausibility(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the share of real rows that lie at least as far from their neighbors."""
        return 1 - np.searchsorted(self._usual, self._distances(rows)) / len(self._usual)

    def _distances(self, rows: pd.DataFrame) -> np.ndarray:
        # Less a hair, so that a row among its duplicates counts as near.
        return np.asarray(self._index.kneighbors(self._embed(rows))[0].mean(axis=1) - 1e-6)

    def _embed(self, rows: pd.DataFrame) -> np.ndarray:
        parts = [np.zeros(len(rows))]
        for name, (middle, spread) in self._scales.items():
            standardized = (as_floats(rows[name]) - middle) / spread
            parts.append(np.nan_to_num(standardized, posinf=0, neginf=0))
        for name, levels in self._levels.items():
            codes = levels.get_indexer(rows[name].astype(object))
            parts.append((codes[:, None] == np.arange(len(levels))) * np.sqrt(0.5))
        return np.column_stack(parts)
