"""A figure as the rows of a report's table: one for each group, with how it stands."""

from dataclasses import replace

import numpy as np

from cfguard._gate.changes import OTHERS, Changes
from cfguard._gate.checks import FigureRow, Standing
from cfguard._gate.gauges import Gauge
from cfguard._tables.groups import FEWEST_SHOWN

_MOST_ROWS = 30


def first_rows(gauge: Gauge) -> list[FigureRow]:
    """Return the rows of a figure that has nothing to be compared with."""
    largest = np.argsort(-gauge.sizes, kind="stable")[:_MOST_ROWS]
    return [_row(gauge, g, np.nan, "new") for g in sorted(largest) if _is_shown(gauge, g)]


def compared_rows(tests: Changes, suffix: str = "") -> list[FigureRow]:
    """Return the rows of the groups that stand out, and then of the largest."""
    gauge, movers, losers = tests.shift.gauge, tests.movers, tests.losers
    usual: Standing = "within tolerance" if tests.other is None else "in step with the others"
    standings: list[Standing] = [usual] * len(gauge.values)
    for group in movers[(abs(tests.harm) > tests.tolerance) & (movers != OTHERS)]:
        standings[group] = "within chance"
    for group in np.flatnonzero(tests.unjudged):
        standings[group] = "too small"
    for group in np.flatnonzero(np.isnan(tests.shift.before)):
        standings[group] = "new"
    # From the mildest to the gravest, since a group takes the gravest of its tests.
    notable = np.zeros(len(standings), dtype=bool)
    readings: list[tuple[np.ndarray, np.ndarray, Standing]] = [
        (tests.better, movers, "better"),
        (tests.tolerated, losers, "slightly worse"),
        (tests.doubtful, losers, "unclear"),
        (tests.worse, losers, "moved too far" if "move" in gauge.figure.harms else "worse"),
    ]
    graver = tests.doubtful | tests.worse
    for chosen, sides, standing in readings:
        groups = sides[chosen & (sides != OTHERS)]
        # The others as a whole have no row. Their slight loss is the echo of any graver one.
        if not len(groups) and not (standing == "slightly worse" and graver.any()):
            groups = tests.group[chosen]
            standing = standing if standing in ("better", "unclear") else "pulled ahead"
        for group in groups:
            standings[group], notable[group] = standing, True
    shown = np.lexsort((-gauge.sizes, ~notable))[:_MOST_ROWS]
    return [
        _row(gauge, group, tests.shift.before[group], standings[group], suffix)
        for group in sorted(shown)
        if _is_shown(gauge, group)
    ]


def _row(
    gauge: Gauge, group: int, before: float, standing: Standing, suffix: str = ""
) -> FigureRow:
    label = "" if gauge.whom.labels is None else gauge.whom.labels[group]
    label = label[1:-1] if label.startswith(("'", '"')) else label  # a table needs no quotes
    figure = replace(gauge.figure, title=gauge.figure.title + suffix)
    size = int(gauge.sizes[group])
    return figure.row(before, gauge.values[group], standing, group=label, rows=size)


def _is_shown(gauge: Gauge, group: int) -> bool:
    """The rate of a few people would tell their decisions and outcomes."""
    return bool(np.isfinite(gauge.values[group]) and gauge.sizes[group] >= FEWEST_SHOWN)
