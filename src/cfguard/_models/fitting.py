"""Fitting a copy of the user's unfitted estimator, on all of its rows or on some."""

from collections.abc import Collection, Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from cfguard._models.nesting import COMMITTEES, THRESHOLDERS, is_search
from cfguard._tables.frames import as_frame, copy_of, is_per_row, is_table, take_rows
from cfguard._tables.schema import MAX_LEVELS
from cfguard._values import holds_numbers

# Fit parameters that hold other rows than X's, even where they happen to be as many.
_VALIDATION = ("X_val", "y_val", "sample_weight_val", "eval_set", "eval_X", "eval_y")


@dataclass(frozen=True, eq=False)
class Training:
    """An unfitted estimator, and all that its `fit` is given. Every fit and refit starts here.

    A fitted model is no place to start from: its callbacks, for one, are spent.
    """

    estimator: Any
    X: Any
    y: Any
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(self.y).ravel()

    @property
    def weights(self) -> np.ndarray:
        given = (value for name, value in self.params.items() if name.endswith("sample_weight"))
        n_rows = len(self.labels)
        per_row = (value for value in given if is_per_row(value, n_rows))
        return np.ravel(np.asarray(next(per_row, np.ones(n_rows)), dtype=float))

    def fit(self) -> Any:
        """Fit a copy. With routing off, `sample_weight` needs no prefix to reach the classifier."""
        model, X, y = fresh_copy(self.estimator), copy_of(self.X), copy_of(self.y)
        params = {name: copy_of(value) for name, value in self.params.items()}
        if routing_is_on() or params.get("sample_weight") is None:
            model.fit(X, y, **params)
        elif names := _weight_names(model):
            weights = params.pop("sample_weight")
            model.fit(X, y, **{**dict.fromkeys(names, weights), **params})
        else:
            with config_context(enable_metadata_routing=True):
                _request_weights(model).fit(X, y, **params)
        return model

    def per_row_params(self) -> list[str]:
        """Name the fit parameters that have a value for each row of X."""
        n_rows = len(self.labels)
        return [
            name
            for name, value in self.params.items()
            if is_per_row(value, n_rows) and not name.endswith(_VALIDATION)
        ]

    def on_rows(self, rows: np.ndarray) -> "Training":
        """Train on these rows instead, given by position. They may repeat."""
        taken = {name: take_rows(self.params[name], rows) for name in self.per_row_params()}
        # Callbacks may write to what the user holds, such as a record of the first fit's losses.
        taken |= {n: deepcopy(v) for n, v in self.params.items() if n.endswith("callbacks")}
        return Training(
            with_splits_for(self.estimator, rows, len(self.labels)),
            take_rows(self.X, rows),
            take_rows(self.y if is_per_row(self.y, len(self.labels)) else self.labels, rows),
            {**self.params, **taken},
        )

    def rows_to_keep(self, categorical: Collection[Hashable]) -> np.ndarray:
        """Return a row of each class and of each level, which an encoder may insist on having seen.

        `categorical` names the numeric columns that hold levels too.
        """
        columns = [pd.Series(self.labels)]
        if is_table(self.X):
            frame = as_frame(self.X)
            columns += [
                v for name, v in frame.items() if name in categorical or not holds_numbers(v)
            ]
        firsts = [np.flatnonzero(~values.astype(str).duplicated()) for values in columns]
        return np.unique(np.concatenate([rows for rows in firsts if len(rows) <= MAX_LEVELS]))


def routing_is_on() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def fresh_copy(estimator: Any) -> Any:
    """Copy an estimator to fit it, also one that `clone` refuses, as it does CatBoost's lists."""
    try:
        return clone(estimator)
    except (RuntimeError, TypeError):
        try:
            return deepcopy(estimator)
        except TypeError as error:
            raise TypeError(
                f"The {type(estimator).__name__} can't be copied, and cfguard only fits copies: "
                f"{error}. If a parameter such as cv is a generator, pass list(...) of it."
            ) from None


def with_splits_for(estimator: Any, rows: np.ndarray, n_real: int) -> Any:
    """Restate each `cv` that lists row numbers, for a fit on `rows` of the original table.

    Rows from `n_real` on were added. They are in every training part, and are never scored.
    """
    restated = {}
    for name, cv in parameters_of(estimator).items():
        if name.rpartition("__")[2] == "cv" and isinstance(cv, list | tuple | PredefinedSplit):
            splits = cv.split() if isinstance(cv, PredefinedSplit) else cv
            restated[name] = [
                (
                    np.flatnonzero(np.isin(rows, train) | (rows >= n_real)),
                    np.flatnonzero(np.isin(rows, test)),
                )
                for train, test in splits
            ]
    return fresh_copy(estimator).set_params(**restated) if restated else estimator


def with_seed(estimator: Any, seed: int) -> Any:
    """Copy an unfitted estimator, with each of its seeds set."""
    names = [name for name in parameters_of(estimator) if name.split("__")[-1] == "random_state"]
    return fresh_copy(estimator).set_params(**dict.fromkeys(names, seed))


def parameters_of(estimator: Any) -> dict[str, Any]:
    return dict(estimator.get_params(deep=True)) if hasattr(estimator, "get_params") else {}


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
        return [] if isinstance(estimator, THRESHOLDERS) else ["sample_weight"]
    return ["sample_weight"] if all(_weight_names(m) == ["sample_weight"] for m in members) else []


def _request_weights(model: Any) -> Any:
    """Have the classifiers and scorers in `model` ask for weights, and transformers decline."""
    for part in [model, *model.get_params(deep=True).values()]:
        if getattr(part, "scoring", None) in get_scorer_names():  # boosting's "loss" is no scorer
            part.scoring = get_scorer(part.scoring).set_score_request(sample_weight=True)
        if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
            part.set_fit_request(sample_weight=is_classifier(part))
        if hasattr(part, "set_score_request"):
            part.set_score_request(sample_weight=True)
    return model
