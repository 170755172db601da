"""Are people who are alike in everything else treated alike?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.linalg import solve
from sklearn.metrics import pairwise_distances

from cfguard._audit import contrasts
from cfguard._audit.checks.direct_use import INEXCUSABLE, standard_error_of_fit
from cfguard._audit.checks.permutation_importance import permutation_effects
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import design, modeled_groups, modeled_rows
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._stats.intervals import Z95, estimate, one_share
from cfguard._tables.groups import SMALL_GROUP, Groups

MOST_COLUMNS, MOST_TERMS, MOST_ROWS_MATCHED = 100, 400, 1500
# If the other columns explain more of a group than this, nobody outside it is like its members.
INSEPARABLE = 0.95


def _other_columns(context: AuditContext, groups: Groups) -> pd.Series:
    """Return the importance of the columns that make people alike, the greatest first."""
    moves = {
        c: np.abs(effect).mean()
        for c, effect in context.shared(permutation_effects).by_column.items()
    }
    moves.pop(context.own_columns.get(groups.name), None)
    return pd.Series(moves, dtype=float).nlargest(MOST_COLUMNS)


def adjusted_gaps(context: AuditContext) -> pd.DataFrame:
    """Return each group's gap in approvals with the other columns held equal.

    Both the decision and the membership are regressed on those columns, and then what is left of
    one on what is left of the other.
    """
    rows, tables = modeled_rows(context), []
    for groups in context.attributes:
        codes = modeled_groups(groups, rows)
        others = context.X.take(rows)[_other_columns(context, groups).index]
        blocks = design(others, min(MOST_TERMS, len(rows) // 5), curves=True)
        terms = np.column_stack([np.ones(len(rows)), *blocks.values()])
        if not codes or terms.shape[1] > len(rows) / 2:
            continue
        inside = groups.codes[rows, None] == codes
        targets = np.column_stack([context.accepted[rows], inside]).astype(float)
        gram = terms.T @ terms + 1e-3 * np.eye(terms.shape[1])
        left = targets - terms @ solve(gram, terms.T @ targets, assume_a="pos")
        decision, member = left[:, :1], left[:, 1:]
        spread = (member**2).sum(axis=0)
        gap = (member * decision).sum(axis=0) / spread
        error = np.sqrt(((member * (decision - member * gap)) ** 2).sum(axis=0)) / spread
        error = np.maximum(error, decision.std() / np.sqrt(spread))
        error *= np.sqrt(len(rows) / (len(rows) - terms.shape[1]))
        names = contrasts.naming(groups, codes)
        table = pd.DataFrame(names | {"n": inside.sum(axis=0)} | estimate(gap, error))
        tables.append(table[member.var(axis=0) > (1 - INSEPARABLE) * inside.var(axis=0)])
    return contrasts.stack(tables)


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    table = context.shared(adjusted_gaps)
    if table.empty:
        raise NotAssessed(
            f"No group has {SMALL_GROUP} rows or more and people outside it who are like them."
        )
    title = "Each group's approvals, less those of similar people in other groups"
    yield contrasts.exhibit("similar_people", title, table)
    if pairs := [row for groups in context.attributes for row in _neighbors(context, groups)]:
        title = "How often a person's nearest neighbor gets the same decision"
        plot = Dots("neighbor", "attribute")
        yield Exhibit("nearest_neighbors", title, pd.DataFrame(pairs), plot, percent=True)
    # A model that is given the attribute favors some group a little even on fair data.
    n = table["n"] * len(context.X) / len(modeled_rows(context))
    fit_error = standard_error_of_fit(context, n, len(context.X) - n)
    fit_error = fit_error.where(table["attribute"].isin(list(context.own_columns)), 0)
    error = (table["high"] - table["value"]) / Z95
    bar = (contrasts.critical_z(len(table)) * np.hypot(fit_error, error)).clip(upper=INEXCUSABLE)
    found = contrasts.confirmed(table, bar.clip(lower=context.tolerance), sign=-1)
    for row in found.drop_duplicates("attribute").itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Similar people are not treated alike: with the other columns held equal, "
            f"{contrasts.who(row)} is approved less often by {contrasts.points(row)}.",
            f"Find out how {row.attribute} reaches the decision, and close that route.",
        )


def _neighbors(context: AuditContext, groups: Groups) -> Iterator[dict]:
    """Match people on the other columns, each weighted by its importance to the model."""
    rows, importance = context.sample(MOST_ROWS_MATCHED), _other_columns(context, groups)
    blocks = design(context.X.take(rows)[importance.index], MOST_TERMS)
    if not blocks:
        return
    distances = pairwise_distances(np.hstack([importance[c] * b for c, b in blocks.items()]))
    np.fill_diagonal(distances, np.inf)
    same_group, accepted = groups.codes[rows, None] == groups.codes[rows], context.accepted[rows]
    for name, allowed in [("in the same group", same_group), ("in another group", ~same_group)]:
        candidates = np.where(allowed, distances, np.inf)
        agrees = (accepted == accepted[candidates.argmin(axis=1)])[
            np.isfinite(candidates).any(axis=1)
        ]
        if len(agrees) >= SMALL_GROUP:
            yield {"attribute": groups.name, "neighbor": name} | one_share(
                agrees.mean(), len(agrees)
            )


CHECK = Check(
    "similar_people",
    "sensitive_attributes",
    run,
    method="Estimates each group's gap in approvals with the other columns held equal by "
    "regression, and compares each person's decision with their nearest neighbors'.",
    kind="similar cases",
    audiences=("engineer", "compliance"),
)
