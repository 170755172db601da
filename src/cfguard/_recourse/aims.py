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

    def settle(rows: np.ndarray, aims: list[Aim], at: int) -> None:
        """Bisect: rows that meet the aim `at` try the harder ones, and the others the easier."""
        if not (len(rows) and aims):
            return
        found = attempt(aims[at], rows)
        met = (found != problem.origin[rows]).any(axis=1)
        states[rows[met]] = found[met]
        for part, rest in ((rows[met], aims[:at]), (rows[~met], aims[at + 1 :])):
            settle(part, rest, (len(rest) - 1) // 2)

    aims = [a for a in AIMS if (a.reserve or reserve.any()) and a.chance > (floor or 0)]
    if floor is not None:
        aims.append(aims[-1]._replace(chance=floor + 1e-6))
    settle(np.flatnonzero(search.refused()), aims, at=0)  # most rows meet the first
    return states
