"""Are values missing more often for some groups?"""

from collections.abc import Iterator

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding

MOST_FINDINGS = 20


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    gaps = {column: values.isna().to_numpy() for column, values in context.raw.items()}
    table = contrasts.stack(
        contrasts.against_the_rest(missing, groups, weights=context.weights, feature=column)
        for column, missing in gaps.items()
        if missing.any()
        for groups in context.attributes
        if column != context.own_columns.get(groups.name)
    )
    if table.empty:
        return
    shown = table.assign(column=table["feature"].astype(str) + " by " + table["attribute"])
    title = "Missing values in each group, less those of everyone else"
    yield Exhibit("missing_values", title, shown, Dots("group", "column", 0), percent=True)
    found = contrasts.confirmed(table, context.tolerance, sign=1)
    found = found.groupby(["attribute", "feature"], sort=False).head(contrasts.MOST_GROUPS_NAMED)
    for row in found.head(MOST_FINDINGS).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"{row.feature} is missing for {row.in_group:.1%} of {contrasts.who(row)} and "
            f"{row.in_others:.1%} of everyone else, a gap of {contrasts.points(row)}.",
            f"Find out why {row.feature} is recorded less often for this group. Until then the "
            "model judges them on less information, and the gap itself tells it their group.",
        )


CHECK = Check(
    "missing_values",
    "preprocessing",
    run,
    method="Compares each column's share of gaps in each group with everyone else's, by Fisher's "
    "test.",
    kind="data",
)
