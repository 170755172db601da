"""Figures of a model's scores: its ranking, its calibration, and the user's own scorers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from cfguard._gate.figures import Figure
from cfguard._gate.gauges import FoldGauge, Gauge, Whom
from cfguard._gate.predictions import Predictions
from cfguard._models.scoring import score_rows
from cfguard._stats.folds import FoldedRows, folded_auc, folded_calibration, folded_score
from cfguard._wording import did_you_mean

LACKING = {
    "auc": "The model no longer gives scores, so its AUC can't be compared.",
    "calibration": "The model no longer gives probabilities, so its calibration can't be compared.",
}
# The figures that the check has anyway.
_TAKEN = (
    *("accuracy", "approval_rate", "auc", "calibration", "error_rate", "flips", "flip_rate"),
    *("false_negative_rate", "false_positive_rate"),
)


def score_gauges(
    predictions: Predictions,
    positive: int,
    rows: FoldedRows,
    whom: Whom,
    allowed: Mapping[str, float],
    judged: np.ndarray | bool = True,
) -> list[Gauge]:
    """Measure AUC if the model gives scores, and calibration if they are probabilities."""
    if (scores := predictions.scores(positive)) is None:
        return []
    actual, counts = np.asarray(predictions.actual == positive), rows.count_by_fold()
    rarer = np.minimum(rows.count(actual), rows.count(~actual))
    figure = Figure("auc", "AUC", ("fall",), allowed["auc"], "number")
    gauges: list[Gauge] = [
        FoldGauge(figure, whom, folded_auc(rows, actual, scores), counts, rarer * judged)
    ]
    if predictions.model.has_probabilities:
        figure = Figure("calibration", "Calibration error", ("rise",), allowed["calibration"])
        table = folded_calibration(rows, actual, scores)
        gauges.append(FoldGauge(figure, whom, table, counts, rows.count() * judged))
    return gauges


def read_scorers(scorers: Any) -> dict[str, Callable[..., float]]:
    """Read scikit-learn's names of scorers, or a dict from a name to a scorer or to such a name."""
    if isinstance(scorers, str):
        scorers = [scorers]
    if isinstance(scorers, list | tuple) and all(isinstance(name, str) for name in scorers):
        scorers = {name: name for name in scorers}
    if not isinstance(scorers, Mapping | None):
        raise TypeError("scorers must name each scorer, as in {'profit': make_scorer(profit)}.")
    for name, scorer in (scorers or {}).items():
        if name in _TAKEN or not isinstance(name, str):
            raise ValueError(f"A scorer can't be named {name!r}. Use text that no figure has yet.")
        if not callable(scorer) and scorer not in (known := get_scorer_names()):
            hint = did_you_mean(scorer, known, "See sklearn.metrics.get_scorer_names().")
            raise ValueError(f"There is no scorer named {scorer!r}. {hint}")
    return {name: get_scorer(scorer) for name, scorer in (scorers or {}).items()}


def scorer_gauge(
    name: str,
    scorer: Callable[..., float],
    tolerance: float,
    predictions: Predictions,
    folds: np.ndarray,
) -> Gauge:
    X, y, weights = predictions.X, predictions.outcomes, predictions.weights
    table = folded_score(folds, score_rows(predictions.model, scorer, X, y, weights))
    if not np.isfinite(table).all():
        raise ValueError(f"The scorer {name!r} is undefined (NaN) on the holdout or a part of it.")
    figure = Figure(name, f"Score {name!r}", ("fall",), tolerance, "number")
    counts = FoldedRows(np.zeros_like(folds), folds, weights).count_by_fold()
    return FoldGauge(figure, Whom(["all"]), table, counts)
