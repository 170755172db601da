"""The set-up that the advice benchmarks share: a 70/30 split, a Pipeline, and its refusals."""

import time
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.utils.metaestimators import available_if
from xgboost import XGBClassifier

import public_data
from cfguard import Constraints, RecourseClassifier, recourse_quality

MORE_MODELS = {
    "xgboost": XGBClassifier(n_jobs=1),
    "lightgbm": LGBMClassifier(n_jobs=1, verbose=-1),
    "mlp": MLPClassifier(early_stopping=True, random_state=0),
    "svc": SVC(probability=True, random_state=0),
    "knn": KNeighborsClassifier(15),
}
# These two take time in proportion to their training rows, for every tool alike.
TRAINING_ROWS = {"svc": 3000, "knn": 3000}


@dataclass(frozen=True)
class Task:
    """Class 1 is the favorable one, and missing text is a level, because the peers need both."""

    X: pd.DataFrame
    y: pd.Series
    refused: pd.DataFrame
    pipeline: object
    constraints: Constraints

    @classmethod
    def prepare(cls, name, model, n_rows=500):
        data = public_data.load(name)
        text = data.X.select_dtypes(exclude="number").columns
        X, y = data.X.fillna(dict.fromkeys(text, "missing")), 1 * (data.y == data.favorable_label)
        X, X_test, y, _ = train_test_split(X, y, test_size=0.3, random_state=0)
        X, y = X[: TRAINING_ROWS.get(model)], y[: TRAINING_ROWS.get(model)]
        pipeline = public_data.pipeline(MORE_MODELS.get(model, model)).fit(X, y)
        refused = X_test[pipeline.predict(X_test) == 0][:n_rows]
        # The peers know no directions and no round steps, so these tasks do without.
        steps = dict.fromkeys(X.select_dtypes("number").columns, 1)
        constraints = Constraints(
            immutable=data.immutable, better="either", special=[], steps=steps
        )
        return cls(X, y, refused, pipeline, constraints)

    @property
    def numbers(self):
        return list(self.X.select_dtypes("number").columns)

    @property
    def texts(self):
        return list(self.X.columns.drop(self.numbers))

    @property
    def mutable(self):
        return list(self.X.columns.drop(list(self.constraints.immutable)))

    @cached_property
    def scales(self):
        return self.adviser().levers_["scale"]

    def adviser(self, model=None):
        frozen = FrozenEstimator(model or self.pipeline)
        wrapper = RecourseClassifier(
            frozen, favorable_label=1, constraints=self.constraints, durability=None
        )
        return wrapper.fit(self.X, self.y)

    def judge(self, answers):
        options = {"X_train": self.X, "favorable_label": 1, "constraints": self.constraints}
        return recourse_quality(self.pipeline, self.refused, answers, **options)


class BlackBox(ClassifierMixin, BaseEstimator):
    """Hides a fitted model from the fast paths, and adds up the time spent inside it."""

    def __init__(self, model):
        self.model, self.classes_, self.seconds = model, model.classes_, 0.0

    def fit(self, X, y):
        return self

    def _call(self, method, X):
        result, seconds = timed(getattr(self.model, method), X)
        self.seconds += seconds
        return result

    def predict(self, X):
        return self._call("predict", X)

    def predict_proba(self, X):
        return self._call("predict_proba", X)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X):
        return self._call("decision_function", X)


def timed(function, *arguments):
    """Return a call's result and the CPU seconds that it took."""
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def show(title, rows):
    print(
        f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}",
        flush=True,
    )
