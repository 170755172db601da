"""How do the gap and the accuracy move with the decision threshold?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import modeled_rows
from cfguard._audit.findings import Check, Exhibit, Finding, Lines, NotAssessed


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    if not context.predictor.has_scores:
        raise NotAssessed("The model gives no scores to set a threshold on.")
    scores = context.scores[modeled_rows(context)]
    cuts = {f"{cut:.0%}": cut for cut in np.arange(1, 10) / 10}
    table = refits.compare(context, {name: scores >= cut for name, cut in cuts.items()})
    worst = pd.concat(refits.worst_off(table))
    lines = worst.drop(columns="value").assign(threshold=worst["model"].map(cuts))
    lines["gap_for"] = lines["attribute"] + " = " + lines["group"]
    lines = lines.melt(["gap_for", "threshold"], ["gap", "accuracy"], var_name="measure")
    gap, plot = refits.gap_words(context), Lines("threshold", "value", "measure", panel="gap_for")
    yield Exhibit("thresholds", f"The {gap} and accuracy by threshold", lines, plot, percent=True)
    better = refits.less_discriminatory(table, context.tolerance)
    for row in better.drop_duplicates("attribute").itertuples():
        yield contrasts.finding(
            row,
            "info",
            f"A threshold of {row.model} takes the {gap} for {contrasts.who(row)} "
            f"{refits.trade(row)}.",
            "Consider it, if the number of approvals that it gives is acceptable.",
        )


CHECK = Check(
    "thresholds",
    "model_specific",
    run,
    method="Decides again at each threshold from 10% to 90%.",
    kind="model comparison",
    covers_row=False,
)
