"""The classifier that explains, issues, tracks and decides."""

from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from cfguard.estimators.wrapper import Wrapper
from cfguard.features.constraints import Constraints
from cfguard.recourse.advice import Advice
from cfguard.recourse.adviser import Adviser


class RecourseClassifier(Wrapper):
    """Tell refused people what to change, and record that advice as commitments."""

    def __init__(
        self,
        estimator: Any,
        *,
        favorable_label: Any = None,
        constraints: Constraints | None = None,
        ledger: Any = None,
        terms: Any = None,
        durability: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.favorable_label = favorable_label
        self.constraints = constraints
        self.ledger = ledger
        self.terms = terms
        self.durability = durability
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        as_of: datetime | None = None,
        **params: Any,
    ) -> Self:
        """Fit the wrapped estimator as it is, and note the columns that advice may use."""
        fitted = self._fit_plain(X, y, sample_weight, params)
        self._settle(fitted, fitted, X, y, sample_weight, params)
        return self

    def _settle(
        self, fitted: Any, plain: Any, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
    ) -> None:
        """Start to predict with `fitted`, and to give advice that `plain` accepts as well."""
        adviser = Adviser.learn(
            fitted,
            X,
            y,
            plain=plain,
            favorable_label=self.favorable_label,
            constraints=self.constraints,
            durability=self.durability,
            random_state=self.random_state,
            refit=self._fit_plain,
            sample_weight=sample_weight,
            params=params,
        )
        self._adopt(fitted, y)
        self.adviser_ = adviser

    def explain(
        self,
        X: Any,
        *,
        n_options: int = 1,
        bounds: Mapping[Hashable, tuple[Any, Any]] | None = None,
        progress: bool | None = None,
    ) -> Advice:
        """Find the cheapest advice for each refused row of X. Nothing is recorded.

        Parameters
        ----------
        X : table
        n_options : int
            How many alternatives to look for. They are in `Advice.options`.
        bounds : dict of column to (low, high)
            Further limits for these applicants. Each side is None, a number, or one per row.
        progress : bool or None
            Whether to show a progress bar. By default, long runs show one on a terminal.
        """
        check_is_fitted(self)
        return self.adviser_.advise(
            X,
            favorable_label=self.favorable_label,
            constraints=self.constraints,
            durability=self.durability,
            n_options=n_options,
            bounds=bounds,
            n_jobs=self.n_jobs,
            progress=progress,
        )
