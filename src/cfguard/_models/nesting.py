"""How models sit inside each other. Nothing else in cfguard unwraps one."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

if TYPE_CHECKING:
    from collections.abc import Callable

THRESHOLDERS = (FixedThresholdClassifier, TunedThresholdClassifierCV)
COMMITTEES = (StackingClassifier, VotingClassifier)


class OwnWrapper:
    """What the layers below the estimators know of cfguard's own wrappers."""

    estimator: Any
    estimator_: Any
    favorable_label: Any
    threshold: float | None
    ledger: Any
    column_map: Any
    if TYPE_CHECKING:
        schema_: Any
        explain: Callable[..., Any]


@dataclass(frozen=True)
class ScorecardBins:
    """The binning within an optbinning Scorecard, as a step of preprocessing."""

    scorecard: Any

    def transform(self, X: Any) -> Any:
        # Only the scorecard knows how it was told to treat special and missing values.
        tapped = copy(self.scorecard)
        tapped.estimator_ = SimpleNamespace(predict=lambda binned: binned)
        return tapped.predict(X)


def is_scorecard(estimator: Any) -> bool:
    return {"binning_process_", "estimator_"} <= getattr(estimator, "__dict__", {}).keys()


def is_search(estimator: Any) -> bool:
    """Whether this is a GridSearchCV or one of its kin, which have no public base class."""
    # Not hasattr: a FrozenEstimator answers for the model that it holds.
    own = getattr(estimator, "__dict__", {})
    return "best_estimator_" in own or {"estimator", "refit", "cv", "error_score"} <= own.keys()


def library_of(estimator: Any) -> str:
    """Name the boosting library that a classifier or its base class comes from, or return ""."""
    packages = {each.__module__.partition(".")[0] for each in type(estimator).__mro__}
    return next(iter(packages & {"catboost", "lightgbm", "xgboost"}), "")


def layers(model: Any, *, through_calibration: bool = False) -> Iterator[Any]:
    """Yield a model and each one inside it that has the same scores, from the outside in.

    A calibrator has scores of its own, so it ends the walk. `through_calibration` goes on into its
    first fold, for those who ask what kind of model it is and not how it decides.
    """
    while model is not None:
        yield model
        if isinstance(model, Pipeline):
            model = model.steps[-1][1]
        elif isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, (OwnWrapper, *THRESHOLDERS)):
            model = getattr(model, "estimator_", model.estimator)
        elif is_search(model):
            model = getattr(model, "best_estimator_", None)
        elif is_scorecard(model):
            model = model.estimator_
        elif through_calibration and isinstance(model, CalibratedClassifierCV):
            model = model.calibrated_classifiers_[0].estimator
        else:
            model = None


def members(fitted: Any) -> list[tuple[str, Any]]:
    """List the fitted classifiers directly inside a meta-estimator, each under its name.

    These are what a refit may replace, so a frozen model has none.
    """
    if is_search(fitted):
        return [("estimator", fitted.best_estimator_)]
    if isinstance(fitted, (OwnWrapper, *THRESHOLDERS)):
        return [("estimator", getattr(fitted, "estimator_", fitted.estimator))]
    if isinstance(fitted, CalibratedClassifierCV):
        return [("estimator", pair.estimator) for pair in fitted.calibrated_classifiers_]
    if isinstance(fitted, COMMITTEES):
        return [(name, m) for name, m in fitted.named_estimators_.items() if m != "drop"]
    return []


def transformers_of(layer: Any) -> list[Any]:
    """List the steps that a layer runs on rows before it hands them on."""
    if is_scorecard(layer):
        return [ScorecardBins(layer)]
    steps = layer.steps[:-1] if isinstance(layer, Pipeline) else []
    return [step for _, step in steps if transforms(step)]


def transforms(step: Any) -> bool:
    # A sampler of imbalanced-learn acts at fit only.
    return step not in (None, "passthrough", "drop") and not hasattr(step, "fit_resample")


def wrapper_in(model: Any) -> OwnWrapper | None:
    """Return the cfguard wrapper that is `model`, or is anywhere inside it, for its settings."""
    for layer in layers(model):
        if isinstance(layer, OwnWrapper):
            return layer
    inner = getattr(layer, "estimator_", getattr(layer, "estimator", None))
    return None if inner is None else wrapper_in(inner)


def deciding_wrapper(model: Any) -> tuple[OwnWrapper | None, list[Any]]:
    """Return the cfguard wrapper whose decisions are those of `model`, and the steps before it."""
    steps: list[Any] = []
    for layer in layers(model):
        if isinstance(layer, OwnWrapper):
            return layer, steps
        if isinstance(layer, THRESHOLDERS):
            break
        steps += transformers_of(layer)
    return None, steps
