"""Everything that a check may look at."""

import zlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from cfguard._audit.findings import NotAssessed
from cfguard._audit.predictor import Predictor
from cfguard._ledger.opening import LedgerLike
from cfguard._stats.by_group import Metric
from cfguard._tables.groups import FEWEST_SHOWN, Groups
from cfguard._times import When
from cfguard._types import Classifier, Table

T = TypeVar("T")
# Takes rows of X in their own container, and returns a weight for each value.
Explainer: TypeAlias = Callable[..., Table]

# Checks that call or fit a model for each group take the largest groups.
MOST_GROUPS_PROBED = 20


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The training data. `attributes` is empty if its groups are unknown."""

    X: pd.DataFrame
    y: pd.Series
    actual: np.ndarray
    attributes: tuple[Groups, ...]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AuditContext:
    """The model and data under audit, as a check receives them.

    Attributes
    ----------
    model : the classifier
    predictor : Predictor
        Has `accepts(frame)` and `scores(frame)`, which take any frame with the columns of `X`.
    X, y : DataFrame and Series
        The model's inputs and the true labels, indexed by position.
    actual, accepted, scores : arrays
        Whether the label is favorable, whether the decision is, and its score from 0 to 1.
    attributes, intersections : tuples of Groups
        Each has a `name`, `labels`, and `codes` that index the labels row by row.
    controls : dict
        For each attribute and intersection, the labels of the groups that may be its control.
    permitted : set
        The names of the attributes that the model may use.
    alpha : float
        The probability of a false alarm that each statistical check is allowed.
    own_columns : dict
        The column of `X` that holds each attribute, for those that the model is given.
        `columns_of(groups)` also finds it under other names, and as dummies.
    training : TrainingData or None
    """

    predictor: Predictor
    X: pd.DataFrame
    index: pd.Index
    raw: pd.DataFrame
    y: pd.Series
    actual: np.ndarray
    accepted: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    attributes: tuple[Groups, ...]
    intersections: tuple[Groups, ...]
    controls: Mapping[str, tuple[str, ...]]
    permitted: frozenset[str]
    alpha: float
    own_columns: Mapping[str, Hashable]
    holding_columns: Mapping[str, list[Hashable]]
    training: TrainingData | None
    reference: Mapping[str, Mapping[str, float]]
    metrics: Mapping[str, Metric]
    gap_metric: str
    tolerance: float
    min_ratio: float
    explainer: Explainer | None
    ledger: LedgerLike | None
    as_of: When
    show_individuals: bool
    n_jobs: int | None
    _shared: dict[Callable, Any] = field(default_factory=dict)

    @property
    def model(self) -> Classifier:
        return self.predictor.model.estimator

    @property
    def splits(self) -> tuple[Groups, ...]:
        return self.attributes + self.intersections

    @property
    def fewest_shown(self) -> int:
        return 1 if self.show_individuals else FEWEST_SHOWN

    @cached_property
    def sensitive_columns(self) -> list[Hashable]:
        """The columns of X that hold any attribute."""
        return list(dict.fromkeys(c for groups in self.attributes for c in self.columns_of(groups)))

    def columns_of(self, groups: Groups) -> list[Hashable]:
        """Return the columns of X that hold an attribute: its own, its codes or its dummies."""
        return self.holding_columns[groups.name]

    def attributes_besides(self, column: Hashable) -> list[Groups]:
        """Return the attributes, but for the one that this column holds."""
        return [groups for groups in self.attributes if column not in self.columns_of(groups)]

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a generator whose draws don't depend on which other checks run."""
        return np.random.default_rng([self.predictor.seed, zlib.crc32(purpose.encode())])

    def sample(self, most: int, n_rows: int | None = None) -> np.ndarray:
        """Return the positions of at most `most` random rows of X, or of `n_rows` rows."""
        n_rows = len(self.X) if n_rows is None else n_rows
        return self.rng("sample").choice(n_rows, min(most, n_rows), replace=False)

    def shared(self, compute: Callable[["AuditContext"], T]) -> T:
        """Return `compute(self)`, computed once for all the checks that need it."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]

    def already(self, compute: Callable[["AuditContext"], T]) -> T | None:
        """Return what `shared` has computed, or None if no check has asked for it."""
        return self._shared.get(compute)

    def require_training(self) -> TrainingData:
        if self.training is None:
            raise NotAssessed("It refits models, so it needs X_train and y_train.")
        return self.training


def largest(groups: Groups, fewest: int = FEWEST_SHOWN) -> np.ndarray:
    """Return the codes of the groups to probe, largest first."""
    sizes = groups.sizes
    codes = np.argsort(-sizes, kind="stable")[:MOST_GROUPS_PROBED]
    return codes[sizes[codes] >= fewest]
