"""The path for tree ensembles: the one search, scored by sweeps in place of model calls.

`flatten` and `grid_of` turn the model and its tabulated preprocessing into the arrays of
`forest.py`, once. `Sweeper` then answers the search's questions from those arrays alone.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cfguard._constraints.levers import Lever
from cfguard._recourse.fast import forest as flat
from cfguard._recourse.fast.boxes import branch_and_bound
from cfguard._recourse.fast.cells import Differ, LeverTable, refine, tabulate
from cfguard._recourse.fast.forest import Forest, Grid, People
from cfguard._recourse.fast.lookup import Lookup
from cfguard._recourse.fast.sweep import FINISH, sweep
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.problem import Problem
from cfguard._recourse.search import STRIDES, Beam, Best, Moves, Solution, search

# Visits to nodes that branch and bound gets per row: to find an answer or rule one out, and to
# improve on one. It improves only ensembles that are small enough for it to finish.
RESCUE_BUDGET = 30_000_000
IMPROVE_BUDGET = 100_000
IMPROVE_SIZE = 100_000  # trees times nodes


@dataclass(frozen=True)
class TreePath:
    lookup: Lookup
    forest: Forest
    grid: Grid
    constant: np.ndarray
    name = "trees"
    rough = False

    @classmethod
    def build(cls, translation: Translation) -> "TreePath":
        forest = flatten(translation)
        lookup = tree_lookup(translation, forest)
        tables = refine(translation, tabulate(translation), lookup.differ)
        crossings = [lookup.differ(table.features, table.values) for table in tables]
        grid = grid_of(translation.probes, tables, crossings)
        forest = with_cuts(forest, grid, tables, translation.n_features)
        return cls(lookup, forest, grid, tree_constant(translation, forest, grid))

    def solve(self, problem: Problem) -> Solution:
        people = pack_people(problem, self.lookup.features(problem), self.constant)
        states, proved = search(Sweeper(self.forest, self.grid, people, problem), problem)
        rows = np.flatnonzero(proved)
        leads = flat.score(self.forest, self.grid, people, rows, problem.origin[rows])[0]
        proved[rows] = self.lookup.translation.can_prove(problem.take(rows), leads)
        return Solution(states, proved)


@dataclass(frozen=True)
class Sweeper:
    forest: Forest
    grid: Grid
    people: People
    problem: Problem

    def margins(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        return flat.score(self.forest, self.grid, self.people, rows, states)[1]

    def moves(self, beam: Beam, limit: np.ndarray) -> Moves:
        return self._sweep(beam.rows, beam.states, limit, np.full(len(limit), -1))

    def retreat(self, rows: np.ndarray, states: np.ndarray, levers: np.ndarray) -> np.ndarray:
        moves = self._sweep(rows, states, self.problem.costs(rows, states).sum(axis=1), levers)
        each = np.arange(len(rows))
        found = moves.margins[each, levers, FINISH] > 0
        return np.where(found, moves.positions[each, levers, FINISH], states[each, levers])

    def exhaust(self, rows: np.ndarray, best: Best) -> np.ndarray:
        problem, complete = self.problem, np.zeros(len(rows), dtype=bool)
        if len(self.grid.added):  # branch and bound knows the trees only
            return complete
        small = len(self.forest.roots) * len(self.forest.nodes) <= IMPROVE_SIZE
        budget = np.where(np.isinf(best.cost[rows]), RESCUE_BUDGET, IMPROVE_BUDGET * small)
        if len(rows := rows[budget > 0]):
            states, complete[budget > 0] = branch_and_bound(
                self.forest, self.grid, self.people, rows, best.cost[rows], budget[budget > 0]
            )
            found = (states != problem.origin[rows]).any(axis=1)
            best.offer(rows[found], states[found])
        return complete

    def _sweep(
        self, rows: np.ndarray, states: np.ndarray, limit: np.ndarray, only: np.ndarray
    ) -> Moves:
        only = np.ascontiguousarray(only)
        return Moves(
            *sweep(self.forest, self.grid, self.people, rows, states, limit, only, STRIDES)
        )


def pack_people(
    problem: Problem, features: np.ndarray, base: np.ndarray, added: np.ndarray | None = None
) -> People:
    base = np.broadcast_to(base, (len(problem), base.shape[-1])).copy()
    added = np.empty((0, 0, 0)) if added is None else added
    room = (problem.origin, problem.low, problem.high, problem.max_changes)
    return People(features, *room, base, added)


def tree_lookup(translation: Translation, forest: Forest) -> Lookup:
    differ = partial(_cross_an_edge, _edges(forest, translation.zero_is_missing))
    return Lookup(translation, differ, partial(_within_a_cell, differ))


def tree_constant(translation: Translation, forest: Forest, grid: Grid) -> np.ndarray:
    """Return what the real model's leads have beside its trees, if that is a constant."""
    probes, nothing = translation.probes, np.zeros(forest.leads.shape[1])

    def leads_of(features: np.ndarray) -> np.ndarray:
        people = pack_people(probes, features, nothing)
        return flat.score(forest, grid, people, np.arange(len(probes)), probes.origin)[0]

    return translation.calibrate(leads_of)


def flatten(translation: Translation) -> Forest:
    """Put all models' trees into one forest, each on its own model's features and leads."""
    n_rivals = sum(part.rivals.shape[1] for part in translation.parts)
    rules = [0, 0, 0, 1, 0, 0]  # numeric splits share two: NaN goes right, and NaN goes left
    # A linear model has no trees, so each list starts with an empty entry.
    nodes, thresholds = [np.empty((0, 8), dtype=np.int32)], [np.empty(0)]
    roots, leads = [], [np.empty((0, n_rivals))]
    n_nodes = first_feature = first_rival = 0
    for part in translation.parts:
        rivals = np.zeros((len(part.rivals), n_rivals))
        rivals[:, first_rival : first_rival + part.rivals.shape[1]] = part.rivals
        for tree in part.reading.trees:
            own, threshold = (
                np.zeros((len(tree.left), 8), dtype=np.int32),
                tree.threshold.astype(float),
            )
            own[:, flat.FEATURE] = np.where(tree.left < 0, -1, tree.feature + first_feature)
            own[:, flat.LEFT], own[:, flat.RIGHT] = tree.left + n_nodes, tree.right + n_nodes
            own[:, flat.RULE] = 3 * (tree.missing_left > 0)
            for node, (codes, listed_left) in tree.categories.items():
                sides = np.isin(np.arange(codes.max(initial=-1) + 1), codes) == listed_left
                own[node, flat.RULE], threshold[node] = len(rules), np.nan
                rules += [tree.missing_left[node], not listed_left, len(sides), *sides]
            roots.append(n_nodes)
            nodes.append(own)
            thresholds.append(threshold)
            leads.append(tree.scores @ rivals)
            n_nodes += len(own)
        first_feature, first_rival = (
            first_feature + part.n_features,
            first_rival + part.rivals.shape[1],
        )
    return Forest(
        roots=np.array(roots, dtype=np.int32),
        nodes=np.vstack(nodes),
        thresholds=np.concatenate(thresholds),
        rules=np.array(rules, dtype=np.int32),
        leads=np.vstack(leads),
        cuts=np.zeros(0, dtype=np.int32),
        depth=max(map(len, nodes)) // 2,
    )


def _edges(forest: Forest, zero_is_missing: bool) -> dict[int, np.ndarray]:
    """Return, for each feature, the values between which some tree may turn."""
    order = np.argsort(forest.nodes[:, flat.FEATURE], kind="stable")
    features, starts = np.unique(forest.nodes[order, flat.FEATURE], return_index=True)
    edges = {}
    around_zero = [-np.finfo(float).tiny, 0.0] * zero_is_missing
    for feature, nodes in zip(features, np.split(order, starts[1:]), strict=True):
        thresholds = forest.thresholds[nodes]
        n_codes = forest.rules[forest.nodes[nodes, flat.RULE] + 2].max()
        between_codes = np.nextafter(np.arange(n_codes + bool(n_codes), dtype=float), -np.inf)
        edges[int(feature)] = np.unique(
            np.r_[thresholds[~np.isnan(thresholds)], between_codes, around_zero, np.inf]
        )
    return edges


def _cross_an_edge(
    edges: dict[int, np.ndarray], features: np.ndarray, values: np.ndarray
) -> np.ndarray:
    crossed = np.zeros(len(values) - 1, dtype=bool)
    for feature, column in zip(features, values.T, strict=True):
        # Dummies that no tree reads still count, or a bin between two of them could be missed.
        crossed |= np.diff(np.searchsorted(edges.get(feature, [0.5]), column)) != 0
    return crossed


def _within_a_cell(differ: Differ, lever: Lever, table: LeverTable) -> np.ndarray:
    return ~differ(table.features, table.values)


def grid_of(probes: Problem, tables: list[LeverTable], crossings: list[np.ndarray]) -> Grid:
    cells = [t.take(np.r_[True, crossed]) for t, crossed in zip(tables, crossings, strict=True)]
    ends = [t.positions[np.r_[crossed, True]] for t, crossed in zip(tables, crossings, strict=True)]
    return Grid(
        start=np.cumsum([0, *(len(c.positions) for c in cells)]),
        first=np.concatenate([c.positions for c in cells]),
        last=np.concatenate(ends),
        feature_start=np.cumsum([0, *(len(c.features) for c in cells)]),
        features=np.concatenate([c.features for c in cells]),
        value_start=np.cumsum([0, *(c.values.size for c in cells)]),
        values=np.concatenate([c.values.ravel() for c in cells]),
        unit_cost=probes.unit_cost,
        ordered=probes.ordered,
        added=np.empty((0, 0)),
    )


def with_cuts(forest: Forest, grid: Grid, tables: list[LeverTable], n_features: int) -> Forest:
    # The extra entry is what a leaf's feature of -1 reads.
    levers, slots = np.full(n_features + 1, -1), np.zeros(n_features, dtype=np.int64)
    monotone = np.zeros(n_features, dtype=bool)
    for lever, table in enumerate(tables):
        rise = np.diff(table.values, axis=0)
        levers[table.features], slots[table.features] = lever, np.arange(len(table.features))
        monotone[table.features] = (rise >= 0).all(axis=0) | (rise <= 0).all(axis=0)
    forest.nodes[:, flat.LEVER] = levers[forest.nodes[:, flat.FEATURE]]
    return forest._replace(cuts=flat.find_cuts(forest, grid, slots, monotone))
