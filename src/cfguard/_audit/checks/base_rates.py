"""Do the labels themselves favor some groups?"""

from collections.abc import Iterator

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    table = contrasts.against_control(context, context.actual, context.splits)
    title = "Favorable labels in each group, less those of the control group"
    yield contrasts.exhibit("base_rates", title, table)
    found = contrasts.confirmed(table, context.alpha, context.tolerance, sign=-1)
    for row in contrasts.worth_naming(found, context.attributes, context.tolerance).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"The labels are favorable for {contrasts.both_shares(row)}.",
            "Find out whether the labels record merit or past treatment. An accurate model will "
            "repeat this gap, and can't equalize both approvals and error rates.",
        )


CHECK = Check(
    "base_rates",
    "imbalanced_data",
    run,
    method="Compares each group's share of favorable labels with the control group's, by "
    "Fisher's test.",
    kind="data",
)
