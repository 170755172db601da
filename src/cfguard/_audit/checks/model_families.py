"""Is a model of another family less discriminatory, and does it rank people as well?"""

from collections.abc import Iterator

import pandas as pd

from cfguard._audit import contrasts, gaps, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding


def compared_families(context: AuditContext) -> pd.DataFrame:
    fitted = context.shared(refits.families)
    return gaps.compare(context, {n: gaps.approving(context, f.scores) for n, f in fitted.items()})


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    table = context.shared(compared_families)
    yield gaps.exhibit(context, "model_families", "under other model families", table)
    better = gaps.less_discriminatory(context, table)
    blind = " without the sensitive features" if context.sensitive_columns else ""
    for row in better.groupby("attribute").head(contrasts.MOST_GROUPS_NAMED).itertuples():
        yield gaps.finding(
            context,
            row,
            "warning",
            f"On the same data{blind}, {row.model}",
            f"Switch to {row.model}, or record why this less discriminatory model won't do.",
        )


CHECK = Check(
    "model_families",
    "model_specific",
    run,
    method="Fits a logistic regression, a random forest and gradient boosting without the "
    "attributes. Warns if, at equal approvals, one closes a fifth of a group's gap and loses at "
    f"most {gaps.AUC_MARGIN} of AUC.",
    kind="model comparison",
    audiences=("engineer", "compliance"),
)
