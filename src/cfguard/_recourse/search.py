"""The search for cheap advice, written once for any scorer of moves.

It is a beam search. A *state* is one position for each lever, and its *margin* is above 0 where the
model accepts it. Each round asks the scorer about moves of single levers, offers the accepted ones
to `Best`, and keeps the few refused states per row that bought the most margin for their cost. At
the end, each answer loses the changes that it doesn't need, and the others are shrunk.

Arrays are flat over the batch: `states` is (states, levers), and `rows` says whose each state is.
`Best` only ever holds accepted states, so stopping early costs price and never validity.

All rows advance together, so that the scorer gets few, large calls. Every choice is made row by
row and without chance, so a row's advice doesn't depend on the rest of its batch.
"""

from typing import NamedTuple, Protocol

import numpy as np

from cfguard._recourse.problem import Problem

# States kept per row, and rounds of moves. A row with no answer yet gets three times the rounds.
WIDTH = 2
ROUNDS = 6
SHRINKS = 2
# A move joins the beam for closing at least this share of the shortfall, or else as a last resort.
STRIDES = np.array([0.12, 0.45])
# One for each ranking of moves: a short stride, a long one, and a short one on another lever.
_STRIDES = STRIDES[[0, 1, 0], None, None, None]
# Each further change has to save this share of the cost, because short advice is easier to follow.
SURCHARGE = 0.03
# Moves may gain this much more together than apart.
SYNERGY = 1.3


class Beam(NamedTuple):
    """States, each with the row that it belongs to and its margin. Above 0 means accepted."""

    rows: np.ndarray
    states: np.ndarray
    margins: np.ndarray

    def take(self, picks: np.ndarray) -> "Beam":
        return Beam(self.rows[picks], self.states[picks], self.margins[picks])


class Moves(NamedTuple):
    """Where single levers could go, as (states, levers, candidates). Unused margins are -inf."""

    positions: np.ndarray
    margins: np.ndarray


class Solution(NamedTuple):
    states: np.ndarray  # the origin where nothing was found
    proved: np.ndarray  # where it is certain that there is nothing to find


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
    shortfall, refused = 1e-12 - start.margins, everyone[start.margins <= 0]
    proved = np.zeros(len(problem), dtype=bool)
    if not (len(refused) and problem.origin.shape[1]):
        return Solution(best.states, proved)

    _climb(scorer, best, start.take(refused), shortfall)
    proved[refused] = scorer.exhaust(refused, best)
    _trim(scorer, best, np.flatnonzero(np.isfinite(best.cost)))
    return Solution(best.states, proved & np.isinf(best.cost))


def trimmed(scorer: Scorer, problem: Problem, states: np.ndarray) -> np.ndarray:
    """Shrink answers that were found elsewhere. Rows at their origin have none."""
    best, rows = Best(problem), np.flatnonzero((states != problem.origin).any(axis=1))
    _trim(scorer, best, best.offer(rows, states[rows]))
    return best.states


def _climb(scorer: Scorer, best: Best, beam: Beam, shortfall: np.ndarray) -> None:
    """Move one lever at a time toward acceptance, and keep each row's most promising states."""
    for done in range(1, 3 * ROUNDS + 1):
        moves = scorer.moves(beam, best.cost[beam.rows])
        spent = best.problem.costs(beam.rows, beam.states)
        extra = _extra_cost(best.problem, beam, moves, spent)
        total = spent.sum(axis=1)[:, None, None] + extra
        best.offer(*_apply(beam, moves, np.where(moves.margins > 0, total, np.inf))[:2])

        gain = moves.margins - beam.margins[:, None, None]
        useful = (gain > 0) & (moves.margins <= 0) & (total < best.cost[beam.rows, None, None])
        if done >= ROUNDS:
            useful &= np.isinf(best.cost)[beam.rows, None, None]
        if best.problem.demands.size:  # a lesser aim follows, so giving up loses no advice
            useful &= _within_reach(best.problem, beam, gain, spent)[:, None, None]
        if not useful.any():
            return
        beam = _next_beam(scorer, best, beam, moves, extra, np.where(useful, gain, 0.0), shortfall)
        if not len(beam.rows):
            return


def _within_reach(problem: Problem, beam: Beam, gain: np.ndarray, spent: np.ndarray) -> np.ndarray:
    """Whether the best moves that a state has left could together close its shortfall."""
    best, moved = gain.max(axis=2).clip(min=0), spent > 0
    fresh = np.sort(np.where(moved, 0, best), axis=1)[:, ::-1]
    allowed = np.arange(fresh.shape[1]) < problem.max_changes - moved.sum(axis=1, keepdims=True)
    return np.asarray(SYNERGY * (best * moved + fresh * allowed).sum(axis=1) >= -beam.margins)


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
    shortfall: np.ndarray,
) -> Beam:
    """Choose among the moves that gain something, by their price per unit of gain."""
    remaining = -beam.margins[:, None, None]
    price = np.where(gain > 0, np.maximum(extra, 0) / np.maximum(gain, 1e-300), np.inf)
    # Along a straight line all prices are equal, and their last bits must not choose.
    with np.errstate(over="ignore"):
        price = price.astype(np.float32)
    # The best bargain per stride, the best on another lever, and failing those the boldest move.
    ranks = np.where(gain >= _STRIDES * remaining, price, np.inf)
    each, favorite = np.arange(len(gain)), ranks[0].reshape(len(gain), -1).argmin(axis=1)
    stalled = np.isinf(ranks[0].reshape(len(gain), -1)[each, favorite])
    ranks[-1, each, favorite // gain.shape[2]] = np.inf
    if stalled.any():
        ranks[0, stalled] = np.where(gain[stalled] > 0, -gain[stalled], np.inf)
    children = _apply(beam, moves, ranks), _stacked(scorer, best.problem, beam, moves, price, gain)
    pool = Beam(*map(np.concatenate, zip(*children, strict=True)))

    accepted = pool.margins > 0
    if accepted.any():
        _drop_spare(scorer, best, best.offer(pool.rows[accepted], pool.states[accepted]))
    cost = best.problem.costs(pool.rows, pool.states).sum(axis=1)
    closed = np.maximum(1 + pool.margins / shortfall[pool.rows], 1e-9)
    hopeful = ~accepted & np.isfinite(pool.margins) & (cost < best.cost[pool.rows] * closed)
    # The first gains come cheapest, so a state that has gone further is worth more than its share.
    forecast = (cost / closed**3).astype(np.float32)[hopeful]
    pool = pool.take(hopeful)
    return pool.take(top_per_row(pool.rows, forecast, WIDTH))


def _apply(beam: Beam, moves: Moves, rank: np.ndarray) -> Beam:
    """Make each state's lowest-ranked move, if finite. Several rankings may come stacked."""
    flat = rank.reshape(-1, moves.margins[0].size)
    picks = flat.argmin(axis=1)
    live = (flat[np.arange(len(flat)), picks] < np.inf).nonzero()[0]
    levers, slots = np.divmod(picks[live], rank.shape[-1])
    live %= len(beam.rows)
    states = beam.states[live]
    states[np.arange(len(live)), levers] = moves.positions[live, levers, slots]
    return Beam(beam.rows[live], states, moves.margins[live, levers, slots])


def _stacked(
    scorer: Scorer, problem: Problem, beam: Beam, moves: Moves, price: np.ndarray, gain: np.ndarray
) -> Beam:
    """Make several moves at once, cheapest first, until their gains add up to the shortfall."""
    each, levers = np.arange(len(gain))[:, None], np.arange(gain.shape[1])
    bargain = price <= 1.2 * price.min(axis=2, keepdims=True)
    slots = np.where(bargain, gain, 0).argmax(axis=2)
    price, gain, positions = (a[each, levers, slots] for a in (price, gain, moves.positions))
    slight = gain < -beam.margins[:, None] * STRIDES[0] / 4
    order = np.lexsort((price, slight), axis=1)
    gain = gain[each, order]
    chosen = np.empty(gain.shape, dtype=bool)
    chosen[each, order] = (gain > 0) & (gain.cumsum(axis=1) - gain < -1.1 * beam.margins[:, None])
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
    """Shrink the changes that save most by it, and leave none that could be dropped."""
    _drop_spare(scorer, best, rows)
    for _ in range(SHRINKS):
        if not len(rows):
            return
        owners, levers = _changes(best, rows)
        positions = scorer.retreat(owners, best.states[owners], levers)
        rows = best.offer(owners, _moved(best, owners, levers, positions))
        rows = _with_several_changes(best, rows)
        _drop_spare(scorer, best, rows)


def _with_several_changes(best: Best, rows: np.ndarray) -> np.ndarray:
    return rows[(best.states[rows] != best.problem.origin[rows]).sum(axis=1) > 1]


def _drop_spare(scorer: Scorer, best: Best, rows: np.ndarray) -> None:
    while len(rows := _with_several_changes(best, rows)):
        rows = _drop_changes(scorer, best, rows)


def _drop_changes(scorer: Scorer, best: Best, rows: np.ndarray) -> np.ndarray:
    """Undo changes that aren't needed. Return the rows that lost one."""
    origin = best.problem.origin
    owners, levers = _changes(best, rows)
    states = _moved(best, owners, levers, origin[owners, levers])
    spare = np.flatnonzero(scorer.margins(owners, states) > 0)
    if not len(spare):
        return spare
    # Also try them together, dearest first, so that a hundred spare changes take few rounds.
    cost = best.problem.costs(owners[spare], states[spare]).sum(axis=1)
    spare = spare[np.lexsort((cost, owners[spare]))]
    owners, states = owners[spare], states[spare]
    first = np.searchsorted(owners, owners)
    several = np.flatnonzero(np.arange(len(owners)) > first)
    if len(several):
        undone = states != best.states[owners]
        so_far = undone.cumsum(axis=0)
        undone = (so_far - (so_far - undone)[first])[several] > 0
        together = np.where(undone, origin[owners[several]], states[several])
        works = scorer.margins(owners[several], together) > 0
        owners = np.concatenate([owners, owners[several][works]])
        states = np.concatenate([states, together[works]])
    return best.offer(owners, states)


def top_per_row(rows: np.ndarray, rank: np.ndarray, most: int) -> np.ndarray:
    """Pick up to `most` entries of each row, lowest rank first. Equal ranks count as one entry."""
    order = np.lexsort((rank, rows))
    rows, rank = rows[order], rank[order]
    fresh = np.ones(len(order), dtype=bool)
    fresh[1:] = (rows[1:] != rows[:-1]) | (rank[1:] != rank[:-1])
    order, rows = order[fresh], rows[fresh]
    return order[np.arange(len(order)) - np.searchsorted(rows, rows) < most]
