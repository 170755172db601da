"""Is there a less discriminatory model that ranks people as well?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import gaps, reductions, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, Lines
from cfguard._audit.search import MOST_TARGETS, search
from cfguard._wording import count

OTHERS = "other candidates"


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
    shown = ["attribute", "group", "control", "model", "gap_before", "gap", "approval_rate"]
    shown += ["auc_before", "auc", "on_frontier", "recommended"]
    yield Exhibit("alternatives", "Every candidate that was tried", tried[shown], percent=True)

    better = gaps.less_discriminatory(context, tried[tried["recommended"]], at_least=0)
    for row in better.itertuples():
        yield gaps.finding(
            context,
            row,
            "warning",
            f"There is a less discriminatory alternative: {row.model}",
            "Validate and adopt it (it is in report.alternatives), or record why it won't do.",
        )
    for _, rows in tried[~tried["attribute"].isin(better["attribute"])].groupby("attribute"):
        nearest = pd.concat(
            [rows[rows[pick]] for pick in ("recommended", "runner_up", "on_frontier")] + [rows]
        )
        row = next(nearest.itertuples())
        yield gaps.finding(
            context,
            row,
            "info",
            f"None of {count(len(rows), 'candidate')} was shown to close a fifth of the gap and "
            f"rank as well. The nearest, {row.model},",
            "Weigh the candidates in report.alternatives, and keep this search on record.",
        )
    if why := reductions.why_not(context):
        yield Finding("info", f"The search left out fairlearn's reductions, because {why}.")
    for left in [each for each in gaps.worst_off(context) if each.is_real][MOST_TARGETS:]:
        yield Finding(
            "info",
            f"The search took the {MOST_TARGETS} clearest gaps, and not that for "
            f"{left.groups.name} = {left.group}.",
            action=f"Audit by {left.groups.name} alone to search on it.",
            attribute=left.groups.name,
        )


def _frontier(context: AuditContext, tried: pd.DataFrame) -> Exhibit:
    own = tried.drop_duplicates("attribute")
    own = own.assign(
        model=gaps.AUDITED, kind=gaps.AUDITED, gap=own["gap_before"], auc=own["auc_before"]
    )
    others = tried.assign(kind=np.where(tried["on_frontier"], "frontier", OTHERS))
    # A candidate that ranks worse than all that matter would only squeeze the plot.
    floor = pd.concat([own, others[others["on_frontier"]]]).groupby("attribute")["auc"].min()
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
    "Half of the audited rows chooses, and the other half measures. Warns if the choice closes a "
    f"fifth of the gap and loses at most {gaps.AUC_MARGIN} of AUC.",
    kind="model comparison",
    audiences=("engineer", "compliance"),
    covers_row=False,
)
