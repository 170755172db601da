"""Getting a user's `sample_weight` to the classifier, however deep it sits."""

from typing import Any

from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

THRESHOLDED = (FixedThresholdClassifier, TunedThresholdClassifierCV)
COMMITTEES = (StackingClassifier, VotingClassifier)


def routing_is_on() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def is_search(estimator: Any) -> bool:
    """Whether this is a GridSearchCV or one of its kin, which have no public base class."""
    return all(hasattr(estimator, name) for name in ("estimator", "refit", "cv", "error_score"))


def fit_clone(estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
    """Fit a clone. With routing off, `sample_weight` needs no prefix to reach the classifier."""
    model = clone(estimator)
    if routing_is_on() or params.get("sample_weight") is None:
        model.fit(X, y, **params)
    elif names := _weight_names(model):
        others = {name: value for name, value in params.items() if name != "sample_weight"}
        model.fit(X, y, **{**dict.fromkeys(names, params["sample_weight"]), **others})
    else:
        with config_context(enable_metadata_routing=True):
            _request_weights(model).fit(X, y, **params)
    return model


def _weight_names(estimator: Any) -> list[str]:
    """The keywords that carry weights while routing is off. Empty where none can."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return [f"{step}__{name}" for name in _weight_names(last)]
    if is_search(estimator):
        return _weight_names(estimator.estimator)
    if isinstance(estimator, CalibratedClassifierCV):
        members = [estimator.estimator]
    elif isinstance(estimator, COMMITTEES):
        members = [member for _, member in estimator.estimators]
    else:
        return [] if isinstance(estimator, THRESHOLDED) else ["sample_weight"]
    return ["sample_weight"] if all(_weight_names(m) == ["sample_weight"] for m in members) else []


def _request_weights(model: Any) -> Any:
    """Have the classifiers and scorers in `model` ask for weights, and transformers decline."""
    for part in [model, *model.get_params(deep=True).values()]:
        if isinstance(getattr(part, "scoring", None), str):
            part.scoring = get_scorer(part.scoring).set_score_request(sample_weight=True)
        if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
            part.set_fit_request(sample_weight=is_classifier(part))
        if hasattr(part, "set_score_request"):
            part.set_score_request(sample_weight=True)
    return model
