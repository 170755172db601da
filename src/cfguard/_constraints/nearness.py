"""How far rows lie from real data."""

import numpy as np
import pandas as pd

from cfguard._constraints.rules import Rules
from cfguard._tables.encoding import Encoding

SAMPLE_SIZE = 2000
NEIGHBORS = 5
# Near means no farther from its neighbors than this share of real rows are from theirs.
USUAL = 0.9


def sample_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(min(len(frame), SAMPLE_SIZE), random_state=0).reset_index(drop=True)


class Neighborhood:
    """Real rows, compared on the columns that a person can change.

    Amounts count in standard deviations, and a differing category as 1.
    """

    def __init__(self, real: pd.DataFrame, rules: Rules) -> None:
        from sklearn.neighbors import NearestNeighbors

        if len(real) <= NEIGHBORS:
            raise ValueError(f"Nearness to data needs over {NEIGHBORS} real rows, not {len(real)}.")
        self._encodings = {
            name: Encoding.learn(real[name], rules.is_amount(name))
            for name, column in rules.schema.columns.items()
            if not rules.is_frozen(name) and (column.levels or rules.is_amount(name))
        }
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
        for name, encode in self._encodings.items():
            parts.append(encode(rows[name]) * (1 if encode.levels is None else np.sqrt(0.5)))
        return np.column_stack(parts)
