"""The one check of the constraints, and the one measure of cost.

Both read values, not the search's positions, so they catch the search's mistakes and can judge
any other tool's counterfactuals.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cfguard._constraints.relations import AtMost
from cfguard._constraints.rules import Rules
from cfguard._tables.columns import Columns
from cfguard._values import as_floats, as_objects, same_values

# The relative error of a value that was stored as float32.
NOISE = 2e-7


@dataclass(frozen=True)
class Changes:
    """People's rows and the rows advised for them, both in fit-time dtypes."""

    rules: Rules
    before: Columns
    after: Columns

    def __len__(self) -> int:
        return len(next(iter(self.before.values())))

    @cached_property
    def changed(self) -> dict[Hashable, np.ndarray]:
        """Which rows differ, for each column in which any does."""
        masks = {name: ~same_values(old, self.after[name]) for name, old in self.before.items()}
        return {name: mask for name, mask in masks.items() if mask.any()}

    @cached_property
    def costs(self) -> dict[Hashable, np.ndarray]:
        """The cost of each asked change. A one-hot group counts once, under its first dummy."""
        rules = self.rules
        costs: dict[Hashable, np.ndarray] = {}
        for name, changed in self.changed.items():
            if name in rules.computed:
                continue
            distance = changed.astype(float)
            if rules.is_amount(name) or name in rules.orders:
                moved = np.abs(self._moves(name))
                distance = np.where(np.isnan(moved), distance, moved / rules.scale(name))
            first = rules.groups.get(name, (name,))[0]
            costs[first] = np.maximum(costs.get(first, 0), rules.weight(name) * distance)
        return costs

    def cost(self) -> np.ndarray:
        return sum(self.costs.values(), np.zeros(len(self)))

    def cost_by_column(self, name: Hashable) -> np.ndarray:
        """Return a changed column's part of the cost. Dummies that change together share theirs."""
        group = self.rules.groups.get(name, (name,))
        sharers = sum(
            self.changed[member].astype(int) for member in group if member in self.changed
        )
        return np.asarray(self.costs.get(group[0], 0) / np.maximum(sharers, 1))

    def count(self) -> np.ndarray:
        return sum((cost > 0 for cost in self.costs.values()), np.zeros(len(self), dtype=int))

    def against_trend(self) -> np.ndarray:
        """Count the changes that go the way that the data shows to be worse."""
        rules, learned, count = self.rules, self.rules.learned, np.zeros(len(self), dtype=int)
        for name in self.changed.keys() & learned.directions.keys() - rules.computed:
            if rules.is_amount(name) or name in rules.orders:
                rise = rules.numbers(name, self.after) - rules.numbers(name, self.before)
                count += rise * learned.directions[name] < 0
            elif name not in rules.groups:
                old, new = (learned.trend.effect(name, r[name]) for r in (self.before, self.after))
                count += new < old
        return count

    def allowed(self) -> np.ndarray:
        broken = np.zeros(len(self), dtype=bool)
        for _, rows in self.violations():
            broken |= rows
        return ~broken

    def violations(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each rule that could be broken, by name, with the rows that break it."""
        for name, changed in self.changed.items():
            for rule, broken in self._column_violations(name):
                yield f"{rule}: {name}", changed & broken
        yield from self._relation_violations()
        if self.rules.constraints.max_changes is not None:
            yield "max_changes", self.count() > self.rules.constraints.max_changes

    def within(self, name: Hashable, low: Any, high: Any) -> np.ndarray:
        """Whether each row's value is its own, or else within the bounds. NaN is no bound."""
        new = as_floats(self.after[name])
        slack = NOISE * np.abs(new)
        outside = ~np.isfinite(new) | (new < low - slack) | (new > high + slack)
        return np.asarray(~(outside & self.changed.get(name, False)))

    def _relation_violations(self) -> Iterator[tuple[str, np.ndarray]]:
        rules = self.rules
        before, after = (related_values(rules, rows) for rows in (self.before, self.after))
        for relation in rules.constraints.relations:
            if isinstance(relation, AtMost):
                yield f"relations: {relation.column}", ~relation._holds(before, after)
        expected = compute_relations(rules, before, after | {n: before[n] for n in rules.computed})
        for name in rules.computed:
            wrong = ~np.isclose(after[name], expected[name], rtol=1e-6, atol=0, equal_nan=True)
            yield f"relations: {name}", wrong

    def _moves(self, name: Hashable) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # an infinite value that stays gives NaN
            return self.rules.numbers(name, self.after) - self.rules.numbers(name, self.before)

    def _column_violations(self, name: Hashable) -> Iterator[tuple[str, Any]]:
        rules, column = self.rules, self.rules.schema.columns[name]
        if rules.is_frozen(name) and name not in rules.computed:
            yield "immutable", True
            return
        if rules.is_amount(name) or name in rules.orders:
            old, new = rules.numbers(name, self.before), rules.numbers(name, self.after)
            moves = self._moves(name)
            if way := rules.direction(name):
                yield "increase_only" if way > 0 else "decrease_only", ~(moves * way > 0)
            if name not in rules.computed and (way := rules.better(name) or 0):
                yield "better", ~(moves * way > 0)
            if name in rules.constraints.max_move:
                slack = NOISE * np.maximum(np.abs(old), np.abs(new))
                yield "max_move", np.abs(moves) > rules.reach(name, old) + slack
        if rules.is_amount(name):
            yield "missing", np.isnan(old)
            if codes := rules.special(name):
                yield "special", np.isin(old, codes) | np.isin(new, codes)
            yield "bounds", ~self.within(name, *rules.bounds(name))
            step = rules.constraints.steps.get(name, 1 if column.whole else None)
            if step and name not in rules.computed:
                yield "steps", np.abs(new - np.round(new / step) * step) > NOISE * np.abs(new)
        elif name in rules.groups:
            group = rules.groups[name]
            dummies = np.array([as_floats(self.after[member]) for member in group])
            sums = (0, 1) if rules.has_dropped_level(group) else (1,)
            yield "one_hot", ~(np.isin(dummies, (0, 1)).all(0) & np.isin(dummies.sum(0), sums))
        else:
            known, missing = set(rules.levels(name)), {None, *rules.missing_levels(name)}
            yield "missing", np.array([value in missing for value in as_objects(self.before[name])])
            yield "levels", np.array([value not in known for value in as_objects(self.after[name])])


def related_values(rules: Rules, rows: Columns) -> dict[Hashable, np.ndarray]:
    """Return the columns that relations read or write, as floats."""
    names = {n for r in rules.constraints.relations for n in (r.column, *r.inputs)}
    return {name: rules.numbers(name, rows) for name in names}


def compute_relations(
    rules: Rules, before: dict[Hashable, np.ndarray], after: dict[Hashable, np.ndarray]
) -> dict[Hashable, np.ndarray]:
    """Bring the computed columns of `after` in line with its other changes. NaN stays NaN."""
    after = dict(after)
    for relation in rules.constraints.relations:
        if not isinstance(relation, AtMost):
            name, values = relation.column, relation._apply(before, after)
            if rules.schema.columns[name].whole:
                values = np.where(values == before[name], values, np.round(values))
            after[name] = np.where(np.isnan(before[name]), np.nan, values)
    return after
