"""The fast path for durable advice, on linear models and tree ensembles alike.

Each forecast is a multiple of the model's lead plus a sum over columns. So it is one more lead in
the sweep: its leaves are the model's, scaled, and each position of a lever adds its own number.
Every tabulated position is a cell, and a linear model is a forest without trees.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from cfguard._constraints.levers import Lever
from cfguard._recourse.candidates import allowed_rows, explaining_failures
from cfguard._recourse.fast import forest as flat
from cfguard._recourse.fast.cells import owners_of
from cfguard._recourse.fast.forest import Forest, Grid, People
from cfguard._recourse.fast.linear import linear_lookup
from cfguard._recourse.fast.lookup import Lookup
from cfguard._recourse.fast.mixing import Mixing, find_mixing, tabulate_others
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.fast.trees import (
    Sweeper,
    flatten,
    grid_of,
    pack_people,
    tree_constant,
    tree_lookup,
    with_cuts,
)
from cfguard._recourse.fast.variants import Variants, VariantSweeper
from cfguard._recourse.outlook import OPTIMISM, Outlook
from cfguard._recourse.problem import Problem
from cfguard._recourse.search import search


@dataclass(frozen=True)
class DurablePath:
    """Its leads are those of all models, then each forecast on each of the anchor's leads."""

    lookup: Lookup
    forest: Forest
    grid: Grid
    constant: np.ndarray
    weights: np.ndarray  # (features, leads); 0 for trees
    owners: sparse.csr_array  # (levers, features)
    outlook: Outlook
    forecast_of: np.ndarray  # (forecasts, leads): 1 where the lead is that forecast
    mixing: Mixing

    @property
    def name(self) -> str:
        return "linear" if self.lookup.translation.is_linear else "trees"

    @classmethod
    def build(cls, translation: Translation, outlook: Outlook) -> "DurablePath":
        """The anchor, which the forecasts start from, is the last of the translated models."""
        probes, forest, mixing = translation.probes, flatten(translation), find_mixing(translation)
        tables = tabulate_others(translation, mixing)
        everywhere = [np.ones(len(table.positions) - 1, dtype=bool) for table in tables]
        grid = grid_of(probes, tables, everywhere)
        forest = with_cuts(forest, grid, tables, translation.n_features)
        n_own, n_anchored = forest.leads.shape[1], translation.parts[-1].rivals.shape[1]
        if translation.is_linear:
            lookup, weights = linear_lookup(translation), translation.weights
            constant = translation.calibrate(lambda features: features @ weights)
        else:
            lookup = tree_lookup(translation, forest)
            weights = np.zeros((translation.n_features, n_own))
            constant = tree_constant(translation, forest, grid)

        own, forecasts = np.eye(n_own), np.eye(len(outlook.on_margin))
        forecast_of = np.hstack(
            [np.zeros((len(forecasts), n_own)), forecasts.repeat(n_anchored, 1)]
        )
        anchored = np.kron(outlook.on_margin, own[:, -n_anchored:])
        extend = np.hstack([own / outlook.retrain.error, anchored])
        weights = weights @ extend
        added = [
            _times(table.values, weights[table.features], translation.is_linear)
            + (_effects_along(outlook, lever, table.positions) - OPTIMISM) @ forecast_of
            for lever, table in zip(probes.rules.levers, tables, strict=True)
        ]
        return cls(
            lookup,
            forest._replace(leads=forest.leads @ extend),
            grid._replace(added=np.vstack(added)),
            constant @ extend,
            weights,
            owners_of(tables, translation.n_features),
            outlook,
            forecast_of,
            mixing,
        )

    def prepare(self, problem: Problem) -> "_DurableSearch":
        people, variants = self._people(problem), None
        if len(self.mixing.levers):
            variants = Variants(people, self.mixing, partial(self._measure, problem, people))
        return _DurableSearch(self, problem, people, variants)

    def _measure(
        self, problem: Problem, people: People, rows: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Return the features that mixing levers move, beside what those add to each lead.

        The levers' own part of the forecasts is left out, since the grid has it.
        """
        translation, moved = self.lookup.translation, self.mixing.features
        written, allowed = allowed_rows(problem, rows, states)
        features = people.features[rows[:, None], moved]
        added = np.full((len(rows), people.base.shape[1]), -np.inf)
        if allowed.any():
            with explaining_failures():
                new = translation.features(written)[:, moved]
            effects = np.zeros((len(new), len(self.forecast_of)))
            for name in filter(problem.rules.computed.__contains__, written):
                effects += self.outlook.effects(name, written[name])
                effects -= self.outlook.effects(name, problem.columns[name].take(rows[allowed]))
            added[allowed] = effects @ self.forecast_of
            if translation.is_linear:  # BLAS would round a row differently in another batch
                change = new - features[allowed]
                added[allowed] += (change[:, :, None] * self.weights[moved]).sum(axis=1)
            features[allowed] = new
        return np.hstack([features, added])

    def _people(self, problem: Problem) -> People:
        features, columns = self.lookup.features(problem), problem.columns
        base = self.constant + self.outlook.without_margin(columns) @ self.forecast_of
        by_lever = [
            sum(self.outlook.effects(name, columns[name]) for name in lever.columns)
            for lever in problem.rules.levers
        ]
        added = np.stack(by_lever, axis=1) @ self.forecast_of
        if self.lookup.translation.is_linear:
            for lead, weights in enumerate(self.weights.T):
                base[:, lead] += (features * weights).sum(axis=1)
                added[:, :, lead] += (self.owners @ (features * weights).T).T
        return pack_people(problem, features, base, added)

    def on_cells(self, problem: Problem) -> Problem:
        """Narrow each row's room to tabulated positions. A lever with very many has only some."""
        low, high = problem.low.copy(), problem.high.copy()
        for j, lever in enumerate(problem.rules.levers):
            cells = self.grid.first[self.grid.start[j] : self.grid.start[j + 1]]
            if len(cells) <= lever.high - lever.low:
                low[:, j] = np.append(cells, np.inf)[cells.searchsorted(low[:, j])]
                high[:, j] = np.append(-np.inf, cells)[cells.searchsorted(high[:, j], side="right")]
        return replace(problem, low=low, high=high).without(low > high)


@dataclass(frozen=True)
class _DurableSearch:
    path: DurablePath
    problem: Problem
    people: People
    variants: Variants | None

    def refused(self) -> np.ndarray:
        leads = self._leads(np.arange(len(self.problem)), self.problem.origin)
        deciding = self.path.lookup.translation.parts[0].rivals.shape[1]
        return np.asarray((leads[:, :deciding] <= 0).any(axis=1))

    def forecasts(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        leads = self._leads(rows, states)
        return np.where(self.path.forecast_of, leads[:, None], np.inf).min(axis=2)

    def solve(self, rows: np.ndarray, attempt: Problem) -> np.ndarray:
        path, everyone, attempt = self.path, self.people, self.path.on_cells(attempt)
        demands = attempt.demands @ path.forecast_of
        if self.variants is not None:
            scorer = VariantSweeper(path.forest, path.grid, self.variants, attempt, rows, demands)
            scorer.measure_ahead()
            return search(scorer, attempt).states
        base = everyone.base[rows] - demands
        people = pack_people(attempt, everyone.features[rows], base, everyone.added[rows])
        return search(Sweeper(path.forest, path.grid, people, attempt), attempt).states

    def _leads(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        people = self.people
        if self.variants is not None:
            people, rows = self.variants.people(rows, states), np.arange(len(rows))
        return flat.score(self.path.forest, self.path.grid, people, rows, states)[0]


def _times(values: np.ndarray, weights: np.ndarray, is_linear: bool) -> Any:
    return values @ weights if is_linear else 0.0  # a tree's features may be NaN


def _effects_along(outlook: Outlook, lever: Lever, positions: np.ndarray) -> np.ndarray:
    """Return what a lever adds to each forecast at each of these positions."""
    effects = []
    for name in lever.columns:
        pool, picks = lever.values_at(positions, name)
        values = pool if isinstance(pool, np.ndarray) else np.array(pool, dtype=object)
        effects.append(outlook.effects(name, values)[picks])
    return np.asarray(np.sum(effects, axis=0))
