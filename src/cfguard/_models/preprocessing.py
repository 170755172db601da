"""What is known of a model's preprocessing without running it."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn import feature_selection, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from cfguard._models.nesting import transforms
from cfguard._values import as_python, is_number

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


def is_monotone(steps: Sequence[Any]) -> bool:
    """Whether every step is known to map each column on its own, in order or by level."""
    return all(
        step.func in _MONOTONE_FUNCTIONS
        if isinstance(step, preprocessing.FunctionTransformer)
        # An imputer that takes a number for missing lifts that one value out of the order.
        else isinstance(step, _MONOTONE)
        and not is_number(as_python(getattr(step, "missing_values", None)))
        for outer in steps
        for step in _leaves(outer)
    )


def encoded_columns(steps: Sequence[Any], names: list[Hashable]) -> set[Hashable]:
    """Return the input columns that go straight into an encoder of categories."""
    return set(_encoded(steps[0], names)) if steps else set()


def named_steps(step: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each single transformer or sampler within a step, under its name for `set_params`."""
    if isinstance(step, Pipeline):
        children = step.steps
    elif isinstance(step, FeatureUnion):
        children = step.transformer_list
    elif isinstance(step, ColumnTransformer):
        children = [each[:2] for each in getattr(step, "transformers_", step.transformers)]
    else:
        if hasattr(step, "fit"):
            yield path, step
        return
    for name, child in children:
        yield from named_steps(child, f"{path}__{name}" if path else name)


def _leaves(step: Any) -> Iterator[Any]:
    for _, leaf in named_steps(step):
        if isinstance(leaf, FrozenEstimator):
            yield from _leaves(leaf.estimator)
        elif transforms(leaf):
            yield leaf


def _encoded(step: Any, names: list[Hashable]) -> Iterator[Hashable]:
    if isinstance(step, ColumnTransformer):
        for _, part, selection in step.transformers_:
            if transforms(part) and not isinstance(selection, slice):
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
