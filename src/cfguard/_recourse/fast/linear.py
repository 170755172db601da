"""The path for linear models: the exact optimum, with steps and categories.

A lead is a constant plus one term for each lever, so each rival class poses a knapsack problem
(`knapsack.py`). Where no rival's optimum beats the other rivals too, a MILP solves them together.
`shortfalls` is (rivals, rows): by how much each lead must rise. Below 0, it is high enough.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from cfguard._constraints.levers import Amount, Lever
from cfguard._recourse.fast.cells import SAMPLES, LeverTable, owners_of, refine, tabulate
from cfguard._recourse.fast.knapsack import Effects, close_shortfalls
from cfguard._recourse.fast.lookup import Lookup
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.problem import Problem
from cfguard._recourse.search import Solution

# What the MILP solver may miss a constraint by.
_SLACK = 1e-6


@dataclass(frozen=True)
class LinearPath:
    lookup: Lookup
    weights: np.ndarray  # (features, rivals)
    constant: np.ndarray
    owners: sparse.csr_array  # (levers, features)
    effects: tuple[Effects, ...]  # one per rival
    rough: bool  # whether a curved transform is known only at samples
    name = "linear"

    @classmethod
    def build(cls, translation: Translation) -> "LinearPath":
        weights = translation.weights
        constant = translation.calibrate(lambda features: features @ weights)
        tables = refine(translation, tabulate(translation), _bins_differ)
        levers = translation.probes.rules.levers
        lines = [_is_line(lever, table) for lever, table in zip(levers, tables, strict=True)]
        effects = tuple(_effects(translation.probes, tables, lines, column) for column in weights.T)
        rough = any(
            ((np.diff(table.positions) > 1) & ~_straight(lever, table)).any()
            for lever, table in zip(levers, tables, strict=True)
        )
        owners = owners_of(tables, len(weights))
        return cls(linear_lookup(translation), weights, constant, owners, effects, rough)

    def solve(self, problem: Problem) -> Solution:
        features = self.lookup.features(problem)
        # Indexed by rival, row and lever.
        current = np.array([(self.owners @ (features * column).T).T for column in self.weights.T])
        shortfalls = (
            -np.array([(features * column).sum(axis=1) for column in self.weights.T])
            - self.constant[:, None]
        )
        states, proved = problem.origin.copy(), np.zeros(len(problem), dtype=bool)
        unsolved = (shortfalls >= 0).any(axis=0)
        room = (problem.origin, problem.low, problem.high, problem.max_changes)
        # The optimum against one rival is the optimum against all, if it beats the others too.
        for rival, effects in enumerate(self.effects):
            shortfall = np.where(unsolved, shortfalls[rival], -1.0)
            closest, complete = close_shortfalls(
                effects, shortfall, np.ascontiguousarray(current[rival]), *room
            )
            moved = (closest != problem.origin).any(axis=1)
            proved |= (shortfall >= 0) & ~moved & complete
            beats_all = moved & self._beats_others(
                rival, closest, problem.origin, current, shortfalls
            )
            states[beats_all] = closest[beats_all]
            unsolved &= ~beats_all & ~proved
        for row in np.flatnonzero(unsolved).tolist():
            states[row], proved[row] = self._solve_for_all(
                problem, row, current[:, row], shortfalls[:, row]
            )
        # Between the samples of a curved transform there may be an answer.
        rows = np.flatnonzero(proved & (not self.rough))
        proved[:] = False
        proved[rows] = self.lookup.translation.can_prove(problem.take(rows), -shortfalls.T[rows])
        return Solution(states, proved)

    def _beats_others(
        self,
        rival: int,
        states: np.ndarray,
        origin: np.ndarray,
        current: np.ndarray,
        shortfalls: np.ndarray,
    ) -> np.ndarray:
        beats = np.ones(len(states), dtype=bool)
        for other in set(range(len(self.effects))) - {rival}:
            added = np.column_stack(
                [_added(self.effects[other], j, p) for j, p in enumerate(states.T)]
            )
            beats &= (
                np.where(states != origin, added - current[other], 0).sum(axis=1)
                > shortfalls[other]
            )
        return beats

    def _solve_for_all(
        self, problem: Problem, row: int, current: np.ndarray, shortfalls: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """Solve a MILP over runs of positions. Each has a switch, and a number of further steps."""
        origin = problem.origin[row]
        levers, first, way, steps = _runs(
            self.effects[0], origin, problem.low[row], problem.high[row]
        )
        n, unit = len(levers), problem.unit_cost[levers]
        if not n:
            return origin, True
        gains = [
            np.r_[
                [_added(e, j, p) - now[j] for j, p in zip(levers, first, strict=True)],
                e.slope[levers] * way,
            ]
            for e, now in zip(self.effects, current, strict=True)
        ]
        switches = np.vstack([levers == np.unique(levers)[:, None], np.ones(n)])
        result = optimize.milp(
            np.r_[unit * np.where(problem.ordered[levers], np.abs(first - origin[levers]), 1), unit]
            / unit.min() ** 0.5,
            integrality=1,
            bounds=optimize.Bounds(0, np.r_[np.ones(n), steps]),
            constraints=[
                optimize.LinearConstraint(gains, lb=shortfalls + _SLACK),
                optimize.LinearConstraint(
                    sparse.hstack([sparse.diags(-steps), sparse.eye(n)]), ub=0
                ),
                optimize.LinearConstraint(
                    np.hstack([switches, 0 * switches]),
                    ub=np.r_[np.ones(len(switches) - 1), problem.max_changes],
                ),
            ],
            options={"node_limit": 10_000},
        )
        if result.x is None:
            return origin, result.status == 2
        on, further = np.round(result.x).reshape(2, n)
        state, used = origin.copy(), on + further > 0
        state[levers[used]] = (first + way * further)[used]
        return state, False


def linear_lookup(translation: Translation) -> Lookup:
    return Lookup(translation, _bins_differ, _straight)


def _runs(
    effects: Effects, origin: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, ...]:
    """List one row's runs of positions: their levers, first positions, ways and further steps."""
    runs = []
    for j in np.flatnonzero(low <= high):
        cells = slice(effects.start[j], effects.start[j + 1])
        if cells.start == cells.stop:
            up, down = max(np.floor(origin[j]) + 1, low[j]), min(np.ceil(origin[j]) - 1, high[j])
            runs += [(j, up, 1, high[j] - up), (j, down, -1, down - low[j])]
        else:
            least, most = (
                np.maximum(effects.first[cells], low[j]),
                np.minimum(effects.last[cells], high[j]),
            )
            nearest = np.clip(np.round(origin[j]), least, most)[least <= most]
            runs += [(j, position, 0, 0) for position in nearest if position != origin[j]]
    levers, *rest = np.array([run for run in runs if run[3] >= 0], dtype=float).reshape(-1, 4).T
    return levers.astype(int), *rest


def _added(effects: Effects, lever: int, positions: np.ndarray) -> np.ndarray:
    start, end = effects.start[lever : lever + 2]
    if start == end:
        return np.asarray(effects.intercept[lever] + effects.slope[lever] * positions)
    cells = np.searchsorted(effects.first[start:end], positions, side="right") - 1
    return np.asarray(effects.value[start + np.maximum(cells, 0)])


def _changes(values: np.ndarray) -> np.ndarray:
    return np.asarray((values[1:] != values[:-1]).any(axis=1))


def _bins_differ(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark the edges of bins. A smooth transform has none, and stays at its samples."""
    changes = _changes(values)
    return changes & (changes.sum() < SAMPLES / 4)


def _is_line(lever: Lever, table: LeverTable) -> bool:
    positions, values = table.positions, table.values
    if not isinstance(lever, Amount) or len(positions) < 2:
        return False
    share = (positions - positions[0]) / (positions[-1] - positions[0])
    line = values[0] + share[:, None] * (values[-1] - values[0])
    # Loose enough for float32 columns.
    return bool((np.abs(values - line) <= 1e-6 * np.abs(values).max(axis=0)).all())


def _straight(lever: Lever, table: LeverTable) -> np.ndarray:
    return _is_line(lever, table) | ~_changes(table.values)


def _effects(
    probes: Problem, tables: list[LeverTable], lines: list[bool], weights: np.ndarray
) -> Effects:
    slope, intercept = np.zeros(len(tables)), np.zeros(len(tables))
    cells = []
    for j, (table, line) in enumerate(zip(tables, lines, strict=True)):
        positions, added = table.positions, table.values @ weights[table.features]
        if line:
            slope[j] = (added[-1] - added[0]) / (positions[-1] - positions[0])
            intercept[j] = added[0] - slope[j] * positions[0]
            cells.append(np.empty((3, 0)))
        else:
            changes = _changes(table.values)
            begins, ends = np.r_[True, changes], np.r_[changes, True]
            cells.append(np.array([positions[begins], positions[ends], added[begins]]))
    start = np.cumsum([0, *(lever.shape[1] for lever in cells)])
    first, last, value = (np.ascontiguousarray(part) for part in np.hstack(cells))
    return Effects(slope, intercept, start, first, last, value, probes.unit_cost, probes.ordered)
