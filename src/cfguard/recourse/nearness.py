"""How far rows lie from real data."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from cfguard.features.tables import as_floats
from cfguard.recourse.rules import Rules

SAMPLE_SIZE = 2000
NEIGHBORS = 5
# Near means no farther from its neighbors than this share of real rows are from theirs.
USUAL = 0.9


def sample_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(min(len(frame), SAMPLE_SIZE), random_state=0).reset_index(drop=True)


@dataclass(frozen=True)
class Neighborhood:
    """Real rows, compared on the columns that advice can change.

    Amounts count in standard deviations, and a differing category as 1.
    """

    real: pd.DataFrame
    scales: dict[Hashable, tuple[float, float]]
    levels: dict[Hashable, pd.Index]

    @classmethod
    def of(cls, real: pd.DataFrame, rules: Rules) -> "Neighborhood":
        if len(real) <= NEIGHBORS:
            raise ValueError(f"Nearness to data needs over {NEIGHBORS} real rows, not {len(real)}.")
        scales, levels = {}, {}
        for name in (name for lever in rules.levers for name in lever.columns):
            if rules.is_amount(name):
                values = pd.Series(as_floats(real[name]))
                scales[name] = (values.median(), values.std() or 1.0)
            else:
                levels[name] = pd.Index(real[name].astype(object).dropna().unique())
        return cls(real, scales, levels)

    def _embed(self, rows: pd.DataFrame) -> np.ndarray:
        parts = [np.zeros(len(rows))]
        for name, (middle, spread) in self.scales.items():
            parts.append(
                np.nan_to_num((as_floats(rows[name]) - middle) / spread, posinf=0, neginf=0)
            )
        for name, levels in self.levels.items():
            codes = levels.get_indexer(rows[name].astype(object))
            parts.append((codes[:, None] == np.arange(len(levels))) * np.sqrt(0.5))
        return np.column_stack(parts)

    def margin(self) -> "NearMargin":
        index = NearestNeighbors(n_neighbors=NEIGHBORS).fit(self._embed(self.real))
        return NearMargin(
            self, index, float(np.quantile(index.kneighbors()[0].mean(axis=1), USUAL))
        )


@dataclass(frozen=True)
class NearMargin:
    """Above 0 for rows that are as close to real ones as real ones usually are."""

    neighborhood: Neighborhood
    index: NearestNeighbors
    radius: float

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        distances = self.index.kneighbors(self.neighborhood._embed(rows))[0].mean(axis=1)
        return np.asarray(self.radius + 1e-6 - distances)
