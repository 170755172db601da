"""Are a group's training labels worse than those of people who are like them?"""

from collections.abc import Iterator

from cfguard._audit import contrasts
from cfguard._audit.adjusted import adjusted_gaps
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._audit.samples import modeled_rows
from cfguard._tables.groups import SMALL_GROUP


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    if not (training := context.training) or not training.attributes:
        raise NotAssessed(
            "It needs X_train and y_train with their groups (sensitive_features_train, if they are "
            "not columns of X)."
        )
    rows = modeled_rows(context, len(training.X))
    table = contrasts.stack(
        adjusted_gaps(context, training.X, training.actual, groups, rows)
        for groups in training.attributes
    )
    if table.empty:
        raise NotAssessed(f"No two groups have {SMALL_GROUP} training rows of similar people.")
    title = "Favorable training labels, less those of similar people in the control group"
    yield contrasts.exhibit("label_bias", title, table)
    found = contrasts.confirmed(table, context.alpha, context.tolerance, sign=-1)
    for row in found.groupby("attribute").head(contrasts.MOST_GROUPS_NAMED).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            "The training labels may be biased. Among people who are alike in the other columns, "
            f"they are favorable less often for {contrasts.who(row)} than for {row.control}, by "
            f"{contrasts.points(row)}.",
            "Find out whether these labels record past treatment, or something real that no column "
            "holds. A model learns either through any proxy.",
        )


CHECK = Check(
    "label_bias",
    "imbalanced_data",
    run,
    method="Estimates each group's gap in favorable training labels, with the other columns held "
    "equal by regression.",
    kind="data",
    audiences=("engineer", "compliance"),
    covers_row=False,
)
