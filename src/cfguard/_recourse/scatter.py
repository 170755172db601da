"""States to try where there is no slope to follow."""

import numpy as np

from cfguard._recourse.problem import Problem


def log_number_of_states(problem: Problem) -> np.ndarray:
    return np.asarray(np.log(_choices(problem.low, problem.high)).sum(axis=1))


def _choices(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Count each lever's allowed positions, plus one for staying."""
    return np.asarray(np.maximum(high - low + 1, 0) + 1)


def every_state(problem: Problem, row: int) -> np.ndarray:
    sizes = _choices(problem.low[row], problem.high[row]).astype(int)
    free = np.flatnonzero(sizes > 1)
    picks = np.indices(sizes[free].tolist()).reshape(len(free), sizes.prod()).T
    states = np.tile(problem.origin[row], (len(picks), 1))
    states[:, free] = np.where(picks > 0, problem.low[row, free] + picks - 1, states[:, free])
    return states


def jumps(problem: Problem, row: int, count: int, landmarks: np.ndarray | None) -> np.ndarray:
    """Scatter states over a row's room: near and far, sparse and dense, and at its corners.

    Every row gets the same draws. `landmarks` are the states of real rows, to aim at as well.
    """
    origin, low, high = problem.origin[row], problem.low[row], problem.high[row]
    rng, movable = np.random.default_rng(count), low <= high
    shape, kind = (count, len(origin)), np.arange(count)[:, None] % 4
    at_corner = (kind % 2 == 0) & problem.ordered
    share = np.where(at_corner, rng.integers(0, 2, shape), rng.random(shape))
    targets = low + np.floor(share * (high - low + 1))
    nearer = origin + (targets - origin) * rng.random(shape) ** 4
    targets = np.where((kind == 1) & problem.ordered, nearer, targets)
    if landmarks is not None:
        targets = np.vstack([targets, landmarks[:count]])
    most = min(problem.max_changes, movable.sum())
    changes = np.minimum(np.ceil(1.5 * most * rng.random((len(targets), 1))), most)
    turn = np.where(movable, rng.random(targets.shape), 2).argsort(axis=1).argsort(axis=1)
    return np.where(turn < changes, np.minimum(np.maximum(np.round(targets), low), high), origin)
