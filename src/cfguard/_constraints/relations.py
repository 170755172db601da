"""Rules that tie one column to others, for `Constraints(relations=...)`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Values = Mapping[Hashable, np.ndarray]


@dataclass(frozen=True)
class Linked:
    """A column that moves when another one rises, as age does with years of study.

    The linked column changes in no other way, even if it is listed as immutable.

    Parameters
    ----------
    column : column
        The column that moves along.
    follows : column
        The column that leads. A fall in it moves nothing.
    per_unit : float
        How far `column` moves for each unit, or ordinal level, that `follows` rises.

    Examples
    --------
    Each level of education takes two years:

    >>> from cfguard import Constraints, Linked
    >>> constraints = Constraints(
    ...     ordinal={"education": ["school", "BSc", "MSc"]},
    ...     relations=[Linked("age", follows="education", per_unit=2)],
    ... )
    """

    column: Hashable
    follows: Hashable
    per_unit: float = 1.0

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        return (self.follows,)

    def _apply(self, before: Values, after: Values) -> np.ndarray:
        rise = np.nan_to_num(after[self.follows] - before[self.follows]).clip(min=0)
        return after[self.column] + self.per_unit * rise


@dataclass(frozen=True)
class Derived:
    """A column that your own function computes again whenever one of its inputs changes.

    Parameters
    ----------
    column : column
        The computed column.
    inputs : list of columns
        The columns that it is computed from.
    function : callable
        Gets one float array per input, and returns the column's values. To pickle the model, define
        it in a module.

    Examples
    --------
    >>> from cfguard import Constraints, Derived
    >>> def net(income, tax):
    ...     return income - tax
    >>> constraints = Constraints(relations=[Derived("net", ["income", "tax"], net)])
    """

    column: Hashable
    inputs: Sequence[Hashable]
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        inputs = (self.inputs,) if isinstance(self.inputs, str) else tuple(self.inputs)
        object.__setattr__(self, "inputs", inputs)

    def _apply(self, before: Values, after: Values) -> np.ndarray:
        moved = np.any([np.abs(after[name] - before[name]) > 0 for name in self.inputs], axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            computed = self.function(*(after[name] for name in self.inputs))
        return np.where(moved, computed, after[self.column])


@dataclass(frozen=True)
class Ratio:
    """A column that is ``scale * numerator / denominator``, and changes when they do.

    Parameters
    ----------
    column : column
        The computed column.
    numerator, denominator : column
        The columns that it is computed from.
    scale : float
        A factor, such as 100 for a percentage.

    Examples
    --------
    >>> from cfguard import Constraints, Ratio
    >>> constraints = Constraints(relations=[Ratio("burden", "debt", "income", scale=100)])
    """

    column: Hashable
    numerator: Hashable
    denominator: Hashable
    scale: float = 1.0

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        return (self.numerator, self.denominator)

    def _apply(self, before: Values, after: Values) -> np.ndarray:
        ratio = Derived(self.column, self.inputs, lambda above, below: self.scale * above / below)
        return ratio._apply(before, after)


@dataclass(frozen=True)
class AtMost:
    """A cap on one column by another, which advice that changes either has to keep.

    Parameters
    ----------
    column : column
        The column that is capped.
    limit : column
        The column that caps it.
    times : float
        The cap is this many times `limit`.

    Examples
    --------
    A loan of at most 80% of the home's value:

    >>> from cfguard import AtMost, Constraints
    >>> constraints = Constraints(relations=[AtMost("loan", "value", times=0.8)])
    """

    column: Hashable
    limit: Hashable
    times: float = 1.0

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        return (self.limit,)

    def _holds(self, before: Values, after: Values) -> np.ndarray:
        moved = np.any(
            [np.abs(after[n] - before[n]) > 0 for n in (self.column, self.limit)], axis=0
        )
        return ~(moved & (after[self.column] > self.times * after[self.limit]))


Relation = Linked | Derived | Ratio | AtMost
