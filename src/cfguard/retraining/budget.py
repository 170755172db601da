"""Estimating the accuracy that honoring commitments costs, against the plain fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from sklearn.model_selection import train_test_split

from cfguard.retraining.learner import Added, is_per_row
from cfguard.retraining.refitting import Refit, prepare_refit
from cfguard.retraining.weights import fit_clone

MAX_ROWS = 10_000  # of the training rows, to compare models on
HELD_OUT = 0.25
# A model that is this accurate on its training rows may just know them by heart.
SUSPECT_ACCURACY = 0.97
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
    def noise(self) -> float:
        """Two standard errors of a held-out loss, which a chance split could account for."""
        if self.rows == "training":
            return 0.0
        spread = np.linalg.norm(self.weights * (self._lost - self.loss)) / self.weights.sum()
        return float(2 * spread)

    def within(self, max_loss: float | None) -> bool:
        return max_loss is None or self.loss - self.noise <= max_loss + 1e-12


@dataclass(frozen=True)
class _Rows:
    X: Any
    y: np.ndarray
    params: dict[str, Any]

    def split(self, size: float | int, seed: int, stratify: bool) -> tuple["_Rows", "_Rows"]:
        names = [name for name, value in self.params.items() if is_per_row(value, len(self.y))]
        parts = train_test_split(
            self.X,
            self.y,
            *(self.params[name] for name in names),
            test_size=size,
            random_state=seed,
            stratify=self.y if stratify else None,
        )
        rest, chosen = (
            _Rows(X, y, self.params | dict(zip(names, values, strict=True)))
            for X, y, *values in (parts[0::2], parts[1::2])
        )
        return rest, chosen

    @property
    def weights(self) -> np.ndarray:
        given = (value for name, value in self.params.items() if name.endswith("sample_weight"))
        return np.asarray(next(given, np.ones(len(self.y))), dtype=float)

    def decisions(self, model: Any) -> np.ndarray:
        return np.asarray(model.predict(self.X)).ravel()


class Referee:
    """Compares retrained models with the plain one.

    Training rows are free, and serve for a model that doesn't overfit. Where they show a loss over
    the budget, or the model may know them by heart, both fits are repeated without a quarter of
    the rows. If that shows the model to overfit, the held-out quarter decides.
    """

    def __init__(self, plain: Any, X: Any, y: Any, params: dict[str, Any], seed: int) -> None:
        self._plain, self._seed = plain, seed
        self._all = _Rows(X, np.asarray(y).ravel(), params)
        few = len(self._all.y) <= MAX_ROWS
        self.sample = self._all if few else self._all.split(MAX_ROWS, seed, stratify=False)[1]
        self.plain_decisions = self.sample.decisions(plain)
        self.extra_fits = 0

    def on_training_rows(self, model: Any) -> Comparison:
        decisions = self.plain_decisions if model is self._plain else self.sample.decisions(model)
        rows = self.sample
        return Comparison("training", rows.y, rows.weights, self.plain_decisions, decisions)

    def confirm(self, first: Comparison, added: Added, max_loss: float | None) -> Comparison:
        """Return `first` where training rows can be trusted, and else a held-out comparison."""
        suspect = first.share(first.plain == first.actual) > SUSPECT_ACCURACY
        if max_loss is None or (first.within(max_loss) and not suspect) or not self._holdout:
            return first
        held, plain_decisions, refit = self._holdout
        self.extra_fits += 1
        model = refit(added.scaled(1 - HELD_OUT))
        return Comparison("held-out", held.y, held.weights, plain_decisions, held.decisions(model))

    @cached_property
    def _holdout(self) -> tuple[_Rows, np.ndarray, Refit] | None:
        """Held-out rows, a plain fit's decisions on them, and its refit. None if not needed."""
        if np.unique(self._all.y, return_counts=True)[1].min() < 10:
            return None
        rest, held = self._all.split(HELD_OUT, self._seed, stratify=True)
        unseen = fit_clone(self._plain, rest.X, rest.y, rest.params)
        self.extra_fits += 1
        decisions = held.decisions(unseen)
        optimism = Comparison(
            "held-out", held.y, held.weights, held.decisions(self._plain), decisions
        )
        if optimism.loss <= MAX_OPTIMISM:
            return None
        refit = prepare_refit(unseen, rest.X, rest.y, rest.params)
        return (held, decisions, refit) if refit else None
