"""A model's decisions on the holdout, read so that nothing odd can pass for a good result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._gate.baseline import MAX_CLASSES
from cfguard._models.model import Model
from cfguard._models.scoring import repeatable_scores
from cfguard._tables.frames import as_frame
from cfguard._tables.groups import sensitive_columns
from cfguard._tables.labels import favorable_index, read_labels, require_same_labels
from cfguard._tables.weights import read_weights
from cfguard._values import as_python

# A model is as good as constant if it departs from its usual decision this rarely, measured
# against how often the truth does.
NEARLY_NEVER = 0.01


@dataclass(frozen=True)
class Predictions:
    """Decisions and true outcomes, as positions in `classes`."""

    model: Model
    frame: pd.DataFrame
    classes: list[Any]
    decided: np.ndarray
    actual: np.ndarray | None
    weights: np.ndarray
    X: Any  # as it was given
    outcomes: pd.Series | None

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, sample_weight: Any, sensitive_features: Any = None
    ) -> "Predictions":
        frame = as_frame(X)
        if not len(frame):
            raise ValueError("X has no rows, so there is nothing to check.")
        model, weights = Model.of(estimator, X), read_weights(sample_weight, frame.index)
        groups = {} if sensitive_features is None else sensitive_columns(sensitive_features, X)
        columns = {"model.predict(X)": model.predict_repeatably(X, groups, seed=0)}
        if y is not None:
            columns["y"] = y
        read = [_factorize(values, frame.index, name) for name, values in columns.items()]
        classes = sorted(dict.fromkeys(label for _, labels in read for label in labels), key=str)
        if len(read) == 2:
            require_same_labels(model.classes, read[0][1], read[1][1])
        codes = [np.array([classes.index(c) for c in labels])[rows] for rows, labels in read]
        if y is None:
            return cls(model, frame, classes, codes[0], None, weights, X, None)
        outcomes = pd.Series(pd.Index(classes).take(codes[1]), index=frame.index)
        return cls(model, frame, classes, codes[0], codes[1], weights, X, outcomes)

    def scores(self, position: int) -> np.ndarray | None:
        """Score one of the classes, unless the model has no scores that X alone gives."""
        scores = repeatable_scores(self.model, self.X, self.classes[position])
        if scores is not None and (undefined := int(np.isnan(scores).sum())):
            raise ValueError(
                f"The model's score is missing (NaN) for {undefined:,} of {len(scores):,} rows."
            )
        return scores

    def position(self, favorable_label: Any) -> int:
        """Find the favorable label among the classes. The model must not know another one."""
        position = favorable_index(self.classes, favorable_label)
        self.model.require_favorable(favorable_label)
        return position


def constancy(decided: np.ndarray, actual: np.ndarray | None, weights: np.ndarray) -> list[str]:
    """Return a sentence if the model decides (nearly) everyone alike, which has no gap to find."""
    usual = np.bincount(decided, weights).argmax()
    least = 0 if actual is None else NEARLY_NEVER * weights[actual != usual].sum()
    if weights[decided != usual].sum() > least:
        return []
    alike = f"{(decided == usual).sum():,} of {len(decided):,} rows"
    if (weights != 1).any():
        alike += f", with {np.average(decided == usual, weights=weights):.1%} of sample_weight,"
    return [
        f"The model gives {alike} the same decision. "
        "A constant model looks fair and stable, and doesn't pass."
    ]


def _factorize(values: Any, index: pd.Index, name: str) -> tuple[np.ndarray, list[Any]]:
    codes, labels = pd.factorize(read_labels(values, index, name))
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(labels):,} distinct values, and the limit is {MAX_CLASSES:,}. "
            "The gate needs class labels, not scores."
        )
    return codes, [as_python(label) for label in labels]
