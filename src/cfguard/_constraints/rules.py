"""Constraints, resolved against the columns that a model was fitted on."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from cfguard._constraints.constraints import Constraints
from cfguard._constraints.levers import Amount, Choice, Lever, in_steps
from cfguard._constraints.relations import AtMost
from cfguard._errors import PersonalValueError
from cfguard._tables.columns import Columns
from cfguard._tables.frames import require_columns
from cfguard._tables.schema import MAX_LEVELS, Column, Schema
from cfguard._values import as_floats, as_objects
from cfguard._wording import shorten

MAX_LEVERS = 2000
# An infinite bound is searched to this many training ranges.
REACH = 100


@dataclass(frozen=True)
class Rules:
    """What may change in which column, with every default filled in."""

    schema: Schema
    constraints: Constraints

    @classmethod
    def resolve(
        cls, schema: Schema, constraints: Constraints | None, encoded: Collection[Hashable] = ()
    ) -> "Rules":
        """Check the constraints against the schema.

        `encoded` lists the columns that the model itself treats as categories. A numeric one is
        a code, unless the constraints speak of it as an amount.
        """
        constraints = Constraints() if constraints is None else constraints
        if not isinstance(constraints, Constraints):
            raise TypeError(f"constraints must be a Constraints object, not {constraints!r}.")
        named = constraints.named_columns()
        for option, names in named.items():
            require_columns(names, schema.columns, f"Constraints({option}=...)")
        spoken_for = {name for option in named.keys() - {"costs"} for name in named[option]}
        codes = [
            name
            for name, column in schema.columns.items()
            if name in encoded and name not in spoken_for and column.kind == "number"
        ]
        if codes:
            constraints = replace(constraints, categorical=[*constraints.categorical, *codes])
        rules = cls(schema, constraints)
        rules._check_kinds(named)
        return rules

    def _check_kinds(self, named: Mapping[str, list[Hashable]]) -> None:
        constraints = self.constraints
        computed = [r.column for r in constraints.relations if not isinstance(r, AtMost)]
        for option, names in (
            ("bounds", named["bounds"]),
            ("steps", named["steps"]),
            ("relations", computed),
        ):
            for name in names:
                if not self.is_amount(name):
                    raise ValueError(
                        f"Constraints({option}=...) treats {name!r} as an amount, but it holds "
                        "categories or dates. Remove it there."
                    )
        drifting = [name for name, amount in constraints.tolerance.items() if 0 < amount < math.inf]
        for option, names in {**named, "tolerance": drifting}.items():
            if option in ("increase_only", "decrease_only", "relations", "tolerance"):
                for name in names:
                    if not self.is_amount(name) and name not in self.orders:
                        raise ValueError(
                            f"Constraints({option}=...) needs an order for {name!r}, which has "
                            f"none. List its levels, lowest first: ordinal={{{name!r}: [...]}}."
                        )
        for name, order in self.orders.items():
            if unlisted := [v for v in self.schema.columns[name].levels or () if v not in order]:
                raise PersonalValueError(
                    f"Column {name!r} holds {shorten(unlisted)}, which ordinal[{name!r}] doesn't "
                    "list. Add every level, spelled as in the data."
                )
        for name, step in constraints.steps.items():
            dtype = self.schema.columns[name].dtype
            if pd.api.types.is_integer_dtype(dtype) and step != round(step):
                raise ValueError(
                    f"steps[{name!r}] is {step!r}, but the column holds integers ({dtype}). Give "
                    "a whole step, or fit on floats."
                )

    @cached_property
    def orders(self) -> dict[Hashable, tuple[Any, ...]]:
        """Levels, lowest first: as declared, or from the dtype where a direction needs them."""
        constraints, orders = self.constraints, {}
        for name in (*constraints.increase_only, *constraints.decrease_only):
            column = self.schema.columns[name]
            if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
                orders[name] = tuple(column.dtype.categories.tolist())
            elif column.kind == "category" and not math.isnan(column.mean):
                orders[name] = (False, True)
        return orders | {name: tuple(order) for name, order in constraints.ordinal.items()}

    @cached_property
    def groups(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Each dummy's one-hot group."""
        return {name: tuple(group) for group in self.constraints.one_hot for name in group}

    @cached_property
    def computed(self) -> set[Hashable]:
        """Columns that change only through a relation."""
        return {r.column for r in self.constraints.relations if not isinstance(r, AtMost)}

    @cached_property
    def _immutable(self) -> set[Hashable]:
        return set(self.constraints.immutable)

    @cached_property
    def levers(self) -> tuple[Lever, ...]:
        levers = tuple(islice(self._levers(), MAX_LEVERS + 1))
        if len(levers) > MAX_LEVERS:
            raise ValueError(
                f"Advice could change more than {MAX_LEVERS:,} columns, which is the limit. List "
                "the ones that people can't change as immutable."
            )
        return levers

    def is_amount(self, name: Hashable) -> bool:
        coded = name in self.orders or name in self.groups or name in self.constraints.categorical
        return self.schema.columns[name].kind == "number" and not coded

    def is_frozen(self, name: Hashable) -> bool:
        if name in self.computed or self.schema.columns[name].kind == "other":
            return True
        return not self._immutable.isdisjoint(self.groups.get(name, (name,)))

    def direction(self, name: Hashable) -> int:
        return (name in self.constraints.increase_only) - (name in self.constraints.decrease_only)

    def weight(self, name: Hashable) -> float:
        costs = self.constraints.costs
        return max((costs[n] for n in self.groups.get(name, (name,)) if n in costs), default=1.0)

    def bounds(self, name: Hashable) -> tuple[float, float]:
        column = self.schema.columns[name]
        low, high = self.constraints.bounds.get(name, (None, None))
        return column.low if low is None else low, column.high if high is None else high

    def step(self, name: Hashable) -> float:
        column = self.schema.columns[name]
        default = 1.0 if column.whole else 10.0 ** math.floor(math.log10(column.span / 500))
        return float(self.constraints.steps.get(name, default))

    def scale(self, name: Hashable, rows: Columns) -> np.ndarray:
        """Return an amount's values, or an ordinal column's ranks."""
        if name not in self.orders:
            return as_floats(rows[name])
        ranks = {level: rank for rank, level in enumerate(self.orders[name])}
        return np.array([ranks.get(value, np.nan) for value in as_objects(rows[name])], dtype=float)

    def _levers(self) -> Iterator[Lever]:
        for name, column in self.schema.columns.items():
            if self.is_frozen(name) or column.levels == ():
                continue
            if name in self.groups:
                if name == self.groups[name][0]:
                    yield self._choice(self.groups[name], self._dummy_levels(self.groups[name]))
            elif self.is_amount(name):
                yield self._amount(column)
            elif column.levels is None:
                raise ValueError(
                    f"Column {name!r} has more than {MAX_LEVELS:,} different values, too many to "
                    "advise on. If it is an ID or free text, list it as immutable."
                )
            else:
                order = self.orders.get(name, column.levels)
                yield self._choice((name,), [(level,) for level in order if level in column.levels])

    def _amount(self, column: Column) -> Amount:
        name, reach = column.name, REACH * column.span
        (low, high), step = self.bounds(name), self.step(name)
        low = column.low - reach if math.isinf(low) else low
        high = column.high + reach if math.isinf(high) else high
        if pd.api.types.is_integer_dtype(column.dtype):
            limits = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
            low, high = max(low, limits.min), min(high, limits.max)
        return Amount(
            columns=(name,),
            step=step,
            low=float(np.ceil(in_steps(low, step))),
            high=float(np.floor(in_steps(high, step))),
            unit_cost=self.weight(name) * step / column.span,
            direction=self.direction(name),
        )

    def _choice(self, columns: tuple[Hashable, ...], levels: list[tuple[Any, ...]]) -> Choice:
        name = columns[0]
        positions: dict[tuple[Any, ...], float] = {level: k for k, level in enumerate(levels)}
        below = -1.0
        for level in self.orders.get(name, ()):
            below = math.floor(positions.setdefault((level,), below + 0.5))
        ordered = name in self.orders
        return Choice(
            columns=columns,
            levels=tuple(levels),
            positions=positions,
            low=0,
            high=len(levels) - 1,
            ordered=ordered,
            unit_cost=self.weight(name) / (len(self.orders[name]) - 1 if ordered else 1),
            direction=self.direction(name),
        )

    def _dummy_levels(self, group: tuple[Hashable, ...]) -> list[tuple[Any, ...]]:
        columns = [self.schema.columns[name] for name in group]
        for column in columns:
            if column.levels is None or not set(column.levels) <= {0, 1}:
                raise ValueError(
                    f"one_hot lists {column.name!r}, which holds other values than 0 and 1. "
                    "Remove it from the group."
                )
        if sum(column.mean for column in columns) > 1 + 1e-9:
            raise ValueError(
                f"one_hot has the group {shorten(group)}, but some training rows have more than "
                "one of these set. Give each category a group of its own."
            )
        levels = [tuple(int(name == on) for name in group) for on in group]
        return [*levels, (0,) * len(group)] if self.has_dropped_level(group) else levels

    def has_dropped_level(self, group: tuple[Hashable, ...]) -> bool:
        return sum(self.schema.columns[name].mean for name in group) < 1 - 1e-9
