"""The recourse check: refused people get advice, at a like cost in every group."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from cfguard._gate.baseline import FEWEST_KEPT
from cfguard._gate.evidence import Comparison, Evidence, above, below, require_shares
from cfguard._gate.figures import TOLERANCES, Figure, read_tolerances
from cfguard._gate.gauges import FoldGauge, Gauge, Whom
from cfguard._gate.holdout import Holdout
from cfguard._gate.watch import Watch
from cfguard._models.model import Model
from cfguard._stats.advice_cost import capped, mean_costs
from cfguard._stats.folds import FoldedRows, folded_mean
from cfguard._stats.rates import divide
from cfguard._tables.frames import as_frame
from cfguard._tables.groups import read_groups
from cfguard._tables.weights import read_weights
from cfguard._types import Classifier, PerRow, SensitiveFeatures, Table
from cfguard._values import is_number
from cfguard._wording import count, first_few

_WITH_ADVICE = "The share of refused rows with advice"


def measure_recourse(
    model: Classifier,
    X: Table,
    *,
    sensitive_features: SensitiveFeatures,
    sample_weight: PerRow | None,
    min_availability: float,
    max_cost_gap: float | None,
    tolerances: Mapping[str, float] | None,
    show_values: bool,
) -> Evidence:
    require_shares(min_availability=min_availability)
    allowed = read_tolerances(tolerances, TOLERANCES["recourse"])
    if max_cost_gap is not None and not (is_number(max_cost_gap) and max_cost_gap >= 0):
        raise ValueError(f"max_cost_gap must be a cost of 0 or more, not {max_cost_gap!r}.")
    if max_cost_gap is not None and sensitive_features is None:
        raise ValueError("max_cost_gap needs groups. Pass sensitive_features.")
    if not len(frame := as_frame(X)):
        raise ValueError("X has no rows, so there is nothing to check.")
    groups = None if sensitive_features is None else read_groups(sensitive_features, X)
    weights = read_weights(sample_weight, frame.index)
    advice = Model.of(model, X).explain(X)
    refused = (advice.status != "already_favorable").to_numpy() & (weights > 0)
    cost, found = capped(advice.cost), advice.found & refused

    holdout = Holdout.of(frame, None, weights, groups)
    everyone = FoldedRows(np.zeros_like(holdout.folds), holdout.folds, weights)
    gauges = list(_gauges(everyone, Whom(["all"]), cost, refused, allowed))
    if groups is not None:
        whom = Whom.of(groups, show_values)
        by_group = FoldedRows(groups.codes, holdout.folds, weights)
        gauges += _gauges(by_group, whom, cost, refused, allowed)
    watch = Watch(holdout, gauges)
    evidence = partial(
        Evidence,
        "Advice" if groups is None else f"Advice by {groups.name}",
        remembered=watch,
        subject="" if groups is None else groups.name,
        shown=[Figure("cost_gap", "Largest gap in the cost of advice", unit="cost")],
        without_entry=Comparison(
            rows=watch.start().rows, additions=["the availability and cost of advice"]
        ),
    )
    if not refused.any():
        summary = f"none of {count(len(refused), 'row')} is refused, so nobody needs advice"
        return evidence(summary, {"refused": 0}, [], empty=True)

    figures = {
        "refused": int(refused.sum()),
        "availability": folded_mean(everyone, found, refused)[0, 0],
        "mean_cost": folded_mean(everyone, cost.to_numpy(), found)[0, 0],
    }
    sizes = {"availability": refused.sum(), "mean_cost": found.sum()}
    summary = f"advice for {found.sum():,} of {count(refused.sum(), 'refused row')}"
    broken = below(_WITH_ADVICE, figures["availability"], "min_availability", min_availability)
    if groups is not None:
        broken += _short_of_advice(by_group, whom, found, refused, min_availability)
        costs = mean_costs(cost, groups.codes, refused * weights)
        # NaN where nobody has advice, or there is no second group.
        figures["cost_gap"] = width = np.ptp(costs.to_numpy()) if len(costs) > 1 else np.nan
        sizes["cost_gap"] = by_group.count(refused)[costs.index[[0, -1]]].min()
        low, high = (f"{costs.iloc[i]:.3f} for {whom.label(costs.index[i])}" for i in (0, -1))
        what = f"The gap in the mean cost of advice ({low}, {high})"
        broken += above(what, width, "max_cost_gap", max_cost_gap)
        summary += f", cost gap {width:.3f}"
    notes = ["Next: model.explain(X).reason says why a row has no advice."]
    lacking = broken and (found != refused).any()
    of_few = [name for name, size in sizes.items() if size < FEWEST_KEPT]
    return evidence(summary, figures, broken, notes=notes if lacking else [], of_few=of_few)


def _gauges(
    rows: FoldedRows, whom: Whom, cost: pd.Series, refused: np.ndarray, allowed: Mapping[str, float]
) -> Iterator[Gauge]:
    found, suffix = cost.notna().to_numpy() & refused, "_by_group" if whom.labels else ""
    title = "Share of the refused with advice"
    figure = Figure(f"availability{suffix}", title, ("fall",), allowed["availability"])
    yield FoldGauge(figure, whom, folded_mean(rows, found, refused), rows.count_by_fold(refused))
    figure = Figure(f"cost{suffix}", "Mean cost of advice", ("rise",), allowed["cost"], "cost")
    table = folded_mean(rows, cost.to_numpy(), found)
    yield FoldGauge(figure, whom, table, rows.count_by_fold(found))


def _short_of_advice(
    rows: FoldedRows, whom: Whom, found: np.ndarray, refused: np.ndarray, floor: float
) -> list[str]:
    shares = divide(rows.total(found), rows.total(refused))
    n_found, n_refused = rows.count(found), rows.count(refused)
    short = []
    for group in np.flatnonzero(n_refused):
        whose = f"in {whom.label(group)} ({n_found[group]:,} of {n_refused[group]:,})"
        short += below(f"{_WITH_ADVICE} {whose}", shares[group], "min_availability", floor)
    return first_few(short)
