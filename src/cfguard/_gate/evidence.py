"""What a check measures, before the baseline, the options and the waivers make a verdict of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from cfguard._gate.baseline import Decisions, Entry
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
    summary: str = ""
    figures: dict[str, float] = field(default_factory=dict)
    anchor: Decisions | None = None  # what the next baseline keeps as its anchor


@dataclass(frozen=True)
class Evidence:
    """What one check measured on the new release alone."""

    summary: str
    figures: dict[str, float]
    broken: list[str]  # the absolute limits that it breaks
    notes: list[str] = field(default_factory=list)
    subject: str = ""  # tells two checks of one kind apart
    empty: bool = False
    limited: bool = True  # whether any absolute limit was set
    # For checks that use the baseline:
    entry: Entry | None = None
    compare: Callable[[Entry], Comparison] | None = None


def with_anchor(
    last: Entry, new: Decisions, judge: Callable[[Decisions], Comparison]
) -> Comparison:
    """Compare with the last release and with the anchor, and choose the next anchor.

    The anchor moves only when a regression is accepted or a release is clearly better. So steps
    that are each too small to see still fail once they add up.
    """
    recent = judge(last["decisions"])
    anchor = last.get("anchor", last["decisions"])
    overall = judge(anchor) if "anchor" in last else recent
    regressions = recent.regressions or [
        f"Slow drift over several updates of the baseline: {line}" for line in overall.regressions
    ]
    moves = regressions or (overall.improvements and not overall.doubts) or anchor == new
    return replace(recent, regressions=regressions, anchor=None if moves else anchor)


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
    if value != value:
        return f"{what} is undefined (NaN), so it can't meet {name}={limit}."
    digits = next(d for d in range(3, 15) if abs(value - limit) > 0.99 * 10**-d or d == 14)
    return f"{what} is {value:.{digits}f}, {side} {name}={limit}."
