"""Columns as numbers, for distances and for the models that cfguard fits itself."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfguard._values import as_floats


@dataclass(frozen=True, eq=False)
class Encoding:
    """An amount in standard deviations from its median, or else an indicator for each level.

    What is missing, infinite or of another level becomes 0.
    """

    levels: pd.Index | None = None
    middle: float = 0.0
    spread: float = 1.0

    @classmethod
    def learn(
        cls, values: pd.Series, is_amount: bool, most_levels: int | None = None
    ) -> "Encoding":
        if is_amount:
            numbers = pd.Series(as_floats(values))
            return cls(None, numbers.median(), numbers.std() or 1.0)
        counts = values.astype(object).value_counts(sort=False)
        return cls(counts.sort_values(ascending=False, kind="stable").index[:most_levels])

    def __call__(self, values: pd.Series) -> np.ndarray:
        """Return a matrix with a row for each value."""
        if self.levels is None:
            standardized = (as_floats(values) - self.middle) / self.spread
            return np.nan_to_num(standardized, posinf=0, neginf=0)[:, None]
        codes = self.levels.get_indexer(values.astype(object))
        return (codes[:, None] == np.arange(len(self.levels))).astype(float)
