"""Copies of a fitted model with another classifier inside. All else is shared, and stays fitted."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from cfguard._models.nesting import (
    THRESHOLDERS,
    OwnWrapper,
    deciding_wrapper,
    is_scorecard,
    is_search,
    layers,
    members,
)

_POINTS_PARAMETERS = ("metric_special", "metric_missing", "show_digits")


def is_fixed(fitted: Any) -> bool:
    """Whether the user gave this layer fitted, so that it must stay as it is."""
    cv = getattr(fitted, "cv", None)
    return isinstance(fitted, FrozenEstimator) or (isinstance(cv, str) and cv == "prefit")


def can_change(fitted: Any) -> bool:
    """Whether it has a classifier that is not fixed, and not inside a layer that is."""
    nested = list(layers(fitted, through_calibration=True))
    if any(map(is_fixed, nested)):
        return False
    committee = [member for _, member in members(nested[-1])]
    return not committee or any(map(can_change, committee))


def has_one_classifier(fitted: Any) -> bool:
    """Whether one classifier gives all the scores, and may be replaced."""
    nested = layers(fitted, through_calibration=True)
    return all(len(members(layer)) <= 1 for layer in nested) and can_change(fitted)


def with_layer(fitted: Any, old: Any, new: Any, fit_params: Mapping[str, Any]) -> Any:
    """Put `new` in the place of `old`, which is one of the layers of `fitted`."""
    if fitted is old:
        return new
    if is_scorecard(fitted):
        return _scorecard_with(fitted, with_layer(fitted.estimator_, old, new, {}), fit_params)
    if isinstance(fitted, FrozenEstimator):
        return FrozenEstimator(with_layer(fitted.estimator, old, new, fit_params))
    if isinstance(fitted, Pipeline):
        *steps, (name, last) = fitted.steps
        renewed = copy(fitted)
        renewed.steps = [*steps, (name, with_layer(last, old, new, fit_params))]
        return renewed
    ((_, member),) = members(fitted)
    return with_members(fitted, [with_layer(member, old, new, fit_params)])


def with_members(fitted: Any, replacements: list[Any]) -> Any:
    """Replace all that `members` lists."""
    renewed = copy(fitted)
    if is_search(fitted):
        (renewed.best_estimator_,) = replacements
    elif isinstance(fitted, (OwnWrapper, *THRESHOLDERS)):
        (renewed.estimator_,) = replacements
    elif isinstance(fitted, CalibratedClassifierCV):
        renewed.calibrated_classifiers_ = [copy(pair) for pair in fitted.calibrated_classifiers_]
        for pair, member in zip(renewed.calibrated_classifiers_, replacements, strict=True):
            pair.estimator = member
    else:
        by_name = dict(zip(dict(members(fitted)), replacements, strict=True))
        renewed.estimators_ = replacements
        renewed.named_estimators_ = Bunch(**{**fitted.named_estimators_, **by_name})
    return renewed


def without_commitments(fitted: Any) -> Any:
    """Return a model that decides by the plain fit, where a wrapper in it retrained that fit."""
    wrapper, _ = deciding_wrapper(fitted)
    if (plain := getattr(wrapper, "plain_estimator_", None)) is None:
        return fitted
    return with_layer(fitted, wrapper, with_members(wrapper, [plain]), {})


def _scorecard_with(card: Any, classifier: Any, fit_params: Mapping[str, Any]) -> Any:
    """Only `fit` writes a scorecard's table of points. So fit it, with both of its parts frozen."""
    bins = copy(card.binning_process_)
    bins.__sklearn_clone__ = lambda: bins
    bins.fit_transform = lambda X, *_, **__: X
    params = {name.rpartition("__")[2]: value for name, value in fit_params.items()}
    renewed = copy(card).set_params(binning_process=bins, estimator=FrozenEstimator(classifier))
    renewed.fit(
        pd.DataFrame(0.0, range(2), bins.variable_names),
        classifier.classes_,
        **{name: params[name] for name in _POINTS_PARAMETERS if name in params},
    )
    renewed.set_params(binning_process=card.binning_process, estimator=card.estimator)
    renewed.binning_process_ = card.binning_process_
    renewed.estimator_ = classifier
    return renewed
