"""Rules that tie one column to others, for `Constraints(relations=...)`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Values = Mapping[Hashable, np.ndarray]


@dataclass(frozen=True)
class Linked:
    """`column` moves by `per_unit` for each unit, or ordinal level, that `follows` rises.

    ``Linked("age", follows="education", per_unit=2)`` says that a level of education takes two
    years. The linked column changes in no other way, even if it is listed as immutable.
    """

    column: Hashable
    follows: Hashable
    per_unit: float = 1.0

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        return (self.follows,)

    def apply(self, before: Values, after: Values) -> np.ndarray:
        rise = np.nan_to_num(after[self.follows] - before[self.follows]).clip(min=0)
        return after[self.column] + self.per_unit * rise


@dataclass(frozen=True)
class Derived:
    """`column` is ``function(*inputs)``, computed again whenever one of its inputs changes.

    The function gets one float array per input. To pickle the model, define it in a module.
    """

    column: Hashable
    inputs: Sequence[Hashable]
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        inputs = (self.inputs,) if isinstance(self.inputs, str) else tuple(self.inputs)
        object.__setattr__(self, "inputs", inputs)

    def apply(self, before: Values, after: Values) -> np.ndarray:
        moved = np.any([np.abs(after[name] - before[name]) > 0 for name in self.inputs], axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            computed = self.function(*(after[name] for name in self.inputs))
        return np.where(moved, computed, after[self.column])


@dataclass(frozen=True)
class Ratio:
    """`column` is ``scale * numerator / denominator``. Use ``scale=100`` for a percentage."""

    column: Hashable
    numerator: Hashable
    denominator: Hashable
    scale: float = 1.0

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        return (self.numerator, self.denominator)

    def apply(self, before: Values, after: Values) -> np.ndarray:
        ratio = Derived(self.column, self.inputs, lambda above, below: self.scale * above / below)
        return ratio.apply(before, after)


@dataclass(frozen=True)
class AtMost:
    """Advice that changes either column leaves `column` at most `times` the column `limit`."""

    column: Hashable
    limit: Hashable
    times: float = 1.0

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        return (self.limit,)

    def holds(self, before: Values, after: Values) -> np.ndarray:
        moved = np.any(
            [np.abs(after[n] - before[n]) > 0 for n in (self.column, self.limit)], axis=0
        )
        return ~(moved & (after[self.column] > self.times * after[self.limit]))


Relation = Linked | Derived | Ratio | AtMost
