"""What a person can change, and at what cost."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

from cfguard._constraints.move_limits import MoveLimit
from cfguard._constraints.relations import AtMost, Relation
from cfguard._validation import as_count, as_number
from cfguard._values import FrozenDict, is_number

_LISTS = ("immutable", "increase_only", "decrease_only", "categorical")
_DICTS = ("bounds", "max_move", "steps", "ordinal", "costs", "tolerance")


_EMPTY = FrozenDict({})

Better: TypeAlias = Literal["higher", "lower", "either"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Constraints:
    """What a person can change, and at what cost. An array's columns are named by position.

    Parameters
    ----------
    immutable : list of columns
        Advice never changes these.
    increase_only, decrease_only : list of columns
        Advice may move these one way only. A category needs an order, from `ordinal`.
    better : dict of column to "higher", "lower" or "either", or one of these for all columns
        The way that advice may move a column. By default it is learned, and a column whose effect
        the data doesn't support is left alone. "either" lets advice use any value or level seen
        at fit. A value that moves the better way never voids a commitment, so this also applies
        to immutable columns.
    special : list of codes, or dict of column to such a list
        Values that are not amounts, such as -9 for "no record". Advice leads neither to nor from
        one. By default, isolated values at either end. An empty list turns that off.
    bounds : dict of column to (low, high), or for a category to a list of levels
        Limits on new values. None leaves that side at the default: the range of real people,
        without outliers. A category's default is its common levels.
    max_move : dict of column to limit
        The most that a person can move a column: an amount such as 5000, a share of their own
        value such as "20%", or a pace such as "1/year", which counts over the commitment's term.
    steps : dict of column to number
        New values are multiples of the step. The default is a round number that suits the scale.
    ordinal : dict of column to list of levels
        Categories that have an order, with the lowest level first.
    categorical : list of columns
        Columns whose values are codes, not amounts: numbers, or text that holds only numbers.
    one_hot : list of lists of columns
        Dummies that together encode one category.
    relations : list of Linked, Ratio, Derived or AtMost
        Columns that depend on others.
    costs : dict of column to weight
        Multiplies the cost of changing a column, so that advice avoids or prefers it. The default
        is 1.
    max_changes : int or None
        The most changes that one piece of advice may ask for. By default, durable advice asks for
        up to 4, and for more only where those are not enough.
    tolerance : dict of column to amount
        A firm limit on how much worse a value that the advice leaves alone may get, while the
        commitment still applies; ``math.inf`` frees a column of any kind. By default a value may
        get a little worse, and further where the rest of the file makes up for it.
    near_data : bool
        Keep advice close to real, favorably labeled rows. The fitted model then holds a sample of
        its training data.

    Examples
    --------
    >>> from cfguard import Constraints
    >>> Constraints(immutable=["age"], bounds={"hours": (0, 60)})
    Constraints(immutable=('age',), bounds={'hours': (0, 60)})
    """

    immutable: Sequence[Hashable] = ()
    increase_only: Sequence[Hashable] = ()
    decrease_only: Sequence[Hashable] = ()
    better: Mapping[Hashable, Better] | Better = _EMPTY
    special: Mapping[Hashable, Sequence[float]] | Sequence[float] | None = None
    bounds: Mapping[Hashable, tuple[float | None, float | None] | Sequence[Hashable]] = _EMPTY
    max_move: Mapping[Hashable, float | str] = _EMPTY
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
        if not isinstance(self.better, str):
            frozen["better"] = _as_frozen_dict("better", self.better)
        if isinstance(self.special, Mapping):
            frozen["special"] = FrozenDict({k: _as_tuple(v) for k, v in self.special.items()})
        elif self.special is not None:
            frozen["special"] = _as_tuple(self.special)
        for name, value in frozen.items():
            object.__setattr__(self, name, value)
        self._check_values()
        self._check_roles()

    def __repr__(self) -> str:
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        shown = (f"{k}={v!r}" for k, v in given if v or (k == "special" and v is not None))
        return f"Constraints({', '.join(shown)})"

    def _better_of(self, column: Hashable) -> Better | None:
        return self.better if isinstance(self.better, str) else self.better.get(column)

    def _special_of(self, column: Hashable) -> Sequence[float] | None:
        """Return a column's declared codes, or None if they are to be found in the data."""
        return self.special.get(column) if isinstance(self.special, Mapping) else self.special

    def named_columns(self) -> dict[str, list[Hashable]]:
        """Return the columns that each option names.

        Examples
        --------
        >>> from cfguard import Constraints
        >>> Constraints(immutable=["age"]).named_columns()["immutable"]
        ['age']
        """
        named = {name: list(getattr(self, name)) for name in (*_LISTS, *_DICTS)}
        for option in ("better", "special"):
            given = getattr(self, option)
            named[option] = list(given) if isinstance(given, Mapping) else []
        named["one_hot"] = [name for group in self.one_hot for name in group]
        named["relations"] = [name for r in self.relations for name in (r.column, *r.inputs)]
        return named

    def _check_values(self) -> None:
        ways = self.better.items() if isinstance(self.better, Mapping) else [(None, self.better)]
        for column, way in ways:
            if way not in get_args(Better):
                where = "better" if column is None else f"better[{column!r}]"
                raise ValueError(f"{where} is {way!r}. Give 'higher', 'lower' or 'either'.")
        lists = (
            self.special.items() if isinstance(self.special, Mapping) else [(None, self.special)]
        )
        for column, codes in lists:
            where = "special" if column is None else f"special[{column!r}]"
            for code in codes or ():
                as_number(code, f"A code in {where}")
        for column, limits in self.bounds.items():
            if not (isinstance(limits, tuple) and limits):
                raise ValueError(
                    f"bounds[{column!r}] is {limits!r}. Give (low, high) for an amount, or a list "
                    "of levels for a category."
                )
            # Numbers can be levels too, but those are rarely listed in falling order.
            is_pair = len(limits) == 2 and all(map(is_number, limits))
            is_coded = column in self.categorical or column in self.ordinal
            if is_pair and not is_coded and limits[0] > limits[1]:
                raise ValueError(f"bounds[{column!r}] is {limits!r}: low is above high. Swap them.")
        for column, limit in self.max_move.items():
            MoveLimit.read(limit, f"max_move[{column!r}]")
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
            *((scale, option) for scale in scales for option in ("steps", "special")),
            *(("one_hot", option) for option in ("bounds", "max_move")),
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
