"""A model that the search for less discriminatory alternatives hands back."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from cfguard._audit.refits import Scorer
from cfguard._tables.frames import container_of
from cfguard._tables.schema import Schema
from cfguard._types import Table


class Alternative(ClassifierMixin, BaseEstimator):
    """A fitted classifier from `AuditReport.alternatives`, which needs no sensitive attribute.

    It takes rows as the audited model does. A frame need hold only its `feature_names_in_`. It can
    be pickled, audited and gated, and wrapped for advice inside a `FrozenEstimator`.

    Parameters
    ----------
    description : str
        What was changed.
    threshold : float
        The least score that is approved. It gave the audited model's approval rate.
    scorer, schema, labels
        The fitted model, the audited model's columns, and the unfavorable and the favorable label.

    Examples
    --------
    >>> model = report.alternatives["model"].iloc[0]  # doctest: +SKIP
    >>> decisions = model.predict(X.drop(columns="race"))  # doctest: +SKIP
    """

    def __init__(
        self, description: str, threshold: float, scorer: Scorer, schema: Schema, labels: np.ndarray
    ) -> None:
        self.description = description
        self.threshold = threshold
        self.scorer = scorer
        self.schema = schema
        self.labels = labels

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.labels)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.schema.container == "numpy":
            raise AttributeError("The audited model takes arrays, whose columns have no names.")
        return np.array(self.scorer.columns, dtype=object)

    def predict(self, X: Table) -> np.ndarray:
        """Return the favorable label from `threshold` up, and else the usual unfavorable one."""
        return np.asarray(self.labels[(self._scores(X) >= self.threshold).astype(int)])

    def predict_proba(self, X: Table) -> np.ndarray:
        """Return a score for each of `classes_`. Those of a reduction rank, but are no risks."""
        scores = self._scores(X)
        return np.column_stack([1 - scores, scores])[:, np.argsort(self.labels)]

    def fit(self, X: Table, y: Any, **params: Any) -> NoReturn:
        """Refuse, since a plain fit would undo what made this model less discriminatory."""
        raise TypeError(
            "An Alternative comes fitted. Wrap it in a FrozenEstimator, or audit a model that was "
            "fitted on the new data to search again."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"Alternative({self.description!r}, threshold={self.threshold:.4g})"

    def _scores(self, X: Table) -> np.ndarray:
        columns = self.scorer.columns
        if "numpy" in (self.schema.container, container_of(X)):
            X = self.schema.select(X)[columns]
        return self.scorer.scores(self.schema.only(columns).conform(X).reset_index(drop=True))
