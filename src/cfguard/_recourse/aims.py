"""Durable advice for every row: the full aim first, then lesser ones for the rows left over."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from cfguard._recourse.outlook import OUTCOME, demand_for
from cfguard._recourse.problem import Problem

AUTO_CHANCE = 0.9
# The search aims at this share of the risk that is allowed, since a forecast's error is estimated.
CAUTION = 0.5
# How sure it must be that the advised point really has the chance that the cut-off asks for.
HELPS_CHANCE = 0.9
FEW_CHANGES, MORE_CHANGES = 4, 6


class Aim(NamedTuple):
    reserve: bool = True  # whether levers in reserve may be used
    changes: int = FEW_CHANGES
    helps: float = 1.0  # the share of the way from the person's own outcome to the cut-off
    chance: float = 1.0  # of surviving a retrain, where less than was asked for will do


AIMS = (
    Aim(reserve=False),
    Aim(),
    Aim(helps=0.5),
    Aim(changes=MORE_CHANGES, helps=0),
    *(Aim(changes=MORE_CHANGES, helps=0, chance=chance) for chance in (0.85, 0.7, 0.5)),
)


class DurableSearch(Protocol):
    """A path, made ready for one batch."""

    def refused(self) -> np.ndarray:
        """Whether the deciding model refuses each row as it is."""

    def forecasts(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the `Outlook`'s forecasts for these rows in these states."""

    def solve(self, rows: np.ndarray, attempt: Problem) -> np.ndarray:
        """Return the states that meet the demands of `attempt`, which holds only these rows."""


def durable_states(search: DurableSearch, problem: Problem, floor: float | None) -> np.ndarray:
    """Return each row's state under the first aim that it can meet, or else its origin.

    No aim goes below the `floor` of durability, if there is one.
    """
    problem, states, rules = problem.sizable(), problem.origin.copy(), problem.rules
    reserve = np.array([rules.in_reserve(lever) for lever in rules.levers], dtype=bool)
    chance = 1 - CAUTION * (1 - (floor or AUTO_CHANCE))

    def attempt(aim: Aim, rows: np.ndarray) -> np.ndarray:
        part = problem.take(rows).without(reserve & (not aim.reserve))
        helps = np.full(len(rows), demand_for(HELPS_CHANCE))
        if aim.helps < 1:
            own = search.forecasts(rows, part.origin)[:, OUTCOME]
            helps = np.minimum(helps, own + aim.helps * (helps - own))
        demands = np.column_stack([np.full(len(rows), demand_for(min(aim.chance, chance))), helps])
        changes = int(rules.constraints.max_changes or aim.changes)
        return search.solve(rows, replace(part, demands=demands, max_changes=changes))

    def moved(rows: np.ndarray) -> np.ndarray:
        return np.asarray((states[rows] != problem.origin[rows]).any(axis=1))

    aims = [a for a in AIMS if (a.reserve or reserve.any()) and (a.chance == 1 or floor is None)]
    first, *between, last = aims
    rows = np.flatnonzero(search.refused())
    if len(rows):
        states[rows] = attempt(first, rows)
    # A row that can't meet the least of the aims is spared the search for the others.
    if len(rows := rows[~moved(rows)]):
        states[rows] = attempt(last, rows)
    rows = rows[moved(rows)]
    for aim in between:
        if len(rows):
            better = attempt(aim, rows)
            found = (better != problem.origin[rows]).any(axis=1)
            states[rows[found]], rows = better[found], rows[~found]
    return states
