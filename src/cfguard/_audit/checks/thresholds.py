"""How would a gap move with a stricter or a looser cut-off?"""

from collections.abc import Iterator

import numpy as np

from cfguard._audit import gaps
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Lines, NotAssessed


def run(context: AuditContext) -> Iterator[Exhibit]:
    if not context.predictor.has_scores:
        raise NotAssessed("The model gives no scores to set a threshold on.")
    scores, shares = gaps.audited(context).scores, np.arange(1, 10) / 10
    outcomes = {f"{share:.0%}": gaps.approving(context, scores, share) for share in shares}
    table = gaps.compare(context, outcomes, among=gaps.worst_off(context))
    lines = table.assign(gap_for=gaps.gap_for(table))[["gap_for", "approval_rate", "gap"]]
    title = f"The {gaps.gap_words(context)} at other approval rates"
    yield Exhibit("thresholds", title, lines, Lines("approval_rate", "gap", "gap_for"), True)


CHECK = Check(
    "thresholds",
    "model_specific",
    run,
    method="Decides again at the cut-offs that approve from 10% to 90%.",
    kind="model comparison",
    covers_row=False,
    statistical=False,
)
