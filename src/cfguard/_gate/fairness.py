"""The fairness check: a limit on the gap, and no group worse off than it was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cfguard._gate.baseline import FEWEST_KEPT, Entry
from cfguard._gate.evidence import Comparison, Evidence, above, require_shares
from cfguard._gate.figures import (
    BETWEEN_GROUPS,
    ERROR_RATES,
    RATE_TITLES,
    TOLERANCES,
    Figure,
    Harm,
    read_tolerances,
)
from cfguard._gate.gauges import Gauge, RateGauge, Whom
from cfguard._gate.holdout import Holdout
from cfguard._gate.predictions import Predictions, constancy
from cfguard._gate.quality import LACKING, score_gauges
from cfguard._gate.watch import Watch
from cfguard._stats.folds import FoldedRows
from cfguard._stats.rates import rates_of
from cfguard._tables.groups import read_groups
from cfguard._types import Classifier, Label, PerRow, SensitiveFeatures, Table
from cfguard._wording import count, first_few

_UNFAVORABLE_FAVORABLE = [False, True]


def measure_fairness(
    model: Classifier,
    X: Table,
    y: PerRow | None,
    *,
    sensitive_features: SensitiveFeatures,
    favorable_label: Label,
    sample_weight: PerRow | None,
    metric: str,
    max_gap: float | None,
    tolerance: float,
    tolerances: Mapping[str, float] | None,
    min_group_size: int,
    group_quality: bool,
    compared: bool,
    show_values: bool,
) -> Evidence:
    require_shares(max_gap=max_gap, tolerance=tolerance)
    allowed = read_tolerances(tolerances, TOLERANCES["fairness"])
    names = rates_of(metric)
    if "base_rate" in names:
        raise ValueError("base_rate doesn't depend on the model. Choose another metric.")
    groups = read_groups(sensitive_features, X)
    predictions = Predictions.of(model, X, y, sample_weight, sensitive_features)
    if predictions.actual is None:
        raise ValueError("y is None. Pass the true outcomes of the holdout.")
    favorable, weights = predictions.position(favorable_label), predictions.weights
    actual, accepted = predictions.actual == favorable, predictions.decided == favorable

    sizes = np.bincount(groups.codes[weights > 0], minlength=len(groups.sizes))
    weighted = "" if weights.all() else " with a sample_weight above 0"
    # By default no group is left out, so one without any weight is an error below.
    judged = np.maximum(sizes, 1) >= min_group_size
    if judged.sum() < 2:
        raise ValueError(
            f"A gap needs two groups of at least {count(min_group_size, 'row')}{weighted}, but "
            f"{groups.name!r} has {judged.sum()}. Check sensitive_features and the holdout."
        )
    whom = Whom.of(groups, show_values)
    holdout = Holdout.of(predictions.frame, actual, weights, groups)
    rate_gauge = partial(
        RateGauge,
        whom=whom,
        codes=groups.codes,
        actual=actual,
        decided=accepted,
        hits=lambda decided: decided == 1,
        weights=weights,
        judged=judged,
    )
    compared_rates = [rate_gauge(_between(n, "gap", tolerance), rate_name=n) for n in names]
    broken = constancy(accepted.astype(np.intp), actual, weights)
    if not broken:
        _require_defined(compared_rates, judged, groups.sizes, weighted)
    width = _gap([gauge.values for gauge in compared_rates], judged)
    if over := above(f"The {metric} gap by {groups.name}", width, "max_gap", max_gap):
        broken += over if np.isnan(width) else [*over, *map(_extremes, compared_rates)]

    gauges: list[Gauge] = [*compared_rates]
    if group_quality and compared:
        if "selection_rate" not in names:
            figure = _between("selection_rate", "loss", tolerance)
            gauges.append(rate_gauge(figure, rate_name="selection_rate"))
        for name in ERROR_RATES:
            figure = Figure(name, RATE_TITLES[name], ("rise",), allowed["error_rate"])
            gauges.append(rate_gauge(figure, rate_name=name))
        rows = FoldedRows(groups.codes, holdout.folds, weights)
        gauges += score_gauges(predictions, favorable, rows, whom, allowed, judged)

    left_out = [
        f"Not judged: {whom.label(i)} has {count(sizes[i], 'row')}{weighted}, "
        f"under min_group_size={min_group_size}."
        for i in np.flatnonzero(~judged)
    ]
    limit = "no max_gap set" if max_gap is None else f"limit {max_gap}"
    return Evidence(
        title=f"Fairness by {groups.name}: {metric.replace('_', ' ')}",
        summary=f"{metric} gap {width:.3f} ({limit})",
        figures={"gap": width, "approval_rate": np.average(accepted, weights=weights)},
        broken=broken,
        remembered=_GapWatch(
            holdout,
            gauges,
            accepted,
            _UNFAVORABLE_FAVORABLE,
            LACKING if group_quality else {},
            judged=judged,
        ),
        notes=first_few(left_out),
        subject=f"{groups.name}-{metric}",
        limited=max_gap is not None,
        shown=[Figure("gap", "Largest gap between two groups")],
        of_few=["gap"] if any(_ends_in_few(gauge) for gauge in compared_rates) else [],
    )


def _between(name: str, harm: Harm, tolerance: float) -> Figure:
    """A rate that groups are compared on. To lose approvals does harm under any metric."""
    harms: tuple[Harm, ...] = (
        ("gap", "loss") if (name, harm) == ("selection_rate", "gap") else (harm,)
    )
    return Figure(name + BETWEEN_GROUPS, RATE_TITLES[name], harms, tolerance)


def _gap(rates: list[np.ndarray], judged: np.ndarray) -> float:
    return float(np.max([np.ptp(values[judged]) for values in rates]))


def _ends_in_few(gauge: Gauge) -> bool:
    """Whether the highest or the lowest rate is that of a group too small for the baseline."""
    ends = np.isin(gauge.values, [np.fmin.reduce(gauge.values), np.fmax.reduce(gauge.values)])
    return bool((gauge.sizes[ends] < FEWEST_KEPT).any())


def _require_defined(
    gauges: list[RateGauge], judged: np.ndarray, sizes: np.ndarray, weighted: str
) -> None:
    for gauge in gauges:
        for i in np.flatnonzero(judged & (gauge.masses == 0)):
            raise ValueError(
                f"{gauge.rate_name} is undefined (NaN) for {gauge.whom.label(i)}: none of its "
                f"{count(int(sizes[i]), 'row')} counts toward that rate{weighted}. Use a larger "
                "holdout, merge the group with another, or set min_group_size."
            )


def _extremes(gauge: Gauge) -> str:
    low, high = (
        f"{gauge.figure.show(gauge.values[i])} for {gauge.whom.label(i)} (n={gauge.sizes[i]:,.0f})"
        for i in (int(np.nanargmin(gauge.values)), int(np.nanargmax(gauge.values)))
    )
    return f"{gauge.figure.title} runs from {low} to {high}."


@dataclass(frozen=True, kw_only=True)
class _GapWatch(Watch):
    """Also says what the gap was, among the groups that are judged now."""

    judged: np.ndarray

    def compare(self, last: Entry, error_rate: float) -> Comparison:
        old = self.snapshot(last)
        rates = (gauge.earlier(old) for gauge in self.gauges if "gap" in gauge.figure.harms)
        was = _gap([earlier[0] for earlier in rates if earlier], self.judged)
        is_same = np.array_equal(np.asarray(old.decided), np.asarray(self.decided))
        return replace(
            super().compare(last, error_rate),
            summary="no decision changed" if is_same else f"was {was:.3f}",
            figures={"baseline_gap": was},
        )
