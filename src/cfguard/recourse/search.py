"""The search for cheap advice, written once for any scorer of moves.

All rows advance together, so that the scorer gets few, large calls. Every choice is made row by
row and without chance, so a row's advice doesn't depend on the rest of its batch.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from cfguard.recourse.problem import Problem

# A move joins the beam for closing at least this share of the gap, or else as a last resort.
STRIDES = (0.12, 0.45)
# Each further change has to save this share of the cost, because short advice is easier to follow.
SURCHARGE = 0.03


class Beam(NamedTuple):
    """States, each with the row that it belongs to and its margin. Above 0 means accepted."""

    rows: np.ndarray
    states: np.ndarray
    margins: np.ndarray

    def take(self, picks: np.ndarray) -> "Beam":
        return Beam(self.rows[picks], self.states[picks], self.margins[picks])


class Moves(NamedTuple):
    """Where single levers could go, shaped (states, levers, candidates). Unused margins are -inf."""

    positions: np.ndarray
    margins: np.ndarray


class Solution(NamedTuple):
    states: np.ndarray  # the origin where nothing was found
    proved: np.ndarray  # where it is certain that there is nothing to find


@dataclass(frozen=True)
class Effort:
    width: int  # states kept per row
    rounds: int  # of moves; rows that have no answer yet get three times as many
    repairs: int  # times that an answer is taken apart and completed again


class Best:
    """The cheapest accepted state so far, for each row."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.states = problem.origin.copy()
        self.cost = np.full(len(problem), np.inf)

    def offer(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Keep whichever of these accepted states are cheaper. Return the rows that gained."""
        if not len(rows):
            return rows
        costs = self.problem.costs(rows, states)
        cost = costs.sum(axis=1) * (1 + SURCHARGE * ((costs > 0).sum(axis=1) - 1))
        picks = top_per_row(rows, cost, 1)
        picks = picks[cost[picks] < self.cost[rows[picks]]]
        self.states[rows[picks]], self.cost[rows[picks]] = states[picks], cost[picks]
        return rows[picks]


class Scorer(Protocol):
    """What the search needs to know of a model."""

    effort: Effort

    def margins(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Score states. Above 0 means accepted."""

    def moves(self, beam: Beam, limit: np.ndarray) -> Moves:
        """Score the moves of single levers that keep each state's cost under its limit."""

    def retreat(self, rows: np.ndarray, states: np.ndarray, levers: np.ndarray) -> np.ndarray:
        """Return how far back one lever of each accepted state can go and still be accepted."""

    def exhaust(self, rows: np.ndarray, best: Best) -> np.ndarray:
        """Look beyond single moves. Return for which of the rows every state was covered."""


def search(scorer: Scorer, problem: Problem) -> Solution:
    """Find cheap, sparse, accepted states for the rows whose own state is refused."""
    best, everyone = Best(problem), np.arange(len(problem))
    start = Beam(everyone, problem.origin, scorer.margins(everyone, problem.origin))
    gap, refused = 1e-12 - start.margins, everyone[start.margins <= 0]
    proved = np.zeros(len(problem), dtype=bool)
    if not (len(refused) and problem.origin.shape[1]):
        return Solution(best.states, proved)

    _climb(scorer, best, start.take(refused), gap, scorer.effort.rounds)
    proved[refused] = scorer.exhaust(refused, best)
    rows = np.flatnonzero(np.isfinite(best.cost))
    _trim(scorer, best, rows)
    rows = rows[~proved[rows]]
    for _ in range(scorer.effort.repairs):
        before = best.cost.copy()
        _climb(scorer, best, _taken_apart(scorer, best, rows), gap, 2)
        rows = np.flatnonzero(best.cost < before)
        _trim(scorer, best, rows)
    return Solution(best.states, proved & np.isinf(best.cost))


def _climb(scorer: Scorer, best: Best, beam: Beam, gap: np.ndarray, rounds: int) -> None:
    """Move one lever at a time toward acceptance, and keep each row's most promising states."""
    for done in range(1, 3 * rounds + 1):
        if not len(beam.rows):
            return
        moves = scorer.moves(beam, best.cost[beam.rows])
        spent = best.problem.costs(beam.rows, beam.states)
        extra = _extra_cost(best.problem, beam, moves, spent)
        total = spent.sum(axis=1)[:, None, None] + extra
        best.offer(*_apply(beam, moves, np.where(moves.margins > 0, total, np.inf))[:2])

        gain = moves.margins - beam.margins[:, None, None]
        useful = (gain > 0) & (moves.margins <= 0) & (total < best.cost[beam.rows, None, None])
        if done >= rounds:
            useful &= np.isinf(best.cost)[beam.rows, None, None]
        if not useful.any():
            return
        gain = np.where(useful, gain, 0.0)
        beam = _next_beam(scorer, best, beam, moves, extra, gain, gap)


def _extra_cost(problem: Problem, beam: Beam, moves: Moves, spent: np.ndarray) -> np.ndarray:
    distance = np.abs(moves.positions - problem.origin[beam.rows][:, :, None])
    cost = np.where(problem.ordered[:, None], distance, distance > 0) * problem.unit_cost[:, None]
    return cost - spent[:, :, None]


def _next_beam(
    scorer: Scorer,
    best: Best,
    beam: Beam,
    moves: Moves,
    extra: np.ndarray,
    gain: np.ndarray,
    gap: np.ndarray,
) -> Beam:
    """Choose among the moves that gain something, by their price per unit of gain."""
    remaining = -beam.margins[:, None, None]
    price = np.where(gain > 0, np.maximum(extra, 0) / np.maximum(gain, 1e-300), np.inf)
    rankings = [np.where(gain >= stride * remaining, price, np.inf) for stride in STRIDES]
    runner_up = rankings[0].copy()
    runner_up[np.arange(len(gain)), rankings[0].min(axis=2).argmin(axis=1)] = np.inf
    stalled = np.isinf(rankings[0]).all(axis=(1, 2), keepdims=True)
    boldest = np.where(stalled & (gain > 0), -gain, np.inf)
    children = [_apply(beam, moves, rank) for rank in (*rankings, runner_up, boldest)]
    children.append(_stacked(scorer, best.problem, beam, moves, price, gain))
    pool = Beam(*map(np.concatenate, zip(*children, strict=True)))

    accepted = pool.margins > 0
    _trim(scorer, best, best.offer(pool.rows[accepted], pool.states[accepted]))
    cost = best.problem.costs(pool.rows, pool.states).sum(axis=1)
    closed = np.maximum(1 + pool.margins / gap[pool.rows], 1e-9)
    hopeful = np.flatnonzero(~accepted & (cost < best.cost[pool.rows]) & np.isfinite(pool.margins))
    forecast = (cost / closed**POWER).astype(np.float32)
    return pool.take(
        hopeful[top_per_row(pool.rows[hopeful], forecast[hopeful], scorer.effort.width)]
    )


POWER = 1.5


def _apply(beam: Beam, moves: Moves, rank: np.ndarray) -> Beam:
    """Make each state's lowest-ranked move. States whose ranks are all infinite drop out."""
    flat = rank.reshape(len(rank), -1)
    picks = flat.argmin(axis=1)
    live = np.flatnonzero(flat[np.arange(len(flat)), picks] < np.inf)
    levers, slots = np.divmod(picks[live], rank.shape[2])
    states = beam.states[live]
    states[np.arange(len(live)), levers] = moves.positions[live, levers, slots]
    return Beam(beam.rows[live], states, moves.margins[live, levers, slots])


def _stacked(
    scorer: Scorer, problem: Problem, beam: Beam, moves: Moves, price: np.ndarray, gain: np.ndarray
) -> Beam:
    """Make several moves at once, cheapest first, until their gains add up to the gap."""
    bargain = price <= 1.2 * price.min(axis=2, keepdims=True)
    slots = np.where(bargain, gain, 0).argmax(axis=2)[:, :, None]
    price, gain, positions = (
        np.take_along_axis(values, slots, axis=2)[:, :, 0]
        for values in (price, gain, moves.positions)
    )
    slight = gain < -beam.margins[:, None] * STRIDES[0] / 4
    order = np.lexsort((price, slight), axis=1)
    gain = np.take_along_axis(gain, order, axis=1)
    needed = (gain > 0) & (np.cumsum(gain, axis=1) - gain < -1.1 * beam.margins[:, None])
    chosen = np.empty_like(needed)
    np.put_along_axis(chosen, order, needed, axis=1)
    states = np.where(chosen, positions, beam.states)
    changes = (states != problem.origin[beam.rows]).sum(axis=1)
    live = (chosen.sum(axis=1) > 1) & (changes <= problem.max_changes)
    return Beam(beam.rows[live], states[live], scorer.margins(beam.rows[live], states[live]))


def _changes(best: Best, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List each change of these rows' answers, as a row and a lever."""
    which, levers = np.nonzero(best.states[rows] != best.problem.origin[rows])
    return rows[which], levers


def _moved(best: Best, rows: np.ndarray, levers: np.ndarray, positions: np.ndarray) -> np.ndarray:
    states = best.states[rows]
    states[np.arange(len(rows)), levers] = positions
    return states


def _trim(scorer: Scorer, best: Best, rows: np.ndarray) -> None:
    """Drop and shrink changes until each one is needed, at its full size."""
    while len(rows):
        pending = rows
        while len(pending):
            pending = _drop_changes(scorer, best, pending)
        owners, levers = _changes(best, rows)
        positions = scorer.retreat(owners, best.states[owners], levers)
        rows = best.offer(owners, _moved(best, owners, levers, positions))
        rows = rows[(best.states[rows] != best.problem.origin[rows]).sum(axis=1) > 1]


def _drop_changes(scorer: Scorer, best: Best, rows: np.ndarray) -> np.ndarray:
    """Undo changes that aren't needed. Return the rows that lost one."""
    origin = best.problem.origin
    owners, levers = _changes(best, rows[(best.states[rows] != origin[rows]).sum(axis=1) > 1])
    states = _moved(best, owners, levers, origin[owners, levers])
    spare = np.flatnonzero(scorer.margins(owners, states) > 0)
    if not len(spare):
        return spare
    # Also try them together, dearest first, so that a hundred spare changes take few rounds.
    saving = best.problem.costs(owners[spare], states[spare]).sum(axis=1)
    spare = spare[np.lexsort((saving, owners[spare]))]
    owners, levers, states = owners[spare], levers[spare], states[spare]
    first = np.searchsorted(owners, owners)
    undone = np.cumsum(np.eye(origin.shape[1], dtype=np.int32)[levers], axis=0)
    undone = undone - np.vstack([np.zeros_like(undone[:1]), undone])[first]
    several = np.flatnonzero(np.arange(len(owners)) > first)
    together = np.where(undone[several] > 0, origin[owners[several]], states[several])
    works = scorer.margins(owners[several], together) > 0
    return best.offer(np.r_[owners, owners[several][works]], np.vstack([states, together[works]]))


def _taken_apart(scorer: Scorer, best: Best, rows: np.ndarray) -> Beam:
    """Undo one change of each answer, wholly or by half, so that other levers can replace it."""
    owners, levers = _changes(best, rows)
    dearest = -best.problem.costs(owners, best.states[owners])[np.arange(len(owners)), levers]
    picks = top_per_row(owners, dearest, scorer.effort.width)
    owners, levers = owners[picks], levers[picks]
    origin, now = best.problem.origin[owners, levers], best.states[owners, levers]
    half = now - np.trunc((now - origin) / 2)
    inside = (half >= best.problem.low[owners, levers]) & (
        half <= best.problem.high[owners, levers]
    )
    halve = best.problem.ordered[levers] & inside & (half != now)
    undo = (best.states[owners] != best.problem.origin[owners]).sum(axis=1) > 1
    rows = np.r_[owners[undo], owners[halve]]
    states = _moved(
        best, rows, np.r_[levers[undo], levers[halve]], np.r_[origin[undo], half[halve]]
    )
    beam = Beam(rows, states, scorer.margins(rows, states))
    best.offer(rows[beam.margins > 0], states[beam.margins > 0])
    return beam.take((beam.margins <= 0) & np.isfinite(beam.margins))


def top_per_row(rows: np.ndarray, rank: np.ndarray, most: int) -> np.ndarray:
    """Pick up to `most` entries of each row, lowest rank first. Equal ranks count as one entry."""
    order = np.lexsort((rank, rows))
    rows, rank = rows[order], rank[order]
    fresh = np.ones(len(order), dtype=bool)
    fresh[1:] = (rows[1:] != rows[:-1]) | (rank[1:] != rank[:-1])
    order, rows = order[fresh], rows[fresh]
    return order[np.arange(len(order)) - np.searchsorted(rows, rows) < most]
