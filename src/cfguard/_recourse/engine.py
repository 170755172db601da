"""Picks the paths that suit a model, runs them, and puts every answer through the final check."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from cfguard._constraints.changes import Changes
from cfguard._models.model import Model
from cfguard._recourse.black_box import AnyModel, Margin
from cfguard._recourse.fast import fast_path
from cfguard._recourse.margins import JointMargin, ModelMargin
from cfguard._recourse.problem import Problem, RowBounds
from cfguard._tables.columns import Columns, columns_of, frame_of

NOTHING_TO_MOVE = "the constraints leave nothing that this person can change"
PROVED = "no change within the constraints is accepted"
EXHAUSTED = "the search found no accepted change within the constraints and its budget"


@dataclass(frozen=True)
class SideConstraint:
    """Something that advice must satisfy besides the model, and why that leaves a row without."""

    margin: Margin
    wording: str


@dataclass
class SearchResult:
    """One option's result for each row of a batch."""

    status: np.ndarray
    reason: np.ndarray
    path: np.ndarray
    cost: np.ndarray
    states: np.ndarray

    @classmethod
    def open(cls, problem: Problem) -> "SearchResult":
        status, reason, path = (np.full(len(problem), text, dtype=object) for text in ("", "", ""))
        return cls(status, reason, path, np.full(len(problem), np.nan), problem.origin.copy())

    @classmethod
    def join(cls, parts: Sequence["SearchResult"]) -> "SearchResult":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def pending(self) -> np.ndarray:
        return np.flatnonzero(self.status == "")

    def close(self, rows: np.ndarray, status: str, reason: str = "", path: str = "") -> None:
        self.status[rows], self.reason[rows], self.path[rows] = status, reason, path

    def close_pending(self, rows: np.ndarray, status: str, reason: str, path: str) -> None:
        self.close(rows[self.status[rows] == ""], status, reason, path)


@dataclass(frozen=True)
class Applicants:
    """Rows to advise: as the user holds them, and as the search sees them."""

    own: Columns
    problem: Problem
    bounds: RowBounds

    def __len__(self) -> int:
        return len(self.problem)

    def __getitem__(self, part: slice) -> "Applicants":
        problem, own = self.problem.take(np.arange(*part.indices(len(self)))), self.own
        same = own is self.problem.columns
        own = problem.columns if same else {name: values[part] for name, values in own.items()}
        bounds = {name: (low[part], high[part]) for name, (low, high) in self.bounds.items()}
        return Applicants(own, problem, bounds)


class Engine:
    """Advises for one model and one set of rules.

    `models[0]` decides. Advice must also be accepted by any other model listed, and meet the
    side constraints.
    """

    def __init__(
        self,
        models: Sequence[Model],
        favorable_label: Any,
        probes: Problem,
        side_constraints: Sequence[SideConstraint] = (),
        landmarks: np.ndarray | None = None,
    ) -> None:
        self.models, self.rules, self.favorable_label = models, probes.rules, favorable_label
        self.side_constraints, self.landmarks = side_constraints, landmarks
        self.probes = probes
        self.fast = None if side_constraints else fast_path(models, favorable_label, self.probes)

    def advise(self, batch: Applicants, n_options: int) -> list[SearchResult]:
        problem = batch.problem
        outcomes = [self._first_option(problem, batch)]
        for _ in range(1, n_options):
            problem, outcome = self._next_option(problem, batch, outcomes[-1])
            outcomes.append(outcome)
        return outcomes

    def _first_option(self, problem: Problem, batch: Applicants) -> SearchResult:
        outcome = SearchResult.open(problem)
        if self.fast is None:  # the fast paths learn this within their final check
            outcome.close(self._accepted(self.models[0], problem.columns), "already_favorable")
        self._settle(problem, batch, outcome)
        return outcome

    def _next_option(
        self, problem: Problem, batch: Applicants, last: SearchResult
    ) -> tuple[Problem, SearchResult]:
        """Search again without the lever that the last option leaned on most."""
        costs = problem.costs(np.arange(len(problem)), last.states)
        dearest = (costs == costs.max(axis=1, keepdims=True, initial=0)) & (costs > 0)
        problem, outcome = problem.without(dearest), SearchResult.open(problem)
        closed = last.status != "found"
        outcome.status[closed], outcome.reason[closed] = last.status[closed], last.reason[closed]
        self._settle(problem, batch, outcome)
        none = ~closed & (outcome.status != "found")
        outcome.close(none, "not_found", "no further option was found that pulls other levers")
        return problem, outcome

    def _settle(self, problem: Problem, batch: Applicants, outcome: SearchResult) -> None:
        """Give each pending row to one path after another, until its result stands up."""
        if self.fast is not None and len(rows := outcome.pending):
            states, proved = self.fast.solve(problem.take(rows))
            if self.fast.rough:
                states = self._any_model.trim(problem.take(rows), states)
            self._check(problem, batch, outcome, rows, states, self.fast.name)
            outcome.close_pending(rows[proved], *self._no_advice, self.fast.name)
        for strict in (False, True):
            if len(rows := outcome.pending):
                path = self._strict if strict else self._any_model
                states, proved = path.solve(problem.take(rows))
                self._check(problem, batch, outcome, rows, states, path.name)
                outcome.close_pending(rows[proved], *self._no_advice, path.name)
                # Only an answer that failed the check is worth another search.
                empty = (states == problem.origin[rows]).all(axis=1)
                outcome.close_pending(rows[empty], "not_found", self._exhausted, path.name)
        outcome.close(outcome.pending, "not_found", "no candidate passed the final check")
        stuck = (problem.low > problem.high).all(axis=1) & (outcome.status != "already_favorable")
        outcome.close(stuck, "impossible", NOTHING_TO_MOVE)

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
        tried = (states != problem.origin[rows]).any(axis=1)
        # The people's own rows share the call, which for a few rows costs as much as the search.
        owners, n = np.concatenate([rows, rows[tried]]), len(rows)
        written = problem.write(owners, np.vstack([problem.origin[rows], states[tried]]), batch.own)
        if batch.own is not problem.columns:
            written = columns_of(self.rules.schema.conform(frame_of(written)))
        accepted = self._accepted(self.models[0], written)
        outcome.close(rows[accepted[:n]], "already_favorable")
        if not tried.any():
            return
        after = {name: values[n:] for name, values in written.items()}
        before = {name: values.take(rows[tried]) for name, values in problem.columns.items()}
        changes = Changes(self.rules, before, after)
        valid = accepted[n:] & ~accepted[:n][tried] & changes.allowed()
        for name, (low, high) in batch.bounds.items():
            valid &= changes.within(name, low[rows[tried]], high[rows[tried]])
        for model in self.models[1:]:
            valid &= self._accepted(model, after)
        for side in self.side_constraints:
            valid &= side.margin(frame_of(after)) > 0
        found = rows[tried][valid]
        outcome.close(found, "found", path=path)
        outcome.states[found], outcome.cost[found] = states[tried][valid], changes.cost()[valid]

    def _accepted(self, model: Model, rows: Columns) -> np.ndarray:
        return model.accepts(frame_of(rows), self.favorable_label)

    @cached_property
    def _margins(self) -> list[ModelMargin]:
        probes = frame_of(self.probes.columns)
        return [ModelMargin.of(m, self.favorable_label, probes) for m in self.models]

    @cached_property
    def _any_model(self) -> AnyModel:
        return self._black_box(self._margins)

    @cached_property
    def _strict(self) -> AnyModel:
        return self._black_box([margin.made_strict() for margin in self._margins])

    def _black_box(self, margins: Sequence[Margin]) -> AnyModel:
        parts = [*margins, *(side.margin for side in self.side_constraints)]
        return AnyModel(JointMargin(parts), self.landmarks)

    @property
    def _conditions(self) -> str:
        wordings = ["holds under the plain fit too"] * (len(self.models) > 1)
        wordings += [side.wording for side in self.side_constraints]
        return f", given the need for advice that {' and '.join(wordings)}" if wordings else ""

    @property
    def _exhausted(self) -> str:
        return EXHAUSTED + self._conditions

    @property
    def _no_advice(self) -> tuple[str, str]:
        """The status and reason of a row whose every state was ruled out."""
        if self._conditions:
            return "not_found", PROVED + self._conditions
        if np.isinf(
            [b or 0 for pair in self.rules.constraints.bounds.values() for b in pair]
        ).any():
            return "not_found", EXHAUSTED
        return "impossible", PROVED
