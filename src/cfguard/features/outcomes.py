"""What a classifier says about the favorable outcome."""

from typing import Any

import numpy as np

from cfguard.features.tables import plain, shorten


def favorable_index(classes: Any, favorable_label: Any) -> int:
    """Return the position of the favorable label among `classes`. It is never guessed."""
    labels = [plain(label) for label in classes]
    if favorable_label is None:
        raise ValueError(
            f"Set favorable_label to the outcome that people want, one of {shorten(labels)}. "
            "It is not guessed, because 1 often means 'defaulted'."
        )
    if plain(favorable_label) not in labels:
        raise ValueError(
            f"favorable_label={plain(favorable_label)!r} is not one of the classes: "
            f"{shorten(labels)}."
        )
    return labels.index(plain(favorable_label))


def accepts(model: Any, X: Any, favorable_label: Any) -> np.ndarray:
    """Return, for each row, whether the model's own `predict` gives the favorable label."""
    return np.asarray(np.asarray(model.predict(X)).ravel() == favorable_label, dtype=bool)


def certainty(model: Any, X: Any, favorable_label: Any) -> np.ndarray:
    """Return the model's score for the favorable label: a probability where it has one.

    Without `predict_proba` this is its decision function, and without that, 1 or 0.
    """
    if hasattr(model, "classes_"):
        position = favorable_index(model.classes_, favorable_label)
        if hasattr(model, "predict_proba"):
            return np.asarray(model.predict_proba(X), dtype=float)[:, position]
        if hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(X), dtype=float)
            return scores[:, position] if scores.ndim == 2 else scores * (2 * position - 1)
    return accepts(model, X, favorable_label).astype(float)
