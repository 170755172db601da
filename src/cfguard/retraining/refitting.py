"""Refitting only the classifiers inside a fitted model.

Scalers, encoders, samplers, calibrators, tuned thresholds, searched parameters and the last layer
of a stack keep what they learned from the real rows. So commitments neither shape them nor get
scored as if they were outcomes, and a refit costs less than the first fit did.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from cfguard.retraining.learner import Added, prepare_classifier
from cfguard.retraining.weights import COMMITTEES, THRESHOLDED, fit_clone, is_search, routing_is_on

Refit = Callable[[Added], Any]


def prepare_refit(fitted: Any, X: Any, y: Any, params: dict[str, Any]) -> Refit | None:
    """Return a function from added rows to a new model, or None if `fitted` is frozen.

    `X`, `y` and `params` are what `fitted` was fitted on. It is never changed.
    """
    y = np.asarray(y).ravel()
    if isinstance(fitted, FrozenEstimator) or _is_prefit(fitted):
        return None
    if isinstance(fitted, Pipeline):
        return _prepare_pipeline(fitted, X, y, params)
    members = _members(fitted)
    if not members:
        return prepare_classifier(fitted, X, y, params)

    refits = [
        prepare_refit(member, X, _relabel(y, fitted, member), _params_for(name, fitted, params))
        for name, member in members
    ]
    if not any(refits):
        return None

    def refit_members(added: Added) -> Any:
        renewed = [
            refit(replace(added, y=_relabel(added.y, fitted, member))) if refit else member
            for (_, member), refit in zip(members, refits, strict=True)
        ]
        return _with_members(fitted, renewed)

    return refit_members


class _Tap(ClassifierMixin, BaseEstimator):
    """Stands in for a Pipeline's last step, to see the rows and parameters that reach it."""

    def __init__(self, routing: Callable[[], Any]) -> None:
        self.routing = routing

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.seen_ = (X, y, params)
        return self

    def get_metadata_routing(self) -> Any:
        return self.routing()


def _prepare_pipeline(fitted: Pipeline, X: Any, y: Any, params: dict[str, Any]) -> Refit | None:
    # `transform` can't recover these rows: samplers and target encoders act otherwise in `fit`.
    name, last = fitted.steps[-1]
    tapped = copy(fitted)
    tapped.steps = [*fitted.steps[:-1], (name, _Tap(lambda: get_routing_for_object(last)))]
    tapped = fit_clone(tapped, X, y, params)
    refit_last = prepare_refit(last, *tapped.steps[-1][1].seen_)
    if refit_last is None:
        return None

    def refit_pipeline(added: Added) -> Pipeline:
        rows = _preprocess(tapped, added.X)
        renewed = copy(tapped)
        renewed.steps = [*tapped.steps[:-1], (name, refit_last(replace(added, X=rows)))]
        return renewed

    return refit_pipeline


def sole_classifier(fitted: Any) -> tuple[Callable[[Any], Any], Any]:
    """The way from raw rows to the innermost classifier, and it. A committee counts as one."""
    if isinstance(fitted, Pipeline):
        encode, classifier = sole_classifier(fitted.steps[-1][1])
        return lambda X: encode(_preprocess(fitted, X)), classifier
    members = [] if isinstance(fitted, COMMITTEES) else _members(fitted)
    return sole_classifier(members[0][1]) if len(members) == 1 else (lambda X: X, fitted)


def _preprocess(pipeline: Pipeline, X: Any) -> Any:
    for _, step in pipeline.steps[:-1]:
        if hasattr(step, "transform") and not hasattr(step, "fit_resample"):
            X = step.transform(X)
    return X


def _is_prefit(fitted: Any) -> bool:
    cv = getattr(fitted, "cv", None)
    return isinstance(cv, str) and cv == "prefit"


def _members(fitted: Any) -> list[tuple[str, Any]]:
    """The fitted classifiers inside a meta-estimator, each with its name in metadata routing."""
    if is_search(fitted):
        return [("estimator", fitted.best_estimator_)]
    if isinstance(fitted, THRESHOLDED):
        return [("estimator", fitted.estimator_)]
    if isinstance(fitted, CalibratedClassifierCV):
        return [("estimator", pair.estimator) for pair in fitted.calibrated_classifiers_]
    if isinstance(fitted, COMMITTEES):
        return [(name, m) for name, m in fitted.named_estimators_.items() if m != "drop"]
    return []


def _with_members(fitted: Any, members: list[Any]) -> Any:
    renewed = copy(fitted)
    if is_search(fitted):
        (renewed.best_estimator_,) = members
    elif isinstance(fitted, THRESHOLDED):
        (renewed.estimator_,) = members
    elif isinstance(fitted, CalibratedClassifierCV):
        renewed.calibrated_classifiers_ = [copy(pair) for pair in fitted.calibrated_classifiers_]
        for pair, member in zip(renewed.calibrated_classifiers_, members, strict=True):
            pair.estimator = member
    else:
        by_name = dict(zip(dict(_members(fitted)), members, strict=True))
        renewed.estimators_ = members
        renewed.named_estimators_ = Bunch(**{**fitted.named_estimators_, **by_name})
    return renewed


def _params_for(name: str, fitted: Any, params: dict[str, Any]) -> dict[str, Any]:
    if routing_is_on():
        return dict(process_routing(fitted, "fit", **params)[name]["fit"])
    return {key: value for key, value in params.items() if key != "groups"}


def _relabel(y: np.ndarray, parent: Any, member: Any) -> np.ndarray:
    """Voting and stacking fit their members on the labels' positions among the classes."""
    if np.isin(member.classes_, parent.classes_).all() and not isinstance(parent, COMMITTEES):
        return y
    return np.asarray(member.classes_)[np.searchsorted(parent.classes_, y)]
