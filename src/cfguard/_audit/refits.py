"""Fitting other models on the training data: variants of the audited one, and other families."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import Design
from cfguard._audit.findings import NotAssessed
from cfguard._audit.lineage import traces
from cfguard._audit.predictor import Predictor
from cfguard._audit.recoding import Recoding
from cfguard._audit.samples import modeled_rows
from cfguard._models.inspection import refitted_for_scores
from cfguard._seeds import seeded
from cfguard._workers import staying_on_this_worker

MOST_TRAINING_ROWS = 10_000
MOST_TRAINING_CELLS = 2_000_000
MOST_TERMS = 400
FAMILIES = {
    "logistic regression": lambda seed: LogisticRegression(max_iter=200),
    "random forest": lambda seed: RandomForestClassifier(
        40, min_samples_leaf=10, max_samples=0.5, random_state=seed
    ),
    "gradient boosting": lambda seed: HistGradientBoostingClassifier(
        max_iter=40, learning_rate=0.2, max_leaf_nodes=12, l2_regularization=1, random_state=seed
    ),
}


class Scorer(Protocol):
    """A fitted model that scores the favorable outcome from some columns of X."""

    @property
    def columns(self) -> list[Hashable]: ...

    def scores(self, frame: pd.DataFrame) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Refit:
    """A fitted model, and its scores for the modeled rows of X."""

    scorer: Scorer
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to fit one model: the name of a family, or else an unfitted variant of the audited one.

    `gains` replace the labels: each is what approving that row is worth, and negative if it is a
    loss. Only a variant takes `recodings`, and `rows`: positions in the training data, by default
    `training_rows`.
    """

    estimator: Any
    recodings: Mapping[Hashable, Recoding] = field(default_factory=dict)
    rows: np.ndarray | None = None
    gains: np.ndarray | None = None


def training_rows(context: AuditContext) -> np.ndarray:
    training = context.require_training()
    most = min(MOST_TRAINING_ROWS, MOST_TRAINING_CELLS // training.X.shape[1])
    rows = np.sort(context.sample(most, len(training.X)))
    if len(np.unique(training.actual[rows])) < 2:
        raise NotAssessed("The training rows don't hold both outcomes, so nothing can be refitted.")
    return rows


def both_labels(context: AuditContext) -> np.ndarray:
    """Return the most common unfavorable label of the training data, and the favorable one."""
    training = context.require_training()
    common = [
        np.flatnonzero(training.y == training.y[training.actual == side].value_counts().idxmax())[0]
        for side in (False, True)
    ]
    return training.y.take(common).to_numpy()


def unfitted(context: AuditContext, seed: int) -> Any:
    """Return the user's model, unfitted, with each of its seeds set."""
    try:
        return context.predictor.model.unfitted(seed)
    except (AttributeError, TypeError):
        raise NotAssessed("This model can't be copied, so it can't be refitted.") from None


def fit_all(context: AuditContext, recipes: Mapping[str, Recipe]) -> dict[str, Refit]:
    """Fit each recipe. Those that can't be fitted from X, y and weights alone are left out."""
    training, usual = context.require_training(), training_rows(context)
    test, labels, jobs = context.X.take(modeled_rows(context)), both_labels(context), []
    for recipe in recipes.values():
        rows, gains = usual if recipe.rows is None else recipe.rows, recipe.gains
        actual = training.actual[rows] if gains is None else gains > 0
        weights = None if gains is None else np.abs(gains) / np.abs(gains).mean()
        if isinstance(recipe.estimator, str):
            family = FAMILIES[recipe.estimator](context.predictor.seed)
            jobs.append(delayed(_fit_family)(family, *context.shared(_encoded), actual, weights))
        else:
            y = training.y.take(rows).to_numpy() if gains is None else labels[actual.astype(int)]
            variant = _Variant(context.predictor, recipe.recodings)
            X = training.X.take(rows)
            jobs.append(delayed(_fit_variant)(variant, recipe.estimator, X, test, y, weights))
    refits = zip(recipes, Parallel(n_jobs=context.n_jobs)(jobs), strict=True)
    return {name: refit for name, refit in refits if refit is not None}


def families(context: AuditContext) -> dict[str, Refit]:
    return fit_all(context, {name: Recipe(name) for name in FAMILIES})


def reaching_columns(context: AuditContext) -> list[Hashable]:
    """Return the columns that the preprocessing passes on to the audited classifier."""
    return [column for column, trace in context.shared(traces).items() if len(trace.outputs)]


def blind_columns(context: AuditContext) -> list[Hashable]:
    """Return the columns that reach the audited classifier and hold no sensitive attribute."""
    columns = [c for c in context.predictor.columns if c not in context.sensitive_columns]
    return [c for c in reaching_columns(context) if c in columns] or columns


@dataclass(frozen=True, eq=False)
class _Variant:
    """The audited model or a refit of it, behind the recodings of some of its columns."""

    predictor: Predictor
    recodings: Mapping[Hashable, Recoding]

    @property
    def columns(self) -> list[Hashable]:
        dropped = [name for name, recoding in self.recodings.items() if not recoding.reads_values]
        return [name for name in self.predictor.columns if name not in dropped]

    def recode(self, frame: pd.DataFrame) -> pd.DataFrame:
        recoded = frame.copy(deep=False)
        for name, recoding in self.recodings.items():
            recoded[name] = recoding(frame)
        return recoded

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        return self.predictor.scores(self.recode(frame))


@staying_on_this_worker()
def _fit_variant(
    variant: _Variant,
    estimator: Any,
    X: pd.DataFrame,
    test: pd.DataFrame,
    y: np.ndarray,
    weights: np.ndarray | None,
) -> Refit | None:
    predictor = variant.predictor
    try:
        with seeded(predictor.seed):
            rows = variant.recode(X)[predictor.columns]
            model = refitted_for_scores(predictor.model, estimator, rows, y, weights)
        fitted = replace(variant, predictor=replace(predictor, model=model))
        return Refit(fitted, fitted.scores(test))
    except Exception:  # a library may refuse a changed setting or a constant column in any way
        return None


@dataclass(frozen=True, eq=False)
class _Family:
    design: Design
    classifier: Any

    @property
    def columns(self) -> list[Hashable]:
        return list(self.design.by_column)

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.classifier.predict_proba(self.design(frame))[:, 1])


def _encoded(context: AuditContext) -> tuple[Design, np.ndarray, np.ndarray]:
    """Return the families' design, and its matrices for the training rows and the modeled ones."""
    if not (columns := blind_columns(context)):
        raise NotAssessed("The model has no input besides the sensitive features.")
    X = context.require_training().X.take(training_rows(context))
    design = Design.learn(X[columns], MOST_TERMS)
    return design, design(X), design(context.X.take(modeled_rows(context)))


@staying_on_this_worker()
def _fit_family(
    classifier: Any,
    design: Design,
    X: np.ndarray,
    test: np.ndarray,
    actual: np.ndarray,
    weights: np.ndarray | None,
) -> Refit | None:
    if min(actual.sum(), (~actual).sum()) == 0:
        return None
    with seeded(0):
        classifier.fit(X, actual, sample_weight=weights)
    return Refit(_Family(design, classifier), classifier.predict_proba(test)[:, 1])
