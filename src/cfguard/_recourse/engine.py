"""Runs the paths that suit a model, and puts every answer through the final check."""

from functools import cached_property
from itertools import compress
from typing import Literal, TypeAlias

import numpy as np

from cfguard._constraints.changes import Changes
from cfguard._constraints.levers import Amount
from cfguard._models.model import Model
from cfguard._recourse.aims import durable_states
from cfguard._recourse.outlook import Outlook
from cfguard._recourse.paths import Paths, Target
from cfguard._recourse.problem import Problem, bounds_of
from cfguard._recourse.results import Applicants, SearchResult
from cfguard._tables.columns import Columns, columns_of, frame_of, rows_of

NOTHING_TO_MOVE = "the constraints leave nothing that this person can change"
NO_LEVERS = (
    "the data shows no column whose change would help; name one with Constraints(better=...)"
)
PROVED = "no change within the constraints is accepted"
EXHAUSTED = "the search found no accepted change within the constraints and its budget"
NONE_HELPS = "no change that the data shows to help is accepted; see levers_"
BETWEEN_STEPS = "no change in round steps is accepted; finer Constraints(steps=...) may find one"
BEYOND_THE_DATA = "; values beyond those seen at fit were not tried"

Durability: TypeAlias = float | Literal["auto"] | None


class Engine:
    """Advises for one model and one set of rules."""

    def __init__(self, target: Target, outlook: Outlook | None, durability: Durability) -> None:
        self.target, self.rules, self.durability = target, target.probes.rules, durability
        self.cheapest = Paths(target, None)
        self.durable = None if durability is None else Paths(target, outlook)

    @property
    def why_slow(self) -> str | None:
        return (self.durable or self.cheapest).why_slow

    def advise(self, batch: Applicants, n_options: int) -> list[SearchResult]:
        problem, first = batch.problem, SearchResult.open(batch.problem)
        if self.why_slow:  # the fast paths learn this within their final check
            accepted = self._accepted(self.target.models[0], problem.columns)
            first.note_verdicts(first.pending, accepted)
        self._settle(problem, batch, first)
        self._retract_if_due_to_steps(batch, first)
        self._retract_if_due_to_learned_limits(batch, first)
        self._name_range(problem, first)
        self._name_codes(problem, first)
        outcomes = [first]
        for _ in range(1, n_options):
            problem, outcome = self._next_option(problem, batch, outcomes[-1])
            outcomes.append(outcome)
        return outcomes

    def _retract_if_due_to_steps(self, batch: Applicants, outcome: SearchResult) -> None:
        """Take back "impossible" where only rounding a row's own limits may have made it so."""
        problem, impossible = batch.problem, outcome.status == "impossible"
        if not (impossible.any() and (batch.bounds or self.rules.constraints.max_move)):
            return
        wider = Problem.pose(self.rules, problem.columns, batch.bounds, outward=True)
        differs = ((wider.low != problem.low) | (wider.high != problem.high)).any(axis=1)
        if len(rows := np.flatnonzero(impossible & differs)):
            unproved = rows[~self.cheapest.proves(wider.take(rows))]
            outcome.status[unproved], outcome.reason[unproved] = "not_found", BETWEEN_STEPS

    def _retract_if_due_to_learned_limits(self, batch: Applicants, outcome: SearchResult) -> None:
        """Take it back too where only what fit learned may have made it so."""
        rules, rows = self.rules, np.flatnonzero(outcome.status == "impossible")
        if not len(rows):
            return
        if (paths := self._unrestricted) is not None:
            if paths.target.probes.rules.levers == rules.levers:
                return
            bounds = bounds_of(batch.bounds, rows)
            columns = batch.problem.take(rows).columns
            wider = Problem.pose(paths.target.probes.rules, columns, bounds, outward=True)
            rows = rows[~paths.proves(wider)]
        outcome.status[rows] = "not_found"
        outcome.reason[rows] = NONE_HELPS if rules.levers else NO_LEVERS

    def _name_range(self, problem: Problem, outcome: SearchResult) -> None:
        """Where the user gave no bound, a proof reaches only as far as the training data."""
        if (is_impossible := outcome.status == "impossible").any():
            amounts = (lever for lever in self.rules.levers if isinstance(lever, Amount))
            stopped = [self.rules.stopped_by_the_data(each, problem.columns) for each in amounts]
            outcome.reason[is_impossible & np.any(stopped, axis=0)] += BEYOND_THE_DATA

    def _name_codes(self, problem: Problem, outcome: SearchResult) -> None:
        """A code that stands in someone's way shows nowhere else in their result."""
        rules = self.rules
        if not len(rows := np.flatnonzero(np.isin(outcome.status, ["impossible", "not_found"]))):
            return
        names = [lever.columns[0] for lever in rules.levers if isinstance(lever, Amount)]
        coded = [np.isin(rules.numbers(n, problem.columns)[rows], rules.special(n)) for n in names]
        for row, marks in zip(rows, np.transpose(coded), strict=False):  # none without amounts
            if marks.any():
                listed = ", ".join(map(str, compress(names, marks)))
                outcome.reason[row] += f"; advice can't change the special code in {listed}"

    @cached_property
    def _unrestricted(self) -> Paths | None:
        target = self.target
        try:
            probes = Problem.pose(self.rules.unrestricted(), target.probes.columns, {})
        except ValueError:  # too many columns or levels to search
            return None
        return Paths(Target(target.models[:1], target.favorable_label, probes), None)

    def _next_option(
        self, problem: Problem, batch: Applicants, last: SearchResult
    ) -> tuple[Problem, SearchResult]:
        """Search again without the lever that the last option leaned on most."""
        costs = problem.costs(np.arange(len(problem)), last.states)
        dearest = (costs == costs.max(axis=1, keepdims=True, initial=0)) & (costs > 0)
        problem, outcome = problem.without(dearest), SearchResult.open(problem)
        closed, outcome.refused = last.status != "found", last.refused
        outcome.status[closed], outcome.reason[closed] = last.status[closed], last.reason[closed]
        self._settle(problem, batch, outcome)
        none = ~closed & (outcome.status != "found")
        outcome.close(none, "not_found", "no further option was found that pulls other levers")
        return problem, outcome

    def _settle(self, problem: Problem, batch: Applicants, outcome: SearchResult) -> None:
        """Give each pending row the best advice that it can have, or else say why it has none."""
        if self.durable is None:
            self._find_cheapest(problem, batch, outcome)
            return
        floor = None if self.durability == "auto" else self.durability
        self._find_durable(self.durable, problem, batch, outcome, floor)
        if not len(left := outcome.pending):
            return
        # Few and sizable changes are a preference. The cheapest advice may do without either.
        self._find_cheapest(problem, batch, outcome)
        if len(found := left[outcome.status[left] == "found"]):
            search = self.durable.any_model.prepare(problem)
            outcome.note_durability(found, search.forecasts(found, outcome.states[found]))
            frail = found[outcome.durability[found] < (floor or 0)]
            outcome.withdraw(frail, problem, f"no advice was found with durability={floor}")

    def _find_durable(
        self,
        paths: Paths,
        problem: Problem,
        batch: Applicants,
        outcome: SearchResult,
        floor: float | None,
    ) -> None:
        """Only an answer that fails the final check is worth a search on the next path."""
        rows = outcome.pending
        for name in ("fast", "any_model", "strict"):
            if len(rows) and (path := getattr(paths, name)) is not None:
                part = problem.take(rows)
                search = path.prepare(part)
                states = durable_states(search, part, floor)
                self._check(problem, batch, outcome, rows, states, path.name)
                if len(found := np.flatnonzero(outcome.status[rows] == "found")):
                    outcome.note_durability(rows[found], search.forecasts(found, states[found]))
                rows = rows[(states != part.origin).any(axis=1) & (outcome.status[rows] == "")]

    def _find_cheapest(self, problem: Problem, batch: Applicants, outcome: SearchResult) -> None:
        """Give each pending row to one path after another, until its result stands up."""
        paths, asked = self.cheapest, outcome.status == ""
        if len(rows := outcome.pending) and paths.fast is not None:
            states, proved = paths.fast.solve(problem.take(rows))
            if paths.fast.rough:
                states = paths.any_model.trim(problem.take(rows), states)
            self._check(problem, batch, outcome, rows, states, paths.fast.name)
            outcome.close_pending(rows[proved], *self._no_advice, paths.fast.name)
        for strict in (False, True):
            if len(rows := outcome.pending):
                path = paths.strict if strict else paths.any_model
                states, proved = path.solve(problem.take(rows))
                self._check(problem, batch, outcome, rows, states, path.name)
                # A proof needs `predict`, which may follow a rule that the scores don't show.
                outcome.close_pending(rows[proved & strict], *self._no_advice, path.name)
                # Otherwise, only an answer that failed the check is worth another search.
                empty = (states == problem.origin[rows]).all(axis=1) & ~proved
                outcome.close_pending(rows[empty], "not_found", self._exhausted, path.name)
        outcome.close(outcome.pending, "not_found", "no candidate passed the final check")
        stuck = (problem.low > problem.high).all(axis=1) & (outcome.status != "already_favorable")
        outcome.close(stuck & asked, "impossible", NOTHING_TO_MOVE)

    def _check(
        self,
        problem: Problem,
        batch: Applicants,
        outcome: SearchResult,
        rows: np.ndarray,
        states: np.ndarray,
        path: str,
    ) -> None:
        """The final check: `predict` and the constraints, on exactly the values to be returned."""
        moved = (states != problem.origin[rows]).any(axis=1)
        unasked, rows, states = rows[~outcome.refused[rows]], rows[moved], states[moved]
        # The people's own rows share the call, which for a few rows costs as much as the search.
        if not len(owners := np.concatenate([unasked, rows])):
            return
        written = problem.write(owners, np.vstack([problem.origin[unasked], states]), batch.own)
        if batch.own is not problem.columns:
            written = columns_of(self.rules.schema.conform(frame_of(written)))
        accepted, n = self._accepted(self.target.models[0], written), len(unasked)
        outcome.note_verdicts(unasked, accepted[:n])
        if not len(rows):
            return
        after = {name: values[n:] for name, values in written.items()}
        before = rows_of(problem.columns, rows)
        changes = Changes(self.rules, before, after)
        valid = accepted[n:] & outcome.refused[rows] & changes.allowed()
        for name, (low, high) in batch.bounds.items():
            valid &= changes.within(name, low[rows], high[rows])
        for model in self.target.models[1:]:
            valid &= self._accepted(model, after)
        for side in self.target.sides:
            valid &= side.margin(frame_of(after)) > 0
        found = rows[valid]
        outcome.close(found, "found", path=path)
        outcome.states[found], outcome.cost[found] = states[valid], changes.cost()[valid]

    def _accepted(self, model: Model, rows: Columns) -> np.ndarray:
        return model.accepts(frame_of(rows), self.target.favorable_label)

    @property
    def _conditions(self) -> str:
        wordings = ["holds under the plain fit too"] * (len(self.target.models) > 1)
        wordings += [side.wording for side in self.target.sides]
        return f", given the need for advice that {' and '.join(wordings)}" if wordings else ""

    @property
    def _exhausted(self) -> str:
        return EXHAUSTED + self._conditions

    @property
    def _no_advice(self) -> tuple[str, str]:
        """The status and reason of a row whose every state was ruled out."""
        if self._conditions:
            return "not_found", PROVED + self._conditions
        limits = (each for pair in self.rules.constraints.bounds.values() for each in pair)
        if any(limit in (-np.inf, np.inf) for limit in limits):
            return "not_found", EXHAUSTED
        return "impossible", PROVED
