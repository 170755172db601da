"""Scores states in which mixing levers move, with few calls of the real preprocessing.

A *variant* is a person with some positions of the mixing levers. Its features come from running
the preprocessing, once. To the kernels, each state is then a person of its own, who has the
variant's features. So the sweep still gives every move of the other levers exactly. A mixing lever
is tried at the rungs of a ladder that is fixed for each person, so that variants recur.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from cfguard._recourse.fast import forest as flat
from cfguard._recourse.fast.forest import Forest, Grid, People
from cfguard._recourse.fast.mixing import Mixing
from cfguard._recourse.fast.trees import Sweeper
from cfguard._recourse.problem import Problem
from cfguard._recourse.search import Beam, Best, Moves

RUNGS = np.linspace(0, 1, 10) ** 2  # as shares of a person's room; short moves are the likelier
RETREATS = np.linspace(0, 1, 16)  # as shares of the way back to the rung before
# So many variants take about as long as the fixed cost of one call of the preprocessing.
WORTH_A_CALL = 1500
CELLS_PER_CALL = 2_000_000

# Given rows and states: the features that mixing levers move, and what is added to each lead.
Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Variants:
    """The variants of one batch that were measured so far."""

    def __init__(self, people: People, mixing: Mixing, measure: Measure) -> None:
        self.everyone, self.mixing, self._measure = people, mixing, measure
        own = np.hstack([people.features[:, mixing.features], np.zeros_like(people.base)])
        keys = self._keys(np.arange(len(own)), people.origin)
        self._numbers, self._measured = dict(zip(keys, range(len(own)), strict=True)), own

    def people(self, rows: np.ndarray, states: np.ndarray) -> People:
        """Return one person for each state."""
        numbers = self.numbers(rows, states)
        moved, added = np.hsplit(self._measured[numbers], [len(self.mixing.features)])
        people = People._make(
            each[rows] if isinstance(each, np.ndarray) else each for each in self.everyone
        )
        people.features[:, self.mixing.features] = moved
        return people._replace(base=people.base + added)

    def numbers(self, rows: np.ndarray, states: np.ndarray) -> list[int]:
        """Return each state's variant, and measure those that are new."""
        keys, levers = self._keys(rows, states), self.mixing.levers
        if new := {key: k for k, key in enumerate(keys) if key not in self._numbers}:
            picks = list(new.values())
            variants = self.everyone.origin[rows[picks]]
            variants[:, levers] = states[picks][:, levers]
            self._measured = np.vstack([self._measured, self._measure(rows[picks], variants)])
            self._numbers.update(
                zip(new, range(len(self._numbers), len(self._measured)), strict=True)
            )
        return [self._numbers[key] for key in keys]

    def _keys(self, rows: np.ndarray, states: np.ndarray) -> list[bytes]:
        table = np.ascontiguousarray(np.column_stack([rows, states[:, self.mixing.levers]]) + 0.0)
        return list(table.view(f"V{table.itemsize * table.shape[1]}").ravel().tolist())


@dataclass(frozen=True)
class VariantSweeper:
    """The scorer for one `problem`, whose rows are the `owners` in the batch of `variants`."""

    forest: Forest
    grid: Grid
    variants: Variants
    problem: Problem
    owners: np.ndarray
    demands: np.ndarray  # (rows, leads): what each lead must exceed

    def margins(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        everyone = self.variants.everyone
        size = max(1, CELLS_PER_CALL // (everyone.features[0].size + everyone.added[0].size))
        margins = np.empty(len(rows))
        for part in (slice(start, start + size) for start in range(0, len(rows), size)):
            people, some = self._people(rows[part], states[part]), states[part]
            margins[part] = flat.score(self.forest, self.grid, people, np.arange(len(some)), some)[
                1
            ]
        return margins

    def moves(self, beam: Beam, limit: np.ndarray) -> Moves:
        problem, levers, each = self.problem, self.variants.mixing.levers, np.arange(len(limit))
        tried, now = self._ladders[beam.rows], beam.states[:, levers, None]
        spent = problem.costs(beam.rows, beam.states)
        distance = np.abs(tried - problem.origin[beam.rows][:, levers, None])
        cost = (
            np.where(problem.ordered[levers, None], distance, 1) * problem.unit_cost[levers, None]
        )
        left = limit[:, None] - spent.sum(axis=1, keepdims=True) + spent[:, levers]
        is_free = problem.may_move(spent)
        wanted = is_free[:, levers, None] & (cost < left[:, :, None]) & (tried != now)
        scores = self._try(beam.rows, beam.states, levers[:, None], np.where(wanted, tried, np.nan))

        swept = self._sweeper(beam.rows, beam.states).moves(beam._replace(rows=each), limit)
        more = ((0, 0), (0, 0), (0, tried.shape[2] - swept.margins.shape[2]))
        moves = Moves(
            np.pad(swept.positions, more), np.pad(swept.margins, more, constant_values=-np.inf)
        )
        moves.positions[:, levers], moves.margins[:, levers] = np.where(wanted, tried, now), scores
        return moves

    def retreat(self, rows: np.ndarray, states: np.ndarray, levers: np.ndarray) -> np.ndarray:
        each = np.arange(len(rows))
        positions = self._sweeper(rows, states).retreat(each, states, levers)
        tried = np.full((len(rows), 1, len(RETREATS)), np.nan)
        for k, lever in enumerate(self.variants.mixing.levers):
            if self.problem.ordered[lever] and len(own := each[levers == lever]):
                tried[own, 0] = self._way_back(rows[own], states[own, lever], k)
        works = self._try(rows, states, levers[:, None, None], tried)[:, 0] > 0
        furthest = len(RETREATS) - 1 - works[:, ::-1].argmax(axis=1)
        return np.where(works.any(axis=1), tried[each, 0, furthest], positions)

    def exhaust(self, rows: np.ndarray, best: Best) -> np.ndarray:
        return np.zeros(len(rows), dtype=bool)

    def measure_ahead(self) -> None:
        """For a few rows, measure all rungs together. It saves calls, and changes no answer."""
        levers, origin = self.variants.mixing.levers, self.problem.origin
        if len(origin) * (self._ladders.shape[2] + 1) ** len(levers) > WORTH_A_CALL:
            return
        options = np.concatenate([origin[:, levers, None], self._ladders], axis=2)
        picks = np.array(list(product(range(options.shape[2]), repeat=len(levers))))
        rows, states = np.arange(len(origin)).repeat(len(picks)), origin.repeat(len(picks), axis=0)
        states[:, levers] = options[:, range(len(levers)), picks].reshape(len(rows), -1)
        possible = ~np.isnan(states).any(axis=1)
        self.variants.numbers(self.owners[rows[possible]], states[possible])

    @cached_property
    def _ladders(self) -> np.ndarray:
        """(rows, mixing levers, rungs): the positions to try, with NaN for no rung."""
        ladders = [self._ladder(lever) for lever in self.variants.mixing.levers]
        width = max(len(RUNGS), *(ladder.shape[1] for ladder in ladders))
        padded = (
            np.pad(each, ((0, 0), (0, width - each.shape[1])), constant_values=np.nan)
            for each in ladders
        )
        return np.stack(list(padded), axis=1)

    def _ladder(self, lever: int) -> np.ndarray:
        problem, cells = self.problem, self._cells(lever)
        origin, low, high = (a[:, [lever]] for a in (problem.origin, problem.low, problem.high))
        rungs = np.tile(cells, (len(origin), 1))
        if problem.ordered[lever]:
            up = np.maximum(np.floor(origin) + 1, low), high
            down = np.minimum(np.ceil(origin) - 1, high), low
            ways = {1: [up], -1: [down], 0: [up, down]}[problem.rules.levers[lever].direction]
            rungs = np.hstack([_among(cells, near, far, RUNGS) for near, far in ways])
        is_repeat = np.diff(rungs, axis=1, prepend=np.nan) == 0
        is_allowed = (rungs >= low) & (rungs <= high) & (rungs != origin)
        return np.where(is_allowed & ~is_repeat, rungs, np.nan)

    def _way_back(self, rows: np.ndarray, now: np.ndarray, k: int) -> np.ndarray:
        """Return positions of the k-th mixing lever, from `now` back to the rung before it."""
        lever, rungs, now = self.variants.mixing.levers[k], self._ladders[rows, k], now[:, None]
        back = self.problem.origin[rows, lever, None] - now
        share = (rungs - now) / back
        between = np.where((share > 0) & (share < 1), share, np.nan)
        nearest = np.nan_to_num(np.fmin.reduce(between, axis=1, keepdims=True))  # 0 for no rung
        tried = _among(self._cells(lever), now, np.round(now + nearest * back), RETREATS)
        return np.where(np.diff(tried, axis=1, prepend=now) == 0, np.nan, tried)

    def _cells(self, lever: int) -> np.ndarray:
        return self.grid.first[self.grid.start[lever] : self.grid.start[lever + 1]]

    def _try(
        self, rows: np.ndarray, states: np.ndarray, levers: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        """Score each state with one lever at each of (states, levers, tries) positions, but NaN."""
        wanted, margins = ~np.isnan(positions), np.full(positions.shape, -np.inf)
        which = np.nonzero(wanted)[0]
        moved, levers = states[which], np.broadcast_to(levers, wanted.shape)[wanted]
        moved[np.arange(len(which)), levers] = positions[wanted]
        margins[wanted] = self.margins(rows[which], moved)
        return margins

    def _sweeper(self, rows: np.ndarray, states: np.ndarray) -> Sweeper:
        """Return a scorer whose rows are these states, and which moves no mixing lever."""
        people, levers = self._people(rows, states), self.variants.mixing.levers
        people.low[:, levers], people.high[:, levers] = 1, 0
        return Sweeper(self.forest, self.grid, people, replace(self.problem, origin=people.origin))

    def _people(self, rows: np.ndarray, states: np.ndarray) -> People:
        people, problem = self.variants.people(self.owners[rows], states), self.problem
        return people._replace(
            low=problem.low[rows],
            high=problem.high[rows],
            max_changes=problem.max_changes,
            base=people.base - self.demands[rows],
        )


def _among(cells: np.ndarray, near: np.ndarray, far: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the cells at these shares of the way between each row's two positions."""
    first, last = (cells.searchsorted(end).clip(max=len(cells) - 1) for end in (near, far))
    return cells[np.round(first + (last - first) * shares).astype(int)]
