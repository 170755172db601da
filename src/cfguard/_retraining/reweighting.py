"""Refitting any model with demanded rows added, and finding their weights by dual ascent.

A row's weight is the multiplier of the constraint that it be accepted. After each refit it grows
with the row's shortfall in score, and geometrically, since models differ by orders of magnitude in
how far a unit of weight moves them.
"""

from typing import Any

import numpy as np
import pandas as pd

from cfguard._models.model import Model
from cfguard._models.scores import turning_point
from cfguard._retraining.retraining import Retraining

# Shortfalls are in standard deviations of the plain fit's scores.
MARGIN = 0.05  # how far past the cut-off to aim
STEP = 10.0  # weight added per unit of shortfall
GROWTH = 2.0  # of the weight of a row that is still refused


class Reweighting:
    """The repair of `strategies.py` that refits.

    Each array has an entry for each added row: its commitment (`_owners`), its weight, and its
    shortfall under the plain fit (`shortfalls`) and under the last refit (`_latest`).
    """

    def __init__(self, retraining: Retraining) -> None:
        self._retraining, plain, real = retraining, retraining.plain, retraining.real.X
        self._scales = {}  # by promised label: the cut-off, and the unit of shortfalls
        for label in set(retraining.labels):
            scores, usual = plain.scores(real, label), 0.5 * plain.has_probabilities
            cutoff = turning_point(scores, plain.accepts(real, label), usual)
            self._scales[label] = cutoff, scores.std() or 1.0
        self._rows, self._owners = retraining.points.iloc[:0], np.empty(0, dtype=int)
        self._weights, self._latest, self.shortfalls = np.empty((3, 0))
        self._model, self.has_settled = plain, False

    def add(self, rows: pd.DataFrame, owners: np.ndarray) -> None:
        plain = self._shortfalls(self._retraining.plain, rows, owners)
        is_plain = self._model is self._retraining.plain
        latest = plain if is_plain else self._shortfalls(self._model, rows, owners)
        self._rows = pd.concat([self._rows, rows] if len(self._rows) else [rows], ignore_index=True)
        self._owners = np.r_[self._owners, owners]
        self._weights = np.r_[self._weights, np.zeros(len(rows))]
        self.shortfalls, self._latest = np.r_[self.shortfalls, plain], np.r_[self._latest, latest]
        self.costs = self.shortfalls

    def accepting(self, chosen: np.ndarray) -> Any:
        """Take one step towards a model that accepts the chosen ones of the rows added so far."""
        retraining, n = self._retraining, len(self._retraining.labels)
        # All draws together count as much as the n points.
        shares = np.where(np.arange(len(chosen)) < n, 1, n / (len(chosen) - n))
        self._weights *= np.where(chosen & (self._latest > 0), GROWTH, 1)
        self._weights += chosen * shares * STEP * np.maximum(self._latest + MARGIN, 0)
        added = np.flatnonzero(chosen * self._weights)
        if not len(added):
            self.has_settled = True
            return retraining.plain.estimator
        labels = retraining.labels[self._owners[added]]
        refitted = retraining.refit(self._rows.iloc[added], labels, self._weights[added])
        self._model = retraining.plain.holding(refitted)
        self._latest = self._shortfalls(self._model, self._rows, self._owners)
        self.has_settled = not (chosen & (self._latest > 0))[:n].any()
        return refitted

    def _shortfalls(self, model: Model, rows: pd.DataFrame, owners: np.ndarray) -> np.ndarray:
        owed = self._retraining.owed
        cutoffs, units = np.array([self._scales[label] for label in owed.labels[owners]]).T
        depths = (cutoffs - owed.certainty(model, rows, owners)) / units
        # Scores only guide. Whatever `predict` refuses lies on the wrong side.
        honored = owed.honored(model, rows, owners)
        return np.where(honored, np.minimum(depths, 0), np.maximum(depths, 1e-9))
