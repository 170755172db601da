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

from cfguard._commitments.rows import CommitmentRows
from cfguard._models.added_rows import Added
from cfguard._models.model import Model
from cfguard._models.scores import turning_point
from cfguard._retraining.budget import AccuracyBudget
from cfguard._retraining.reweighting import Trial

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


class LogisticReweighting:
    """Solves for the weights anew after each refit, correcting for what the last ones missed."""

    def __init__(
        self,
        owed: CommitmentRows,
        plain: Model,
        budget: AccuracyBudget,
        spare: float,
        max_loss: float | None,
    ) -> None:
        """`spare` is the share of the regions' draws that may be left refused: the costliest."""
        self._owed, self._spare, sample = owed, spare, budget.sample
        assert plain.classes is not None
        self._encode, classifier = plain.transform, plain.inner_parts.classifier
        self._positive = plain.classes[1]
        self._real = _with_intercept(self._encode(sample.X))
        self._actual = sample.labels == self._positive
        self._real_weights = sample.weights * budget.n_rows / sample.weights.sum()
        refused = ~pd.Series(sample.labels).isin(set(owed.labels)).to_numpy()
        self._firm_weights = self._real_weights * (
            refused & (budget.plain_decisions == sample.labels)
        )
        self._penalty = max(1 / classifier.C / sample.weights.mean(), 1e-6)
        scores = self._real @ _coefficients(classifier)
        self._boundary = turning_point(scores, budget.plain_decisions == self._positive, 0.0)
        room = np.inf if max_loss is None else COSTLY * max_loss
        self._fair_accuracy = self._accuracy(_coefficients(classifier)) - room
        self._margin = FIRST_MARGIN * max(float(scores.std()), 0.1)
        self._rows, self._owners = owed.points.iloc[:0], np.empty(0, dtype=int)
        self._weights, self._firmness = np.empty(0), 0.0

    @staticmethod
    def suits(plain: Model, n_commitments: int) -> bool:
        classifier = plain.inner_parts.classifier
        return (
            plain.refits_linearly
            and type(classifier) is LogisticRegression
            and classifier.coef_.shape[0] == 1
            and classifier.coef_.shape[1] <= min(MAX_FEATURES, MAX_CELLS / n_commitments)
            and classifier.fit_intercept
            and not classifier.l1_ratio
            and getattr(classifier, "penalty", None) != "l1"
        )

    def solve(self, model: Model, trial: Trial) -> Added | None:
        """Return rows that make the next fit accept the trial's. None if no boundary can."""
        owed = self._owed
        rows = pd.concat([self._rows, trial.rows], ignore_index=True)
        owners = np.concatenate([self._owners, trial.owners])
        signs = np.where(owed.labels[owners] == self._positive, 1.0, -1.0)
        features = _with_intercept(self._encode(rows)) * signs[:, None]
        coefficients = _coefficients(model.inner_parts.classifier)
        scores, pressed = features @ coefficients, len(self._weights)
        aims = self._boundary * signs + self._margin
        aims += SAFETY * np.maximum(aims - scores, 0)
        self._margin *= 2

        pull = features[:pressed].T @ (self._weights * expit(-scores[:pressed]))
        pull += self._firmness * self._firm_pull(expit(self._real @ coefficients))
        draws = np.arange(pressed + trial.n_points, len(rows))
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
        return Added(
            model.present(self._rows),
            owed.labels[self._owners],
            self._weights,
            counterweight=counterweight,
        )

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


def _coefficients(classifier: LogisticRegression) -> np.ndarray:
    return np.r_[classifier.coef_[0], classifier.intercept_]


def _with_intercept(X: Any) -> np.ndarray:
    dense = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    return np.column_stack([dense, np.ones(len(dense))])
