"""Advice that survives ordinary retraining, and an estimate of how likely that is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from cfguard.features.outcomes import accepts
from cfguard.features.schema import MAX_LEVELS, Schema
from cfguard.features.tables import as_frame, take_rows
from cfguard.features.workers import staying_on_this_worker
from cfguard.recourse.probing import Margin

N_GUIDES = 16
N_JUDGES = 32

# Fits a clone: (estimator, X, y, fit parameters).
Fit = Callable[[Any, Any, Any, dict[str, Any]], Any]


@dataclass(frozen=True)
class Refits:
    """The model, fitted again on bootstrap samples.

    Guides steer the search. They overrate the advice that was chosen to please them, so the stated
    probability comes from judges, which the search never sees.
    """

    guides: Sequence[Any]
    judges: Sequence[Any]

    @classmethod
    def learn(
        cls,
        fit: Fit,
        estimator: Any,
        X: Any,
        y: Any,
        params: dict[str, Any],
        random_state: Any,
        n_jobs: int | None,
    ) -> "Refits":
        rng = check_random_state(0 if random_state is None else random_state)
        rare, n = _one_row_per_level(as_frame(X), y), len(y)
        samples = (
            np.r_[rare, rng.randint(n, size=max(n - len(rare), 0))]
            for _ in range(N_GUIDES + N_JUDGES)
        )
        estimator = _thawed(estimator)
        models = Parallel(n_jobs=n_jobs)(
            delayed(_refit)(fit, estimator, X, y, params, rows) for rows in samples
        )
        return cls(models[:N_GUIDES], models[N_GUIDES:])

    def survival(self, rows: pd.DataFrame, schema: Schema, favorable_label: Any) -> np.ndarray:
        X = schema.to_model(rows)
        kept = np.sum([accepts(judge, X, favorable_label) for judge in self.judges], axis=0)
        # Jeffreys' estimate, so that a few dozen refits never claim certainty.
        return np.asarray((kept + 0.5) / (len(self.judges) + 1))


@dataclass(frozen=True)
class DurableMargin:
    """A lower prediction bound on the margin that one more refit would give."""

    guides: Sequence[Margin]
    durability: float

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        margins, n = np.array([guide(rows) for guide in self.guides]), len(self.guides)
        # The search favors points where these guides happen to agree, so allow a third of the risk.
        spreads = stats.t.ppf(1 - (1 - self.durability) / 3, n - 1) * np.sqrt(1 + 1 / n)
        return np.asarray(margins.mean(axis=0) - spreads * margins.std(axis=0, ddof=1))


def check_durability(durability: Any) -> None:
    if durability is not None and not (isinstance(durability, Real) and 0 < float(durability) < 1):
        raise ValueError(
            f"durability is {durability!r}. Give a share between 0 and 1, such as 0.9."
        )


@staying_on_this_worker()
def _refit(
    fit: Fit, estimator: Any, X: Any, y: Any, params: dict[str, Any], rows: np.ndarray
) -> Any:
    def resampled(value: Any) -> Any:
        per_row = hasattr(value, "__len__") and not isinstance(value, str | dict)
        return take_rows(value, rows) if per_row and len(value) == len(y) else value

    return fit(estimator, resampled(X), resampled(y), {k: resampled(v) for k, v in params.items()})


def _one_row_per_level(frame: pd.DataFrame, y: Any) -> np.ndarray:
    """Rows that every sample keeps, so that no refit lacks a class or a category."""
    columns = [values for _, values in frame.select_dtypes(exclude="number").items()]
    firsts = [np.flatnonzero(~c.duplicated()) for c in (*columns, pd.Series(np.ravel(y)))]
    return np.unique(np.concatenate([rows for rows in firsts if len(rows) <= MAX_LEVELS]))


def _thawed(estimator: Any) -> Any:
    """Unwrap frozen classifiers, which would come out of every refit the same."""
    if isinstance(estimator, FrozenEstimator):
        return _thawed(estimator.estimator)
    estimator = clone(estimator)
    for name, part in estimator.get_params().items():
        if isinstance(part, FrozenEstimator) and is_classifier(part):
            estimator.set_params(**{name: _thawed(part)})
    return estimator
