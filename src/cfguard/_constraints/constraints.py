"""What a person can change, and at what cost."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from numbers import Real
from typing import Any

from cfguard._constraints.relations import AtMost, Relation
from cfguard._validation import as_count
from cfguard._values import FrozenDict

_LISTS = ("immutable", "increase_only", "decrease_only", "categorical")
_DICTS = ("bounds", "steps", "ordinal", "costs", "tolerance")


_EMPTY = FrozenDict({})


@dataclass(frozen=True, kw_only=True, repr=False)
class Constraints:
    """What a person can change, and at what cost. An array's columns are named by position.

    Parameters
    ----------
    immutable, increase_only, decrease_only : list of columns
    bounds : dict of column to (low, high)
        Limits on new values. None leaves that side at the training range, which is the default.
    steps : dict of column to number
        New values are multiples of the step. The default is 1 for a whole-numbered column, and
        otherwise the largest power of ten that is at most 0.2% of the training range.
    ordinal : dict of column to list of levels, lowest first
    categorical : list of columns
        Numeric columns whose values are codes, not amounts.
    one_hot : list of lists of columns
        Dummies that together encode one category.
    relations : list of Linked, Ratio, Derived or AtMost
    costs : dict of column to weight
    max_changes : int
        The most changes that one piece of advice may ask for.
    tolerance : dict of column to amount
        How far a value that the advice leaves alone may drift before the commitment no longer
        applies; ``math.inf`` frees a column of any kind. By default a number may drift by 5% of
        itself, up to 10% of its training range, and a category not at all. A number that moves one
        way only may drift by the whole 10% that way.
    near_data : bool
        Keep advice close to real, favorably labeled rows. The fitted model then holds a sample of
        its training data.

    Examples
    --------
    >>> Constraints(immutable=["age"], bounds={"hours": (0, 60)})
    Constraints(immutable=('age',), bounds={'hours': (0, 60)})
    """

    immutable: Sequence[Hashable] = ()
    increase_only: Sequence[Hashable] = ()
    decrease_only: Sequence[Hashable] = ()
    bounds: Mapping[Hashable, tuple[float | None, float | None]] = _EMPTY
    steps: Mapping[Hashable, float] = _EMPTY
    ordinal: Mapping[Hashable, Sequence[Any]] = _EMPTY
    categorical: Sequence[Hashable] = ()
    one_hot: Sequence[Sequence[Hashable]] = ()
    relations: Sequence[Relation] = ()
    costs: Mapping[Hashable, float] = _EMPTY
    max_changes: int | None = None
    tolerance: Mapping[Hashable, float] = _EMPTY
    near_data: bool = False

    def __post_init__(self) -> None:
        frozen: dict[str, Any] = {name: _as_tuple(getattr(self, name)) for name in _LISTS}
        frozen |= {name: _as_frozen_dict(name, getattr(self, name)) for name in _DICTS}
        frozen["one_hot"] = tuple(map(_as_tuple, _as_tuple(self.one_hot)))
        frozen["relations"] = _as_tuple(self.relations)
        for name, value in frozen.items():
            object.__setattr__(self, name, value)
        self._check_values()
        self._check_roles()

    def __repr__(self) -> str:
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        return f"Constraints({', '.join(f'{name}={value!r}' for name, value in given if value)})"

    def named_columns(self) -> dict[str, list[Hashable]]:
        """Return the columns that each option names."""
        named = {name: list(getattr(self, name)) for name in (*_LISTS, *_DICTS)}
        named["one_hot"] = [name for group in self.one_hot for name in group]
        named["relations"] = [name for r in self.relations for name in (r.column, *r.inputs)]
        return named

    def _check_values(self) -> None:
        for column, pair in self.bounds.items():
            if not (isinstance(pair, tuple) and len(pair) == 2 and all(map(_is_bound, pair))):
                raise ValueError(
                    f"bounds[{column!r}] is {pair!r}. Give two numbers, (low, high), with None "
                    "for a side that stays at the training range."
                )
            if pair[0] is not None and pair[1] is not None and pair[0] > pair[1]:
                raise ValueError(f"bounds[{column!r}] is {pair!r}: low is above high. Swap them.")
        for option in ("steps", "costs"):
            for column, value in getattr(self, option).items():
                if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                    raise ValueError(
                        f"{option}[{column!r}] is {value!r}. Give a finite number above 0, or "
                        "list the column as immutable."
                    )
        for column, value in self.tolerance.items():
            if not (isinstance(value, Real) and float(value) >= 0):
                raise ValueError(
                    f"tolerance[{column!r}] is {value!r}. Give an amount of 0 or more in the "
                    "column's units, or math.inf to let it be anything."
                )
        for column, levels in self.ordinal.items():
            if not isinstance(levels, tuple) or len(set(levels)) < max(len(levels), 2):
                raise ValueError(
                    f"ordinal[{column!r}] is {levels!r}. List two or more levels, once each, "
                    "lowest first."
                )
        for group in self.one_hot:
            if len(group) < 2:
                raise ValueError(
                    f"one_hot has the group {list(group)!r}. Give a list of two or more dummies "
                    "for each category, as in one_hot=[['job_a', 'job_b']]."
                )
        for relation in self.relations:
            if not isinstance(relation, Relation):
                raise TypeError(
                    f"relations holds {relation!r}. Use Linked, Ratio, Derived or AtMost."
                )
        if self.max_changes is not None:
            as_count(self.max_changes, "max_changes")

    def _check_roles(self) -> None:
        named = self.named_columns()
        directions = ("increase_only", "decrease_only")
        scales = ("ordinal", "categorical", "one_hot")
        exclusive = [
            *combinations(("immutable", *directions), 2),
            *combinations(scales, 2),
            *((scale, option) for scale in scales for option in ("bounds", "steps")),
            *((scale, option) for scale in scales[1:] for option in directions),
        ]
        for first, second in exclusive:
            for column in set(named[first]) & set(named[second]):
                raise ValueError(
                    f"Column {column!r} is in both {first} and {second}, which contradict each "
                    "other. Remove it from one."
                )
        for column in {c for c in named["one_hot"] if named["one_hot"].count(c) > 1}:
            raise ValueError(f"Column {column!r} is in one_hot twice. Keep it in one group.")
        computed = [r for r in self.relations if not isinstance(r, AtMost)]
        for position, relation in enumerate(computed):
            for later in computed[position:]:
                if later.column in relation.inputs:
                    raise ValueError(
                        f"{relation!r} reads {later.column!r} before it is computed. List each "
                        "relation after those that it depends on; they can't form a circle."
                    )


def _is_bound(value: Any) -> bool:
    return value is None or (isinstance(value, Real) and not math.isnan(value))


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _as_tuple(values: Any) -> tuple[Any, ...]:
    if values is None:
        return ()
    return tuple(values) if _is_collection(values) else (values,)


def _as_frozen_dict(option: str, values: Any) -> FrozenDict:
    if values is None:
        return _EMPTY
    if not hasattr(values, "items"):
        raise TypeError(f"{option} must be a dict keyed by column, not {values!r}.")
    return FrozenDict({k: tuple(v) if _is_collection(v) else v for k, v in values.items()})
