"""Whether the rows and labels that a model is judged on are in the model's own terms."""

from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from cfguard.features.tables import per_row, plain, shorten


def read_labels(labels: Any, index: pd.Index, name: str) -> pd.Series:
    """Read one class label for each row. A table of one column will do."""
    if getattr(labels, "shape", ())[1:] == (1,):
        labels = labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else np.ravel(labels)
    values = per_row(labels, index, name)
    if gaps := int(values.isna().sum()):
        raise ValueError(f"{name} is missing (NaN) for {gaps:,} of {len(values):,} rows.")
    return values


def require_same_labels(
    model: Any, decided: Iterable[Any], actual: Iterable[Any], name: str = "y"
) -> None:
    """Refuse true labels that are coded otherwise than the model's, such as 1 and 2 for 0 and 1."""
    predicted, seen, classes = (
        {plain(label) for label in labels}
        for labels in (decided, actual, getattr(model, "classes_", ()))
    )
    # The data may lack a class that the model declares. Of many classes, it may also add one.
    declared = seen <= classes or (len(classes) > 2 and seen & classes)
    if not (predicted <= classes if declared else predicted <= seen and len(classes) != 2):
        raise ValueError(
            f"{name} holds {shorten(sorted(seen, key=str), 4)}, but the model predicts "
            f"{shorten(sorted(predicted, key=str), 4)}. Give both the same class labels."
        )


def require_own_favorable(model: Any, favorable_label: Any) -> None:
    """Refuse a favorable label other than the one that a wrapper was built with."""
    own = plain(getattr(getattr(model, "best_estimator_", model), "favorable_label", None))
    if own is not None and own != plain(favorable_label):
        raise ValueError(
            f"favorable_label={plain(favorable_label)!r}, but the model was built with "
            f"favorable_label={own!r}. Correct the one that is wrong."
        )


def fitted_columns(model: Any, columns: Collection[Hashable]) -> list[Hashable]:
    """Return those of `columns` that the model was fitted on, in its order, or else all."""
    names = [str(name) for name in getattr(model, "feature_names_in_", ())]
    # LightGBM rewrites names, and invents them for arrays, so only a full match is trusted.
    return list(names if names and all(name in columns for name in names) else columns)
