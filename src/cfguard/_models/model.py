"""A fitted model as the rest of cfguard calls it."""

import inspect
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from cfguard._models.fitting import with_seed
from cfguard._models.inputs import feature_names, groups_asked_for, predict_parameters
from cfguard._models.nesting import (
    OwnWrapper,
    deciding_wrapper,
    layers,
    library_of,
    wrapper_in,
)
from cfguard._models.parts import Cutoff, ModelParts, Threshold
from cfguard._models.preprocessing import encoded_columns
from cfguard._models.readers import AVERAGING
from cfguard._models.scores import favorable_scores, margins_of
from cfguard._models.thawing import thawed
from cfguard._seeds import seeded
from cfguard._tables.frames import container_of, copy_of, is_table
from cfguard._tables.labels import favorable_index
from cfguard._tables.schema import Column, Schema
from cfguard._values import as_python


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted classifier, with the table that it takes and the cut-off that it decides by.

    Every method takes rows in any container, order and dtypes. The classifier gets a copy of them,
    as it saw them at fit.
    """

    estimator: Any
    schema: Schema | None  # None where the input is no table, such as a sparse matrix
    classes: np.ndarray | None  # None where the classifier doesn't tell
    threshold: Threshold | None = None

    @classmethod
    def of(cls, estimator: Any, X: Any = None) -> "Model":
        """Take a model as a user passes it: bare, wrapped, or with a wrapper somewhere inside.

        A wrapper knows its columns and dtypes. A bare model tells its columns at most, so its
        dtypes and container are taken to be those of X, which may hold other columns too.
        """
        _require_fitted_classifier(estimator)
        wrapper, steps = deciding_wrapper(estimator)
        schema = None
        if wrapper is not None and not steps:
            schema = wrapper.schema_
        elif X is not None and is_table(X):
            schema = in_fitted_order(Schema.learn(X, Column.outline), estimator)
        return cls(estimator, schema, classes_of(estimator))

    def holding(self, estimator: Any) -> "Model":
        """Put another fit on the same columns in this one's place, with the same threshold."""
        return replace(self, estimator=estimator)

    def unfitted(self, seed: int) -> Any:
        """Return an estimator that learns as this one did, with each of its seeds set."""
        return with_seed(thawed(self.estimator), seed)

    @cached_property
    def parts(self) -> ModelParts:
        """The parts that make its decisions. A calibrated model counts as one classifier."""
        return ModelParts.of(self.estimator, self.threshold)

    @cached_property
    def inner_parts(self) -> ModelParts:
        """The parts that show what kind of model it is: within its calibrator, if it has one."""
        return ModelParts.of(self.estimator, self.threshold, through_calibration=True)

    @property
    def is_linear(self) -> bool:
        """Whether it is a linear model of its preprocessed rows, as a scorecard is too."""
        return hasattr(self.inner_parts.classifier, "coef_")

    @property
    def has_probabilities(self) -> bool:
        return "predict_proba" in self.score_methods

    @cached_property
    def score_methods(self) -> tuple[str, ...]:
        """Those of `predict_proba` and `decision_function` that it has, in that order."""
        methods = ("predict_proba", "decision_function") if self.classes is not None else ()
        return tuple(method for method in methods if hasattr(self.estimator, method))

    def label(self, favorable_label: Any) -> Any:
        """Return the favorable label as the model itself writes it. It is never guessed."""
        assert self.classes is not None
        return self.classes[favorable_index(self.classes, favorable_label)]

    def require_schema(self) -> Schema:
        if self.schema is None:
            raise TypeError(
                "Advice and commitments are stated in named, dense columns, but at fit, X was "
                "sparse, or no table, or repeated a column's name. Pass the raw table, and move "
                "the encoder into the Pipeline."
            )
        return self.schema

    def present(self, X: Any) -> Any:
        """Return a copy of X as the classifier takes it. What is no table, it gets as it comes."""
        if self.schema is None or not is_table(X, len(self.schema.columns)):
            return copy_of(X)
        if given := self._held_in_part(X):  # a model may do without a column that it drops
            return self.schema.only(given).present(X)
        return self.schema.present(X)

    def _held_in_part(self, X: Any) -> list[Hashable]:
        """Return the columns from fit that X has, if it lacks others."""
        assert self.schema is not None
        if "numpy" in (container_of(X), self.schema.container):
            return []
        held = set(X.columns)
        given = [name for name in self.schema.columns if name in held]
        return given if len(given) < len(self.schema.columns) else []

    def call(self, method: str, X: Any, **params: Any) -> Any:
        """Call one of the classifier's own methods."""
        with self.explaining_what_is_missing(X):
            return getattr(self.estimator, method)(self.present(X), **params)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return one decision per row."""
        if self.threshold is None:
            return np.ravel(self.call("predict", X, **params))
        assert self.classes is not None
        probabilities = np.asarray(self.call("predict_proba", X, **params))
        favorable = favorable_index(self.classes, self.threshold.label)
        accepted = probabilities[:, favorable] >= self.threshold.probability
        others = np.where(np.arange(len(self.classes)) == favorable, -1, probabilities)
        return self.classes[np.where(accepted, favorable, others.argmax(axis=1))]

    def predict_repeatably(self, X: Any, groups: Mapping[str, pd.Series], seed: int) -> np.ndarray:
        """Decide also with a model that draws at random, or whose `predict` needs people's groups.

        Both are true of fairlearn's ThresholdOptimizer. `groups` holds each attribute's values.
        """
        params: dict[str, Any] = {}
        if names := groups_asked_for(self.estimator, groups):
            table = pd.DataFrame({name: groups[name].array for name in names})
            params["sensitive_features"] = table.squeeze(axis=1)
        if "random_state" in predict_parameters(self.estimator):
            params["random_state"] = seed
        self.require_arguments(params, "This check")
        with seeded(seed):
            return self.predict(X, **params)

    def accepts(self, X: Any, favorable_label: Any) -> np.ndarray:
        """Return, for each row, whether `predict` gives the favorable label."""
        return np.asarray(self.predict(X) == favorable_label, dtype=bool)

    def scores(self, X: Any, favorable_label: Any) -> np.ndarray:
        """Score the favorable label: by probability, else by decision function, else as 1 or 0."""
        if not self.score_methods:
            return self.accepts(X, favorable_label).astype(float)
        scores = np.asarray(self.call(self.score_methods[0], X), dtype=float)
        return favorable_scores(scores, favorable_index(self.classes, favorable_label))

    def margins(
        self, X: Any, favorable_label: Any, method: str, cutoff: Cutoff | None
    ) -> np.ndarray:
        """Return how far each row is past the cut-off, on the scale that the model adds up on."""
        scores = np.asarray(self.call(method, X), dtype=float)
        favorable = favorable_index(self.classes, favorable_label)
        as_log_odds = not isinstance(self.parts.classifier, AVERAGING)
        on_probability = method == "predict_proba"
        return margins_of(scores, favorable, on_probability, cutoff, as_log_odds=as_log_odds)

    def transform(self, X: Any) -> Any:
        """Return rows as the innermost classifier receives them."""
        return self.inner_parts.transform(self.present(X))

    def encoded_columns(self) -> set[Hashable]:
        """Return the columns that the model itself treats as categories."""
        parts, names = self.inner_parts, list(self.require_schema().columns)
        if not parts.steps and library_of(parts.classifier) == "catboost":
            read = feature_names(parts.classifier, names) or names
            return {read[position] for position in parts.classifier.get_cat_feature_indices()}
        return encoded_columns(parts.steps, names)

    def explain(self, X: Any) -> Any:
        """Return the `Advice` of the wrapper that makes this model's decisions."""
        wrapper, steps = deciding_wrapper(self.estimator)
        if wrapper is None:
            raise NoAdviceError(
                f"A {type(self.estimator).__name__} gives no advice. Wrap it in a "
                "RecourseClassifier, with favorable_label, constraints and any threshold."
            )
        rows = ModelParts(tuple(steps), wrapper, None).transform(self.present(X)) if steps else X
        return wrapper.explain(rows, progress=False)

    def require_favorable(self, favorable_label: Any, seen: Iterable[Any] | None = None) -> None:
        """Refuse a favorable label that the model lacks, or that a wrapper in it contradicts.

        The labels `seen` in the data stand in for the classes of a model that doesn't tell them.
        """
        if (classes := seen if self.classes is None else self.classes) is not None:
            favorable_index(classes, favorable_label)
        own = as_python(
            getattr(wrapper_in(self.estimator) or self.estimator, "favorable_label", None)
        )
        if own is not None and own != as_python(favorable_label):
            raise ValueError(
                f"favorable_label={as_python(favorable_label)!r}, but the model was built with "
                f"favorable_label={own!r}. Correct the one that is wrong."
            )

    def require_arguments(self, given: Collection[str], who: str) -> None:
        """Refuse a model whose `predict` needs more than rows and the `given` arguments."""
        for name, parameter in predict_parameters(self.estimator).items():
            optional = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if parameter.default is inspect.Parameter.empty and not optional and name not in given:
                raise TypeError(
                    f"{who} has only the columns of X to go by, but the predict method of "
                    f"{type(self.parts.classifier).__name__} also needs {name!r}. Use a model "
                    "that decides from X alone. audit and assert_fair can pass sensitive_features."
                )

    @contextmanager
    def explaining_what_is_missing(self, X: Any = None) -> Iterator[None]:
        """Say what to do if the model fails, and X lacks a column or a level of the index."""
        try:
            yield
        except Exception as error:
            at_fit = self.schema.index_names if self.schema else ()
            now = getattr(getattr(X, "index", None), "names", ())
            for name in (name for name in at_fit if name not in now and str(name) in str(error)):
                raise ValueError(
                    f"The model reads {name!r} from the index of X, which the rows that cfguard "
                    "makes up, such as advice and commitments, don't have. Make it a column, with "
                    f"X.reset_index({name!r}), and have the model read it there."
                ) from error
            if self.schema is not None and self._held_in_part(X):
                self.schema.select(X)
            raise


class NoAdviceError(TypeError):
    """A model's decisions are not those of a cfguard wrapper."""


def classes_of(fitted: Any) -> np.ndarray | None:
    known = (layer.classes_ for layer in layers(fitted) if hasattr(layer, "classes_"))
    return next(map(np.asarray, known), None)


def in_fitted_order(schema: Schema, fitted: Any) -> Schema:
    """Keep the columns that a model says it was fitted on, in its order, or else all."""
    names = [name for name in feature_names(fitted, schema.columns) or () if name in schema.columns]
    return schema.only(names) if names else schema


def _require_fitted_classifier(estimator: Any) -> None:
    is_sklearn = isinstance(estimator, BaseEstimator)
    if not hasattr(estimator, "predict") or (is_sklearn and is_regressor(estimator)):
        raise TypeError(
            "model must be a fitted classifier with a predict method, not a "
            f"{type(estimator).__name__}."
        )
    # Other libraries' models, and users' own, may not show whether they are fitted.
    for layer in layers(estimator):
        is_known = isinstance(layer, OwnWrapper) or type(layer).__module__.startswith("sklearn")
        if is_known and not isinstance(layer, Pipeline | FrozenEstimator):
            check_is_fitted(layer)
