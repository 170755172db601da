"""The weights that honor commitments at the least cost to a logistic regression's likelihood.

Pressing on every commitment moves a linear boundary much further than the hardest ones need. The
few rows that matter, and their weights, are the multipliers of maximizing the likelihood subject
to every row being accepted. The user's own estimator is then fitted with them, like any other.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from cfguard.retraining.budget import Referee
from cfguard.retraining.learner import Added
from cfguard.retraining.pressure import Probe
from cfguard.retraining.promises import Promises
from cfguard.retraining.refitting import sole_classifier

MAX_FEATURES = 1000
MAX_CELLS = 20_000_000  # commitments times features, which are held as one dense matrix
MAX_ROWS = 5000  # the furthest short, of those that are solved for at once
NEWTON_STEPS = 4
# In standard deviations of the log-odds. It doubles with each refit, to outgrow solver tolerance.
FIRST_MARGIN = 0.02
SAFETY = 0.01  # of each shortfall, since the likelihood is taken from a sample of the real rows
# A solution that takes this share of the accuracy budget is also tried with extra weight on the
# rows that the plain fit rightly refuses. That holds the boundary back, but steepens probabilities.
COSTLY, FIRMNESS = 0.75, 2.0


@dataclass(frozen=True)
class _Solution:
    pulls: np.ndarray  # a row pulls on the coefficients with its weight times its error
    firmness: float
    accuracy: float


class LogisticPressure:
    """Solves for the weights anew after each refit, correcting for what the last ones missed."""

    def __init__(
        self, promises: Promises, plain: Any, referee: Referee, spare: float, max_loss: float | None
    ) -> None:
        """`spare` is the share of the regions' draws that may be left refused: the costliest."""
        self._promises, self._spare, sample = promises, spare, referee.sample
        self._encode, classifier = sole_classifier(plain)
        self._positive = plain.classes_[1]
        self._real = _with_intercept(self._encode(sample.X))
        self._actual = sample.y == self._positive
        self._real_weights = sample.weights * referee.n_rows / sample.weights.sum()
        refused = ~pd.Series(sample.y).isin(set(promises.labels)).to_numpy()
        self._firm_weights = self._real_weights * (refused & (referee.plain_decisions == sample.y))
        self._penalty = max(1 / classifier.C / sample.weights.mean(), 1e-6)
        scores = self._real @ _coefficients(classifier)
        self._boundary = _boundary(scores, referee.plain_decisions == self._positive)
        room = np.inf if max_loss is None else COSTLY * max_loss
        self._fair_accuracy = self._accuracy(_coefficients(classifier)) - room
        self._margin = FIRST_MARGIN * max(float(scores.std()), 0.1)
        self._rows, self._owners = promises.points.iloc[:0], np.empty(0, dtype=int)
        self._weights, self._firmness = np.empty(0), 0.0

    @staticmethod
    def suits(plain: Any, n_commitments: int) -> bool:
        classifier = sole_classifier(plain)[1]
        return (
            type(classifier) is LogisticRegression
            and classifier.coef_.shape[0] == 1
            and classifier.coef_.shape[1] <= min(MAX_FEATURES, MAX_CELLS / n_commitments)
            and classifier.fit_intercept
            and not classifier.l1_ratio
            and getattr(classifier, "penalty", None) != "l1"
        )

    def solve(self, model: Any, probe: Probe) -> Added | None:
        """Return rows that make the next fit accept the probe's. None if no boundary can."""
        promises = self._promises
        rows = pd.concat([self._rows, probe.rows], ignore_index=True)
        owners = np.concatenate([self._owners, probe.owners])
        signs = np.where(promises.labels[owners] == self._positive, 1.0, -1.0)
        features = _with_intercept(self._encode(promises.present(rows))) * signs[:, None]
        coefficients = _coefficients(sole_classifier(model)[1])
        scores, pressed = features @ coefficients, len(self._weights)
        aims = self._boundary * signs + self._margin
        aims += SAFETY * np.maximum(aims - scores, 0)
        self._margin *= 2

        pull = features[:pressed].T @ (self._weights * expit(-scores[:pressed]))
        pull += self._firmness * self._firm_pull(expit(self._real @ coefficients))
        draws = np.arange(pressed + probe.n_points, len(rows))
        solve = partial(self._newton, features, aims, draws, coefficients, pull)
        if (best := solve(self._firmness)) is None:
            return None
        if not pressed and best.accuracy < self._fair_accuracy:
            firmer = solve(FIRMNESS)
            best = firmer if firmer and firmer.accuracy > best.accuracy else best

        active = np.flatnonzero(best.pulls)
        self._rows, self._owners = rows.iloc[active], owners[active]
        self._weights, self._firmness = best.pulls[active] / expit(-aims[active]), best.firmness
        counterweight = self._firmness * self._firm_weights.sum() / self._weights.sum()
        X, y = promises.present(self._rows), promises.labels[self._owners]
        return Added(X, y, self._weights, counterweight=counterweight)

    def _newton(
        self,
        features: np.ndarray,
        aims: np.ndarray,
        draws: np.ndarray,
        start: np.ndarray,
        present_pull: np.ndarray,
        firmness: float,
    ) -> _Solution | None:
        """Take Newton steps from `start`, where the real rows resist with `present_pull`."""
        real, coefficients, at_start = self._real, start, expit(self._real @ start)
        weights = self._real_weights + firmness * self._firm_weights
        spared = draws  # at first all, to see which ones the points alone would leave behind
        for _ in range(NEWTON_STEPS):
            chances = expit(real @ coefficients)
            resistance = present_pull + real.T @ (self._real_weights * (chances - at_start))
            resistance += self._penalty * (coefficients - start)
            resistance -= firmness * self._firm_pull(chances)
            curvature = (real.T * (weights * chances * (1 - chances))) @ real
            # A ridge relative to each diagonal entry keeps collinear, unscaled columns solvable.
            root = cholesky(curvature + np.diag(self._penalty + 1e-10 * curvature.diagonal()))
            released = coefficients - cho_solve((root, False), resistance)
            needs = aims - features @ released
            binding = np.setdiff1d(np.arange(len(aims)), spared)
            binding = binding[
                np.argsort(features[binding] @ coefficients - aims[binding])[:MAX_ROWS]
            ]
            directions = solve_triangular(root, features[binding].T, trans="T")
            if (solved := _least_pulls(directions, needs[binding])) is None:
                return None
            pulls = np.bincount(binding, solved, len(aims))
            coefficients = released + cho_solve((root, False), features.T @ pulls)
            # Rows that bind all have no slack, and rounding noise must not choose among them.
            slack = (features[draws] @ coefficients - aims[draws]).round(8)
            worst_first = draws[np.argsort(slack, kind="stable")]
            spared = worst_first[: int(self._spare * len(draws))]
        return _Solution(pulls, firmness, self._accuracy(coefficients)) if pulls.any() else None

    def _firm_pull(self, chances: np.ndarray) -> np.ndarray:
        return self._real.T @ (self._firm_weights * (self._actual - chances))

    def _accuracy(self, coefficients: np.ndarray) -> float:
        right = (self._real @ coefficients > self._boundary) == self._actual
        return float(np.average(right, weights=self._real_weights))


def _least_pulls(directions: np.ndarray, needs: np.ndarray) -> np.ndarray | None:
    """The multipliers of min |x| subject to directions.T @ x >= needs. None if there is no x."""
    target = np.r_[np.zeros(len(directions)), 1.0]
    try:
        solution, residual = nnls(np.vstack([directions, needs]), target)
    except RuntimeError:  # out of iterations
        return None
    return solution / residual**2 if residual > 1e-6 else None


def _boundary(scores: np.ndarray, accepted: np.ndarray) -> float:
    """The log-odds at which `predict` turns: 0, unless a threshold or a calibrator moved it."""
    low, high = scores[~accepted].max(initial=-np.inf), scores[accepted].min(initial=np.inf)
    return 0.0 if low <= 0 <= high or np.isinf(high - low) else float(low + high) / 2


def _coefficients(classifier: LogisticRegression) -> np.ndarray:
    return np.r_[classifier.coef_[0], classifier.intercept_]


def _with_intercept(X: Any) -> np.ndarray:
    dense = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    return np.column_stack([dense, np.ones(len(dense))])
