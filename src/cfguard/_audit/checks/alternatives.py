"""Is there a less discriminatory model that ranks people as well?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit import gaps, reductions, refits
from cfguard._audit.checks.model_families import compared_families
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, Lines
from cfguard._audit.search import MOST_TARGETS, search
from cfguard._stats.intervals import Z95
from cfguard._wording import count

OTHERS = "other candidates"
SHOWN = [
    *("attribute", "group", "control", "model", "gap_before", "gap", "approval_rate", "auc_before"),
    *("auc", "rows", "fitted_with_groups", "on_frontier", "is_contender", "recommended"),
]


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    if (found := context.shared(search)) is None:
        yield Finding(
            "info",
            f"No group has a {gaps.gap_words(context)} that matters and is beyond chance, so no "
            "alternative was searched for.",
            action="Lower tolerance to search on a smaller gap.",
        )
        return
    tried = found.tried
    yield _frontier(context, tried)
    yield Exhibit("alternatives", "Every candidate that was tried", tried[SHOWN], percent=True)
    for _, rows in tried.groupby("attribute", sort=False):
        yield _recommend(context, rows) if rows["recommended"].any() else _fall_short(context, rows)
    if why := reductions.why_not(context):
        yield Finding("info", f"The search left out fairlearn's reductions, because {why}.")
    for left in gaps.worst_real(context)[MOST_TARGETS:]:
        yield Finding(
            "info",
            f"The search took the {MOST_TARGETS} worst gaps, and not that for "
            f"{left.groups.name} = {left.group}.",
            action=f"Audit by {left.groups.name} alone to search on it.",
            attribute=left.groups.name,
        )


def _recommend(context: AuditContext, rows: pd.DataFrame) -> Finding:
    (row,) = rows[rows["recommended"]].itertuples()
    action = "Validate and adopt it (it is in report.alternatives), or record why it won't do."
    if row.fitted_with_groups:
        action = f"Take legal advice on fitting with the groups. If that is allowed: {action}"
    if row.is_sure:
        opening = f"There is a less discriminatory alternative: {row.model}."
        return _finding(context, row, "warning", opening, action)
    return _finding(
        context,
        row,
        "info",
        f"There may be a less discriminatory alternative: {row.model}.",
        f"Audit more rows, to confirm it. {action}",
        f" As one of {count(len(rows), 'candidate')}, it could close that much by chance.",
    )


def _fall_short(context: AuditContext, rows: pd.DataFrame) -> Finding:
    """Name the nearest candidate and what it lacks, and say whether these rows settle that."""
    may_pass = (rows["high"] >= gaps.LEAST_CLOSED * rows["gap_before"]) & (rows["widens"] == "")
    may_pass &= gaps.auc_lost(rows) - Z95 * rows["auc_error"] <= gaps.AUC_MARGIN
    closes = gaps.closes_much(rows) & rows["is_offered"]
    # Nearest is the best-ranking of those that close enough, or else the one that closes most.
    nearness = rows["auc"].where(closes, rows["value"])
    ranked = rows.assign(may_pass=may_pass, closes=closes, nearness=nearness)
    order = ["may_pass", "closes", "nearness"]
    row: Any = next(ranked.sort_values(order, ascending=False, kind="stable").itertuples())
    lost, reach, lack = gaps.auc_lost(row), Z95 * row.auc_error, ""
    if row.value < gaps.LEAST_CLOSED * row.gap_before:
        lack += " That closes under a fifth of the gap."
    if lost > gaps.AUC_MARGIN:
        lack += (
            f" It loses {lost:.3f} of AUC (95% interval {lost - reach:z.3f} to "
            f"{lost + reach:.3f}), where {gaps.AUC_MARGIN} is allowed."
        )
    if row.widens:
        lack += f" It widens the gap for {row.widens}."
    # Nothing is chosen for the families, so model_families can judge them on all the rows.
    families = gaps.less_discriminatory(context, context.shared(compared_families))
    families = families[families["attribute"] == row.attribute]
    for other in families.head(1).itertuples():
        lack += f" On all the rows, {other.model} is less discriminatory for {other.group}."
    candidates = count(len(rows), "candidate")
    action = "Weigh the candidates in report.alternatives"
    if row.may_pass or row.group in set(families["group"]):
        opening = (
            f"The search is inconclusive: of {candidates}, none passed, but there are too few "
            "rows to rule them all out."
        )
        action = f"Audit more rows. {action}"
    else:
        opening = (
            f"None of {candidates} closes a fifth of the gap, ranks as well and widens no other."
        )
    opening += f" The nearest is {row.model}."
    return _finding(context, row, "info", opening, f"{action}, and keep this on record.", lack)


def _finding(
    context: AuditContext, row: Any, severity: str, opening: str, action: str, closing: str = ""
) -> Finding:
    if row.fitted_with_groups:
        closing += (
            " It was fitted with the training rows' groups, which the law may forbid, though it "
            "decides without them."
        )
    opening += f" On the {row.rows:,} rows held out from the search, it"
    return gaps.finding(context, row, severity, opening, action, closing)


def _frontier(context: AuditContext, tried: pd.DataFrame) -> Exhibit:
    own = tried.drop_duplicates("attribute")
    own = own.assign(
        model=gaps.AUDITED, kind=gaps.AUDITED, gap=own["gap_before"], auc=own["auc_before"]
    )
    others = tried.assign(kind=np.where(tried["on_frontier"], "frontier", OTHERS))
    # A candidate that ranks worse than all that matter would only squeeze the plot.
    floor = pd.concat([own, others[others["is_contender"]]]).groupby("attribute")["auc"].min()
    others = others[others["auc"] >= others["attribute"].map(floor) - gaps.AUC_MARGIN]
    others = others.sort_values(["on_frontier", "gap"], ascending=[False, True], kind="stable")
    points = pd.concat([others[others["on_frontier"]], own, others[~others["on_frontier"]]])
    points = points.assign(gap_for=gaps.gap_for(points))[["gap_for", "model", "kind", "gap", "auc"]]
    title = f"AUC against the {gaps.gap_words(context)}, at equal approvals"
    plot = Lines("gap", "auc", "kind", panel="gap_for", unjoined=(gaps.AUDITED, OTHERS))
    return Exhibit("frontier", title, points, plot)


CHECK = Check(
    "alternatives",
    "model_specific",
    run,
    method=f"Fits candidates without the attributes on up to {refits.MOST_TRAINING_ROWS:,} "
    "training rows: with the columns behind a gap dropped or coarsened, with simpler settings, of "
    "other families, and by fairlearn's reductions. Each approves as many as the audited model. "
    "Half of the audited rows chooses, and the other half measures. Warns if one surely closes a "
    f"fifth of the gap and loses at most {gaps.AUC_MARGIN} of AUC.",
    kind="model comparison",
    audiences=("engineer", "compliance"),
    covers_row=False,
)
