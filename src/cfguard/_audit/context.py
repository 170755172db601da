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
    model : classifier
        The model under audit.
    training : TrainingData or None
        The training rows as `X` and `y`, if `audit` was given them.
    index : Index
        The index labels of X as it was given.
    raw : DataFrame
        `X`, with the columns of `X_raw` added or put in their place.
    weights : array
        The weight of each row.
    reference, metrics, gap_metric, tolerance, min_ratio, explainer, ledger, as_of
        The arguments of `audit`, after they were checked.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Check, audit
    >>> from cfguard.auditing import AuditContext
    >>> from cfguard.datasets import make_lending
    >>> def look_around(context: AuditContext):
    ...     (sex,) = context.attributes
    ...     print(sex.labels, context.columns_of(sex), len(context.sample(50)))
    ...     print([groups.name for groups in context.attributes_besides("late_payments")])
    ...     print(context.rng("noise").normal(size=len(context.X)).shape)
    ...     print(context.already(approvals), context.shared(approvals) > 0)
    ...     print(len(context.require_training().X))
    >>> def approvals(context):
    ...     return int(context.accepted.sum())
    >>> X, y = make_lending(400)
    >>> model = LogisticRegression().fit(X[["late_payments"]], y)
    >>> options = {"sensitive_features": "sex", "favorable_label": 1}
    >>> check = Check("look_around", "imbalanced_data", look_around)
    >>> report = audit(model, X[:100], y[:100], **options, X_train=X, y_train=y, checks=[check])
    ('female', 'male') [] 50
    ['sex']
    (100,)
    None True
    400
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
        """Return the columns of X that hold an attribute: its own, its codes or its dummies.

        Parameters
        ----------
        groups : Groups
            One of `attributes`.
        """
        return self.holding_columns[groups.name]

    def attributes_besides(self, column: Hashable) -> list[Groups]:
        """Return the attributes, without the one that a column holds.

        Parameters
        ----------
        column : column
            A column of X.
        """
        return [groups for groups in self.attributes if column not in self.columns_of(groups)]

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a generator whose draws don't depend on which other checks run.

        Parameters
        ----------
        purpose : str
            Any name for the draws. The same name gives the same draws.
        """
        return np.random.default_rng([self.predictor.seed, zlib.crc32(purpose.encode())])

    def sample(self, most: int, n_rows: int | None = None) -> np.ndarray:
        """Return the positions of a random sample of rows.

        Parameters
        ----------
        most : int
            The largest size of the sample.
        n_rows : int, optional
            How many rows there are to choose from. By default, those of X.
        """
        n_rows = len(self.X) if n_rows is None else n_rows
        return self.rng("sample").choice(n_rows, min(most, n_rows), replace=False)

    def shared(self, compute: Callable[["AuditContext"], T]) -> T:
        """Return `compute(self)`, computed once for all the checks that need it.

        Parameters
        ----------
        compute : callable
            Takes this context. The function itself is the key under which its result is kept.
        """
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]

    def already(self, compute: Callable[["AuditContext"], T]) -> T | None:
        """Return what `shared` has computed, or None if no check has asked for it.

        Parameters
        ----------
        compute : callable
            The function that was given to `shared`.
        """
        return self._shared.get(compute)

    def require_training(self) -> TrainingData:
        """Return `training`, or raise `NotAssessed` if the audit was given no training data."""
        if self.training is None:
            raise NotAssessed("It refits models, so it needs X_train and y_train.")
        return self.training
