"""Is a group approved at under four-fifths of the rate of the best-off group?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._stats.by_group import rate_and_size, weighted_counts
from cfguard._stats.intervals import share_ratio
from cfguard._tables.groups import FEWEST_SHOWN, SMALL_GROUP, Groups

FLOOR = 0.8


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    table = contrasts.stack(_ratios(context, groups) for groups in context.attributes)
    if table.empty:
        raise NotAssessed(f"It needs approvals, and two groups of {FEWEST_SHOWN} rows or more.")
    shown = table[["attribute", "group", "n", "approved", "value", "low", "high"]]
    title = "Approvals as a share of the best-off group's (the line is four-fifths)"
    yield Exhibit("four_fifths", title, shown, Dots("group", "attribute", FLOOR), percent=True)
    # The best-off group is picked after the fact, so every pair counts as a comparison.
    n_pairs = sum(n * (n - 1) / 2 for n in table["attribute"].value_counts())
    below = table[table["value"] < FLOOR].sort_values("p", kind="stable")
    for row in below.groupby("attribute").head(contrasts.MOST_GROUPS_NAMED).itertuples():
        is_real = row.p <= contrasts.ALPHA / n_pairs
        yield contrasts.finding(
            row,
            ("error" if row.high < FLOOR else "warning") if is_real else "info",
            f"{contrasts.who(row)} {'fails' if is_real else 'may fail'} the four-fifths rule: "
            f"{row.approved:.1%} are approved against {row.best_approved:.1%} of {row.best}, a "
            f"ratio of {row.value:.2f} (95% interval {row.low:.2f} to {row.high:.2f}).",
            "Show that what causes the gap is necessary, and search for a less discriminatory "
            "model."
            if is_real
            else f"Audit more rows: with {row.n:,} in this group, chance can't be ruled out.",
        )


def _ratios(context: AuditContext, groups: Groups) -> pd.DataFrame:
    counts, squares, rows = weighted_counts(
        groups, context.actual, context.accepted, context.weights
    )
    kept = rows.sum(axis=1) >= FEWEST_SHOWN
    n = rows.sum(axis=1)[kept].astype(int)
    approved, size = rate_and_size("selection_rate", counts[kept], squares[kept])
    if len(n) < 2 or not approved.any():
        return pd.DataFrame()
    # A small group's lucky rate is no yardstick for the others.
    eligible = (n >= max(SMALL_GROUP, 0.02 * n.sum())) & (approved > 0)
    best = np.argmax(approved * eligible if eligible.any() else approved)
    ratios = share_ratio(approved, size, approved[best], size[best])
    table = pd.DataFrame(contrasts.naming(groups, kept) | {"n": n, "approved": approved} | ratios)
    table.loc[best, ["low", "high"]] = 1.0
    return table.assign(best=table["group"][best], best_approved=approved[best])


CHECK = Check(
    "four_fifths",
    "accuracy_equity",
    run,
    method="Divides each group's approval rate by the highest among groups with at least 2% of the "
    "rows. A ratio under 0.8 is a warning if the gap is not chance, and an error if the whole 95% "
    "interval is under 0.8.",
    kind="group",
    audiences=("engineer", "compliance"),
)
