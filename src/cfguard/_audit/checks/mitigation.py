"""What would it cost to close a gap altogether, with a cut-off for each group?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts, gaps
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._audit.samples import largest, modeled_rows
from cfguard._stats.rates import FN, FP, RATES, TN, TP, rates_of
from cfguard._tables.groups import SMALL_GROUP, Groups

MODEL = "a cut-off for each group"
# From the cells below a rate's line to the true outcomes that it counts, for the rates that a
# cut-off can equalize.
COUNTED = {(TN, FP, FN, TP): [False, True], (FN, TP): [True], (TN, FP): [False]}


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    name, *more = rates_of(context.gap_metric)
    counted = None if more or name in ("accuracy", "base_rate") else COUNTED.get(RATES[name][1])
    if counted is None or not context.predictor.has_scores:
        raise NotAssessed("It needs a model with scores, and a gap_metric that cut-offs can close.")
    table = contrasts.stack(
        gaps.compare(
            context,
            {MODEL: gaps.approving(context, _ranks(context, each.groups, counted))},
            among=[each],
        )
        for each in gaps.worst_off(context)
    )
    yield gaps.exhibit(context, "mitigation", f"with {MODEL}", table)
    for row in table[table["is_real"]].itertuples():
        yield gaps.finding(
            context,
            row,
            "info",
            f"Ranking people within their group, as with {MODEL},",
            f"Take this only as the price of closing the gap. It reads {row.attribute} at each "
            "decision, which lending law generally forbids.",
        )


def _ranks(context: AuditContext, groups: Groups, counted: list[bool]) -> np.ndarray:
    """Rank each score among the group's, or among everyone's for a small group."""
    rows = modeled_rows(context)
    scores, is_counted = context.scores[rows], np.isin(context.actual[rows], counted)
    ranks = pd.Series(scores).rank(pct=True).to_numpy(copy=True)
    for code in largest(groups):
        inside = groups.codes[rows] == code
        if len(peers := np.sort(scores[inside & is_counted])) >= SMALL_GROUP:
            ranks[inside] = np.searchsorted(peers, scores[inside]) / len(peers)
    return ranks


CHECK = Check(
    "mitigation",
    "model_specific",
    run,
    method="Gives each group its own cut-off, so that their rates are equal at equal approvals.",
    kind="model comparison",
    covers_row=False,
    statistical=False,
)
