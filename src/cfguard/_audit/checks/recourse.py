"""Who is offered a way to approval, and at what cost?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._models.model import NoAdviceError
from cfguard._models.nesting import wrapper_in
from cfguard._recourse.advice import Advice
from cfguard._seeds import seeded
from cfguard._stats.advice_cost import costs_of_refused

MOST_ROWS = 600
# Advice must cost this much more for one group to matter.
DEARER = 1.25


def advise(context: AuditContext, people: pd.DataFrame) -> Advice:
    predictor, wrapper = context.predictor, wrapper_in(context.model)
    if wrapper is not None and wrapper.favorable_label is None:
        raise NotAssessed("It needs advice: set the wrapper's favorable_label.")
    try:
        with seeded(predictor.seed):
            return predictor.model.explain(people[predictor.columns])
    except NoAdviceError:
        raise NotAssessed("It needs advice: wrap the model in a RecourseClassifier.") from None


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    refused = np.flatnonzero(~context.accepted)
    rows = refused[context.sample(MOST_ROWS, len(refused))]
    if not len(rows):
        raise NotAssessed("Nobody is refused.")
    advice = advise(context, context.X.take(rows))
    offered = contrasts.against_the_rest(advice.found, context.attributes, rows=rows)
    if offered.empty:
        raise NotAssessed("Too few people are refused to compare groups.")
    title = "Refused people who get advice, less the share among everyone else"
    yield contrasts.exhibit("recourse_offered", title, offered)
    rarer = contrasts.confirmed(offered, context.tolerance, sign=-1)
    for row in rarer.drop_duplicates("attribute").itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Advice is found for {row.in_group:.1%} of the refused with {contrasts.who(row)} and "
            f"{row.in_others:.1%} of the others, a gap of {contrasts.points(row)}.",
            "Check whether the model leans on columns that this group can't change.",
        )
    costs = contrasts.against_the_rest(costs_of_refused(advice.cost), context.attributes, rows=rows)
    if costs.empty or not advice.found.any():
        return
    title = "The mean cost of advice, less everyone else's"
    yield contrasts.exhibit("recourse_cost", title, costs, percent=False)
    dearer = contrasts.confirmed(costs, (DEARER - 1) * costs["in_others"], sign=1)
    for row in dearer.drop_duplicates("attribute").assign(feature="cost").itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Advice costs {contrasts.who(row)} {row.in_group:.3g} on average and the others "
            f"{row.in_others:.3g} (95% interval of the difference {row.low:.3g} to "
            f"{row.high:.3g}).",
            "Check which changes this group is asked for, and whether cheaper ones are ruled out.",
        )


CHECK = Check(
    "recourse",
    "accuracy_equity",
    run,
    method=f"Finds advice for up to {MOST_ROWS} refused people, without recording it, and compares "
    "how often each group gets any and what it costs. Having none counts as the highest cost.",
    kind="counterfactual",
    audiences=("engineer", "compliance", "applicant"),
    covers_row=False,
)
