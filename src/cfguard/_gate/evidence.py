"""What a check measures, before the baseline, the options and the waivers make a verdict of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from cfguard._gate.baseline import Entry
from cfguard._gate.checks import FigureRow
from cfguard._gate.figures import Figure
from cfguard._validation import as_share

# 0.3 - 0.2 must meet a limit of 0.1.
_ROUNDING = 1e-12
_OPTIONAL = {"max_gap", "min_accuracy", "min_group_rate", "min_region_rate"}
MOST_LISTED = 10


@dataclass(frozen=True)
class Comparison:
    """How a release differs from an earlier one, in sentences."""

    regressions: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    improvements: list[str] = field(default_factory=list)
    tolerated: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Faults that neither an update accepts nor a waiver excuses.
    breaches: list[str] = field(default_factory=list)
    additions: list[str] = field(default_factory=list)  # what the baseline lacks
    slipped: bool = False  # whether any figure got worse by half its tolerance, proven or not
    summary: str = ""
    figures: dict[str, float] = field(default_factory=dict)
    rows: list[FigureRow] = field(default_factory=list)
    anchor: dict[str, Any] = field(default_factory=dict)  # its fields in the next entry


class Remembered(ABC):
    """What a check keeps in the baseline, and how it compares with what was kept."""

    @abstractmethod
    def entry(self, metrics: dict[str, float]) -> Entry:
        """Return the entry for this release, as if it were the first."""

    @abstractmethod
    def compare(self, last: Entry, error_rate: float) -> Comparison:
        """Compare with the last release, so that chance fails it at most at the `error_rate`."""

    def start(self) -> Comparison:
        """Describe a release that has nothing to be compared with."""
        return Comparison()

    def carry(self, last: Entry, error_rate: float, *, same_model: bool) -> Comparison:
        """Take over what still holds of an entry on another holdout."""
        return self.start()


@dataclass(frozen=True)
class Evidence:
    """What one check measured on the new release alone."""

    title: str
    summary: str
    figures: dict[str, float]
    broken: list[str]  # the absolute limits that it breaks
    remembered: Remembered
    notes: list[str] = field(default_factory=list)
    subject: str = ""  # tells two checks of one kind apart
    empty: bool = False
    limited: bool = True  # whether any absolute limit was set
    # The figures that a report shows beside the baseline's, although no test judges them.
    shown: Sequence[Figure] = ()
    of_few: Collection[str] = ()  # the figures about too few people for the baseline to keep
    # Format 1 kept nothing of this check. This stands in for a comparison with such a baseline.
    without_entry: Comparison | None = None


def require_shares(**limits: Any) -> None:
    """Raise unless each limit lies from 0 to 1. A limit of 5, or None, would pass anything."""
    for name, limit in limits.items():
        if limit is not None or name not in _OPTIONAL:
            as_share(limit, name)


def below(what: str, value: float, name: str, limit: float | None) -> list[str]:
    """Return a sentence if `value` is under its floor or undefined, and else nothing."""
    if limit is None or value >= limit - _ROUNDING:
        return []
    return [_breach(what, value, "below", name, limit)]


def above(what: str, value: float, name: str, limit: float | None) -> list[str]:
    """Return a sentence if `value` is over its ceiling or undefined, and else nothing."""
    if limit is None or value <= limit + _ROUNDING:
        return []
    return [_breach(what, value, "above", name, limit)]


def _breach(what: str, value: float, side: str, name: str, limit: float) -> str:
    if math.isnan(value):
        return f"{what} is undefined (NaN), so it can't meet {name}={limit}."
    # Enough digits to tell the value from its limit.
    digits = next(d for d in range(3, 15) if abs(value - limit) > 0.99 * 10**-d or d == 14)
    return f"{what} is {value:.{digits}f}, {side} {name}={limit}."
