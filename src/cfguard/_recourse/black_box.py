"""Scores moves for any model, by trying them: many candidates in each of a few calls.

An ordered lever is tried at a few distances, the rungs of a ladder, and the most promising move
that gets a state accepted is then narrowed down by secant and bisection steps. A category is tried
at every level. Arrays of moves are (states, levers, candidates). A candidate that was not tried, or
that breaks a relation, has a margin of -inf.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cfguard._recourse import scatter
from cfguard._recourse.candidates import allowed_rows, explaining_failures
from cfguard._recourse.margins import JointMargin
from cfguard._recourse.outlook import OPTIMISM
from cfguard._recourse.problem import Problem
from cfguard._recourse.search import Beam, Best, Moves, Solution, search, top_per_row, trimmed
from cfguard._tables.columns import frame_of

CELLS_PER_CALL = 2_000_000
# A row gets no further moves once this many of its candidates have been scored.
BUDGET_PER_ROW = 20_000
# Until a row has an answer: how far ordered levers are tried, as shares of their range, by call.
LADDER = ((0.002, 0.008, 0.03), (0.08, 0.2), (0.5, np.inf))
# Once it has one: which shares of the cost that is left.
SHARES = (0.2, 0.5, 0.95)
SHORTLIST = 10
# A row with so few allowed states has them all tried.
FEW_STATES = 256
# How many scattered states are tried, in turn, for a row that single moves don't help.
JUMPS = (256, 4096)


@dataclass(frozen=True)
class AnyModel:
    """The path that needs nothing but a model's answers."""

    margin: JointMargin
    landmarks: np.ndarray | None = None  # states of real, favorably labeled rows
    name = "any model"

    def solve(self, problem: Problem) -> Solution:
        return search(BlackBoxScorer(self.margin, problem, self.landmarks), problem)

    def prepare(self, problem: Problem) -> "_DurableSearch":
        return _DurableSearch(self, problem)

    def trim(self, problem: Problem, states: np.ndarray) -> np.ndarray:
        return trimmed(BlackBoxScorer(self.margin, problem, self.landmarks), problem, states)


@dataclass(frozen=True)
class _DurableSearch:
    path: AnyModel
    problem: Problem

    def refused(self) -> np.ndarray:
        return np.ones(len(self.problem), dtype=bool)  # the engine has asked the model already

    def forecasts(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        forecasts = self.path.margin.forecasts(self.problem.write(rows, states))
        return np.asarray(forecasts - _optimism(self.problem.origin[rows], states))

    def solve(self, rows: np.ndarray, attempt: Problem) -> np.ndarray:
        return self.path.solve(attempt).states


class BlackBoxScorer:
    def __init__(self, margin: JointMargin, problem: Problem, landmarks: np.ndarray | None) -> None:
        self.margin, self.problem, self.landmarks = margin, problem, landmarks
        self.spent = np.zeros(len(problem), dtype=int)
        # Per row, lever and direction: the best gain per cost seen. NaN until tried.
        self.best_rate = np.full((*problem.origin.shape, 2), np.nan)

    def margins(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self._score(rows, lambda part: states[part])

    def _score(self, rows: np.ndarray, states: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Score states that are built one call's worth at a time, to bound memory."""
        problem, margins = self.problem, np.full(len(rows), -np.inf)
        self.spent += np.bincount(rows, minlength=len(problem))
        size = max(1, CELLS_PER_CALL // len(problem.columns))
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            tried = states(part)
            written, allowed = allowed_rows(problem, rows[part], tried)
            if not allowed.any():
                continue
            demands = problem.demands[rows[part]]
            if self.margin.outlook is not None:
                demands = demands + _optimism(problem.origin[rows[part]], tried)
            with explaining_failures():
                scored = self.margin(frame_of(written), demands[allowed])
            # float32 hides the last bits, which BLAS computes differently in other batches.
            margins[part][allowed] = scored.astype(np.float32)
        return margins

    def _try(
        self,
        rows: np.ndarray,
        states: np.ndarray,
        which: np.ndarray,
        levers: np.ndarray,
        positions: np.ndarray,
    ) -> np.ndarray:
        """Score `states[which]`, each with one lever moved."""

        def build(part: slice) -> np.ndarray:
            moved = states[which[part]]
            moved[np.arange(len(moved)), levers[part]] = positions[part]
            return moved

        return self._score(rows[which], build)

    def moves(self, beam: Beam, limit: np.ndarray) -> Moves:
        problem, rows = self.problem, beam.rows
        spent = problem.costs(rows, beam.states)
        left = limit - spent.sum(axis=1)
        free = problem.may_move(spent) & (self.spent[rows] < BUDGET_PER_ROW)[:, None]
        ways = (free & problem.ordered)[:, :, None] & self._shortlist(rows, np.isfinite(limit))
        ranges = np.array([max(lever.high - lever.low, 1) for lever in problem.rules.levers])

        stages, unsolved, tried = [], np.ones(len(rows), dtype=bool), beam.states[:, :, None]
        for stage, rungs in enumerate(LADDER):
            reach = np.broadcast_to(np.ceil(ranges[:, None] * rungs), (*spent.shape, len(rungs)))
            if stage == 0:
                share = left[:, None, None] * SHARES / problem.unit_cost[:, None]
                reach = np.where(np.isfinite(share), np.floor(share), reach)
            found = self._slide(beam, reach, ways & unsolved[:, None, None], tried, limit)
            tried = np.concatenate([tried, found.positions], axis=2)
            stages.append(found)
            unsolved &= np.isinf(limit) & ~self._settled(beam, stages, rungs[-1] * ranges)
            if not unsolved.any():
                break
        slid = Moves(*(np.concatenate(parts, axis=2) for parts in zip(*stages, strict=True)))
        self._note_rates(beam, slid)
        slid = self._sharpen(beam, slid)

        cheapest = np.where(slid.margins > 0, self._added(beam, slid), np.inf).min(axis=(1, 2))
        affordable = problem.unit_cost - spent < np.minimum(left, cheapest)[:, None]
        switched = self._switch(beam, free & ~problem.ordered & affordable)
        return Moves(*(np.concatenate(parts, axis=2) for parts in zip(slid, switched, strict=True)))

    def _added(self, beam: Beam, moves: Moves) -> np.ndarray:
        return np.abs(moves.positions - beam.states[:, :, None]) * self.problem.unit_cost[:, None]

    def _settled(self, beam: Beam, stages: list[Moves], reach: np.ndarray) -> np.ndarray:
        """Whether a state has a finishing move that no longer move could undercut by much."""
        finishing = [
            np.where(m.margins > 0, self._added(beam, m), np.inf).min(axis=(1, 2)) for m in stages
        ]
        covered = (np.ceil(reach) * self.problem.unit_cost)[self.problem.ordered]
        return np.asarray(np.min(finishing, axis=0) <= 1.5 * covered.min(initial=np.inf))

    def _shortlist(self, rows: np.ndarray, solved: np.ndarray) -> np.ndarray:
        """Once a row has an answer, try only the directions that did best for it before."""
        rates = np.nan_to_num(self.best_rate[rows], nan=0.0).reshape(len(rows), -1)
        cutoff = np.sort(rates, axis=1)[:, -min(SHORTLIST, rates.shape[1]), None]
        keep = ((rates >= cutoff) & (rates > 0)) | ~solved[:, None]
        blind = ~(rates > 0).any(axis=1, keepdims=True)
        return np.asarray(keep | blind).reshape(len(rows), -1, 2)

    def _note_rates(self, beam: Beam, moves: Moves) -> None:
        shift = moves.positions - beam.states[:, :, None]
        gain = moves.margins - beam.margins[:, None, None]
        worth = gain / (self._added(beam, moves) + 0.01)
        for way, sign in enumerate((-1, 1)):
            best = np.where(shift * sign > 0, worth, -np.inf).max(axis=2)
            np.fmax.at(self.best_rate[:, :, way], beam.rows, np.maximum(best, 0))

    def _slide(
        self, beam: Beam, reach: np.ndarray, ways: np.ndarray, tried: np.ndarray, limit: np.ndarray
    ) -> Moves:
        """Try ordered levers `reach` positions down and up from where they are."""
        problem, now = self.problem, beam.states[:, :, None]
        low, high, origin = (
            a[beam.rows][:, :, None] for a in (problem.low, problem.high, problem.origin)
        )
        positions = np.concatenate([np.ceil(now) - reach, np.floor(now) + reach], axis=2)
        positions = np.minimum(np.maximum(positions, low), high)
        sign = np.repeat([-1, 1], reach.shape[2])
        wanted = np.repeat(ways, reach.shape[2], axis=2) & (low <= high)
        wanted &= ((positions - now) * sign > 0) & ((now - origin) * sign >= 0)
        wanted &= np.abs(positions - now) * problem.unit_cost[:, None] < limit[:, None, None]
        wanted[:, :, 1:] &= (positions[:, :, 1:] != positions[:, :, :-1]) | ~wanted[:, :, :-1]
        for slot in range(tried.shape[2]):
            wanted &= positions != tried[:, :, slot, None]
        margins = np.full(positions.shape, -np.inf)
        which, levers, _ = np.nonzero(wanted)
        margins[wanted] = self._try(beam.rows, beam.states, which, levers, positions[wanted])
        return Moves(np.where(wanted, positions, now), margins)

    def _sharpen(self, beam: Beam, moves: Moves) -> Moves:
        """Narrow down each state's most promising finishing move, to within a few percent."""
        with np.errstate(invalid="ignore", divide="ignore"):
            share = -beam.margins[:, None, None] / (moves.margins - beam.margins[:, None, None])
            guess = np.where(moves.margins > 0, self._added(beam, moves) * (1 + share), np.inf)
        live = np.flatnonzero(np.isfinite(guess).any(axis=(1, 2)))
        levers, slots = np.divmod(
            guess.reshape(len(guess), -1).argmin(axis=1)[live], guess.shape[2]
        )
        moves.positions[live, levers, slots] = self._bisect(
            beam.take(live),
            levers,
            moves.positions[live, levers, slots],
            moves.margins[live, levers, slots],
            2,
        )
        return moves

    def _switch(self, beam: Beam, wanted: np.ndarray) -> Moves:
        """Try every level of the unordered levers, and keep the best of each."""
        problem = self.problem
        which, levers = np.nonzero(wanted & (problem.low <= problem.high)[beam.rows])
        low, high = (each[beam.rows[which], levers] for each in (problem.low, problem.high))
        sizes = (high - low).astype(int) + 1
        pairs = np.repeat(np.arange(len(which)), sizes)
        levels = np.arange(len(pairs)) - np.repeat(np.cumsum(sizes) - sizes - low, sizes)
        scores = self._try(beam.rows, beam.states, which[pairs], levers[pairs], levels)
        picks = top_per_row(pairs, -scores, 1)
        positions, margins = beam.states.copy(), np.full(beam.states.shape, -np.inf)
        positions[which, levers], margins[which, levers] = levels[picks], scores[picks]
        return Moves(positions[:, :, None], margins[:, :, None])

    def retreat(self, rows: np.ndarray, states: np.ndarray, levers: np.ndarray) -> np.ndarray:
        each = np.arange(len(rows))
        positions = states[each, levers]
        live = np.flatnonzero(self.problem.ordered[levers])
        undone = states[live]
        undone[np.arange(len(live)), levers[live]] = self.problem.origin[rows[live], levers[live]]
        unknown = np.full(len(live), np.nan)
        refused = Beam(rows[live], undone, unknown)
        positions[live] = self._bisect(refused, levers[live], positions[live], unknown, 40)
        return positions

    def _bisect(
        self,
        refused: Beam,
        levers: np.ndarray,
        good: np.ndarray,
        good_margin: np.ndarray,
        rounds: int,
    ) -> np.ndarray:
        """Close in on the first accepted position between a refused state's and an accepted one."""
        start = refused.states[np.arange(len(levers)), levers]
        sign = np.sign(good - start)
        low, high = (a[refused.rows, levers] for a in (self.problem.low, self.problem.high))
        # Mirrored, so that acceptance always lies upward.
        bad = np.maximum(np.floor(start * sign), np.where(sign > 0, low, -high) - 1)
        good, bad_margin, good_margin = good * sign, refused.margins.copy(), good_margin.copy()
        for _ in range(rounds):
            live = np.flatnonzero(good - bad > np.maximum(1, np.spacing(np.abs(good))))
            if not len(live):
                break
            width = (good - bad)[live, None]
            with np.errstate(invalid="ignore", divide="ignore"):
                secant = np.nan_to_num(bad_margin / (bad_margin - good_margin), nan=1.0)[live, None]
            offsets = np.hstack(
                [np.ceil(secant * width) - [0, 1], np.round(width * np.arange(1, 7) / 7)]
            )
            offsets = np.sort(np.clip(offsets, 1, width - 1), axis=1)
            fresh = np.diff(offsets, axis=1, prepend=0) > 0
            which = live[np.nonzero(fresh)[0]]
            trials = bad[live, None] + offsets
            scores = np.full(trials.shape, np.nan)
            scores[fresh] = self._try(
                refused.rows, refused.states, which, levers[which], trials[fresh] * sign[which]
            )
            for slot in range(trials.shape[1]):
                inside = fresh[:, slot] & (trials[:, slot] < good[live])
                for ends, margins, side in ((good, good_margin, True), (bad, bad_margin, False)):
                    hit = inside & ((scores[:, slot] > 0) == side)
                    ends[live[hit]], margins[live[hit]] = trials[hit, slot], scores[hit, slot]
        return np.asarray(good * sign)

    def exhaust(self, rows: np.ndarray, best: Best) -> np.ndarray:
        log_size = scatter.log_number_of_states(self.problem)[rows]
        covered = log_size <= np.log(FEW_STATES)
        self._try_all(rows[covered], best, scatter.every_state)
        # A row without durable advice goes on to the search for the cheapest, which does jump.
        for count in JUMPS if self.margin.outlook is None else ():
            stuck = np.isinf(best.cost[rows]) & ~covered
            small = stuck & (log_size <= np.log(count))
            self._try_all(rows[small], best, scatter.every_state)
            jumps = partial(scatter.jumps, count=count, landmarks=self.landmarks)
            self._try_all(rows[stuck & ~small], best, jumps)
            covered |= small
        return np.asarray(covered)

    def _try_all(
        self, rows: np.ndarray, best: Best, propose: Callable[[Problem, int], np.ndarray]
    ) -> None:
        problem, owners, waiting = self.problem, [], []
        for row in rows:
            states = propose(problem, row)
            costs = problem.costs(np.array([row]), states)
            few = (costs > 0).sum(axis=1) <= problem.max_changes
            waiting.append(states[few & (costs.sum(axis=1) < best.cost[row])])
            owners.append(np.full(len(waiting[-1]), row))
            if row == rows[-1] or len(waiting) * states.size > CELLS_PER_CALL:
                tried, states = np.concatenate(owners), np.concatenate(waiting)
                accepted = self.margins(tried, states) > 0
                best.offer(tried[accepted], states[accepted])
                owners, waiting = [], []


def can_try_every_state(problem: Problem) -> np.ndarray:
    """Return the rows with so few states that this search can rule them all out."""
    return np.asarray(scatter.log_number_of_states(problem) <= np.log(JUMPS[-1]))


def _optimism(origin: np.ndarray, states: np.ndarray) -> np.ndarray:
    return np.outer((states != origin).sum(axis=1), OPTIMISM)
