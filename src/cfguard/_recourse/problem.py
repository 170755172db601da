"""A batch of people as the search sees them: positions, the room to move, and the way back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cfguard._constraints.changes import compute_relations, related_values
from cfguard._constraints.levers import Amount
from cfguard._constraints.rules import Rules
from cfguard._tables.casting import overwrite
from cfguard._tables.columns import Columns, rows_of

LEAST_MOVE = 0.05  # of the column's scale

# Per column, each row's own lowest and highest new value.
RowBounds = Mapping[Hashable, tuple[np.ndarray, np.ndarray]]


def bounds_of(bounds: RowBounds, rows: np.ndarray | slice) -> RowBounds:
    return {name: (low[rows], high[rows]) for name, (low, high) in bounds.items()}


@dataclass(frozen=True)
class Problem:
    """Arrays have a row per person and a column per lever. A state is one row of positions."""

    rules: Rules
    columns: Columns  # in fit-time dtypes
    origin: np.ndarray
    low: np.ndarray  # above `high` where the lever can't move
    high: np.ndarray
    max_changes: int
    # For durable advice: how many standard errors above 0 each forecast of the `Outlook` must be.
    demands: np.ndarray
    computed_bounds: RowBounds  # on columns that relations compute, which are no levers

    @classmethod
    def pose(
        cls, rules: Rules, columns: Columns, bounds: RowBounds, *, outward: bool = False
    ) -> "Problem":
        """With `outward`, a row's limit between two default steps admits the further one."""
        levers = rules.levers
        origin = np.empty((len(next(iter(columns.values()))), len(levers)))
        for j, lever in enumerate(levers):
            origin[:, j] = lever.locate(columns)
        stuck = np.isnan(origin)
        origin[stuck] = 0.5  # no position, so that no position is taken for staying
        direction = np.array([lever.direction for lever in levers])
        low = np.maximum(
            [lever.low for lever in levers], np.where(direction > 0, np.floor(origin) + 1, -np.inf)
        )
        high = np.minimum(
            [lever.high for lever in levers], np.where(direction < 0, np.ceil(origin) - 1, np.inf)
        )
        for j, lever in enumerate(levers):
            name = lever.columns[0]
            limits = [bounds[name]] if name in bounds else []
            if name in rules.constraints.max_move:
                own = rules.numbers(name, columns)
                limits.append((own - rules.reach(name, own), own + rules.reach(name, own)))
            for least, most in limits:
                slack = 0.999 * rules.step(name) if outward and rules.skips_values(name) else 0
                first, last = rules.positions_within(lever, least - slack, most + slack)
                low[:, j], high[:, j] = np.fmax(low[:, j], first), np.fmin(high[:, j], last)
        most_changes = int(rules.constraints.max_changes or len(levers))
        no_demands = np.empty((len(origin), 0))
        computed = {name: pair for name, pair in bounds.items() if name in rules.computed}
        problem = cls(rules, columns, origin, low, high, most_changes, no_demands, computed)
        return problem.without(stuck)

    def __len__(self) -> int:
        return len(self.origin)

    @cached_property
    def unit_cost(self) -> np.ndarray:
        return np.array([lever.unit_cost for lever in self.rules.levers], dtype=float)

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.array([lever.ordered for lever in self.rules.levers], dtype=bool)

    def sizable(self) -> "Problem":
        """Allow no change that is too small to matter."""
        rules, direction = self.rules, np.array([lever.direction for lever in self.rules.levers])
        least = np.array(
            [
                LEAST_MOVE * rules.scale(lever.columns[0]) / lever.step
                if isinstance(lever, Amount)
                else 0
                for lever in rules.levers
            ]
        )
        least = np.tile(least.astype(float), (len(self), 1))
        for j, lever in enumerate(rules.levers):
            # Half of all that a person can do is not too little.
            if (
                isinstance(lever, Amount)
                and (name := lever.columns[0]) in rules.constraints.max_move
            ):
                reach = rules.reach(name, rules.numbers(name, self.columns))
                least[:, j] = np.fmin(least[:, j], reach / lever.step / 2)
        low = np.maximum(self.low, np.ceil(self.origin + least))
        high = np.minimum(self.high, np.floor(self.origin - least))
        return replace(
            self,
            low=np.where(direction > 0, low, self.low),
            high=np.where(direction < 0, high, self.high),
        )

    def without(self, levers: np.ndarray) -> "Problem":
        """Freeze the levers marked for each row."""
        return replace(
            self, low=np.where(levers, 1.0, self.low), high=np.where(levers, 0.0, self.high)
        )

    def take(self, rows: np.ndarray) -> "Problem":
        if len(rows) == len(self):
            return self
        columns = rows_of(self.columns, rows)
        parts = {name: getattr(self, name)[rows] for name in ("origin", "low", "high", "demands")}
        bounds = bounds_of(self.computed_bounds, rows)
        return replace(self, columns=columns, computed_bounds=bounds, **parts)

    def costs(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return what each lever costs in each state."""
        distance = np.abs(states - self.origin[rows])
        return np.where(self.ordered, distance, distance > 0) * self.unit_cost

    def may_move(self, spent: np.ndarray) -> np.ndarray:
        """Return which levers `max_changes` leaves to each state, given its `costs`."""
        moved = spent > 0
        return np.asarray(moved | (moved.sum(axis=1, keepdims=True) < self.max_changes))

    def write(
        self, rows: np.ndarray, states: np.ndarray, onto: Columns | None = None
    ) -> dict[Hashable, Any]:
        """Turn states into values. Cells that don't change are copied, so they stay bit-identical.

        `onto` holds the same people in other dtypes, for a result in those dtypes.
        """
        rules = self.rules
        written = rows_of(onto or self.columns, rows)
        changed = states != self.origin[rows]
        for j in np.flatnonzero(changed.any(axis=0)):
            lever, moved = rules.levers[j], changed[:, j]
            for name in lever.columns:
                pool, picks = lever.values_at(states[moved, j], name)
                written[name] = overwrite(written[name], moved, pool, picks)
        if rules.computed:
            before = {n: v[rows] for n, v in related_values(rules, self.columns).items()}
            after = compute_relations(rules, before, related_values(rules, written))
            for name in rules.computed:
                moved = (after[name] != before[name]) & ~np.isnan(before[name])
                pool = after[name][moved]
                written[name] = overwrite(written[name], moved, pool, np.arange(len(pool)))
        return written
