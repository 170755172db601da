"""Reading `sample_weight` for a measurement."""

import numpy as np
import pandas as pd

from cfguard._tables.frames import per_row
from cfguard._types import PerRow


def read_weights(sample_weight: PerRow | None, index: pd.Index) -> np.ndarray:
    """Return one weight for each row of a table. Without `sample_weight`, each is 1."""
    if sample_weight is None:
        return np.ones(len(index))
    weights = np.asarray(per_row(sample_weight, index, "sample_weight"), dtype=float)
    if len(odd := weights[~np.isfinite(weights) | (weights < 0)]):
        raise ValueError(f"sample_weight holds {odd[0]}. Weights must be finite and not negative.")
    if len(weights) and not weights.any():
        raise ValueError("sample_weight is zero for every row, so there is nothing to measure.")
    return weights
