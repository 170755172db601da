"""Takes a fitted model apart into its preprocessing, its classifier and its decision threshold."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import feature_selection, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import FeatureUnion, Pipeline

_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
_MONOTONE = (
    *_ENCODERS,
    MissingIndicator,
    SimpleImputer,
    preprocessing.Binarizer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
    feature_selection.SelectorMixin,
)
_MONOTONE_FUNCTIONS = (None, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.arcsinh)


@dataclass(frozen=True)
class Anatomy:
    steps: tuple[Any, ...]
    classifier: Any
    thresholder: Any  # the outermost wrapper that moves the decision threshold, or None

    @classmethod
    def of(cls, model: Any) -> "Anatomy":
        steps: list[Any] = []
        thresholder = None
        while True:
            if isinstance(model, Pipeline):
                steps += [step for _, step in model.steps[:-1] if _transforms(step)]
                model = model.steps[-1][1]
            elif isinstance(model, FrozenEstimator):
                model = model.estimator
            elif isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
                thresholder = thresholder or model
                model = getattr(model, "estimator_", model.estimator)
            elif hasattr(model, "best_estimator_"):
                model = model.best_estimator_
            elif hasattr(model, "adviser_"):  # one of cfguard's own wrappers
                model = model.estimator_
            else:
                return cls(tuple(steps), model, thresholder)

    def transform(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return X

    def cutoffs(self) -> list[tuple[bool, float]]:
        """List where the second class may begin: whether on probabilities, and at which score.

        A tuned threshold doesn't show which class it was tuned for, so both readings are listed.
        """
        wrapper = self.thresholder
        if wrapper is None:
            return []
        on_proba = wrapper.response_method != "decision_function" and hasattr(
            wrapper, "predict_proba"
        )
        threshold = wrapper.threshold if hasattr(wrapper, "threshold") else wrapper.best_threshold_
        if isinstance(threshold, str):
            threshold = 0.5 if on_proba else 0.0
        readings = [(on_proba, float(threshold)), (on_proba, on_proba - float(threshold))]
        if isinstance(wrapper, FixedThresholdClassifier):
            first = wrapper.pos_label is not None and wrapper.pos_label == wrapper.classes_[0]
            return [readings[int(first)]]
        return readings

    @property
    def is_monotone(self) -> bool:
        """Whether every step is known to map each column on its own, in order or by level."""
        return all(
            step.func in _MONOTONE_FUNCTIONS
            if isinstance(step, preprocessing.FunctionTransformer)
            else isinstance(step, _MONOTONE)
            for outer in self.steps
            for step in _leaves(outer)
        )

    def encoded_columns(self, names: list[Hashable]) -> set[Hashable]:
        """Return the input columns that go straight into an encoder of categories."""
        return set(_encoded(self.steps[0], names)) if self.steps else set()


def _transforms(step: Any) -> bool:
    # A sampler of imbalanced-learn acts at fit only.
    return step not in (None, "passthrough", "drop") and not hasattr(step, "fit_resample")


def _leaves(step: Any) -> Iterator[Any]:
    if isinstance(step, FrozenEstimator):
        parts = [step.estimator]
    elif isinstance(step, Pipeline):
        parts = [part for _, part in step.steps]
    elif isinstance(step, FeatureUnion):
        parts = [part for _, part in step.transformer_list]
    elif isinstance(step, ColumnTransformer):
        parts = list(step.named_transformers_.values())
    else:
        yield step
        return
    for part in filter(_transforms, parts):
        yield from _leaves(part)


def _encoded(step: Any, names: list[Hashable]) -> Iterator[Hashable]:
    if isinstance(step, ColumnTransformer):
        for _, part, selection in step.transformers_:
            if _transforms(part) and not isinstance(selection, slice):
                chosen = np.atleast_1d(selection)
                by_name = chosen.dtype.kind in "UO" or not len(chosen)
                picked = chosen if by_name else np.array(names, dtype=object)[chosen]
                yield from _encoded(part, picked.tolist())
        return
    first = next((leaf for leaf in _leaves(step) if not isinstance(leaf, SimpleImputer)), None)
    if isinstance(step, Pipeline) and isinstance(step.steps[0][1], ColumnTransformer):
        yield from _encoded(step.steps[0][1], names)
    elif isinstance(first, _ENCODERS) and getattr(first, "n_features_in_", None) == len(names):
        yield from names
