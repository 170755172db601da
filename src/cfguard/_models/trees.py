"""One form for the trees of every library."""

from typing import NamedTuple

import numpy as np


class Tree(NamedTuple):
    """One entry per node. A value at or below the threshold goes left. Leaves have left == -1."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    missing_left: np.ndarray
    scores: np.ndarray  # (nodes, score columns)
    categories: dict[int, tuple[np.ndarray, bool]]  # node: listed codes, and if those go left
