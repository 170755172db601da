"""The levers of advice: the user's constraints, with every default filled in from the data."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, cast

import numpy as np
import pandas as pd

from cfguard._constraints.kinds import Kinds
from cfguard._constraints.learned import Learned
from cfguard._constraints.levers import Amount, Choice, Lever, in_steps, whole_steps_within
from cfguard._constraints.move_limits import MoveLimit
from cfguard._constraints.spread import RARE_SHARE, Spread, is_no_answer, is_vague, round_step
from cfguard._tables.columns import Columns
from cfguard._tables.schema import MAX_LEVELS, Column
from cfguard._wording import shorten, stem_of

MAX_LEVERS = 2000
# An infinite bound is searched to this many scales.
REACH = 100
# A default step is fine enough for this many to fit into what `max_move` allows in a usual term.
STEPS_PER_REACH, USUAL_TERM_DAYS = 5, 365
_WAYS = {"higher": 1, "lower": -1, "either": 0}


@dataclass(frozen=True)
class Rules(Kinds):
    """What may change in which column, how far and at what cost."""

    learned: Learned
    term_days: float = math.inf  # how long a person has to make the changes
    withheld: frozenset[Hashable] = frozenset()  # columns that are left out of the levers
    keeps_to_usual: bool = True  # whether extreme values and rare levels are left out

    @classmethod
    def of(cls, kinds: Kinds, learned: Learned, term_days: float = math.inf) -> "Rules":
        return cls(kinds.schema, kinds.constraints, learned, term_days)

    def unrestricted(self) -> "Rules":
        """Keep only what the user said: any direction, value or level that fit saw will do."""
        given, names = self.constraints, self.schema.columns
        ordered = {name for name in names if self.is_amount(name) or name in self.orders}
        ways = {name: (name in ordered and given._better_of(name)) or "either" for name in names}
        codes = {name: given._special_of(name) or () for name in names if self.is_amount(name)}
        constraints = replace(given, better=ways, special=codes)
        return replace(self, constraints=constraints, keeps_to_usual=False)

    @cached_property
    def levers(self) -> tuple[Lever, ...]:
        usable = (each for each in self._levers() if not isinstance(each, Choice) or each.levels)
        levers = tuple(islice(usable, MAX_LEVERS + 1))
        if len(levers) > MAX_LEVERS:
            raise ValueError(
                f"Advice could change more than {MAX_LEVERS:,} columns, which is the limit. List "
                "the ones that people can't change as immutable."
            )
        return levers

    def better(self, name: Hashable) -> int | None:
        """Return 1 or -1 for the better way, 0 for either, and None where the data doesn't say.

        For a category, 1 means that some levels are better than others.
        """
        group = self.groups.get(name, (name,))
        given = next(filter(None, map(self.constraints._better_of, group)), None)
        if given == "either" or (given and (self.is_amount(name) or name in self.orders)):
            return _WAYS[given]
        if name in self.groups:
            return 1 if any(each in self.learned.directions for each in group) else None
        return self.learned.directions.get(name)

    def in_reserve(self, lever: Lever) -> bool:
        """Whether other columns may account for its trend, so that it is the last to be asked."""
        directed = [name for name in lever.columns if name in self.learned.directions]
        is_given = any(map(self.constraints._better_of, lever.columns))
        return not is_given and set(directed) <= set(self.learned.reserve)

    def spread(self, name: Hashable) -> Spread:
        return self.learned.spreads[name]

    def scale(self, name: Hashable) -> float:
        """Return the size of change that costs 1, for an amount or an order."""
        return len(self.orders[name]) - 1 if name in self.orders else self.spread(name).scale

    def special(self, name: Hashable) -> Sequence[float]:
        given = self.declared_codes(name)
        return self.spread(name).special if given is None else given

    def bounds(self, name: Hashable) -> tuple[float, float]:
        spread = self.spread(name)
        is_free = self._may_be_unusual(name) or name in self.computed
        usual = (spread.least, spread.most) if is_free else (spread.low, spread.high)
        low, high = cast(Any, self.constraints.bounds.get(name, (None, None)))
        return usual[0] if low is None else low, usual[1] if high is None else high

    def stopped_by_the_data(self, lever: Amount, rows: Columns) -> np.ndarray:
        """Return who could move an amount beyond the values seen at fit, by the user's limits."""
        name, way = lever.columns[0], lever.direction
        own, spread = lever.locate(rows) * lever.step, self.spread(name)
        reach = self.reach(name, own) if name in self.constraints.max_move else np.inf
        low, high = self.constraints.bounds.get(name, (None, None))
        rises = high is None and way >= 0
        falls = low is None and way <= 0 and spread.least != 0  # zero is a floor of its own
        above, below = own + reach > spread.most, own - reach < spread.least
        return np.asarray((rises & above) | (falls & below))

    def _may_be_unusual(self, name: Hashable) -> bool:
        return not self.keeps_to_usual or self.better(name) == 0

    def step(self, name: Hashable) -> float:
        spread = self.spread(name)
        step = spread.step
        if name in self.constraints.max_move:
            (usual,) = self._limit(name).reach(np.array([spread.scale]), USUAL_TERM_DAYS)
            if usual < STEPS_PER_REACH * step:
                step = round_step(usual / STEPS_PER_REACH, spread.unit)
        return float(self.constraints.steps.get(name, step))

    def skips_values(self, name: Hashable) -> bool:
        """Whether the constraints allow values between a column's steps, which advice omits."""
        if not self.is_amount(name) or name in self.constraints.steps:
            return False
        return not self.schema.columns[name].whole or self.step(name) > 1

    def levels(self, name: Hashable) -> list[Any]:
        """Return the levels that advice may ask for, in their order if they have one."""
        seen = self.schema.columns[name].levels or ()
        usual = seen if self._may_be_unusual(name) else self.learned.common.get(name, seen)
        allowed = set(seen) & set(self.constraints.bounds.get(name, usual))
        return [level for level in self.orders.get(name, seen) if level in allowed]

    def missing_levels(self, name: Hashable) -> list[Any]:
        """Return the levels, such as "unknown", that stand for a missing value and so must stay."""
        seen, advisable = self.schema.columns[name].levels or (), self.levels(name)
        return [level for level in seen if is_no_answer(level) and level not in advisable]

    def reach(self, name: Hashable, numbers: np.ndarray) -> np.ndarray:
        """Return how far each person can move a column that `max_move` names."""
        return self._limit(name).reach(numbers, self.term_days)

    def _limit(self, name: Hashable) -> MoveLimit:
        return MoveLimit.read(self.constraints.max_move[name], "max_move")

    def positions_within(
        self, lever: Lever, least: np.ndarray, most: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a lever's first and last position among these values, or ranks of an order."""
        if isinstance(lever, Amount):
            return whole_steps_within(least, most, lever.step, lever.codes)
        name = lever.columns[0]
        ranks = [self.orders[name].index(level) for level in self.levels(name)]
        return np.searchsorted(ranks, least), np.searchsorted(ranks, most, side="right") - 1

    def _levers(self) -> Iterator[Lever]:
        for name, column in self.schema.columns.items():
            better, possible = self.better(name), self.direction(name)
            if (
                self.is_frozen(name)
                or name in self.withheld
                or column.levels == ()
                or better is None
                or better * possible < 0
            ):
                continue
            if name in self.groups:
                if name == self.groups[name][0]:
                    yield self._category(self.groups[name], self._dummy_levels(self.groups[name]))
            elif self.is_amount(name):
                if not math.isnan(self.spread(name).least):
                    yield self._amount(column, better or possible)
            elif column.levels is None:
                raise ValueError(
                    f"Column {name!r} has more than {MAX_LEVELS:,} different values, too many to "
                    "advise on. If it is an ID or free text, list it as immutable."
                )
            elif name in self.orders:
                yield self._ordinal(name, better or possible)
            else:
                yield self._category((name,), [(level,) for level in column.levels])

    def _amount(self, column: Column, direction: int) -> Amount:
        name, spread = column.name, self.spread(column.name)
        (low, high), step = self.bounds(name), self.step(name)
        low = spread.least - REACH * spread.scale if math.isinf(low) else low
        high = spread.most + REACH * spread.scale if math.isinf(high) else high
        if pd.api.types.is_integer_dtype(column.dtype):
            limits = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
            low, high = max(low, limits.min), min(high, limits.max)
        codes = tuple(in_steps(self.special(name), step).tolist())
        first, last = map(float, whole_steps_within(low, high, step, codes))
        return Amount(
            columns=(name,),
            step=step,
            codes=codes,
            low=first,
            high=last,
            unit_cost=self.weight(name) * step / spread.scale,
            direction=direction,
        )

    def _ordinal(self, name: Hashable, direction: int) -> Choice:
        ranked, allowed = ([(v,) for v in each] for each in (self.orders[name], self.levels(name)))
        return Choice.among(
            (name,),
            ranked,
            allowed,
            [(level,) for level in self.missing_levels(name)],
            ordered=True,
            unit_cost=self.weight(name) / self.scale(name),
            direction=direction,
        )

    def _category(self, columns: tuple[Hashable, ...], seen: list[tuple[Any, ...]]) -> Choice:
        """Rank the levels by their trend, so that "up" means "to a better one"."""
        name, direction = columns[0], self.better(columns[0]) or 0
        if direction:
            values = np.array(seen, dtype=object).T
            effects = sum(map(self.learned.trend.effect, columns, values), np.zeros(len(seen)))
            seen = [seen[k] for k in effects.argsort(kind="stable")]
        if len(columns) == 1:
            wanted = set(self.levels(name))
            allowed = [level for level in seen if level[0] in wanted]
            missing = [(level,) for level in self.missing_levels(name)]
        elif direction:
            shares = [self.schema.columns[each].mean for each in columns]
            words = {level: _level_name(columns, level) for level in seen}
            common = (v for v in seen if (np.dot(v, shares) or 1 - sum(shares)) >= RARE_SHARE)
            allowed = [level for level in common if not is_vague(words[level])]
            missing = [level for level in seen if is_no_answer(words[level])]
        else:
            allowed, missing = seen, []
        options = {"ordered": False, "unit_cost": self.weight(name), "direction": direction}
        return Choice.among(columns, seen, allowed, missing, **options)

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


def _level_name(group: tuple[Hashable, ...], dummies: tuple[Any, ...]) -> str | None:
    """Return the level that a dummy's name ends in, as "unknown" of "job_unknown"."""
    if not any(dummies):
        return None
    return str(group[dummies.index(1)]).removeprefix(stem_of(group))
