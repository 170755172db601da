"""Refitting one classifier on its real rows plus added ones."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifierCV
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import has_fit_parameter

from cfguard._models.bins import keeping_bins
from cfguard._models.fitting import Training, fresh_copy, with_splits_for
from cfguard._tables.frames import as_frame, container_of, take_rows
from cfguard._tables.schema import Column, Schema

# These take weights, but repeated rows serve better. Forests before scikit-learn 1.9 barely heed
# weights, and histogram boosting counts rows per leaf and bins weighted data many times slower.
_PREFER_ROWS = (ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier)
MAX_GROWTH = 3  # repetition adds at most this many rows per real row, or one per distinct row
_GOLDEN_RATIO = 0.618034  # the fractional parts of its multiples spread evenly from 0 to 1


@dataclass(frozen=True)
class Added:
    """Rows to train on beside the real ones. A weight of 1 is that of an average real row."""

    X: Any
    y: np.ndarray
    weights: np.ndarray
    rebalance: bool = False


def _takes_weights(classifier: Any) -> bool:
    """Whether weights are sure to arrive. A meta-estimator may drop them without a word."""
    is_meta = any(hasattr(value, "fit") for value in classifier.get_params(deep=False).values())
    return (
        has_fit_parameter(classifier, "sample_weight")
        and not is_meta
        and not isinstance(classifier, _PREFER_ROWS)
    )


def refit_classifier(fitted: Any, training: Training, added: Added) -> Any:
    """Fit the classifier anew, on the real rows and then the added ones.

    A row's emphasis is how many times it counts, on top of the user's own weight (`base`). It
    arrives as a weight, or else by repeating the row in `rows`, the positions that are trained on.
    """
    y, weights = training.labels, training.weights
    n = len(y)
    labels = np.concatenate([y, added.y.astype(y.dtype)])
    of_real = _restoring_shares(y, weights, added) if added.rebalance else np.ones(n)
    emphasis = np.concatenate([of_real, added.weights])
    base = np.concatenate([weights, np.full(len(added.y), weights.mean())])

    by_weight = _takes_weights(fitted)
    rows = np.arange(len(labels)) if by_weight else _repeat(emphasis, n)
    if hasattr(fitted, "cv"):
        # An unshuffled inner split would put all the added rows in one fold.
        places = np.where(rows < n, rows, (rows * _GOLDEN_RATIO) % 1 * n)
        rows = rows[np.argsort(places, kind="stable")]
    params = dict(training.params)
    for name in training.per_row_params():
        params[name] = _extend(name, params[name], len(added.y))[rows]
    if by_weight or params.get("sample_weight") is not None:
        params["sample_weight"] = (base * emphasis if by_weight else base)[rows]

    both = _stack(training.X, added.X)
    if isinstance(fitted, HistGradientBoostingClassifier):
        both = keeping_bins(both, n, fitted.max_bins)
        params = {name: value for name, value in params.items() if not name.endswith("_val")}
    pinned = _settings_from_real_rows(fitted, training)
    unfitted = fresh_copy(with_splits_for(training.estimator, rows, n))
    if pinned:
        unfitted.set_params(**pinned)
    model = Training(unfitted, take_rows(both, rows), labels[rows], params).fit()
    for name in pinned:
        model.set_params(**{name: getattr(fitted, name)})
    return model


def _restoring_shares(y: np.ndarray, weights: np.ndarray, added: Added) -> np.ndarray:
    """Factors for the real rows that bring each class back to its share of the real data."""
    classes, codes = np.unique(y, return_inverse=True)
    real = np.bincount(codes, weights)
    real = real * len(y) / real.sum()
    extra = np.array([added.weights[added.y == label].sum() for label in classes])
    growth = np.divide(extra, real, out=np.zeros(len(real)), where=real > 0)
    return (1 + growth.max() - growth)[codes]


def _repeat(emphasis: np.ndarray, n_real: int) -> np.ndarray:
    """Row numbers, each repeated as often as its emphasis says. Fractions are carried forward."""
    room = max(MAX_GROWTH * n_real, len(emphasis) - n_real)
    shrink = min(1.0, room / emphasis[n_real:].sum())
    wanted = np.concatenate([emphasis[:n_real], emphasis[n_real:] * shrink])
    counts = np.diff(np.floor(np.cumsum(wanted) + 0.5), prepend=0).astype(int)
    return np.repeat(np.arange(len(emphasis)), counts)


def _settings_from_real_rows(fitted: Any, training: Training) -> dict[str, Any]:
    """Pin what the classifier would otherwise derive from the added rows as well."""
    pinned: dict[str, Any] = {}
    is_boosting = isinstance(fitted, HistGradientBoostingClassifier)
    if getattr(fitted, "class_weight", None) in ("balanced", "balanced_subsample"):
        y, classes = training.labels, np.unique(training.labels)
        weights = training.weights if _balances_by_weight(fitted) else None
        balanced = compute_class_weight("balanced", classes=classes, y=y, sample_weight=weights)
        # Histogram boosting looks class weights up by position, and all others by label.
        keys = range(len(classes)) if is_boosting else classes.tolist()
        pinned["class_weight"] = dict(zip(keys, balanced, strict=True))
    if is_boosting:
        pinned |= {"early_stopping": False, "max_iter": fitted.n_iter_}
    elif isinstance(fitted, LogisticRegressionCV):
        pinned |= {"Cs": [float(np.median(fitted.C_))], "cv": 2, "refit": True}
        if (l1_ratio := np.ravel(vars(fitted).get("l1_ratio_", [None]))[0]) is not None:
            pinned["l1_ratios"] = [float(l1_ratio)]
    elif isinstance(fitted, RidgeClassifierCV):
        pinned["alphas"] = [fitted.alpha_]
    return pinned


def _balances_by_weight(classifier: Any) -> bool:
    """Whether "balanced" evens out the classes' weights. For most, it evens out their rows."""
    release = tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2]))
    if isinstance(classifier, ExtraTreesClassifier | RandomForestClassifier):
        return release >= (1, 9) and classifier.class_weight == "balanced"
    return isinstance(classifier, LinearSVC | LogisticRegression)


def _extend(name: str, values: Any, n_added: int) -> np.ndarray:
    """Give the added rows a value of a per-row fit parameter: a real group, or the mean."""
    values = np.asarray(values)
    if values.dtype.kind == "f" and not name.endswith("groups"):
        return np.concatenate([values, np.repeat(values.mean(0, keepdims=True), n_added, axis=0)])
    return np.concatenate([values, values[np.linspace(0, len(values) - 1, n_added).astype(int)]])


def _stack(real: Any, added: Any) -> Any:
    if sparse.issparse(real):
        return sparse.vstack([real, added], format="csr")
    if container_of(real) == "numpy":
        return np.concatenate([np.asarray(real), np.asarray(added)])
    both = pd.concat([as_frame(real), as_frame(added)], ignore_index=True)
    # `concat` loses a categorical dtype unless both sides have the same levels.
    return Schema.learn(real, Column.outline).present(both)
