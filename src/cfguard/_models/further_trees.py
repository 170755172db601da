"""Shifting the scores of scikit-learn's histogram boosting, by boosting on with `warm_start`.

Its leaves can't be set in any public way, so the shift has to be learned as further trees. Each row
is trained on twice, once with each label. The two weights make a soft label, whose loss is least at
the wanted shift.
"""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from cfguard._models.bins import few_values

TREES_PER_STEP = 6
LEARNING_RATE = 0.5
LARGEST_STEP = 1.5  # in log-odds; a Newton step towards a further aim overshoots it
HELD_WITHIN = 0.2  # a row that is this little past its aim is held where it is
_WARM = {"warm_start": True, "early_stopping": False, "class_weight": None, "verbose": 0}
# The depth stays well within Python's limit on recursion.
_UNLIMITED = {
    "max_leaf_nodes": None,
    "max_depth": 200,
    "monotonic_cst": None,
    "interaction_cst": None,
}


def can_boost_on(classifier: Any) -> bool:
    # A further fit would number native categories anew, and so misread the old trees.
    is_boosting = isinstance(classifier, HistGradientBoostingClassifier)
    return is_boosting and classifier.is_categorical_ is None


class FurtherTrees:
    """Minimizes what a `WeightEdit` does, by adding trees to a copy of a two-class model.

    `sign` is 1 if aims are for the second class's log-odds, and -1 if for the first's.

    `_rows` are the real rows and then the demanded ones. For each, in the second class's log-odds,
    `_before` is the plain score, `_start` the score that a further fit sees, and `_shifts` what the
    new trees have added so far.
    """

    def __init__(
        self,
        plain: HistGradientBoostingClassifier,
        sign: int,
        real: np.ndarray,
        real_weights: np.ndarray,
        demanded: np.ndarray,
    ) -> None:
        self._plain, self._sign, self._real_weights = plain, sign, real_weights
        rows = np.vstack([real, demanded])
        rounded = np.column_stack([few_values(column, plain.max_bins) for column in rows.T])
        self._rows = self._named(rounded)
        self._twice = self._named(np.vstack([rounded, rounded]))
        self._before = plain.decision_function(self._rows)
        self._start = self._scores_within_fit()
        self.start_over()

    def start_over(self) -> None:
        self._grown, self._shifts = deepcopy(self._plain), np.zeros(len(self._rows))

    def step(self, aims: np.ndarray, penalty: float) -> np.ndarray:
        """Add some trees, and return the demanded rows' shifts. An aim of -inf asks nothing."""
        n_real = len(self._real_weights)
        missing = aims - self._sign * self._shifts[n_real:]
        moves = np.r_[-self._shifts[:n_real], self._sign * np.maximum(missing, 0)]
        weights = np.r_[self._real_weights, penalty * (missing > -HELD_WITHIN)]
        now = self._start + self._shifts
        wanted = now + moves.clip(-LARGEST_STEP, LARGEST_STEP)
        # Dividing by the log loss's curvature leaves each row its weight in a sum of squares.
        curvature = np.maximum(expit(now) * expit(-now), 1e-9)
        soft = np.r_[expit(-wanted), expit(wanted)] * np.tile(weights / curvature, 2)
        settings = {"learning_rate": LEARNING_RATE, "l2_regularization": 1.0}
        # A weight of 0 would take its row out of the bins.
        self._shifts = self._boost(self._grown, TREES_PER_STEP, np.maximum(soft, 1e-30), settings)
        return self._sign * self._shifts[n_real:]

    def classifier(self) -> HistGradientBoostingClassifier:
        return self._grown.set_params(**self._plain.get_params())

    def _scores_within_fit(self) -> np.ndarray:
        """Find the log-odds that a further fit starts from.

        It bins its rows anew and runs the old trees on those bins, so they are not the model's own.
        One tree with a leaf for each row shows them: from z, its Newton step towards even odds is
        -sinh(z).
        """
        settings = {"learning_rate": 1.0, "l2_regularization": 0.0, **_UNLIMITED}
        even = np.full(len(self._twice), 1e6)  # enough for the surest row to get its leaf
        return -np.arcsinh(self._boost(deepcopy(self._plain), 1, even, settings))

    def _boost(self, model: Any, n_trees: int, weights: np.ndarray, settings: Any) -> np.ndarray:
        model.set_params(**_WARM, **settings, min_samples_leaf=1, max_features=1.0)
        model.set_params(max_iter=model.n_iter_ + n_trees)
        model.fit(self._twice, model.classes_.repeat(len(self._rows)), sample_weight=weights)
        return np.asarray(model.decision_function(self._rows) - self._before)

    def _named(self, rows: np.ndarray) -> Any:
        names = getattr(self._plain, "feature_names_in_", None)
        return rows if names is None else pd.DataFrame(rows, columns=names)
