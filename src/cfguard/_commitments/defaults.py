"""The regions that follow from a model's constraints, and from what its fit has learned."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.column_regions import ColumnRegions, Interval
from cfguard._commitments.coverage import LARGEST, Coverage, OneHot, Points, Tolerance
from cfguard._commitments.regions import Regions
from cfguard._constraints.relations import AtMost, Derived, Linked, Ratio
from cfguard._constraints.rules import Rules
from cfguard._constraints.spread import is_no_answer, is_usual_code

# The drift that always counts: this share of a column's scale, and at most that of the own value.
DRIFT_SHARE, OWN_SHARE = 0.05, 0.25
# How much of the advised point's lead over the cut-off, and of any gains, setbacks may use up. The
# rest allows for the error of the points, which only approximate the model.
SPENDABLE = 2 / 3
_MOST_INPUTS = 8  # of a Derived column, whose function is tried at each corner of their intervals


def regions_of(
    rules: Rules, before: pd.DataFrame, after: pd.DataFrame, row_bounds: Mapping[Hashable, Interval]
) -> Regions:
    """Return the regions of this advice. `row_bounds` narrow the bounds of the constraints."""
    return within_bounds(Regions.under(coverage_of(rules), before, after), rules, row_bounds)


def within_bounds(
    regions: Regions, rules: Rules, row_bounds: Mapping[Hashable, Interval]
) -> Regions:
    """Give commitments a range of their own, where bounds or a relation call for one."""
    ranges = dict(regions.own_ranges)
    for name, column in regions.columns.items():
        if column.kind.scaled and column.asked.any():
            ranges[name] = _asked_range(
                column, rules.constraints.bounds.get(name), row_bounds.get(name)
            )
    for relation in rules.constraints.relations:
        if isinstance(relation, Derived) and len(relation.inputs) <= _MOST_INPUTS:
            ranges[relation.column] = _derived_span(replace(regions, own_ranges=ranges), relation)
        elif isinstance(relation, Linked):
            ranges[relation.column] = _linked_span(replace(regions, own_ranges=ranges), relation)
    return replace(regions, own_ranges=ranges)


def coverage_of(rules: Rules) -> Coverage:
    relations, table = rules.constraints.relations, rules.learned.points
    return Coverage(
        {name: _tolerance(rules, name) for name in rules.schema.columns},
        ratios=tuple(r for r in relations if isinstance(r, Ratio)),
        caps=tuple(r for r in relations if isinstance(r, AtMost)),
        one_hot=tuple(
            OneHot(tuple(g), int(not rules.has_dropped_level(tuple(g))))
            for g in rules.constraints.one_hot
        ),
        base=table.intercept if table else 0.0,
        spendable=SPENDABLE if table else 0.0,
    )


def _tolerance(rules: Rules, name: Hashable) -> Tolerance:
    given, column = rules.constraints.tolerance.get(name), rules.schema.columns[name]
    tolerance = Tolerance(
        numeric=rules.is_amount(name),
        amount=float(given or 0),
        order=rules.orders.get(name),
        follows=name in rules.computed,
        better=0 if name in rules.groups else rules.better(name) or 0,
        firm=given is not None,
        low=-LARGEST,
        high=LARGEST,
        points=_points(rules, name),
    )
    if tolerance.numeric:
        tolerance = replace(tolerance, unit=rules.spread(name).unit)
    if given == math.inf:
        return tolerance
    if not tolerance.numeric:
        levels = tolerance.order or column.levels or ()
        advisable = rules.levels(name) if tolerance.better and not tolerance.scaled else ()
        known = tolerance.points.by_level if tolerance.points else {}
        return replace(
            tolerance,
            better=tolerance.better * (tolerance.scaled or given is None),
            special=tuple(v for v in levels if is_no_answer(v) and v not in rules.levels(name)),
            choices=tuple(level for level in advisable if level in known),
        )
    if not math.isnan(rules.spread(name).least):  # or else fit saw no value at all
        low, high = rules.spread(name).real_range
        # A debt can be paid off, even if nobody at fit had none.
        may_move = tolerance.follows or not rules.is_frozen(name)
        may_end = may_move and tolerance.better <= 0 < low <= rules.scale(name)
        tolerance = replace(tolerance, low=0.0 if may_end else low, high=high)
    if given is None:
        share = None if tolerance.follows else OWN_SHARE
        tolerance = replace(tolerance, amount=_default_drift(rules, name), share=share)
    return replace(tolerance, special=_codes(rules, name))


def _codes(rules: Rules, name: Hashable) -> tuple[float, ...]:
    """Return the codes that a rule may hold, which is never erased.

    One that was found only by lying far out may be a person's value, and is out of range anyway.
    """
    is_declared = rules.declared_codes(name) is not None
    return tuple(float(v) for v in rules.special(name) if is_declared or is_usual_code(v))


def _default_drift(rules: Rules, name: Hashable) -> float:
    """Return the drift that always counts, by default."""
    spread, values = rules.spread(name), rules.schema.columns[name].levels
    if values is not None and len(values) * DRIFT_SHARE <= 1 and name not in rules.computed:
        return 0.0  # the next of so few values is no small step, and those between may not exist
    drift = float(f"{DRIFT_SHARE * spread.scale:.2g}")
    return float(drift // spread.unit * spread.unit) if spread.unit else drift


def _points(rules: Rules, name: Hashable) -> Points | None:
    table = rules.learned.points
    if table is None or (term := table.terms.get(name)) is None:
        return None
    if bool(len(term.knots)) != rules.is_amount(name):  # the constraints have changed since fit
        return None
    by_level = dict(zip(term.levels, term.effects.tolist(), strict=True))
    if rules.is_amount(name):
        by_level = {v: by_level[v] for v in (*_codes(rules, name), None) if v in by_level}
    return Points(tuple(term.knots.tolist()), tuple(term.heights.tolist()), by_level)


def _asked_range(column: ColumnRegions, bounds: Any, row_bounds: Interval | None) -> Interval:
    """Limit how far an asked value may be passed. NaN where the rule's own range says the same."""
    usual_low, usual_high = column.stated_range
    # Advice at the very end of the range leaves some room all the same.
    room = np.nan_to_num(column.drift, posinf=0.0)
    low = np.where(column.new < usual_low, column.new - room, usual_low)
    high = np.maximum(usual_high, column.new + room)
    if bounds is not None:
        ranks = [rank for rank, level in enumerate(column.kind.order or ()) if level in bounds]
        least, most = np.array((min(ranks), max(ranks)) if ranks else bounds, dtype=float)
        low, high = np.fmax(low, least), np.fmin(high, most)
    if row_bounds is not None:
        low, high = np.fmax(low, row_bounds[0]), np.fmin(high, row_bounds[1])
    low = np.where(column.asked & (column.new < column.old), low, usual_low)
    high = np.where(column.asked & ~(column.new < column.old), high, usual_high)
    return (
        np.where(low == column.each("low"), np.nan, low),
        np.where(high == column.each("high"), np.nan, high),
    )


def _derived_span(regions: Regions, relation: Derived) -> Interval:
    """Return what the function gives over its inputs' intervals, since a ledger can't hold it."""
    low = high = regions.columns[relation.column].new
    for corner in product(*map(regions.interval, relation.inputs)):
        with np.errstate(all="ignore"):
            value = np.asarray(relation.function(*corner), dtype=float)
        value = np.where(np.isfinite(value), value, np.nan)
        low, high = np.fmin(low, value), np.fmax(high, value)
    return low, high


def _linked_span(regions: Regions, relation: Linked) -> Interval:
    """Return how far a column may follow, if the one that it follows passes its advised value."""
    leader, column = regions.columns[relation.follows], regions.columns[relation.column]
    most = regions.interval(relation.follows)[1]
    most = np.minimum(most, len(leader.kind.order) - 1) if leader.kind.order else most
    with np.errstate(over="ignore", invalid="ignore"):
        further = np.where(leader.asked, relation.per_unit * (most - leader.new), 0)
    least, most = column.span  # which holds the other links of this column so far
    return least + further.clip(max=0), most + further.clip(min=0)
