"""Are decisions and errors spread evenly over the groups?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._audit.samples import largest
from cfguard._stats.by_group import measure_groups
from cfguard._stats.intervals import Z95, estimate
from cfguard._stats.rates import better_side
from cfguard._tables.groups import FEWEST_SHOWN, Groups

MOST_UNDEFINED_NAMED = 10
COUNT_WRONG_APPROVALS = ("accuracy", "precision", "false_positive_rate", "true_negative_rate")
FIGURES = ["value", "low", "high", "difference", "difference_low", "difference_high"]


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    if all(len(largest(groups)) < 2 for groups in context.attributes):
        raise NotAssessed(f"No attribute has two groups of {FEWEST_SHOWN} rows or more.")
    tables = {
        groups: measure_groups(
            groups,
            context.actual,
            context.accepted,
            context.weights,
            context.metrics,
            context.rng(f"metrics {groups.name}"),
        )
        for groups in context.splits
    }
    tests = contrasts.stack(t for g, table in tables.items() for t in _tests(context, g, table))
    tests = tests.reindex(columns=tests.columns.union(["metric", "worse"]))
    found = contrasts.confirmed(tests, context.alpha, context.tolerance)
    found = found[found["value"] * found["worse"] >= 0]
    for groups, table in tables.items():
        shown = _shown(context, groups, table, found[found["attribute"] == groups.name])
        title = f"Rates by {groups.name}, against the whole"
        is_plotted = groups in context.attributes or shown["flagged"].any()
        plot = Dots("group", "metric", "overall") if is_plotted else None
        percent = all(isinstance(metric, str) for metric in context.metrics.values())
        yield Exhibit(f"metrics by {groups.name}", title, shown, plot, percent)
        if groups in context.attributes:
            yield from _undefined(groups, shown)

    first = found.drop_duplicates(["attribute", "group"])
    for row in contrasts.worth_naming(first, context.attributes, context.tolerance).itertuples():
        same = found[(found["attribute"] == row.attribute) & (found["group"] == row.group)]
        yield contrasts.finding(
            row,
            "warning",
            f"{contrasts.who(row)} {'does worse' if row.worse else 'differs'} on "
            f"{'; '.join(_words(each) for each in same.itertuples())}.",
            "Decide which of these rates must be equal here. The model-specific checks show "
            "whether another model would close the gap.",
            max(_harmed(each) for each in same.itertuples()),
        )


def _harmed(row: Any) -> float:
    """Count the people harmed. To be approved in error is a fault, but denies nobody credit."""
    return contrasts.shortfall(row) if row.worse and row.metric not in COUNT_WRONG_APPROVALS else 0


def _shown(
    context: AuditContext, groups: Groups, table: pd.DataFrame, found: pd.DataFrame
) -> pd.DataFrame:
    """Flag the rates that were found to be worse, and withhold those of a few individuals."""
    keys, sizes = ["metric", "group"], np.tile(groups.sizes, len(context.metrics))
    flagged = pd.MultiIndex.from_frame(table[keys]).isin(list(found[keys].itertuples(False)))
    shown, hidden = table.assign(flagged=flagged), sizes < context.fewest_shown
    shown.loc[hidden, FIGURES] = np.nan
    shown.loc[hidden, "status"] = "withheld"
    shown.loc[hidden, "n"] = sizes[hidden]
    return shown


def _tests(context: AuditContext, groups: Groups, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for name, metric in context.metrics.items():
        if isinstance(metric, str):
            test = contrasts.rate_against_control(context, metric, [groups])
            yield test.assign(metric=name, worse=-better_side(metric))
        else:  # which side is worse is unknown, so there is no best-off group
            own = table[(table["metric"] == name) & (table["status"] == "ok")]
            test = estimate(own["difference"], (own["difference_high"] - own["difference"]) / Z95)
            sides = {"group": own["group"], "in_group": own["value"], "in_control": own["overall"]}
            sides |= {"n": own["n"], "control": "the whole"}
            yield pd.DataFrame(sides | test).assign(attribute=groups.name, metric=name, worse=0)


def _words(row: Any) -> str:
    name = str(row.metric).replace("_", " ")
    if row.worse:
        low, high = sorted([100 * row.worse * row.low, 100 * row.worse * row.high])
        rates = f"{row.in_group:.1%} against {row.in_control:.1%} for {row.control}"
        return f"{name}, {rates} ({low:.0f} to {high:.0f} points apart)"
    values = f"{row.in_group:.3g} against {row.in_control:.3g} overall"
    return f"{name}, {values} (a difference of {row.low:.3g} to {row.high:.3g})"


def _undefined(groups: Groups, table: pd.DataFrame) -> Iterator[Finding]:
    undefined = table[table["status"] == "undefined"].groupby("group", sort=False)["metric"]
    for label, metrics in list(undefined)[:MOST_UNDEFINED_NAMED]:
        size = groups.sizes[groups.labels.index(label)]
        yield Finding(
            "info",
            f"For {groups.name} = {label}, {' and '.join(map(str, metrics))} is undefined: it "
            f"rests on 0 of the group's {size:,} rows. That is neither 0 nor a pass.",
            action="Audit more rows of this group.",
            attribute=groups.name,
            feature=metrics.iloc[0],
            group=label,
        )


CHECK = Check(
    "group_metrics",
    "accuracy_equity",
    run,
    method="Measures each metric for each group and intersection, with Wilson's interval for a "
    "rate, and compares each group with the control group by Fisher's test. The favorable "
    "outcome counts as positive.",
    kind="group",
    audiences=("engineer", "compliance"),
)
