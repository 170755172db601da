"""Refitting only the classifiers inside a fitted model.

Scalers, encoders, samplers, calibrators, tuned thresholds, searched parameters and the last layer
of a stack keep what they learned from the real rows. So commitments neither shape them nor get
scored as if they were outcomes, and a refit costs less than the first fit did.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from cfguard._models.added_rows import Added, refit_classifier
from cfguard._models.fitting import Training, fresh_copy, routing_is_on
from cfguard._models.nesting import COMMITTEES, is_search, members
from cfguard._models.parts import ModelParts
from cfguard._models.replacing import is_fixed, with_members
from cfguard._tables.frames import copy_of

Refit = Callable[[Added], Any]


def prepare_refit(fitted: Any, training: Training) -> Refit | None:
    """Return a function from added rows to a new model, or None if `fitted` is frozen.

    `training` is what `fitted` came from. Neither is ever changed.
    """
    if is_fixed(fitted):
        return None
    if isinstance(fitted, Pipeline):
        return _prepare_pipeline(fitted, training)
    inside = members(fitted)
    if not inside:
        return partial(refit_classifier, fitted, training)

    refits = [
        prepare_refit(each, _training_of(name, each, fitted, training)) for name, each in inside
    ]
    if not any(refits):
        return None

    def refit_members(added: Added) -> Any:
        renewed = [
            refit(replace(added, y=_relabel(added.y, fitted, member))) if refit else member
            for (_, member), refit in zip(inside, refits, strict=True)
        ]
        return with_members(fitted, renewed)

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


def _prepare_pipeline(fitted: Pipeline, training: Training) -> Refit | None:
    # `transform` can't recover these rows: samplers and target encoders act otherwise in `fit`.
    *steps, (name, last) = training.estimator.steps
    tapped = copy(training.estimator)
    tapped.steps = [*steps, (name, _Tap(lambda: get_routing_for_object(last)))]
    tapped = replace(training, estimator=tapped).fit()
    refit_last = prepare_refit(fitted.steps[-1][1], Training(last, *tapped.steps[-1][1].seen_))
    if refit_last is None:
        return None

    def refit_pipeline(added: Added) -> Pipeline:
        rows = ModelParts.of(tapped).transform(copy_of(added.X))
        renewed = copy(tapped)
        renewed.steps = [*tapped.steps[:-1], (name, refit_last(replace(added, X=rows)))]
        return renewed

    return refit_pipeline


def _training_of(name: str, member: Any, parent: Any, training: Training) -> Training:
    """Return what a meta-estimator fitted one member from. It holds its own members unfitted."""
    unfitted = dict(parent.estimators)[name] if isinstance(parent, COMMITTEES) else parent.estimator
    if is_search(parent):
        unfitted = fresh_copy(unfitted).set_params(**clone(parent.best_params_, safe=False))
    if routing_is_on():
        params = dict(process_routing(parent, "fit", **training.params)[name]["fit"])
    else:
        params = {key: value for key, value in training.params.items() if key != "groups"}
    labels = _relabel(training.labels, parent, member)
    # A calibrator that was given no estimator makes up its own.
    return Training(member if unfitted is None else unfitted, training.X, labels, params)


def _relabel(y: np.ndarray, parent: Any, member: Any) -> np.ndarray:
    """Voting and stacking fit their members on the labels' positions among the classes."""
    if np.isin(member.classes_, parent.classes_).all() and not isinstance(parent, COMMITTEES):
        return y
    return np.asarray(member.classes_)[np.searchsorted(parent.classes_, y)]
