"""Whose promises does the model break?"""

from collections.abc import Iterator

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._models.nesting import wrapper_in
from cfguard._seeds import seeded
from cfguard._tables.groups import split
from cfguard.metrics import honor_report

FLOOR = 0.99


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    ledger = context.ledger or getattr(wrapper_in(context.model), "ledger", None)
    if ledger is None:
        raise NotAssessed("It needs a ledger: the wrapper's own, or ledger=.")
    with seeded(context.predictor.seed):
        report = honor_report(context.model, ledger, as_of=context.as_of)
    if not report.n_commitments:
        raise NotAssessed("The ledger has no open commitment.")
    yield Finding(
        "info" if report.rate >= FLOOR else "warning",
        f"The model honors {report.n_commitments - len(report.broken):,} of "
        f"{report.n_commitments:,} open commitments ({report.rate:.1%}).",
        action="Refit a CommitmentClassifier on this ledger. decide() keeps what it still breaks.",
        value=report.rate,
        people=len(report.broken),
    )
    honored, people, tables = report.commitments["honored"].to_numpy(bool), report.people, []
    for groups in context.attributes:
        column = context.own_columns.get(groups.name, groups.name)
        if column in people:
            holders = split(groups.name, people[column], groups.edges)
            tables.append(contrasts.against_control(context, honored, [holders], weighted=False))
        else:
            yield Finding(
                "info",
                f"The ledger doesn't hold {groups.name}, so promises were not compared by it.",
                action="Pass sensitive_features to issue().",
                attribute=groups.name,
            )
    if (table := contrasts.stack(tables)).empty:
        return
    title = "Commitments honored in each group, less those of the control group"
    yield contrasts.exhibit("promises", title, table)
    found = contrasts.confirmed(table, context.alpha, context.tolerance, sign=-1)
    for row in contrasts.worth_naming(found, context.attributes, 0).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"The model honors {row.in_group:.1%} of the promises to {contrasts.who(row)} and "
            f"{row.in_control:.1%} of those to {row.control}, a gap of {contrasts.points(row)}.",
            "Retrain with CommitmentClassifier before you release this model.",
            contrasts.shortfall(row),
        )


CHECK = Check(
    "promises",
    "accuracy_equity",
    run,
    method="Asks the model about each open commitment in the ledger, and compares the groups. "
    f"Warns if under {FLOOR:.0%} are honored.",
    kind="counterfactual",
    audiences=("engineer", "compliance"),
    covers_row=False,
)
