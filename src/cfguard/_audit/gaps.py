"""Comparing other models' gaps with the audited model's, on the same people at equal approvals.

A model that approves nearly everyone has no gap, so each one's cut-off is moved until it approves
as many as the audited model. Its quality is its AUC, which no cut-off changes. Arrays here have a
value for each of the `modeled_rows`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfguard._audit import contrasts, telling
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Dots, Exhibit, Finding, NotAssessed
from cfguard._audit.samples import MOST_GROUPS_PROBED, modeled_rows
from cfguard._stats.auc import auc_with_influence
from cfguard._stats.intervals import estimate
from cfguard._stats.rates import RATES, better_side, divide, rates_of
from cfguard._tables.groups import SMALL_GROUP, Groups

# Another model is less discriminatory if it closes this much of a gap, and loses at most this AUC.
LEAST_CLOSED, AUC_MARGIN = 0.2, 0.01
AUDITED = "audited model"


class Outcome(NamedTuple):
    """A model's decisions, and the scores that it ranks people by."""

    accepted: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Disparity:
    """A group, and the control that it is compared with under `gap_metric`.

    It `is_real` if the audited model's gap matters and is not chance. `n` counts the group's rows
    that the rate rests on.
    """

    groups: Groups
    group: str
    control: str
    is_real: bool
    n: int

    def sides(self, rows: np.ndarray) -> np.ndarray:
        """Return how much of each of these rows is in the group, and how much in the control."""
        inside = self.groups.shares_in(self.group, rows)
        if self.control == contrasts.EVERYONE_ELSE:
            return np.array([inside, 1 - inside])
        return np.array([inside, self.groups.shares_in(self.control, rows)])


def disparities(context: AuditContext) -> list[Disparity]:
    """List the groups to compare models on: those with real gaps first, the worst first.

    A gap to a small control group can be closed by refusing that group, which helps nobody. So the
    control is the largest group that may be one, wherever the gap to it is real too, unless that
    group has a real gap of its own.
    """
    largest = {groups.name: _largest_control(context, groups) for groups in context.attributes}
    # Each group is measured twice on each rate: against the best-off control, and the largest.
    table = contrasts.stack(
        contrasts.rate_against_control(each, name, context.attributes).assign(
            rate=name, to_largest=each is not context
        )
        for each in (context, replace(context, controls=largest))
        for name in rates_of(context.gap_metric)
    )
    table = table[table["p"].notna() & (table["n"] >= SMALL_GROUP)]
    if table.empty:
        raise NotAssessed(f"It needs two groups with {SMALL_GROUP} rows that gap_metric counts.")
    gap = -table["value"] * table["rate"].map(better_side)
    n_tests = len(table.drop_duplicates(["attribute", "group", "control", "rate"]))
    is_real = (gap >= context.tolerance) & (table["p"] <= context.alpha / n_tests)
    table = table.assign(is_real=is_real, gap=gap, surely=gap - (table["high"] - table["low"]) / 2)

    real = table[is_real].itertuples()
    largest_lags = {row.attribute for row in real if row.group in largest[row.attribute]}
    table = table[~(table["to_largest"] & table["attribute"].isin(largest_lags))]
    # A group keeps one row: a real gap to the largest, or else its widest real gap, or its widest.
    table = table.assign(to_largest=table["to_largest"] & table["is_real"])
    table = table.sort_values(["is_real", "to_largest", "gap"], ascending=False, kind="stable")
    table = table.drop_duplicates(["attribute", "group"])

    table = table.sort_values(["is_real", "surely"], ascending=False, kind="stable")
    by_name = {groups.name: groups for groups in context.attributes}
    return [
        Disparity(by_name[row.attribute], row.group, row.control, row.is_real, row.n)
        for row in table.groupby("attribute").head(MOST_GROUPS_PROBED).itertuples()
    ]


def _largest_control(context: AuditContext, groups: Groups) -> tuple[str, ...]:
    """Narrow an attribute's `controls`, of which there may be none, to the largest."""
    sizes = dict(zip(groups.labels, groups.sizes, strict=True))
    return tuple(nlargest(1, context.controls[groups.name], key=sizes.__getitem__))


def worst_off(context: AuditContext) -> list[Disparity]:
    """Return the first of the `disparities` of each attribute."""
    first: dict[str, Disparity] = {}
    for each in context.shared(disparities):
        first.setdefault(each.groups.name, each)
    return list(first.values())


def worst_real(context: AuditContext) -> list[Disparity]:
    return [each for each in worst_off(context) if each.is_real]


def audited(context: AuditContext) -> Outcome:
    rows = modeled_rows(context)
    return Outcome(context.accepted[rows], context.scores[rows])


def approving(context: AuditContext, scores: np.ndarray, share: float | None = None) -> Outcome:
    """Approve the best-scored share of people, by default the audited model's.

    Ties go by the order of the rows, which is random.
    """
    rows = modeled_rows(context)
    weights = context.weights[rows] / context.weights[rows].sum()
    share = weights @ context.accepted[rows] if share is None else share
    order, accepted = np.argsort(-scores, kind="stable"), np.empty(len(rows), dtype=bool)
    accepted[order] = weights[order].cumsum() - weights[order] / 2 < share
    return Outcome(accepted, scores)


def compare(
    context: AuditContext,
    others: Mapping[str, Outcome],
    before: Outcome | None = None,
    *,
    part: slice = slice(None),
    among: Sequence[Disparity] | None = None,
) -> pd.DataFrame:
    """Compare models with the one `before`, by default the audited one, on a `part` of the rows.

    There is a row for each model and disparity. Its `value` is how much of the gap that model
    closes, with a paired interval. A gap that is reversed counts as open. `auc_error` is the
    paired error of its change in AUC. `approval_rate` is of all the rows, on which cut-offs are
    set.
    """
    outcomes = [audited(context) if before is None else before, *others.values()]
    rows = modeled_rows(context)[part]
    actual, weights = context.actual[rows], context.weights[rows]
    if len(np.unique(actual[weights > 0])) < 2:
        raise NotAssessed("The audited rows don't hold both outcomes, so models can't be ranked.")
    accepted = np.array([outcome.accepted[part] for outcome in outcomes])
    # Scores would outrank any bare decisions, so a model without them is compared by decisions.
    rankings = (
        [each.scores[part] for each in outcomes] if context.predictor.has_scores else accepted
    )
    aucs, on_aucs = zip(
        *(auc_with_influence(each, actual, weights) for each in rankings), strict=True
    )
    everyone = context.weights[modeled_rows(context)]
    models = {
        "model": list(others),
        "approval_rate": [np.average(each.accepted, weights=everyone) for each in others.values()],
        "auc": aucs[1:],
        "auc_before": aucs[0],
        "auc_error": [np.linalg.norm(each - on_aucs[0]) for each in on_aucs[1:]],
    }
    tables = []
    for each in context.shared(disparities) if among is None else among:
        gap, influence = _gaps(context.gap_metric, each.sides(rows) * weights, actual, accepted)
        gap, influence = np.abs(gap), influence * np.where(gap < 0, -1, 1)[:, None]
        names = {"attribute": each.groups.name, "group": each.group, "control": each.control}
        sizes = {"n": each.n, "is_real": each.is_real, "gap_before": gap[0], "gap": gap[1:]}
        errors = {"gap_error": np.linalg.norm(influence[1:], axis=1)}
        closed = estimate(gap[0] - gap[1:], np.linalg.norm(influence[0] - influence[1:], axis=1))
        tables.append(pd.DataFrame(names | models | sizes | errors | closed))
    return contrasts.stack(tables)


def _gaps(
    metric: str, sides: np.ndarray, actual: np.ndarray, accepted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far the group lags under each model, and each person's influence on that.

    `sides` has each person's weight in the group and in the control, and `accepted` a row for each
    model. Of a metric's rates, the one with the widest gap counts. The influences are those of the
    delta method, so their norm is the standard error. People on neither side are left out of them.
    """
    counted = sides.any(axis=0)
    sides, cells = sides[:, counted], (2 * actual + accepted)[:, counted]
    gaps, influences = [], []
    for name in rates_of(metric):
        above, below = (np.isin(range(4), each)[cells] for each in RATES[name])
        gap, influence = np.zeros(len(cells)), np.zeros(cells.shape)
        for sign, weights in zip((-1, 1), sides, strict=True):
            shares = divide(weights * below, (below @ weights)[:, None])
            rate = (shares * above).sum(axis=1)
            gap += sign * better_side(name) * rate
            influence += sign * better_side(name) * shares * (above - rate[:, None])
        gaps.append(gap)
        influences.append(influence)
    widest, models = np.argmax(np.abs(gaps), axis=0), np.arange(len(cells))
    return np.array(gaps)[widest, models], np.array(influences)[widest, models]


def open_gap(context: AuditContext, each: Disparity, outcome: Outcome, part: slice) -> float:
    """Return one model's gap on a part of the rows, or 0 if it favors the group."""
    rows = modeled_rows(context)[part]
    sides = each.sides(rows) * context.weights[rows]
    (gap,), _ = _gaps(context.gap_metric, sides, context.actual[rows], outcome.accepted[None, part])
    return float(np.fmax(gap, 0))


def skill(context: AuditContext, scores: np.ndarray, part: slice) -> float:
    """Return how far one model's AUC on a part of the rows is above that of a useless model."""
    rows = modeled_rows(context)[part]
    auc, before = (
        auc_with_influence(each[part], context.actual[rows], context.weights[rows])[0]
        for each in (scores, audited(context).scores)
    )
    return float(np.fmax(auc - least_useful_auc(before), 0))


def least_useful_auc(before: Any) -> Any:
    """Return the AUC under which a model is little better than chance, and worse than `before`."""
    return np.minimum(telling.WEAK, before - AUC_MARGIN)


def less_discriminatory(context: AuditContext, table: pd.DataFrame) -> pd.DataFrame:
    """Keep, for each real gap, the best model that surely closes much of it and ranks as well."""
    found = contrasts.confirmed(table[table["is_real"]], context.alpha, context.tolerance, sign=1)
    return found[closes_much(found) & ranks_as_well(found)].drop_duplicates(["attribute", "group"])


def closes_much(table: pd.DataFrame) -> pd.Series:
    return (table["value"] > 0) & (table["value"] >= LEAST_CLOSED * table["gap_before"])


def auc_lost(table: Any) -> Any:
    """Subtract the AUCs as they are printed, so that no verdict is at odds with its figures."""
    return np.round(np.round(table.auc_before, 3) - np.round(table.auc, 3), 3)


def ranks_as_well(table: pd.DataFrame) -> pd.Series:
    return auc_lost(table) <= AUC_MARGIN


def _of_worst_off(context: AuditContext, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield, for each attribute, the rows about its worst-off group."""
    for each in worst_off(context):
        rows = table[(table["attribute"] == each.groups.name) & (table["group"] == each.group)]
        if len(rows):
            yield rows


def gap_words(context: AuditContext) -> str:
    return f"{context.gap_metric.replace('_', ' ')} gap"


def gap_for(table: pd.DataFrame) -> pd.Series:
    return table["attribute"] + " = " + table["group"] + ", against " + table["control"]


def finding(
    context: AuditContext, row: Any, severity: str, opening: str, action: str, closing: str = ""
) -> Finding:
    """Say what another model does to a gap. The `opening` ends with the words for that model."""
    message = (
        f"{opening} takes the {gap_words(context)} between {contrasts.who(row)} and {row.control} "
        f"from {100 * row.gap_before:.1f} to {100 * row.gap:.1f} points at equal approvals (95% "
        f"interval of the reduction {100 * row.low:.1f} to {100 * row.high:.1f}), with an AUC of "
        f"{row.auc:.3f} against {row.auc_before:.3f}.{closing}"
    )
    return contrasts.finding(row, severity, message, action, contrasts.shortfall(row))


def exhibit(
    context: AuditContext, name: str, change: str, table: pd.DataFrame, baseline: str = AUDITED
) -> Exhibit:
    """Show each model's gap for the worst-off group of each attribute, beside its AUC."""
    shown, line = pd.concat(_of_worst_off(context, table)), baseline.replace(" ", "_")
    each = estimate(shown["gap"], shown["gap_error"])
    columns = {
        "gap_for": gap_for(shown),
        "model": shown["model"],
        "approval_rate": shown["approval_rate"],
        "auc": shown["auc"],
        "label": shown["model"] + shown["auc"].map(", AUC {:.3f}".format),
        "value": each["value"],
        "low": each["low"].clip(lower=0),
        "high": each["high"],
        line: shown["gap_before"],
    }
    title = f"The {gap_words(context)} {change}, at equal approvals"
    plot = Dots("label", panel="gap_for", reference=line)
    return Exhibit(name, title, pd.DataFrame(columns).reset_index(drop=True), plot, percent=True)
