"""Is a group approved at under four-fifths of the rate of the control group?"""

from collections.abc import Iterator

import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._stats.intervals import share_ratio
from cfguard._tables.groups import FEWEST_SHOWN

FOUR_FIFTHS = 0.8
MOST_INTERSECTIONS_NAMED = 2
SHOWN = ["attribute", "group", "control", "n", "approved", "value", "low", "high", "flagged"]


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    table = contrasts.against_control(
        context, context.accepted, context.splits, of_shares=share_ratio
    )
    table = table.dropna(subset="value").copy()
    if table.empty:
        raise NotAssessed(f"It needs approvals, and two groups of {FEWEST_SHOWN} rows or more.")
    floor = context.min_ratio
    rule = "the four-fifths rule" if floor == FOUR_FIFTHS else f"the least ratio of {floor:g}"
    table["approved"] = table["in_group"]
    table["is_real"] = contrasts.beyond_chance(table, context.alpha)
    table["flagged"] = table["is_real"] & (table["value"] < floor)
    is_single = table["attribute"].isin([groups.name for groups in context.attributes])
    shown = table[SHOWN]
    plot, title = Dots("group", "attribute", floor), "Approvals as a share of the control group's"
    yield Exhibit("four_fifths", f"{title} (the line is {floor:.0%})", shown[is_single], plot, True)
    title += ", in intersections"
    yield Exhibit("four_fifths_intersections", title, shown[~is_single], plot, percent=True)

    worst = table.sort_values("high", kind="stable").index
    singles, joint = (table.loc[worst][side[worst]] for side in (is_single, ~is_single))
    singles = singles[singles["value"] < floor].groupby(["attribute", "is_real"])
    joint = joint[joint["flagged"]].groupby("attribute")
    named = [singles.head(contrasts.MOST_GROUPS_NAMED), joint.head(MOST_INTERSECTIONS_NAMED)]
    for row in pd.concat(named).itertuples():
        yield contrasts.finding(
            row,
            ("error" if row.high < floor else "warning") if row.is_real else "info",
            f"{contrasts.who(row)} {'fails' if row.is_real else 'may fail'} {rule}: "
            f"{row.in_group:.1%} of its {row.n:,} people are approved against "
            f"{row.in_control:.1%} of {row.control}, a ratio of {row.value:.2f} "
            f"(95% interval {row.low:.2f} to {row.high:.2f}).",
            "Show that what causes the gap is necessary, and that no less discriminatory model "
            "would do."
            if row.is_real
            else f"Audit more rows: with {row.n:,} in this group, chance can't be ruled out.",
            row.n * (row.in_control - row.in_group),
        )


CHECK = Check(
    "four_fifths",
    "accuracy_equity",
    run,
    method="Divides the approval rate of each group and intersection by the control group's. A "
    "ratio under the least allowed is a warning if the gap is not chance, and an error if its "
    "whole 95% interval is under it.",
    kind="group",
    audiences=("engineer", "compliance"),
)
