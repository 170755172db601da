"""Tested changes in words."""

from collections.abc import Sequence

import numpy as np

from cfguard._gate.changes import OTHERS, Changes
from cfguard._gate.evidence import Comparison
from cfguard._gate.figure_rows import compared_rows
from cfguard._gate.gauges import Gauge
from cfguard._wording import count, first_few, listing

_MOST_SAID = 3
_DRIFT = "Slow drift over several updates of the baseline: "
_UNPROVEN = "Beyond the tolerance since the anchor, but chance might explain it: "
_MOVED = "Moved with the holdout: "


def findings(recent: Sequence[Changes], drifts: Sequence[Changes]) -> Comparison:
    """Describe the changes since the last release, and the harm that only the anchor shows."""
    latest = {tests.shift.gauge: tests for tests in recent}
    drift_lines, unproven, drift_rows = [], [], []
    for tests in drifts:
        worse, unclear = tests.worse, tests.beyond & ~tests.worse
        if last := latest.get(tests.shift.gauge):
            worse = worse & ~np.isin(tests.movers, last.movers[last.worse])
            unclear &= ~np.isin(tests.movers, last.movers[last.beyond])
        drift_lines += [_DRIFT + line for line in _lines(tests, worse)]
        unproven += [_UNPROVEN + line for line in _lines(tests, unclear)[:1]]
        drift_rows += compared_rows(tests, ", since the anchor") if (worse | unclear).any() else []
    # Praise needs more than the lack of proof that something else got worse.
    slipped = any(tests.slipped.any() for tests in (*recent, *drifts))
    praised = () if slipped else recent
    return Comparison(
        regressions=[line for tests in recent for line in _lines(tests, tests.worse)] + drift_lines,
        doubts=[line for tests in recent for line in _doubts(tests)],
        improvements=[line for tests in praised for line in _lines(tests, tests.better)[:1]],
        tolerated=[line for tests in recent for line in _lines(tests, tests.tolerated)[:1]],
        notes=first_few(unproven) + _too_small(recent),
        slipped=slipped,
        rows=[row for tests in recent for row in compared_rows(tests)] + drift_rows,
    )


def across_holdouts(steps: Sequence[Changes]) -> Comparison:
    """Set the figures beside those on the earlier holdout, and name those that moved far."""
    far = (_lines(tests, abs(tests.harm) > tests.tolerance)[:1] for tests in steps)
    return Comparison(
        notes=[_MOVED + line for lines in far for line in lines],
        rows=[row for tests in steps for row in compared_rows(tests)],
    )


def _lines(tests: Changes, chosen: np.ndarray) -> list[str]:
    """Describe the chosen tests, those that stand out most first."""
    found = np.flatnonzero(chosen)
    if not len(found):
        return []
    if len(moved := found[tests.movers[found] != OTHERS]):
        found = moved
    clarity = tests.size[found] / np.maximum(tests.margin[found], 1e-12)
    found = found[np.argsort(-clarity, kind="stable")]
    # One line for each group that moved, however many it was compared with.
    found = found[np.sort(np.unique(tests.movers[found], return_index=True)[1])]
    lines = [_line(tests, i) for i in found[:_MOST_SAID]]
    if len(found) > _MOST_SAID:
        lines[-1] += f" The like holds for {count(len(found) - _MOST_SAID, 'more group')}."
    if tests.other is not None and tests.other[found[0]] == OTHERS:
        lines[0] += f" {_pair(tests, tests.group[found[0]])}"
    return lines


def _line(tests: Changes, i: int) -> str:
    gauge, group = tests.shift.gauge, tests.group[i]
    figure, before, after = gauge.figure, tests.shift.before[group], gauge.values[group]
    moves = f"from {figure.show(before)} to {figure.show(after)}{_whose(gauge, group)}"
    if tests.other is None or tests.other_values is None:
        result = figure.show_change(after - before)
    else:
        other, (other_before, other_after) = tests.other[i], tests.other_values[i]
        moves += f", and from {figure.show(other_before)} to {figure.show(other_after)}"
        moves += " for the others" if other == OTHERS else _whose(gauge, other)
        wider = abs(after - other_after) - abs(before - other_before)
        if "gap" in figure.harms and np.isclose(wider, tests.harm[i]):
            result = f"the gap {'grew' if wider > 0 else 'shrank'} by "
            result += figure.show_change(abs(wider), "")
        else:
            result = f"{_label(gauge, tests.losers[i])} fell behind by "
            result += figure.show_change(tests.size[i], "")
    allowed, margin = (figure.show_change(x[i], "") for x in (tests.tolerance, tests.margin))
    return f"{figure.title} went {moves}: {result} (tolerance {allowed}; chance explains {margin})."


def _pair(tests: Changes, group: int) -> str:
    """Name the group that this one most clearly moved against."""
    shift, gauge = tests.shift, tests.shift.gauge
    change, rest = gauge.values - shift.before, shift.measured[shift.measured != group]
    error = np.sqrt(shift.chance.variance[rest] + shift.chance.variance[group])
    partner = rest[np.argmax(abs(change[rest] - change[group]) / np.maximum(error, 1e-12))]
    pair = (f"{_label(gauge, g)} ({gauge.figure.show_change(change[g])})" for g in (group, partner))
    return f"The pair that moved most is {' and '.join(pair)}."


def _doubts(tests: Changes) -> list[str]:
    figure = tests.shift.gauge.figure
    is_blind = len(tests.group) and tests.too_small.all()
    if is_blind and (tests.shift.gauge.whom.labels is None or "gap" in figure.harms):
        least = figure.show_change(tests.detectable.min(), "")
        where = " between groups" if figure.is_between_groups else ""
        blind = f"The holdout is too small to judge the {figure.phrase}{where}"
        moved = _lines(tests, tests.harm > tests.tolerance)[:1]
        return [*moved, f"{blind}: only a change over {least} would fail."]
    return _lines(tests, tests.doubtful)


def _too_small(recent: Sequence[Changes]) -> list[str]:
    """List the groups that are too small, with those that lack the same figures on one line."""
    lacking: dict[str, list[str]] = {}
    for tests in recent:
        gauge = tests.shift.gauge
        if gauge.whom.labels is not None or not len(tests.group):
            for group in np.flatnonzero(tests.unjudged):
                lacking.setdefault(_label(gauge, group), []).append(gauge.figure.phrase)
    alike: dict[str, list[str]] = {}
    for label, titles in lacking.items():
        alike.setdefault(", ".join(dict.fromkeys(titles)), []).append(label)
    lines = [f"Too small to judge: {listing(who)} ({what})." for what, who in alike.items()]
    return first_few(lines)


def _label(gauge: Gauge, group: int | np.integer) -> str:
    return "the others" if group == OTHERS else gauge.whom.label(group)


def _whose(gauge: Gauge, group: int) -> str:
    if gauge.whom.labels is None:
        return ""
    return f" for {_label(gauge, group)} (n={gauge.sizes[group]:,.0f})"
