"""Scoring the user's model on a holdout, so that the same model gives the same result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cfguard._models.inputs import predict_parameters
from cfguard._models.model import Model
from cfguard._seeds import seeded
from cfguard._tables.frames import take_rows


def repeatable_scores(model: Model, X: Any, label: Any) -> np.ndarray | None:
    """Score a label, unless the model has no score for it, or needs people's groups to decide."""
    if not model.score_methods or "sensitive_features" in predict_parameters(model.estimator):
        return None
    if model.classes is None or label not in model.classes.tolist():
        return None
    with seeded(0):
        return model.scores(X, label)


def score_rows(
    model: Model, scorer: Callable[..., float], X: Any, y: Any, weights: np.ndarray
) -> Callable[[np.ndarray], float]:
    """Return a function that scores the rows at given positions. Weights of 1 aren't passed on."""
    presented, is_weighted = model.present(X), (weights != 1).any()

    def score(rows: np.ndarray) -> float:
        options = {"sample_weight": weights[rows]} if is_weighted else {}
        with seeded(0):
            given = take_rows(presented, rows), take_rows(y, rows)
            return float(scorer(model.estimator, *given, **options))

    return score
