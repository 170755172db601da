"""Do some groups get lower scores, as would show in prices, limits or another cut-off?"""

from collections.abc import Iterator

import numpy as np

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._tables.groups import SMALL_GROUP

TOP_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    if not context.predictor.has_scores:
        raise NotAssessed("The model gives no scores.")
    scores = context.scores
    means = contrasts.against_control(context, scores / (scores.std() or 1), context.attributes)
    if means.empty:
        raise NotAssessed(f"It needs groups of {SMALL_GROUP} rows or more.")
    title = "Mean score less the control group's, in standard deviations"
    shown = means.drop(columns=["in_group", "in_control"])
    yield contrasts.exhibit("scores", title, shown, percent=False)

    quantiles = 1 - np.array(TOP_SHARES)
    cuts = np.quantile(scores, quantiles, weights=context.weights, method="inverted_cdf")
    table = contrasts.stack(
        contrasts.against_control(context, scores > cut, context.attributes).assign(top=top)
        for top, cut in zip(TOP_SHARES, cuts, strict=True)
    )
    shown = table.assign(band=table["attribute"] + table["top"].map(", top {:.0%}".format))
    title = "People among the best scores, less the share of the control group"
    yield Exhibit("score_bands", title, shown, Dots("group", "band", 0), percent=True)
    found = contrasts.confirmed(table, context.alpha, context.tolerance, sign=-1)
    found = found.drop_duplicates(["attribute", "group"])
    for row in found.groupby("attribute").head(contrasts.MOST_GROUPS_NAMED).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"The best {row.top:.0%} of scores go to {contrasts.both_shares(row)}.",
            "If prices or limits follow the score, test those by group too.",
            contrasts.shortfall(row),
        )


CHECK = Check(
    "scores",
    "accuracy_equity",
    run,
    method="Compares each group's share among the best 10%, 25%, 50%, 75% and 90% of scores with "
    "the control group's, by Fisher's test, and gives the standardized difference of means.",
    kind="group",
    audiences=("engineer", "compliance"),
    covers_row=False,
)
