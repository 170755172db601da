"""Estimating the accuracy that honoring commitments costs, against the plain fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from sklearn.model_selection import StratifiedKFold

from cfguard._models.added_rows import Added
from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._models.refitting import Refit, prepare_refit
from cfguard._stats.paired import mean_shift

MAX_ROWS = 10_000  # of the training rows, to compare models on
N_FOLDS = 4
MIN_CLASS_SIZE = 10  # below this, a fold may leave too few rows of a class to fit on
# A model that is this accurate on its training rows may just know them by heart.
SUSPECT_ACCURACY, SUSPECT_ON_FEW_ROWS = 0.97, 0.9
# If having seen a row helps a model by more than this, training rows say little of its accuracy.
MAX_OPTIMISM = 0.02


@dataclass(frozen=True)
class PairedDecisions:
    """The decisions of the plain and the retrained model on the same real rows."""

    rows: Literal["training", "held-out"]
    actual: np.ndarray
    weights: np.ndarray
    plain: np.ndarray
    retrained: np.ndarray

    def share(self, marked: np.ndarray) -> float:
        return float(np.average(marked, weights=self.weights))

    @cached_property
    def _loss_and_error(self) -> tuple[float, float]:
        lost = (self.plain == self.actual).astype(float) - (self.retrained == self.actual)
        return mean_shift(lost, self.weights)

    @property
    def loss(self) -> float:
        return float(self._loss_and_error[0])

    @property
    def standard_error(self) -> float:
        return float(self._loss_and_error[1])

    def within(self, max_loss: float | None) -> bool:
        """Held-out fits differ by chance too, and chance alone should not break owed."""
        allowance = self.standard_error if self.rows == "held-out" else 1e-12
        return max_loss is None or self.loss <= max_loss + allowance


class _Fold:
    """Some held-out rows, and a plain fit on the others."""

    def __init__(self, plain: Model, training: Training, held: np.ndarray) -> None:
        held = np.setdiff1d(held, training.rows_to_keep(plain.encoded_columns()))
        self.held = training.on_rows(held)
        self._rest = training.on_rows(np.setdiff1d(np.arange(len(training.labels)), held))
        self._plain = plain.holding(self._rest.fit())
        self.plain_decisions = self._plain.predict(self.held.X)

    @cached_property
    def _refit(self) -> Refit:
        refit = prepare_refit(self._plain.estimator, self._rest)
        assert refit is not None  # a frozen model is never compared with its refits
        return refit

    def outcomes(self, added: Added) -> tuple[np.ndarray, ...]:
        retrained = self._plain.holding(self._refit(added.scaled(1 - 1 / N_FOLDS)))
        held = self.held
        return held.labels, held.weights, self.plain_decisions, retrained.predict(held.X)


class AccuracyBudget:
    """Compares retrained models with the plain one.

    Training rows are free, and serve for a model that doesn't overfit. Where they show a loss over
    the budget, or the model may know them by heart, the plain fit is repeated without a quarter of
    the rows. If that shows overfitting, held-out quarters decide, as many as it takes.
    """

    def __init__(self, plain: Model, training: Training, seed: int) -> None:
        self._plain, self._seed = plain, seed
        self.sample = self._all = training
        self.n_rows = len(self._all.labels)
        if self.n_rows > MAX_ROWS:
            chosen = np.random.default_rng(seed).choice(self.n_rows, MAX_ROWS, replace=False)
            self.sample = self._all.on_rows(np.sort(chosen))
        self.plain_decisions = plain.predict(self.sample.X)
        self.extra_fits = 0
        self._folds: list[_Fold] = []

    def on_training_rows(self, model: Model, max_loss: float | None) -> PairedDecisions:
        """Compare on a sample, or on all rows where the sample alone would end the retraining."""
        rows = self.sample
        decisions = self.plain_decisions if model is self._plain else model.predict(rows.X)
        sampled = PairedDecisions(
            "training", rows.labels, rows.weights, self.plain_decisions, decisions
        )
        if rows is self._all or sampled.within(max_loss):
            return sampled
        rows = self._all
        plain, retrained = self._plain.predict(rows.X), model.predict(rows.X)
        return PairedDecisions("training", rows.labels, rows.weights, plain, retrained)

    def confirm(
        self, first: PairedDecisions, added: Added, max_loss: float | None
    ) -> PairedDecisions:
        """Return `first` where training rows can be trusted, and else a held-out comparison."""
        bar = SUSPECT_ACCURACY if self.n_rows > MAX_ROWS else SUSPECT_ON_FEW_ROWS
        suspect = first.share(first.plain == first.actual) > bar
        if max_loss is None or (first.within(max_loss) and not suspect) or not self._overfits:
            return first
        outcomes = []
        for number in range(N_FOLDS):
            outcomes.append(self._fold(number).outcomes(added))
            self.extra_fits += 1
            so_far = PairedDecisions("held-out", *map(np.concatenate, zip(*outcomes, strict=True)))
            if not max_loss < so_far.loss < max_loss + 2 * so_far.standard_error:
                break
        return so_far

    @cached_property
    def _overfits(self) -> bool:
        if np.unique(self._all.labels, return_counts=True)[1].min() < MIN_CLASS_SIZE:
            return False
        try:
            fold = self._fold(0)
        except ValueError:  # it needs all of its rows, so the training rows have to serve
            return False
        held, seen = fold.held, self._plain.predict(fold.held.X)
        optimism = PairedDecisions(
            "held-out", held.labels, held.weights, seen, fold.plain_decisions
        ).loss
        return optimism > MAX_OPTIMISM

    def _fold(self, number: int) -> _Fold:
        if number == len(self._folds):
            splitter = StratifiedKFold(N_FOLDS, shuffle=True, random_state=self._seed)
            splits = list(splitter.split(np.zeros(self.n_rows), self._all.labels))
            self._folds.append(_Fold(self._plain, self._all, splits[number][1]))
            self.extra_fits += 1
        return self._folds[number]
