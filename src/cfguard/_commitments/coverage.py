"""The rule that says which returns a commitment covers, as the plain data that a ledger stores.

docs/ledger-format.md states the rule for auditors, and `regions.py` applies it.
"""

import math
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cfguard._constraints.relations import AtMost, Ratio

# The end of a range that isn't known. Unlike infinity, it leaves out infinite values.
LARGEST = sys.float_info.max


class Points(NamedTuple):
    """What a column's values are worth: amounts on a broken line, and other values by lookup."""

    knots: tuple[float, ...]
    heights: tuple[float, ...]
    by_level: Mapping[Any, float]  # levels and special codes; None stands for a missing value


class OneHot(NamedTuple):
    columns: tuple[Hashable, ...]
    fewest: int  # that are set: 1, or 0 where a level has no dummy


@dataclass(frozen=True)
class Tolerance:
    """How one column is judged when a person comes back.

    Numbers count in the column's units, and the levels of an `order` by their rank. The defaults
    from `better` on change nothing, and are what commitments of ledger format 1 have.
    """

    numeric: bool
    amount: float = 0.0  # the drift that always counts; an infinite one frees the column
    share: float | None = None  # of the person's own value, which limits that drift further
    unit: int = 0  # the whole number that divides all values, if there is one
    order: tuple[Any, ...] | None = None  # lowest first
    follows: bool = False  # moves as a consequence of other changes, so nobody is asked to
    direction: int = 0  # format 1 only: the way that time moves it, in which `share` sets no limit
    better: int = 0  # 1 or -1. For a category, 1 means that a level with more points is better
    firm: bool = True  # nothing makes up for drift beyond `amount`
    low: float = -math.inf  # the range of real values
    high: float = math.inf
    special: tuple[Any, ...] = ()  # codes and levels that say "no data"
    choices: tuple[Any, ...] = ()  # the levels that may stand in for an advised one
    points: Points | None = None

    @property
    def scaled(self) -> bool:
        return self.numeric or self.order is not None

    @property
    def declared(self) -> float | None:
        """The amount where the user chose it. A default shifts with each training set."""
        is_default = self.share is not None or self.follows or not (self.numeric or self.amount)
        return self.amount if self.firm and not is_default else None


@dataclass(frozen=True)
class Coverage:
    """The rule for the commitments of one fitted model.

    A file's points are `base` plus those of its values. They approximate the issuing model, which
    accepts from about 0 on. A return's setbacks may use up the share `spendable` of the advised
    point's lead and of its own gains.
    """

    tolerance: Mapping[Hashable, Tolerance]
    ratios: tuple[Ratio, ...] = ()
    caps: tuple[AtMost, ...] = ()
    one_hot: tuple[OneHot, ...] = ()
    base: float = 0.0
    spendable: float = 0.0
    exclusive: bool = True  # it ends when the person redeems another

    @property
    def shape(self) -> Hashable:
        """What rules must have in common in order to be applied in one pass."""
        kinds = tuple((n, t.numeric, t.order, t.follows) for n, t in self.tolerance.items())
        return kinds, self.ratios, self.caps, self.one_hot, self.exclusive
