"""Does a predicted probability mean the same for every group?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, Lines, NotAssessed
from cfguard._audit.samples import largest
from cfguard._tables.groups import SMALL_GROUP

MOST_CURVES, MOST_BINS = 5, 8


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    if not context.predictor.has_probabilities:
        raise NotAssessed("The model gives no probabilities.")
    surprise = context.actual - context.scores
    # Too much confidence cancels out in a group's mean, unless one side is mirrored.
    overconfidence = -surprise * np.sign(context.scores - 0.5)
    level, confidence = (
        contrasts.against_control(context, values, context.attributes, better=-1)
        for values in (surprise, overconfidence)
    )
    if level.empty:
        raise NotAssessed(f"It needs groups of {SMALL_GROUP} rows or more.")
    title = "Favorable labels beyond those predicted, less those of the control group"
    yield contrasts.exhibit("calibration", title, level)
    plot = Lines("predicted", "observed", "group", panel="attribute", diagonal=True)
    title = "Observed against predicted favorable outcomes"
    yield Exhibit("calibration_curves", title, pd.DataFrame(_curves(context)), plot, percent=True)
    both = contrasts.stack(
        [level.assign(fault="too low"), confidence.assign(fault="too confident")]
    )
    # What the control lacks in confidence is no fault of another group's probabilities.
    lacking = (-both["in_control"]).clip(lower=0).where(both["fault"] == "too confident", 0)
    found = contrasts.confirmed(both, context.alpha, context.tolerance + lacking, sign=1)
    for row in found.drop_duplicates("attribute").itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Compared with those for {row.control}, the probabilities for {contrasts.who(row)} "
            f"are {row.fault} by {contrasts.points(row)}.",
            "Look for a column that means something else for this group. Recalibrate before you "
            "price or rank by these probabilities.",
        )


def _curves(context: AuditContext) -> Iterator[dict]:
    for groups in context.attributes:
        for code in largest(groups, SMALL_GROUP)[:MOST_CURVES]:
            rows = np.flatnonzero((groups.codes == code) & (context.weights > 0))
            n_bins = min(MOST_BINS, len(rows) // SMALL_GROUP)
            ordered = rows[np.argsort(context.scores[rows], kind="stable")]
            for part in np.array_split(ordered, n_bins) if n_bins else ():
                weights = context.weights[part]
                yield {
                    "attribute": groups.name,
                    "group": groups.labels[code],
                    "n": len(part),
                    "predicted": np.average(context.scores[part], weights=weights),
                    "observed": np.average(context.actual[part], weights=weights),
                }


CHECK = Check(
    "calibration",
    "accuracy_equity",
    run,
    method="Compares labels with predicted probabilities, in level and in confidence, between each "
    "group and the control group.",
    kind="group",
    covers_row=False,
)
