"""Are people who are alike in everything else treated alike?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances

from cfguard._audit import contrasts
from cfguard._audit.adjusted import MOST_TERMS, adjusted_gaps
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import Design
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._audit.permutation import other_columns
from cfguard._audit.samples import modeled_rows
from cfguard._stats.intervals import one_share
from cfguard._tables.groups import SMALL_GROUP, Groups

MOST_ROWS_MATCHED = 1500


def gaps_among_similar(context: AuditContext) -> pd.DataFrame:
    """Estimate the gaps by the attributes that the model reads. By any other, there is none."""
    return contrasts.stack(
        adjusted_gaps(context, context.X, context.accepted, groups, modeled_rows(context))
        for groups in context.attributes
        if context.columns_of(groups)
    )


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    table = context.shared(gaps_among_similar)
    unread = [groups.name for groups in context.attributes if not context.columns_of(groups)]
    if table.empty and len(unread) < len(context.attributes):
        raise NotAssessed(
            f"No group has {SMALL_GROUP} rows or more and people outside it who are like them."
        )
    if unread:
        yield Finding(
            "info",
            f"No input of the model was found to hold {' or '.join(unread)}. A gap then comes "
            "through the other columns, and vanishes where those are equal, so none is estimated.",
        )
    title = "Each group's approvals, less those of similar people in the control group"
    yield contrasts.exhibit("similar_people", title, table)
    if pairs := [row for groups in context.attributes for row in _neighbors(context, groups)]:
        title = "How often a person's nearest neighbor gets the same decision"
        plot = Dots("neighbor", "attribute")
        yield Exhibit("nearest_neighbors", title, pd.DataFrame(pairs), plot, percent=True)
    found = contrasts.confirmed(table, context.alpha, context.tolerance, sign=-1)
    for row in found.drop_duplicates("attribute").itertuples():
        yield contrasts.finding(
            row,
            "info" if row.attribute in context.permitted else "warning",
            "Similar people are not treated alike: with the other columns held equal, "
            f"{contrasts.who(row)} is approved less often than {row.control} by "
            f"{contrasts.points(row)}.",
            f"Keep on record why {row.attribute} may count for this much."
            if row.attribute in context.permitted
            else f"Find out how {row.attribute} reaches the decision, and close that route.",
            contrasts.shortfall(row),
        )


def _neighbors(context: AuditContext, groups: Groups) -> Iterator[dict]:
    """Match people on the other columns, each weighted by its importance to the model."""
    rows, importance = context.sample(MOST_ROWS_MATCHED), other_columns(context, groups)
    others = context.X.take(rows)[importance.index]
    blocks = Design.learn(others, MOST_TERMS).blocks(others)
    if not blocks:
        return
    distances = pairwise_distances(np.hstack([importance[c] * b for c, b in blocks.items()]))
    np.fill_diagonal(distances, np.inf)
    same_group, accepted = groups.codes[rows, None] == groups.codes[rows], context.accepted[rows]
    for name, allowed in [("in the same group", same_group), ("in another group", ~same_group)]:
        candidates = np.where(allowed, distances, np.inf)
        has_neighbor = np.isfinite(candidates).any(axis=1)
        agrees = (accepted == accepted[candidates.argmin(axis=1)])[has_neighbor]
        if len(agrees) >= SMALL_GROUP:
            share = one_share(agrees.mean(), len(agrees))
            yield {"attribute": groups.name, "neighbor": name} | share


CHECK = Check(
    "similar_people",
    "sensitive_attributes",
    run,
    method="For an attribute that the model reads, estimates each group's gap in approvals with "
    "the other columns held equal by regression. Compares each person's decision with their "
    "nearest neighbors'.",
    kind="similar cases",
    audiences=("engineer", "compliance"),
)
