"""What goes into the search and what comes out, row by row."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from cfguard._recourse.outlook import RETRAIN, chance_of
from cfguard._recourse.problem import Problem, RowBounds, bounds_of
from cfguard._tables.columns import Columns


@dataclass
class SearchResult:
    """One option's result for each row of a batch."""

    status: np.ndarray
    reason: np.ndarray
    path: np.ndarray
    cost: np.ndarray
    durability: np.ndarray
    states: np.ndarray
    refused: np.ndarray  # where `predict` was asked about the person's own row, and said no

    @classmethod
    def open(cls, problem: Problem) -> "SearchResult":
        status, reason, path = (np.full(len(problem), text, dtype=object) for text in ("", "", ""))
        cost, durability = np.full((2, len(problem)), np.nan)
        refused = np.zeros(len(problem), dtype=bool)
        return cls(status, reason, path, cost, durability, problem.origin.copy(), refused)

    @classmethod
    def join(cls, parts: Sequence["SearchResult"]) -> "SearchResult":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def pending(self) -> np.ndarray:
        return np.flatnonzero(self.status == "")

    def close(self, rows: np.ndarray, status: str, reason: str = "", path: str = "") -> None:
        self.status[rows], self.reason[rows], self.path[rows] = status, reason, path

    def note_verdicts(self, rows: np.ndarray, accepted: np.ndarray) -> None:
        """Record what `predict` says of these people as they are."""
        self.refused[rows] = ~accepted
        self.close(rows[accepted], "already_favorable")

    def note_durability(self, rows: np.ndarray, forecasts: np.ndarray) -> None:
        self.durability[rows] = chance_of(forecasts[:, RETRAIN])

    def withdraw(self, rows: np.ndarray, problem: Problem, reason: str) -> None:
        self.close(rows, "not_found", reason)
        self.cost[rows] = self.durability[rows] = np.nan
        self.states[rows] = problem.origin[rows]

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
        return Applicants(own, problem, bounds_of(self.bounds, part))
