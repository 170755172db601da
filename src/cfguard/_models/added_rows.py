"""Refitting one classifier on its real rows plus added ones."""

import re
from collections.abc import Callable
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

from cfguard._models.fitting import Training, fresh_copy, with_splits_for
from cfguard._tables.frames import as_frame, container_of, take_rows
from cfguard._tables.schema import Column, Schema
from cfguard._values import as_floats

# These take weights, but repeated rows serve better. Forests before scikit-learn 1.9 barely heed
# weights, and histogram boosting counts rows per leaf and bins weighted data many times slower.
_PREFER_ROWS = (ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier)
MAX_GROWTH = 3  # repetition adds at most this many rows per real row, or one per distinct row


@dataclass(frozen=True)
class Added:
    """Rows to train on beside the real ones. A weight of 1 is that of an average real row."""

    X: Any
    y: np.ndarray
    weights: np.ndarray
    rebalance: bool = False


def takes_weights(classifier: Any) -> bool:
    """Whether weights are sure to arrive. A meta-estimator may drop them without a word."""
    is_meta = any(hasattr(value, "fit") for value in classifier.get_params(deep=False).values())
    return (
        has_fit_parameter(classifier, "sample_weight")
        and not is_meta
        and not isinstance(classifier, _PREFER_ROWS)
    )


def prepare_classifier(fitted: Any, training: Training) -> Callable[[Added], Any]:
    """Return a function that fits the classifier anew, on the real and the added rows."""
    y = training.labels

    def refit(added: Added) -> Any:
        emphasis = np.ones(len(y))
        if added.rebalance:
            emphasis = _restoring_shares(y, training.params.get("sample_weight"), added)
        return _fit(fitted, training, added, np.concatenate([emphasis, added.weights]))

    return refit


def _fit(fitted: Any, training: Training, added: Added, emphasis: np.ndarray) -> Any:
    """Give each real and added row its emphasis, by weight or by repetition."""
    y, weights = training.labels, training.weights
    n = len(y)
    labels = np.concatenate([y, added.y.astype(y.dtype)])
    base = np.concatenate([weights, np.full(len(added.y), weights.mean())])

    by_weight = takes_weights(fitted)
    rows = np.arange(len(labels)) if by_weight else _repeat(emphasis, n)
    if hasattr(fitted, "cv"):
        # An unshuffled inner split would put all the added rows in one fold.
        rows = rows[np.argsort(np.where(rows < n, rows, (rows * 0.618034) % 1 * n), kind="stable")]
    params = dict(training.params)
    for name in training.per_row_params():
        params[name] = _extend(name, params[name], len(added.y))[rows]
    if by_weight or params.get("sample_weight") is not None:
        params["sample_weight"] = (base * emphasis if by_weight else base)[rows]

    both = _stack(training.X, added.X)
    if isinstance(fitted, HistGradientBoostingClassifier):
        both = _keeping_bins(both, n, fitted.max_bins)
        params = {name: value for name, value in params.items() if not name.endswith("_val")}
    pinned = _settings_from_real_rows(fitted, training)
    unfitted = fresh_copy(with_splits_for(training.estimator, rows, n))
    if pinned:
        unfitted.set_params(**pinned)
    model = Training(unfitted, take_rows(both, rows), labels[rows], params).fit()
    for name in pinned:
        model.set_params(**{name: getattr(fitted, name)})
    return model


def _restoring_shares(y: np.ndarray, weights: Any, added: Added) -> np.ndarray:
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


def _keeping_bins(both: Any, n_real: int, max_bins: int) -> Any:
    """Move added values to the nearest real one, in columns that have a bin for each real value.

    New values would tip such a column into quantile bins, which blur one that is mostly zeros.
    """
    frame, snapped = as_frame(both), {}
    for name, column in frame.select_dtypes("number").items():
        values = as_floats(column)
        real = np.sort(pd.unique(values[:n_real]))
        real, added = real[~np.isnan(real)], values[n_real:]
        if 0 < len(real) <= max_bins < len(np.union1d(real, added)):
            nearest = real[np.searchsorted((real[:-1] + real[1:]) / 2, added)]
            snapped[name] = np.r_[values[:n_real], np.where(np.isnan(added), np.nan, nearest)]
    if not snapped:
        return both
    frame = frame.copy(deep=False)
    for name, values in snapped.items():
        frame[name] = values
    return Schema.learn(both, Column.outline).present(frame)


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
