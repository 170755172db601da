"""What an audit asks of a model besides predictions: its weights and simpler settings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import SVC, NuSVC

from cfguard._models.fitting import Training, fresh_copy
from cfguard._models.model import Model, classes_of
from cfguard._models.nesting import THRESHOLDERS
from cfguard._tables.labels import favorable_index
from cfguard._values import is_number

SHALLOW = 3


def coefficients(model: Model, favorable_label: Any) -> np.ndarray | None:
    """Return the weight of each of the classifier's inputs toward a label, if it has such."""
    classifier = model.inner_parts.classifier
    if not hasattr(classifier, "coef_") or (classes := classes_of(classifier)) is None:
        return None
    if len(classes) > 2 and isinstance(classifier, SVC | NuSVC):  # they are for pairs of classes
        return None
    own = classifier.coef_
    table = np.atleast_2d(own.toarray() if sparse.issparse(own) else own)
    position = favorable_index(classes, favorable_label)
    return np.asarray(table[position] if len(table) > 1 else table[0] * (2 * position - 1))


def importances(model: Model) -> np.ndarray | None:
    own = getattr(model.inner_parts.classifier, "feature_importances_", None)
    return None if own is None else np.asarray(own, dtype=float)


def categorical_inputs(model: Model) -> set[int]:
    """Return the inputs that the classifier itself treats as categories, whatever their codes."""
    classifier = model.inner_parts.classifier
    if hasattr(classifier, "category_count_"):
        return set(range(classifier.n_features_in_))
    flags = getattr(classifier, "is_categorical_", None)
    return set() if flags is None else set(np.flatnonzero(flags).tolist())


def simpler_settings(unfitted: Any) -> Iterator[tuple[str, Any]]:
    """Yield copies of an estimator that are regularized more, each with its one changed setting."""
    for path, value in unfitted.get_params(deep=True).items():
        name = path.rpartition("__")[2]
        if name == "C" and is_number(value):
            changed = [value / 10, value / 100]
        elif name == "alpha" and is_number(value) and value > 0:
            changed = [value * 10, value * 100]
        elif name in ("max_depth", "depth") and (value is None or not 0 < value <= SHALLOW):
            changed = [SHALLOW]
        elif name in ("min_samples_leaf", "min_child_samples", "n_neighbors") and is_number(value):
            changed = [value * 5]
        else:
            continue
        for each in changed:
            yield f"{name}={each:g}", fresh_copy(unfitted).set_params(**{path: each})


def refitted_for_scores(
    model: Model, unfitted: Any, X: Any, y: np.ndarray, weights: np.ndarray | None
) -> Model:
    """Fit a copy of an estimator on a model's columns, with any weights and no threshold."""
    while isinstance(unfitted, THRESHOLDERS):
        unfitted = unfitted.estimator
    params = {} if weights is None else {"sample_weight": weights}
    fitted = Training(unfitted, model.present(X), y, params).fit()
    return Model(fitted, model.schema, classes_of(fitted))
