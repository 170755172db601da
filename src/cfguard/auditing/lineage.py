"""Looking inside a model: its preprocessing, and what becomes of each column there."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from cfguard.auditing.context import AuditContext
from cfguard.auditing.encoding import level_codes, numbers_of
from cfguard.auditing.predictor import contained
from cfguard.estimators.recourse import RecourseClassifier
from cfguard.features.tables import as_frame

MOST_LEVELS_TRACED = 200
MOST_AMOUNTS_TRACED = 16


@dataclass(frozen=True, eq=False)
class Trace:
    """What the preprocessing makes of one column, seen by varying it alone.

    Row i of `processed` is what `values.iloc[i]` becomes in the classifier's inputs `outputs`.
    """

    values: pd.Series
    outputs: np.ndarray
    processed: np.ndarray


def _layers(model: Any) -> Iterator[Any]:
    """Yield a model, and those inside it that it only hands `predict` on to."""
    yield model
    if isinstance(model, FrozenEstimator):
        yield from _layers(model.estimator)
    elif isinstance(model, RecourseClassifier):
        yield from _layers(model.estimator_)
    elif hasattr(model, "best_estimator_"):
        yield from _layers(model.best_estimator_)


def unwrap(model: Any) -> Any:
    """Take off cfguard's wrappers, searches and freezing."""
    return list(_layers(model))[-1]


def wrapper_in(model: Any) -> RecourseClassifier | None:
    return next((each for each in _layers(model) if isinstance(each, RecourseClassifier)), None)


def take_apart(model: Any) -> tuple[list[Any], Any]:
    """Return a model's fitted transformers, in order, and the classifier after them."""
    model = unwrap(model)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return take_apart(getattr(model, "estimator_", model.estimator))
    if isinstance(model, CalibratedClassifierCV):
        return take_apart(model.calibrated_classifiers_[0].estimator)
    if not isinstance(model, Pipeline):
        return [], model
    inner, classifier = take_apart(model[-1])
    return [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + inner, classifier


def preprocess(context: AuditContext, frame: pd.DataFrame) -> Any:
    """Return rows as the classifier receives them."""
    data = context.predictor.native(frame)
    with contained(context.predictor.seed):
        for step in take_apart(context.model)[0]:
            data = step.transform(data)
    return data


def processed_matrix(context: AuditContext, frame: pd.DataFrame) -> Any:
    """Return `preprocess` as a dense or sparse matrix of floats, where equal means equal."""
    data = preprocess(context, frame)
    if sparse.issparse(data):
        return sparse.csr_array(data)
    table = as_frame(data)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in table.dtypes):
        return np.nan_to_num(table.to_numpy(dtype=float), nan=-np.pi, posinf=1e30, neginf=-1e30)
    return np.column_stack([_as_number(values) for _, values in table.items()])


def _as_number(values: pd.Series) -> np.ndarray:
    numbers = numbers_of(values)
    if numbers is None:
        return (pd.util.hash_pandas_object(values.astype(str), index=False) % 2**40).to_numpy(float)
    return np.nan_to_num(numbers, nan=-np.pi)


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def traces(context: AuditContext) -> dict[Hashable, Trace]:
    """Trace each column through the preprocessing. This needs no names from the transformers."""
    X, rows = context.X, context.sample(50_000)
    probes = {column: rows[_distinct(X[column].take(rows))] for column in context.predictor.columns}
    base = rows[X.take(rows[:100]).isna().sum(axis=1).argmin()]
    variants = ((np.full(len(probe), base), {column: probe}) for column, probe in probes.items())
    blocks = context.predictor.on_variants(partial(processed_matrix, context), X, variants)
    found = {}
    for (column, probe), block in zip(probes.items(), blocks, strict=True):
        outputs = np.flatnonzero(dense(block.max(axis=0) - block.min(axis=0)) > 1e-9)
        found[column] = Trace(X[column].take(probe), outputs, dense(block[:, outputs]))
    return found


def _distinct(values: pd.Series) -> np.ndarray:
    """Return positions that hold different values: common levels, or amounts across the range."""
    numbers = numbers_of(values)
    if numbers is None:
        return np.unique(level_codes(values), return_index=True)[1][:MOST_LEVELS_TRACED]
    first = np.unique(numbers, return_index=True)[1]
    return first[np.unique(np.linspace(0, len(first) - 1, MOST_AMOUNTS_TRACED).round().astype(int))]
