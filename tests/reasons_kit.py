"""Applicants and models that the tests of reasons share."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from cfguard import RecourseClassifier
from cfguard.datasets import make_lending

X, y = make_lending(1500)
PEOPLE = make_lending(150, random_state=1)[0].set_axis([f"p{k}" for k in range(150)])


def wrapped(estimator, X=X, y=y, **options):
    options = {"favorable_label": 1, "durability": None} | options
    return RecourseClassifier(estimator, **options).fit(X, y)


def refused(model, people):
    return people[model.predict(people) != model.favorable_label]


def normal_table(n_rows, names, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, len(names))), columns=list(names)), rng


class Opaque(ClassifierMixin, BaseEstimator):
    """Hides what kind of model is inside."""

    def __init__(self, inner):
        self.inner = inner

    def fit(self, X, y):
        self.inner_ = clone(self.inner).fit(X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)

    def predict(self, X):
        return self.inner_.predict(X)
