"""Moving a model's weights, so that some rows' scores reach their aims and real rows' stay put.

`real` and `demanded` are (rows, weights): a change d of the weights shifts their scores by
`real @ d` and `demanded @ d`. Each step minimizes, with L-BFGS-B,

    sum(real_weights * (real @ d)**2) + ridge + penalty * sum(max(aims - demanded @ d, 0)**2).

For coefficients, the Cholesky factor of the first terms makes them a plain sum of squares. For
leaves, which are many and sparse, each is only scaled, so that its bounds stay bounds.
"""

from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from cfguard._models.weights import Weights

DENSE_RIDGE, SPARSE_RIDGE = 1e-3, 0.05  # for what the real rows don't pin down
STIFFNESS = 100.0  # the extra cost of flattening or steepening all scores, for coefficients
ITERATIONS_PER_STEP = 30


class WeightEdit:
    """Minimizes the real rows' weighted squared shifts, plus a penalty on squared shortfalls.

    The change in the free weights is `basis @ z`, for coordinates z that make the problem well
    conditioned. Only weights that bear on a demanded row that is `short` are free. In z, the real
    rows' terms and the ridge are `z @ _pull(z)`, and the demanded rows shift by `_demanded @ z`.
    """

    def __init__(
        self,
        weights: Weights,
        real: Any,
        real_weights: np.ndarray,
        demanded: Any,
        short: np.ndarray,
    ) -> None:
        self._weights, self._bounds = weights, None
        self._free = np.flatnonzero((weights.low < weights.high) & (abs(demanded).T @ short > 0))
        scores, real, demanded = real @ weights.values, real[:, self._free], demanded[:, self._free]
        if sparse.issparse(real):
            # The diagonal of the Hessian: for leaves, the weight of the real rows in each.
            mass = real.power(2).T @ real_weights
            ridge = SPARSE_RIDGE * max(mass.sum() / max(len(mass), 1), 1e-3)
            scale = (mass + ridge + demanded.power(2).T @ short) ** -0.5
            self._basis = sparse.diags_array(scale)
            scaled = real @ self._basis
            self._pull = lambda z: ridge * scale**2 * z + scaled.T @ (real_weights * (scaled @ z))
            room = (weights.low - weights.values, weights.high - weights.values)
            self._bounds = optimize.Bounds(*(side[self._free] / scale for side in room))
        else:
            ridge = DENSE_RIDGE * real_weights.sum() * (np.vstack([real, demanded]) ** 2).mean(0)
            # Flattening all scores would shorten every shortfall, and spoil the probabilities.
            # `slope @ d` is the part of the shifts that is proportional to the scores.
            centered = scores - np.average(scores, weights=real_weights)
            slope = (real_weights * centered) @ real / (np.sqrt(real_weights @ centered**2) or 1)
            curvature = (real.T * real_weights) @ real + STIFFNESS * np.outer(slope, slope)
            root = linalg.cholesky(curvature + np.diag(ridge))
            self._basis = linalg.solve_triangular(root, np.eye(len(root)))
            self._pull = lambda z: z
        self._demanded = demanded @ self._basis
        self.start_over()

    def start_over(self) -> None:
        self._z = np.zeros(len(self._free))

    def step(self, aims: np.ndarray, penalty: float) -> np.ndarray:
        """Go on minimizing, and return the demanded rows' shifts. An aim of -inf asks nothing."""
        asked = np.isfinite(aims)
        demanded, aims = self._demanded[asked], aims[asked]

        def cost(z: np.ndarray) -> tuple[float, np.ndarray]:
            pull, short = self._pull(z), np.maximum(aims - demanded @ z, 0)
            return (z @ pull + penalty * short @ short) / 2, pull - penalty * (demanded.T @ short)

        if len(self._z):
            options = {"maxiter": ITERATIONS_PER_STEP, "ftol": 1e-9, "gtol": 0}
            self._z = optimize.minimize(
                cost, self._z, jac=True, method="L-BFGS-B", bounds=self._bounds, options=options
            ).x
        return np.asarray(self._demanded @ self._z)

    def classifier(self) -> Any:
        weights, values = self._weights, self._weights.values.copy()
        values[self._free] += self._basis @ self._z
        return weights.classifier_with(values.clip(weights.low, weights.high))
