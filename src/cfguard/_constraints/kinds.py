"""Constraints, checked against a model's columns: which is an amount, an order or a category."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cfguard._constraints.constraints import Constraints
from cfguard._constraints.move_limits import MoveLimit
from cfguard._constraints.relations import AtMost
from cfguard._constraints.trend import ranks_of
from cfguard._errors import PersonalValueError
from cfguard._tables.columns import Columns
from cfguard._tables.frames import require_columns
from cfguard._tables.schema import Schema
from cfguard._values import as_floats
from cfguard._wording import shorten

_NEEDING_ORDER = ("increase_only", "decrease_only", "better", "max_move", "relations", "tolerance")


@dataclass(frozen=True)
class Kinds:
    """What each column is and whether it may change, before anything is learned from the data."""

    schema: Schema
    constraints: Constraints

    @classmethod
    def resolve(
        cls, schema: Schema, constraints: Constraints | None, encoded: Collection[Hashable] = ()
    ) -> "Kinds":
        """Check the constraints against the schema.

        `encoded` lists the columns that the model itself treats as categories. A numeric one is
        a code, unless the constraints speak of it as an amount. Dummies likewise form a `one_hot`
        group, unless the constraints speak of one of them.
        """
        constraints = Constraints() if constraints is None else constraints
        if not isinstance(constraints, Constraints):
            raise TypeError(f"constraints must be a Constraints object, not {constraints!r}.")
        named = constraints.named_columns()
        for option, names in named.items():
            require_columns(names, schema.columns, f"Constraints({option}=...)")
        named["better"] = [n for n in named["better"] if constraints._better_of(n) != "either"]
        drifting = [name for name, amount in constraints.tolerance.items() if 0 < amount < math.inf]
        named["tolerance"] = drifting
        as_amounts = named.keys() - {"costs", "immutable"}
        spoken_for = {name for option in as_amounts for name in named[option]}
        groups = [group for group in schema.dummies if spoken_for.isdisjoint(group)]
        spoken_for = spoken_for.union(*groups)
        codes = [
            name
            for name, column in schema.columns.items()
            if name in encoded and name not in spoken_for and column.kind == "number"
        ]
        if codes or groups:
            constraints = replace(
                constraints,
                categorical=[*constraints.categorical, *codes],
                one_hot=[*constraints.one_hot, *groups],
            )
        kinds = cls(schema, constraints)
        kinds._check_kinds(named)
        return kinds

    def _check_kinds(self, named: Mapping[str, list[Hashable]]) -> None:
        constraints = self.constraints
        computed = [r.column for r in constraints.relations if not isinstance(r, AtMost)]
        for option, names in (
            ("special", named["special"]),
            ("steps", named["steps"]),
            ("relations", computed),
        ):
            for name in names:
                if not self.is_amount(name):
                    raise ValueError(
                        f"Constraints({option}=...) treats {name!r} as an amount, but it holds "
                        "categories or dates. Remove it there."
                    )
        for option, names in named.items():
            if option in _NEEDING_ORDER:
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
        for name, limits in constraints.bounds.items():
            self._check_bounds(name, limits)
        for name, limit in constraints.max_move.items():
            if name in self.orders and MoveLimit.read(limit, "max_move").is_share:
                raise ValueError(
                    f"max_move[{name!r}] is {limit!r}, but a level has no share. Give a number of "
                    "levels, such as 1 or '1/year'."
                )
        for name, step in constraints.steps.items():
            dtype = self.schema.columns[name].dtype
            if pd.api.types.is_integer_dtype(dtype) and step != round(step):
                raise ValueError(
                    f"steps[{name!r}] is {step!r}, but the column holds integers ({dtype}). Give "
                    "a whole step, or fit on floats."
                )

    def _check_bounds(self, name: Hashable, limits: Sequence[Any]) -> None:
        if self.is_amount(name):
            if not (len(limits) == 2 and all(map(_is_bound, limits))):
                raise ValueError(
                    f"bounds[{name!r}] is {limits!r}. Give two numbers, (low, high), with None "
                    "for a side that stays at the default. If they are levels, list the column "
                    "as categorical."
                )
            return
        known = self.orders.get(name) or self.schema.columns[name].levels or ()
        if unknown := [level for level in limits if level not in known]:
            raise PersonalValueError(
                f"bounds[{name!r}] lists {shorten(unknown)}, but {name!r} is no amount, and its "
                f"levels are {shorten(known)}. List the levels that advice may ask for."
            )

    @cached_property
    def orders(self) -> dict[Hashable, tuple[Any, ...]]:
        """Levels, lowest first: as declared, or from the dtype where a direction needs them."""
        constraints, orders = self.constraints, {}
        directed = {*constraints.increase_only, *constraints.decrease_only, *constraints.max_move}
        for name, column in self.schema.columns.items():
            if name not in directed and constraints._better_of(name) in (None, "either"):
                continue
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

    def is_amount(self, name: Hashable) -> bool:
        coded = name in self.orders or name in self.groups or name in self.constraints.categorical
        return self.schema.columns[name].kind == "number" and not coded

    def declared_codes(self, name: Hashable) -> Sequence[float] | None:
        """Return the codes given for a column as its dtype holds them, or None if none are."""
        codes, dtype = self.constraints._special_of(name), self.schema.columns[name].dtype
        if codes is None or not pd.api.types.is_float_dtype(dtype):
            return codes
        return tuple(np.array(codes, getattr(dtype, "numpy_dtype", dtype)).tolist())

    def is_frozen(self, name: Hashable) -> bool:
        if name in self.computed or self.schema.columns[name].kind == "other":
            return True
        return not self._immutable.isdisjoint(self.groups.get(name, (name,)))

    def direction(self, name: Hashable) -> int:
        """Return 1 or -1 for a column that can only move one way, and else 0."""
        return (name in self.constraints.increase_only) - (name in self.constraints.decrease_only)

    def weight(self, name: Hashable) -> float:
        costs = self.constraints.costs
        return max((costs[n] for n in self.groups.get(name, (name,)) if n in costs), default=1.0)

    def numbers(self, name: Hashable, rows: Columns) -> np.ndarray:
        """Return an amount's values, or an ordinal column's ranks."""
        if name not in self.orders:
            return as_floats(rows[name])
        return ranks_of(rows[name], self.orders[name])

    def has_dropped_level(self, group: tuple[Hashable, ...]) -> bool:
        return sum(self.schema.columns[name].mean for name in group) < 1 - 1e-9


def _is_bound(value: Any) -> bool:
    return value is None or (isinstance(value, Real) and not math.isnan(value))
