"""Editing the plain fit, so that it accepts some rows and changes few other decisions.

With s the shift in a row's score, it minimizes the sum of w * s**2 over real rows, subject to each
demanded row's shift reaching its need. The weight w falls with a row's distance from the cut-off,
since only those near it can flip. Shifts are linear in a model's coefficients or leaf values, so
the problem is convex. The real rows include look-alikes, since an edit with thousands of leaves
could otherwise step around each training row and still move the people between them.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cfguard._models.editor import Editor
from cfguard._retraining.retraining import Retraining

NEAR = 0.15  # the share of real rows whose distance from the cut-off is the unit of scores
MAX_REAL_ROWS = 5000  # the nearest
# How far past the cut-off to aim. Trees need room, as the next draw may reach other leaves.
MARGINS = {"coefficients": 0.01, "leaves": 0.1, "further trees": 0.4}
PENALTY = 10.0  # on a shortfall at first, against a real row at the cut-off
MAX_ROUNDS = 12
BATCH = 20_000  # rows, whose features take an entry for each tree


class Editing:
    """The repair of `strategies.py` that edits.

    `shortfalls`, `costs` and `_at_risk` have an entry for each added row, and `_demanded` has the
    features of those at risk. `_nearest` are the real rows to spare, and `_weights` their w.
    """

    has_settled = True  # the same demands would give the same model

    def __init__(self, editor: Editor, real_weights: np.ndarray, n_points: int) -> None:
        self._editor, self._n_points = editor, n_points
        distances = np.abs(editor.real_margins)
        self._unit = max(np.quantile(distances, NEAR), NEAR * distances.std(), 1e-9)
        self._nearest = np.argsort(distances, kind="stable")[:MAX_REAL_ROWS]
        weights = real_weights / real_weights.mean()
        self._weights = (weights / (1 + (distances / self._unit) ** 2))[self._nearest]
        self._demanded, self._at_risk = editor.real_features[:0], np.empty(0, dtype=bool)
        self.shortfalls = np.empty(0)

    @classmethod
    def of(cls, retraining: Retraining) -> "Editing | None":
        """Return None for a model that can't be edited."""
        label, *others = set(retraining.labels)
        editor = None if others else Editor.of(retraining.plain, label, retraining.training.params)
        if editor is None:
            return None
        X, weights = retraining.real.beside_look_alikes(retraining.plain, retraining.rng)
        editor = editor.on(X)
        return None if editor is None else cls(editor, weights, len(retraining.labels))

    def add(self, rows: pd.DataFrame, owners: np.ndarray) -> None:
        """Take on more rows, and begin a new edit over all of them."""
        kept = [self._demanded]
        for start in range(0, len(rows), BATCH):
            features, margins = self._editor.read(rows.iloc[start : start + BATCH])
            # An edit of trees is local, and leaves alone what is accepted by a wide margin.
            at_risk = (self._editor.edits == "coefficients") | (margins < self._unit)
            kept.append(features[at_risk])
            self._at_risk = np.r_[self._at_risk, at_risk]
            self.shortfalls = np.r_[self.shortfalls, -margins]
        self._demanded = (sparse.vstack if sparse.issparse(kept[0]) else np.vstack)(kept)
        needs = self.shortfalls[self._at_risk]
        short = needs > -self._unit * MARGINS[self._editor.edits]
        self._edit = self._editor.edit(self._nearest, self._weights, self._demanded, short)
        # A row costs the multiple of one gentle edit that would carry it past the cut-off.
        self.costs = self.shortfalls.copy()
        self.costs[self._at_risk] /= np.maximum(self._edit.step(needs, penalty=1.0), 1e-9)

    def accepting(self, chosen: np.ndarray) -> Any:
        """Return a model that accepts the chosen rows, found by the method of multipliers.

        A penalty alone stops short of each row's need. So each round aims further by what the last
        one missed, which is the row's multiplier over the penalty.
        """
        margin = MARGINS[self._editor.edits]
        if not chosen[self._n_points :].any():  # there are no regions to cover
            margin = max(margin / 5, MARGINS["coefficients"])
        shortfalls = np.where(chosen, self.shortfalls, -np.inf)[self._at_risk]
        aims = needs = shortfalls + margin * self._unit
        self._edit.start_over()
        for number in range(MAX_ROUNDS):
            shifts = self._edit.step(aims, PENALTY * 2**number)
            if (shifts > shortfalls + margin * self._unit / 10).all():
                break
            aims = needs + np.maximum(aims - shifts, 0) / 2  # halved, as the penalty doubles
        return self._editor.model_with(self._edit.classifier())
