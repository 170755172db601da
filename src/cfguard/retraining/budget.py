"""Estimating the accuracy that honoring commitments costs, against the plain fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from sklearn.model_selection import StratifiedKFold

from cfguard.features.tables import take_rows
from cfguard.retraining.learner import Added, is_per_row
from cfguard.retraining.refitting import Refit, prepare_refit
from cfguard.retraining.weights import fit_clone

MAX_ROWS = 10_000  # of the training rows, to compare models on
N_FOLDS = 4
MIN_CLASS_SIZE = 10  # below this, a fold may leave too few rows of a class to fit on
# A model that is this accurate on its training rows may just know them by heart.
SUSPECT_ACCURACY, SUSPECT_ON_FEW_ROWS = 0.97, 0.9
# If having seen a row helps a model by more than this, training rows say little of its accuracy.
MAX_OPTIMISM = 0.02


@dataclass(frozen=True)
class Comparison:
    """The decisions of the plain and the retrained model on the same real rows."""

    rows: Literal["training", "held-out"]
    actual: np.ndarray
    weights: np.ndarray
    plain: np.ndarray
    retrained: np.ndarray

    def share(self, marked: np.ndarray) -> float:
        return float(np.average(marked, weights=self.weights))

    @cached_property
    def _lost(self) -> np.ndarray:
        return (self.plain == self.actual).astype(float) - (self.retrained == self.actual)

    @property
    def loss(self) -> float:
        return self.share(self._lost)

    @property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.weights * (self._lost - self.loss)) / self.weights.sum())

    def within(self, max_loss: float | None) -> bool:
        """Held-out fits differ by chance too, and chance alone should not break promises."""
        allowance = self.standard_error if self.rows == "held-out" else 1e-12
        return max_loss is None or self.loss <= max_loss + allowance


@dataclass(frozen=True)
class Rows:
    X: Any
    y: np.ndarray
    params: dict[str, Any]

    def take(self, positions: np.ndarray) -> "Rows":
        params = {
            name: take_rows(value, positions) if is_per_row(value, len(self.y)) else value
            for name, value in self.params.items()
        }
        return Rows(take_rows(self.X, positions), self.y[positions], params)

    @property
    def weights(self) -> np.ndarray:
        given = (value for name, value in self.params.items() if name.endswith("sample_weight"))
        return np.asarray(next(given, np.ones(len(self.y))), dtype=float)

    def decisions(self, model: Any) -> np.ndarray:
        return np.asarray(model.predict(self.X)).ravel()


class _Fold:
    """Some held-out rows, and a plain fit on the others."""

    def __init__(self, plain: Any, rows: Rows, rest: np.ndarray, held: np.ndarray) -> None:
        self._rest, self.held = rows.take(rest), rows.take(held)
        self._plain = fit_clone(plain, self._rest.X, self._rest.y, self._rest.params)
        self.plain_decisions = self.held.decisions(self._plain)

    @cached_property
    def _refit(self) -> Refit:
        refit = prepare_refit(self._plain, self._rest.X, self._rest.y, self._rest.params)
        assert refit is not None  # a frozen model is never compared with its refits
        return refit

    def outcomes(self, added: Added) -> tuple[np.ndarray, ...]:
        retrained = self.held.decisions(self._refit(added.scaled(1 - 1 / N_FOLDS)))
        return self.held.y, self.held.weights, self.plain_decisions, retrained


class Referee:
    """Compares retrained models with the plain one.

    Training rows are free, and serve for a model that doesn't overfit. Where they show a loss over
    the budget, or the model may know them by heart, the plain fit is repeated without a quarter of
    the rows. If that shows overfitting, held-out quarters decide, as many as it takes.
    """

    def __init__(self, plain: Any, X: Any, y: Any, params: dict[str, Any], seed: int) -> None:
        self._plain, self._seed = plain, seed
        self.sample = self._all = Rows(X, np.asarray(y).ravel(), params)
        self.n_rows = len(self._all.y)
        if self.n_rows > MAX_ROWS:
            chosen = np.random.default_rng(seed).choice(self.n_rows, MAX_ROWS, replace=False)
            self.sample = self._all.take(np.sort(chosen))
        self.plain_decisions = self.sample.decisions(plain)
        self.extra_fits = 0
        self._folds: list[_Fold] = []

    def on_training_rows(self, model: Any, max_loss: float | None) -> Comparison:
        """Compare on a sample, or on all rows where the sample alone would end the retraining."""
        rows = self.sample
        decisions = self.plain_decisions if model is self._plain else rows.decisions(model)
        sampled = Comparison("training", rows.y, rows.weights, self.plain_decisions, decisions)
        if rows is self._all or sampled.within(max_loss):
            return sampled
        rows = self._all
        plain, retrained = rows.decisions(self._plain), rows.decisions(model)
        return Comparison("training", rows.y, rows.weights, plain, retrained)

    def confirm(self, first: Comparison, added: Added, max_loss: float | None) -> Comparison:
        """Return `first` where training rows can be trusted, and else a held-out comparison."""
        bar = SUSPECT_ACCURACY if self.n_rows > MAX_ROWS else SUSPECT_ON_FEW_ROWS
        suspect = first.share(first.plain == first.actual) > bar
        if max_loss is None or (first.within(max_loss) and not suspect) or not self._overfits:
            return first
        outcomes = []
        for number in range(N_FOLDS):
            outcomes.append(self._fold(number).outcomes(added))
            self.extra_fits += 1
            so_far = Comparison("held-out", *map(np.concatenate, zip(*outcomes, strict=True)))
            if not max_loss < so_far.loss < max_loss + 2 * so_far.standard_error:
                break
        return so_far

    @cached_property
    def _overfits(self) -> bool:
        if np.unique(self._all.y, return_counts=True)[1].min() < MIN_CLASS_SIZE:
            return False
        fold = self._fold(0)
        held, seen = fold.held, fold.held.decisions(self._plain)
        optimism = Comparison("held-out", held.y, held.weights, seen, fold.plain_decisions).loss
        return optimism > MAX_OPTIMISM

    def _fold(self, number: int) -> _Fold:
        if number == len(self._folds):
            splitter = StratifiedKFold(N_FOLDS, shuffle=True, random_state=self._seed)
            splits = list(splitter.split(np.zeros(self.n_rows), self._all.y))
            self._folds.append(_Fold(self._plain, self._all, *splits[number]))
            self.extra_fits += 1
        return self._folds[number]
