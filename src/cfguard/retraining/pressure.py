"""Which rows to add to the training data, and how heavily, for a model to honor commitments."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard.features.outcomes import certainty
from cfguard.retraining.learner import Added
from cfguard.retraining.promises import Promises, draws_each

# Shortfalls and margins are in standard deviations of the model's score on real rows.
FIRST_STRENGTH = 2.0  # weight added per unit of shortfall
MIN_GROWTH, MAX_GROWTH = 1.5, 6.0  # of the strength of a commitment that stays broken
POINT_SHARE = 0.65  # of a commitment's weight; the rest is spread over its region
# How far past the boundary to aim, and the least share by which a refit raises the total weight.
# Bold steps save refits, and careful ones save accuracy.
BOLD_MARGIN, CAREFUL_MARGIN = 0.35, 0.1
BOLD_STEP, CAREFUL_STEP = 0.4, 0.1
CAREFUL_FROM = 0.012  # the accuracy loss by which steps have become fully careful
PROBES = 2000


@dataclass(frozen=True)
class Probe:
    """A model's verdicts on each point (row 0 of the arrays) and on fresh draws from its region."""

    rows: pd.DataFrame
    honored: np.ndarray
    depth: np.ndarray  # how far the score lies on the refused side of the boundary

    @property
    def rate(self) -> float:
        return float(self.honored[0].mean())

    @property
    def region_rate(self) -> float:
        return float(self.honored[1:].mean())


class Pressure:
    """Adds weight where a model falls short, in proportion to the shortfall.

    Each commitment has a strength, which grows as far as its last weight failed to move the model.
    So a yielding model gets small weights, and a stubborn one gets enough in few refits.
    """

    def __init__(
        self,
        promises: Promises,
        plain: Any,
        X: Any,
        decisions: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._promises, self._rng = promises, rng
        n, each = len(promises), draws_each(len(promises), PROBES)
        self._owners = np.concatenate([np.arange(n), np.repeat(np.arange(n), each)])
        self._shares = np.array([POINT_SHARE, *[(1 - POINT_SHARE) / each] * each])[:, None]
        self._boundary, self._unit = np.empty(n), np.empty(n)
        for label in set(promises.labels):
            scale = _score_scale(certainty(plain, X, label), decisions == label)
            self._boundary[promises.labels == label], self._unit[promises.labels == label] = scale
        self._strength = np.full(n, FIRST_STRENGTH)
        self._last_need = np.zeros(n)
        self._total = 0.0
        self._point_weights = np.zeros(n)
        self._draws: list[tuple[pd.DataFrame, np.ndarray, np.ndarray]] = []

    def probe(self, model: Any) -> Probe:
        promises, n = self._promises, len(self._promises)
        returns = promises.draw(self._owners[n:], self._rng)
        rows = pd.concat([promises.points, returns], ignore_index=True)
        honored = self._by_commitment(promises.honored(model, rows, self._owners))
        scores = self._by_commitment(promises.certainty(model, rows, self._owners))
        depth = (self._boundary - scores) / self._unit
        # Scores only guide. Whatever `predict` refuses lies on the wrong side.
        return Probe(rows, honored, np.where(honored, np.minimum(depth, 0), np.maximum(depth, 0)))

    def increase(self, probe: Probe, accuracy_loss: float, rebalance: bool) -> Added:
        """Add weight for what `probe` found short, and return all the rows added so far."""
        n, care = len(self._promises), (0, CAREFUL_FROM)
        margin = np.interp(accuracy_loss, care, (BOLD_MARGIN, CAREFUL_MARGIN))
        least_step = np.interp(accuracy_loss, care, (BOLD_STEP, CAREFUL_STEP))

        need = (self._shares * np.maximum(probe.depth + BOLD_MARGIN, 0)).sum(axis=0)
        stubborn = ~probe.honored.all(axis=0) & (self._last_need > 0)
        gained = np.maximum(1 - need[stubborn] / self._last_need[stubborn], 1e-3)
        self._strength[stubborn] *= np.clip(1 / gained, MIN_GROWTH, MAX_GROWTH)
        self._last_need = need

        shortfall = np.maximum(probe.depth + np.where(probe.honored, margin, BOLD_MARGIN), 0)
        weights = self._shares * shortfall * self._strength
        weights *= max(1, least_step * self._total / weights.sum())
        self._total += weights.sum()
        self._point_weights += weights[0]
        drawn = weights[1:].T.ravel()
        short = drawn > 0
        self._draws.append((probe.rows.iloc[n:][short], self._owners[n:][short], drawn[short]))

        pressed = np.flatnonzero(self._point_weights)
        points = (self._promises.points.iloc[pressed], pressed, self._point_weights[pressed])
        rows, owners, heaviness = zip(points, *self._draws, strict=True)
        return Added(
            self._promises.present(pd.concat(rows, ignore_index=True)),
            self._promises.labels[np.concatenate(owners)],
            np.concatenate(heaviness),
            rebalance,
        )

    def _by_commitment(self, values: np.ndarray) -> np.ndarray:
        n = len(self._promises)
        return np.vstack([values[:n], values[n:].reshape(n, -1).T])


def _score_scale(scores: np.ndarray, accepted: np.ndarray) -> tuple[float, float]:
    """The score at which real rows begin to be accepted, and the spread of their scores."""
    is_probability = scores.min() >= 0 and scores.max() <= 1
    unit = max(float(scores.std()), 0.1 if is_probability else 1e-9)
    if accepted.all() or not accepted.any():
        return (0.5 if is_probability else 0.0), unit
    return float(scores[accepted].min() + scores[~accepted].max()) / 2, unit
