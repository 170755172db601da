"""A fitted model whose decisions follow one score that can be edited."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from cfguard._models.further_trees import FurtherTrees, can_boost_on
from cfguard._models.model import Model
from cfguard._models.readers import TOLERANCE
from cfguard._models.replacing import has_one_classifier, with_layer
from cfguard._models.weight_edit import WeightEdit
from cfguard._models.weights import Weights, as_numbers, weights_of
from cfguard._tables.labels import favorable_index

TIED = 0.002  # a larger share of rows exactly at the cut-off is a tie, and no chance


@dataclass(frozen=True)
class Editor:
    """Reads rows as features and margins, and builds the edited model.

    A margin is the score's distance past the cut-off, towards the favorable label. With `weights`,
    it moves by `features @ change` when they change. Without, features are the classifier's input.
    `of` makes one, and `on` fills in the cut-off and the real rows, which an edit needs.
    """

    model: Model
    label: Any
    fit_params: Mapping[str, Any]
    weights: Weights | None
    cutoff: float = 0.0
    real_features: Any = None
    real_margins: Any = None

    @classmethod
    def of(cls, model: Model, label: Any, fit_params: Mapping[str, Any]) -> "Editor | None":
        """Return None for a model that is not of a form that can be edited."""
        if len(np.asarray(model.classes)) != 2 or not has_one_classifier(model.estimator):
            return None
        weights = weights_of(model.inner_parts.classifier)
        if weights is None and not can_boost_on(model.inner_parts.classifier):
            return None
        return cls(model, label, fit_params, weights)

    def on(self, real: pd.DataFrame) -> "Editor | None":
        """Find the cut-off, or return None unless `predict` accepts just the rows from a score on.

        The cut-off is the least score that it does accept, whatever thresholds and calibration lie
        between the score and the decision.
        """
        (features, scores), accepted = self.read(real), self.model.accepts(real, self.label)
        if not accepted.any():
            return None
        cutoff = float(scores[accepted].min())
        if scores[~accepted].max(initial=-np.inf) > cutoff + TOLERANCE * scores.std():
            return None
        margins, weights = scores - cutoff, self.weights
        n_tied = np.sum(accepted & (margins <= TOLERANCE * scores.std()))
        if weights is not None and weights.kind == "leaves" and n_tied > max(2, TIED * len(scores)):
            # A forest's votes tie at the cut-off, where the least fall would refuse them all.
            # So no leaf may move against the favorable label.
            side: Any = {"low" if self.sign > 0 else "high": weights.values}
            weights = replace(weights, **side)
        return replace(
            self, weights=weights, cutoff=cutoff, real_features=features, real_margins=margins
        )

    @property
    def sign(self) -> int:
        """1 if the second class is the favorable one, else -1."""
        return 2 * favorable_index(self.model.classes, self.label) - 1

    @property
    def edits(self) -> Literal["coefficients", "leaves", "further trees"]:
        return "further trees" if self.weights is None else self.weights.kind

    def read(self, rows: pd.DataFrame) -> tuple[Any, np.ndarray]:
        """Return the rows' features and margins."""
        received = self.model.transform(rows)
        if self.weights is None:
            scores = self.model.inner_parts.classifier.decision_function(received)
            return as_numbers(received), self.sign * scores - self.cutoff
        features = self.sign * self.weights.features(received)
        return features, features @ self.weights.values - self.cutoff

    def edit(
        self, real: np.ndarray, real_weights: np.ndarray, demanded: Any, short: np.ndarray
    ) -> WeightEdit | FurtherTrees:
        """Begin an edit that is to move the `demanded` features, and spare these real rows.

        `real` holds positions in `real_features`, and `short` marks the demanded rows that have to
        rise.
        """
        rows = self.real_features[real], real_weights, demanded
        if self.weights is None:
            return FurtherTrees(self.model.inner_parts.classifier, self.sign, *rows)
        return WeightEdit(self.weights, *rows, short)

    def model_with(self, classifier: Any) -> Any:
        old = self.model.inner_parts.classifier
        return with_layer(self.model.estimator, old, classifier, self.fit_params)
