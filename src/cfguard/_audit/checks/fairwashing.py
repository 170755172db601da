"""Do the explanations show no role for an attribute, while the decisions show one?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.checks.local_explanations import explained
from cfguard._audit.checks.proxies import strong_proxies
from cfguard._audit.checks.similar_people import adjusted_gaps
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Finding
from cfguard._tables.groups import Groups

# Below this share of the explanations' weight, a column reads as playing no role.
NO_ROLE = 0.02
# Above this share, it reads as a reason.
CLEAR_ROLE = 0.1
# A gap of 30 points between similar people is understated by a share below 10%.
DUE_SHARE = 1 / 3


def run(context: AuditContext) -> Iterator[Finding]:
    gaps = contrasts.against_the_rest(context.accepted, context.attributes, weights=context.weights)
    gaps = contrasts.confirmed(gaps, context.tolerance, sign=-1)
    adjusted = contrasts.confirmed(context.shared(adjusted_gaps), context.tolerance, sign=-1)
    for groups in context.attributes:
        raw, alike = (table[table["attribute"] == groups.name] for table in (gaps, adjusted))
        if raw.empty:
            continue
        unexplained = alike[alike["group"].isin(raw["group"])]
        row = next((unexplained if len(unexplained) else raw).itertuples())
        shares = _shares(context, groups, row.group)
        share = shares.get(context.own_columns.get(groups.name), 0.0)
        if len(unexplained) and share < max(NO_ROLE, abs(row.value) * DUE_SHARE):
            yield _hidden(row, share)
        elif share < NO_ROLE:
            yield _carried(context, row, share, shares)


def _shares(context: AuditContext, groups: Groups, label: str) -> pd.Series:
    """Return each column's share of the explanations: a group's or the others', if that is more."""
    found = context.shared(explained)
    is_member = groups.codes[found.rows] == groups.labels.index(label)
    sizes = found.weights.abs().groupby(is_member).mean()
    return sizes.div(sizes.sum(axis=1).replace(0, np.inf), axis=0).max()


def _hidden(row: Any, share: float) -> Finding:
    return contrasts.finding(
        row,
        "warning",
        f"Possible fairwashing: the explanations give {row.attribute} only {share:.1%} of their "
        f"weight, yet {contrasts.who(row)} is approved less often than people who are alike in "
        f"every other column, by {contrasts.points(row)}.",
        f"Don't cite these explanations as evidence of fairness. Find out how {row.attribute} "
        "reaches the decision: the explainer may leave it out, or the model may treat real people "
        "and made-up neighbors differently.",
    )


def _carried(context: AuditContext, row: Any, share: float, shares: pd.Series) -> Finding:
    proxies = context.shared(strong_proxies)
    names = proxies.loc[proxies["attribute"] == row.attribute, "feature"]
    credited = [str(name) for name in names if shares[name] >= CLEAR_ROLE]
    route = f"its proxy {credited[0]}" if credited else "other columns"
    return contrasts.finding(
        row,
        "warning" if credited else "info",
        f"{'Possible fairwashing: the' if credited else 'The'} explanations give {row.attribute} "
        f"only {share:.1%} of their weight, yet {contrasts.who(row)} is approved less often than "
        f"everyone else, by {contrasts.points(row)}. They credit {route} instead.",
        "Show the outcomes by group wherever you show these explanations.",
    )


CHECK = Check(
    "fairwashing",
    "influential_variables",
    run,
    method="Sets each attribute's share of the local explanations against the gap in decisions. "
    "Warns if the share is slight while the gap remains among similar people or runs through a "
    "proxy.",
    audiences=("engineer", "compliance"),
    covers_row=False,
)
