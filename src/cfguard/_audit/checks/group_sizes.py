"""Which groups and intersections have too few rows to be learned or judged?"""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding
from cfguard._audit.samples import MOST_GROUPS_PROBED
from cfguard._stats.intervals import one_share
from cfguard._tables.groups import MAX_GROUPS, SMALL_GROUP

OUTNUMBERED = 5
MOST_NAMED = 5


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    n_rows, tables = len(context.X), []
    for groups in context.splits:
        sizes, is_single = groups.sizes, groups in context.attributes
        names = {"attribute": groups.name, "group": groups.labels, "n": sizes}
        table = pd.DataFrame(names | one_share(sizes / n_rows, n_rows))
        tables.append(table)
        if not is_single:
            if n_small := int((sizes < SMALL_GROUP).sum()):
                yield Finding(
                    "info",
                    f"{n_small} of the {len(sizes)} intersections of {groups.name} have fewer than "
                    f"{SMALL_GROUP} rows. Only a very large gap would show there.",
                    action="Audit more rows before you call the model fair to these groups.",
                    attribute=groups.name,
                )
            continue
        if len(sizes) > MOST_GROUPS_PROBED:
            yield Finding(
                "info",
                f"{groups.name} has {len(sizes):,} groups. All are measured, but the checks that "
                f"call or fit a model for each group take the {MOST_GROUPS_PROBED} largest.",
                action="Merge the smaller groups, or audit each against the rest.",
                attribute=groups.name,
            )
        scarce = table[sizes < max(SMALL_GROUP, sizes.max() / OUTNUMBERED)]
        for row in scarce.nsmallest(MOST_NAMED, "n").itertuples():
            state = "small" if row.n < SMALL_GROUP else "outnumbered"
            yield contrasts.finding(
                row,
                "info",
                f"{contrasts.who(row)} is {state}: {row.n:,} rows ({row.value:.1%}), "
                f"against {sizes.max():,} in the largest group.",
                "Pass reference= to test whether it is under-sampled, and read its figures with "
                "their intervals.",
            )
    for first, second in combinations(context.attributes, 2):
        if (name := f"{first.name} & {second.name}") not in {g.name for g in context.intersections}:
            yield Finding(
                "info",
                f"{name} has more than {MAX_GROUPS:,} intersections, so they were not assessed.",
                action="Merge rare values of either attribute.",
                attribute=name,
            )
    plot = Dots("group", panel="attribute")
    yield Exhibit("group_sizes", "Each group's share of the rows", pd.concat(tables), plot, True)


CHECK = Check(
    "group_sizes",
    "imbalanced_data",
    run,
    method=f"Counts each group and intersection. Notes those with under {SMALL_GROUP} rows, or "
    "under a fifth of the largest group.",
    kind="data",
    statistical=False,
)
