"""A model's decisions on the holdout, read so that nothing odd can pass for a good result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard.features.outcomes import favorable_index
from cfguard.features.tables import as_frame, per_row, plain, shorten
from cfguard.gate.baseline import MAX_CLASSES

# A model is as good as constant if it departs from its usual decision this rarely, measured
# against how often the truth does.
NEARLY_NEVER = 0.01


@dataclass(frozen=True)
class Predictions:
    """Decisions and true outcomes, as positions in `classes`."""

    frame: pd.DataFrame
    classes: list[Any]
    decided: np.ndarray
    actual: np.ndarray | None

    @classmethod
    def of(cls, model: Any, X: Any, y: Any) -> "Predictions":
        frame = as_frame(X)
        if not len(frame):
            raise ValueError("X has no rows, so there is nothing to check.")
        columns = {"model.predict(X)": np.asarray(model.predict(X)).ravel()}
        if y is not None:
            columns["y"] = y
        read = [_factorize(values, frame.index, name) for name, values in columns.items()]
        classes = sorted(dict.fromkeys(label for _, labels in read for label in labels), key=str)
        if len(read) == 2:
            _require_same_labels(read[0][1], read[1][1], model)
        codes = [np.array([classes.index(c) for c in labels])[rows] for rows, labels in read]
        return cls(frame, classes, codes[0], None if y is None else codes[1])

    def position(self, favorable_label: Any, model: Any) -> int:
        """Find the favorable label among the classes. The model must not know another one."""
        position = favorable_index(self.classes, favorable_label)
        own = plain(getattr(getattr(model, "best_estimator_", model), "favorable_label", None))
        if own is not None and own != self.classes[position]:
            raise ValueError(
                f"favorable_label={plain(favorable_label)!r}, but the model was built with "
                f"favorable_label={own!r}. Correct the one that is wrong."
            )
        return position


def constancy(decided: np.ndarray, actual: np.ndarray | None) -> list[str]:
    """Return a sentence if the model decides (nearly) everyone alike, which has no gap to find."""
    usual = np.bincount(decided).argmax()
    others = int((decided != usual).sum())
    if others > (0 if actual is None else NEARLY_NEVER * (actual != usual).sum()):
        return []
    return [
        f"The model gives {len(decided) - others:,} of {len(decided):,} rows the same decision. "
        "A constant model looks fair and stable, and doesn't pass."
    ]


def _factorize(values: Any, index: pd.Index, name: str) -> tuple[np.ndarray, list[Any]]:
    codes, labels = pd.factorize(per_row(values, index, name))
    if gaps := int((codes < 0).sum()):
        raise ValueError(f"{name} is missing (NaN) for {gaps:,} of {len(codes):,} rows.")
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(labels):,} distinct values, and the limit is {MAX_CLASSES:,}. "
            "The gate needs class labels, not scores."
        )
    return codes, [plain(label) for label in labels]


def _require_same_labels(decided: list[Any], actual: list[Any], model: Any) -> None:
    known = [plain(label) for label in getattr(model, "classes_", ())]
    # A small holdout may lack a class, but only one that the model declares.
    allowed = known if known and set(actual) & set(known) else actual
    if not set(decided) <= set(allowed):
        raise ValueError(
            f"The model predicts {shorten(sorted(decided, key=str), 4)}, but y holds "
            f"{shorten(sorted(actual, key=str), 4)}. Give both the same class labels."
        )
