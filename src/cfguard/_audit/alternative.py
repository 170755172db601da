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
    A model that learned from labels that were biased against women has an alternative:

    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import audit
    >>> from cfguard.datasets import make_lending
    >>> X, y = make_lending(2000)
    >>> X = X[["late_payments", "years_employed"]].assign(female=X["sex"] == "female")
    >>> biased = y.mask(X["female"] & (X.index % 2 == 0), 0)
    >>> model = LogisticRegression().fit(X[:1000], biased[:1000])
    >>> options = {"X_train": X[:1000], "y_train": biased[:1000], "checks": ["alternatives"]}
    >>> report = audit(
    ...     model, X[1000:], y[1000:], sensitive_features="female", favorable_label=1, **options
    ... )
    >>> fairer = report.alternatives["model"].iloc[0]
    >>> blind = X[:5].drop(columns="female")
    >>> fairer.predict(blind).shape, fairer.predict_proba(blind).shape
    ((5,), (5, 2))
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
        """Return the favorable label from `threshold` up, and else the usual unfavorable one.

        Parameters
        ----------
        X : table
            Rows as the audited model takes them.
        """
        return np.asarray(self.labels[(self._scores(X) >= self.threshold).astype(int)])

    def predict_proba(self, X: Table) -> np.ndarray:
        """Return a score for each of `classes_`. Those of a reduction rank, but are no risks.

        Parameters
        ----------
        X : table
            Rows as the audited model takes them.
        """
        scores = self._scores(X)
        return np.column_stack([1 - scores, scores])[:, np.argsort(self.labels)]

    def fit(self, X: Table, y: Any, **params: Any) -> NoReturn:
        """Refuse, since a plain fit would undo what made this model less discriminatory.

        Parameters
        ----------
        X, y, params
            Ignored.

        Examples
        --------
        For advice, wrap it so that it is not refitted:

        >>> from sklearn.frozen import FrozenEstimator
        >>> from cfguard import RecourseClassifier
        >>> def with_advice(alternative, X, y):
        ...     return RecourseClassifier(FrozenEstimator(alternative), favorable_label=1).fit(X, y)
        """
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
