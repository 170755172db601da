"""Class labels: reading them, finding the favorable one, and refusing another coding."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cfguard._errors import PersonalValueError
from cfguard._tables.frames import per_row
from cfguard._values import as_python
from cfguard._wording import shorten


def read_labels(labels: Any, index: pd.Index, name: str) -> pd.Series:
    """Read one class label for each row. A table of one column will do."""
    if getattr(labels, "shape", ())[1:] == (1,):
        labels = labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else np.ravel(labels)
    values = per_row(labels, index, name)
    if missing := int(values.isna().sum()):
        raise ValueError(f"{name} is missing (NaN) for {missing:,} of {len(values):,} rows.")
    return values


def require_same_labels(
    declared: Iterable[Any] | None, decided: Iterable[Any], actual: Iterable[Any], name: str = "y"
) -> None:
    """Refuse true labels that are coded otherwise than the model's, such as 1 and 2 for 0 and 1."""
    predicted, seen, classes = (
        {as_python(label) for label in labels}
        for labels in (decided, actual, () if declared is None else declared)
    )
    # The data may lack a class that the model declares. Of many classes, it may also add one.
    is_declared = seen <= classes or (len(classes) > 2 and seen & classes)
    if not (predicted <= classes if is_declared else predicted <= seen and len(classes) != 2):
        raise PersonalValueError(
            f"{name} holds {shorten(sorted(seen, key=str), 4)}, but the model predicts "
            f"{shorten(sorted(predicted, key=str), 4)}. Give both the same class labels."
        )


def favorable_index(classes: Any, favorable_label: Any) -> int:
    """Return the position of the favorable label among `classes`. It is never guessed."""
    labels = [as_python(label) for label in classes]
    if favorable_label is None:
        raise ValueError(
            f"Set favorable_label to the outcome that people want, one of {shorten(labels)}. "
            "It is not guessed, because 1 often means 'defaulted'."
        )
    if as_python(favorable_label) not in labels:
        raise ValueError(
            f"favorable_label={as_python(favorable_label)!r} is not one of the classes: "
            f"{shorten(labels)}."
        )
    return labels.index(as_python(favorable_label))
