"""The cells on which default advice is judged: a lender's data, cut-off, model and retrains.

Set CFGUARD_CACHE to a folder to keep the fitted retrains between runs.
"""

import os
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from joblib import Memory
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

import public_data
from cfguard import Constraints, RecourseClassifier

POLICIES = (
    ("credit", 0.92),
    ("taiwan", 0.5),
    ("taiwan", 0.75),
    ("hmeq", 0.8),
    ("adult", 0.5),
    ("sba", 0.8),
)
MODELS = ("lr", "rf", "hgb", "xgboost", "scorecard")
MOST_TRAINING_ROWS = 40_000
N_REFUSED = 500
# Known only after approval, or only a date.
LEFT_OUT = {"sba": ["recession", "disbursement_gross", "approval_month"]}
# Besides sex, age, race and the like: what lies in the past, or is no choice.
ALSO_IMMUTABLE = {
    "credit": ["dependents"],
    "adult": ["fnlwgt"],
    "sba": ["approval_year", "naics", "urban_rural", "business_age"],
}
memory = Memory(os.environ.get("CFGUARD_CACHE"), verbose=0)


def estimator(kind, X, seed=0):
    if kind == "scorecard":
        return Scorecard(BinningProcess(list(X)), LogisticRegression(max_iter=1000))
    if kind == "xgboost":
        kind = XGBClassifier(n_estimators=200, max_depth=4, learning_rate=0.1, n_jobs=1)
    return public_data.pipeline(kind, seed, impute=True)


def split(name):
    """Return training rows, their outcomes (1 is favorable), test rows, and theirs."""
    data = public_data.load(name)
    X, y = data.X.drop(columns=LEFT_OUT.get(name, [])), 1 * (data.y == data.favorable_label)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    return X[:MOST_TRAINING_ROWS], y[:MOST_TRAINING_ROWS], X_test, y_test


@memory.cache
def retrain(name, kind, seed):
    """Fit on a bootstrap sample, with a seed of its own."""
    X, y, *_ = split(name)
    rows = np.random.default_rng([99, seed]).integers(len(X), size=len(X))
    return estimator(kind, X, seed + 1).fit(X.iloc[rows], y.iloc[rows])


@dataclass(frozen=True)
class Cell:
    name: str
    threshold: float
    kind: str
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    @property
    def label(self):
        return {"data": f"{self.name} {self.threshold}", "model": self.kind}

    @property
    def immutable(self):
        fixed = public_data.IMMUTABLE | set(ALSO_IMMUTABLE.get(self.name, ()))
        return [name for name in self.X if name in fixed]

    def wrapper(self, **options):
        options = {"constraints": Constraints(immutable=self.immutable)} | options
        model = estimator(self.kind, self.X)
        return RecourseClassifier(model, favorable_label=1, threshold=self.threshold, **options)

    def refused(self, model):
        return self.X_test[model.predict(self.X_test) == 0][:N_REFUSED]

    def retrains(self):
        return [
            retrain(self.name, self.kind, seed) for seed in range(20 if self.kind == "rf" else 40)
        ]

    def survival(self, advised, retrains):
        """Return, for each advised row, the share of the retrains that accept it."""
        accepted = [each.predict_proba(advised)[:, 1] >= self.threshold for each in retrains]
        return pd.Series(np.mean(accepted, axis=0), advised.index)


def cells(words=(), models=MODELS):
    """Yield every cell, or those whose data and model are among the words, where any are."""
    names = {name for name, _ in POLICIES} & set(words)
    kinds = set(MODELS) & set(words)
    for (name, threshold), kind in product(POLICIES, models):
        if (not names or name in names) and (not kinds or kind in kinds):
            yield Cell(name, threshold, kind, *split(name))
