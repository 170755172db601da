"""Are values missing more often for some groups?"""

from collections.abc import Iterator

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    table = contrasts.stack(
        contrasts.against_control(
            context,
            values.isna().to_numpy(),
            context.attributes_besides(column),
            better=-1,
            feature=column,
        )
        for column, values in context.raw.items()
        if values.hasnans
    )
    if table.empty:
        return
    title = "Missing values in each group, less those of the control group"
    yield contrasts.exhibit("missing_values", title, table)
    found = contrasts.confirmed(table, context.alpha, context.tolerance, sign=1)
    found = found.groupby(["attribute", "feature"], sort=False).head(contrasts.MOST_GROUPS_NAMED)
    for row in found.head(contrasts.MOST_FINDINGS).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"{row.feature} is missing for {contrasts.both_shares(row)}.",
            f"Find out why {row.feature} is recorded less often for this group. Until then the "
            "model judges them on less information, and its absence tells it their group.",
        )


CHECK = Check(
    "missing_values",
    "preprocessing",
    run,
    method="Compares each column's share of missing values in each group with the control "
    "group's, by Fisher's test.",
    kind="data",
)
