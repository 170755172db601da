"""Advice that survives ordinary retraining, and an estimate of how likely that is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._models.thawing import is_frozen, thawed
from cfguard._recourse.black_box import Margin
from cfguard._workers import staying_on_this_worker

N_SEARCH_MODELS = 16
N_VALIDATION_MODELS = 32


@dataclass(frozen=True)
class Refits:
    """The model, fitted again on bootstrap samples.

    Some steer the search. They overrate the advice that was chosen to please them, so the stated
    probability comes from the others, which the search never sees.
    """

    for_search: Sequence[Any]
    for_validation: Sequence[Any]

    @classmethod
    def learn(cls, plain: Model, training: Training, seed: int, n_jobs: int | None) -> "Refits":
        if is_frozen(plain.estimator):
            training = replace(training, estimator=thawed(plain.estimator))
        rng, n = np.random.RandomState(seed), len(training.labels)
        kept = training.rows_to_keep(plain.encoded_columns())
        samples = (
            np.r_[kept, rng.randint(n, size=max(n - len(kept), 0))]
            for _ in range(N_SEARCH_MODELS + N_VALIDATION_MODELS)
        )
        models = Parallel(n_jobs=n_jobs)(delayed(_refit)(training, rows) for rows in samples)
        return cls(models[:N_SEARCH_MODELS], models[N_SEARCH_MODELS:])

    def durability(self, model: Model, rows: pd.DataFrame, favorable_label: Any) -> np.ndarray:
        refits = map(model.holding, self.for_validation)
        kept = np.sum([refit.accepts(rows, favorable_label) for refit in refits], axis=0)
        # Jeffreys' estimate, so that a few dozen refits never claim certainty.
        return np.asarray((kept + 0.5) / (len(self.for_validation) + 1))


@dataclass(frozen=True)
class DurableMargin:
    """A lower prediction bound on the margin that one more refit would give."""

    refits: Sequence[Margin]
    durability: float

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        margins, n = np.array([refit(rows) for refit in self.refits]), len(self.refits)
        # The search favors points where these refits happen to agree, so allow a third of the risk.
        spreads = stats.t.ppf(1 - (1 - self.durability) / 3, n - 1) * np.sqrt(1 + 1 / n)
        return np.asarray(margins.mean(axis=0) - spreads * margins.std(axis=0, ddof=1))


@staying_on_this_worker()
def _refit(training: Training, rows: np.ndarray) -> Any:
    return training.on_rows(rows).fit()
