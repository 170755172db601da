"""Made-up rows that resemble a table's, but that no model can know by heart."""

import warnings

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from cfguard._values import as_floats, holds_numbers

SIMILAR_ROWS = 25  # on average, that a look-alike takes its values from


def look_alikes(
    X: pd.DataFrame, labels: np.ndarray, copies: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Shuffle each column on its own, among similar rows with the same label.

    Returns `copies` rows for each row of X, and the position in X that each stands for.
    """
    clusters = _clusters(X, labels, rng)
    slots = np.argsort(clusters, kind="stable").repeat(copies)
    # Noise below 1 reorders the slots within each cluster, and never across two.
    shuffled = {
        name: values.iloc[slots[np.argsort(clusters[slots] + rng.random(len(slots)))]]
        for name, values in X.items()
    }
    return pd.DataFrame({name: v.reset_index(drop=True) for name, v in shuffled.items()}), slots


def _clusters(X: pd.DataFrame, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Number groups of similar rows with one label, by a few rounds of k-means on the ranks."""
    ranks = np.column_stack([_ranks(values) for _, values in X.items()])
    codes, clusters = pd.factorize(labels)[0], np.zeros(len(X), dtype=int)
    for code in range(codes.max() + 1):
        rows, seed = np.flatnonzero(codes == code), rng.integers(2**31)
        n_clusters = max(len(rows) // SIMILAR_ROWS, 1)
        rough = KMeans(n_clusters, init="random", n_init=1, max_iter=3, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            clusters[rows] = clusters.max() + 1 + rough.fit_predict(ranks[rows])
    return clusters


def _ranks(values: pd.Series) -> np.ndarray:
    """Place values from 0 to 1: numbers by size, and levels by how common they are."""
    if holds_numbers(values):
        numbers = as_floats(values)
    else:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        numbers = np.bincount(codes)[codes]
    return pd.Series(numbers).rank(pct=True).fillna(-0.5).to_numpy(np.float32)
