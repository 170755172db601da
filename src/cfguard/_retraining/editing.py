"""Editing the plain fit, so that it accepts some rows and changes few other decisions.

With s the shift in a row's score, it minimizes the sum of w * s**2 over real rows, subject to each
demanded row's shift reaching its need. The weight w falls with a row's distance from the cut-off,
since only those near it can flip. Shifts are linear in a model's coefficients or leaf values, so
the problem is convex. It is solved by the method of multipliers: a shortfall costs its square, and
after each round, every aim is raised by what it was missed by.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, optimize, sparse

from cfguard._models.editor import Editor
from cfguard._models.further_trees import FurtherTrees
from cfguard._models.weights import Weights
from cfguard._retraining.retraining import Retraining

NEAR = 0.15  # the share of real rows whose distance from the cut-off is the unit of scores
MAX_REAL_ROWS = 2500  # the nearest
# How far past the cut-off to aim. Trees need room, as the next draw may reach other leaves.
MARGINS = {"coefficients": 0.01, "leaves": 0.1, "further trees": 0.4}
DENSE_RIDGE, SPARSE_RIDGE = 1e-3, 0.05  # for what the real rows don't pin down
PENALTY = 10.0  # on a shortfall, against a real row at the cut-off
MAX_ROUNDS, STEPS_PER_ROUND = 12, 30

# From each demanded row's aim to its shift, after one round of minimizing.
Round = Callable[[np.ndarray, float], np.ndarray]


class Editing:
    has_settled = True  # the same demands would give the same model

    def __init__(self, retraining: Retraining, editor: Editor) -> None:
        self._editor, self._n_points = editor, len(retraining.labels)
        distances = np.abs(editor.real_margins)
        self._unit = max(np.quantile(distances, NEAR), NEAR * distances.std(), 1e-9)
        nearest = np.argsort(distances, kind="stable")[:MAX_REAL_ROWS]
        weights = retraining.real.weights / retraining.real.weights.mean()
        self._real = editor.real_features[nearest]
        self._real_weights = weights[nearest] / (1 + (distances[nearest] / self._unit) ** 2)
        self._demanded, self._at_risk = self._real[:0], np.empty(0, dtype=bool)
        self._trees: FurtherTrees | None = None
        self.shortfalls = np.empty(0)

    @classmethod
    def of(cls, retraining: Retraining) -> "Editing | None":
        """Return None for a model that can't be edited."""
        label, *others = set(retraining.labels)
        if others:
            return None
        editor = Editor.of(retraining.plain, label, retraining.real.X, retraining.training.params)
        return editor and cls(retraining, editor)

    def add(self, rows: pd.DataFrame, owners: np.ndarray) -> None:
        features, margins = self._editor.read(rows)
        stack = sparse.vstack if sparse.issparse(features) else np.vstack
        # An edit of trees is local, and leaves alone what is accepted by a wide margin.
        at_risk = (self._editor.edits == "coefficients") | (margins < self._unit)
        self._demanded = stack([self._demanded, features[at_risk]])
        self._at_risk = np.r_[self._at_risk, at_risk]
        self.shortfalls = np.r_[self.shortfalls, -margins]
        self._trees = None

    def accepting(self, chosen: np.ndarray) -> Any:
        """Return a fitted model that accepts the chosen ones of the rows added so far."""
        margin = self._unit * MARGINS[self._editor.edits]
        if not chosen[self._n_points :].any():
            margin = max(margin / 5, self._unit * MARGINS["coefficients"])  # no region to cover
        chosen, needs = chosen[self._at_risk], self.shortfalls[self._at_risk] + margin
        if (weights := self._editor.weights) is None:
            return self._editor.model_with(self._boosted(np.where(chosen, needs, -np.inf), margin))
        demanded, needs = self._demanded[chosen], needs[chosen]
        problem = _WeightsProblem(weights, self._real, self._real_weights, demanded, needs)
        _raise_aims(problem.minimize, needs, margin)
        return self._editor.model_with(weights.classifier_with(problem.values()))

    def _boosted(self, needs: np.ndarray, margin: float) -> Any:
        """Minimize by boosting, for a model whose leaves can't be set."""
        rows, n_real = np.vstack([self._real, self._demanded]), len(self._real)
        trees = self._trees = self._trees or self._editor.further_trees(rows)
        trees.start_over()
        sign = self._editor.sign

        def minimize(aims: np.ndarray, penalty: float) -> np.ndarray:
            shifts = sign * trees.shifts[n_real:]
            wanted = np.r_[np.zeros(n_real), np.maximum(aims, shifts)]
            trees.step(sign * wanted, np.r_[self._real_weights, penalty * (aims > shifts - margin)])
            return sign * trees.shifts[n_real:]

        _raise_aims(minimize, needs, margin)
        return trees.classifier()


def _raise_aims(minimize: Round, needs: np.ndarray, margin: float) -> None:
    aims = needs
    for number in range(MAX_ROUNDS):
        shifts = minimize(aims, PENALTY * 2**number)
        if (shifts > needs - 0.9 * margin).all():
            return
        aims = (
            needs + np.maximum(aims - shifts, 0) / 2
        )  # the same multipliers, at twice the penalty


class _WeightsProblem:
    """The problem over a model's weights, in coordinates that make it well conditioned."""

    def __init__(
        self,
        weights: Weights,
        real: Any,
        real_weights: np.ndarray,
        demanded: Any,
        needs: np.ndarray,
    ) -> None:
        self._weights = weights
        # Only weights that bear on a row that falls short have to move.
        bearing = abs(demanded).T @ (needs > 0)
        self._free = np.flatnonzero((weights.low < weights.high) & (bearing > 0))
        real, demanded = real[:, self._free], demanded[:, self._free]
        self._bounds = None
        if sparse.issparse(real):
            mass = real.power(2).T @ real_weights
            ridge = SPARSE_RIDGE * max(mass.sum() / max(len(mass), 1), 1e-3)
            scale = (mass + ridge + demanded.power(2).T @ (needs > 0)) ** -0.5
            self._basis = sparse.diags_array(scale)
            self._curvature = lambda z: (
                ridge * scale**2 * z + scale * (real.T @ (real_weights * (real @ (scale * z))))
            )
            room = (weights.low - weights.values, weights.high - weights.values)
            self._bounds = optimize.Bounds(*(side[self._free] / scale for side in room))
        else:
            ridge = DENSE_RIDGE * real_weights.sum() * (np.vstack([real, demanded]) ** 2).mean(0)
            root = linalg.cholesky((real.T * real_weights) @ real + np.diag(ridge))
            self._basis, self._curvature = linalg.inv(root), lambda z: z
        self._demanded = demanded @ self._basis
        self._z = np.zeros(len(self._free))

    def minimize(self, aims: np.ndarray, penalty: float) -> np.ndarray:
        def cost(z: np.ndarray) -> tuple[float, np.ndarray]:
            pull, short = self._curvature(z), np.maximum(aims - self._demanded @ z, 0)
            gradient = pull - penalty * (self._demanded.T @ short)
            return (z @ pull + penalty * short @ short) / 2, gradient

        if len(self._z):
            options = {"maxiter": STEPS_PER_ROUND, "ftol": 1e-9, "gtol": 0}
            self._z = optimize.minimize(
                cost, self._z, jac=True, method="L-BFGS-B", bounds=self._bounds, options=options
            ).x
        return np.asarray(self._demanded @ self._z)

    def values(self) -> np.ndarray:
        values = self._weights.values.copy()
        values[self._free] += self._basis @ self._z
        return values.clip(self._weights.low, self._weights.high)
