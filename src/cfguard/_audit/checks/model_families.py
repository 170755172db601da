"""Is a plain model of a common family less discriminatory, and does it rank people as well?"""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression

from cfguard._audit import contrasts, gaps, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding
from cfguard._models.nesting import library_of
from cfguard._wording import listing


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
            f"{_way_to(context, row.model)}, or record why this less discriminatory model won't "
            "do.",
        )


def _way_to(context: AuditContext, family: str) -> str:
    """Say how to get from the audited model to a family's, which may be its own."""
    if family != _family_of(context.predictor.model.inner_parts.classifier):
        return f"Switch to {family}"
    reaching = refits.reaching_columns(context)
    if sensitive := [column for column in context.sensitive_columns if column in reaching]:
        return f"Refit the model without the sensitive features ({listing(sensitive)})"
    return "The model is of this family already. Try plainer preprocessing and other settings"


def _family_of(classifier: Any) -> str | None:
    """Return which of `refits.FAMILIES` a classifier belongs to, if any."""
    if isinstance(classifier, LogisticRegression):
        return "logistic regression"
    if isinstance(classifier, RandomForestClassifier):
        return "random forest"
    is_boosting = isinstance(
        classifier, GradientBoostingClassifier | HistGradientBoostingClassifier
    )
    return "gradient boosting" if is_boosting or library_of(classifier) else None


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
