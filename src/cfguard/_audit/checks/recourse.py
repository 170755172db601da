"""Who is offered a way to approval, by which actions and at what cost, and who is shut out?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts, way_out
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._recourse.advice import Advice
from cfguard._stats.advice_cost import costs_of_refused
from cfguard._wording import listing

# The refused people to advise: with a fast search, and with the search for any model.
MOST_ROWS, MOST_ROWS_SLOWLY = 2000, 400
# Of those without advice, how many to find the cause for, as a share of that limit.
TRACED = 0.25
# Advice must cost this much more for one group to matter.
DEARER = 1.25
MOST_CAUSES_NAMED = 4


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    refused = np.flatnonzero(~context.accepted)
    if not len(refused):
        raise NotAssessed("Nobody is refused.")
    is_slow = way_out.advise(context, context.X.take(refused[:1])).why_slow is not None
    most = MOST_ROWS_SLOWLY if is_slow else MOST_ROWS
    rows = refused[context.sample(most, len(refused))]
    advice = way_out.advise(context, context.X.take(rows))
    offered = contrasts.against_control(context, advice.found, context.attributes, rows=rows)
    if offered.empty:
        raise NotAssessed("Too few people are refused to compare groups.")
    alpha = context.alpha / 3  # for who gets advice, what shuts them out, and what it costs
    each_stands_for = len(refused) / len(rows)
    title = "Refused people who get advice, less the share in the control group"
    yield contrasts.exhibit("recourse_offered", title, offered)

    stuck = np.flatnonzero(~advice.found)
    traced, untraced = np.split(stuck, [int(TRACED * most)])
    blockers = np.full(len(rows), None)
    blockers[traced] = way_out.blockers(context, rows[traced])
    causes = _causes(context, rows, advice.found, blockers)
    title = "Refused people with no way out, by the fixed column that shuts them out"
    yield Exhibit("no_way_out", title, causes, Dots("cause", "people"), percent=True)
    if not advice.found.all():
        yield Finding(
            "info",
            f"{1 - np.average(advice.found, weights=context.weights[rows]):.1%} of the refused get "
            f"no advice.{_because(causes, way_out.EVERYONE)}",
            action="Confirm that these columns may shut a person out whatever they do.",
        )
    rarer = contrasts.confirmed(offered, alpha, context.tolerance, sign=-1)
    for row in rarer.drop_duplicates("attribute").itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Among the refused, advice is found for {contrasts.both_shares(row)}."
            f"{_because(causes, contrasts.who(row))}",
            "Check whether the model must lean on columns that this group can't change.",
            each_stands_for * contrasts.shortfall(row),
        )
    # The rows are in random order, so those before the first untraced one are a fair sample.
    known = slice(untraced.min(initial=len(rows)))
    yield from _uneven_blockers(context, rows[known], blockers[known], alpha)
    if advice.found.any():
        yield from _actions(context, advice, rows)
        yield from _costs(context, advice, rows, alpha)


def _causes(
    context: AuditContext, rows: np.ndarray, found: np.ndarray, blockers: np.ndarray
) -> pd.DataFrame:
    """Return the share of each group's refused people whom each cause shuts out."""
    is_traced, refused, records = pd.notna(blockers), dict(way_out.by_group(context, rows)), []
    for name, weights in way_out.by_group(context, rows[is_traced]):
        if weights.any():
            stuck = np.average(~found, weights=refused[name])
            shares = pd.Series(weights / weights.sum()).groupby(blockers[is_traced]).sum()
            shares = shares[shares > 0].sort_values(ascending=False, kind="stable")
            records += [(name, cause, stuck * share) for cause, share in shares.items()]
    return pd.DataFrame(records, columns=["people", "cause", "value"])


def _because(causes: pd.DataFrame, people: str) -> str:
    own = causes[causes["people"] == people]
    words = [f"{row.cause} for {row.value:.1%}" for row in own[:MOST_CAUSES_NAMED].itertuples()]
    if len(rest := own["value"].iloc[MOST_CAUSES_NAMED:]):
        words.append(f"other causes for {rest.sum():.1%}")
    return f" What stands in the way is {listing(words)} of the refused." if words else ""


def _uneven_blockers(
    context: AuditContext, rows: np.ndarray, blockers: np.ndarray, alpha: float
) -> Iterator[Finding]:
    """Name a fixed column that shuts out one group more, even if others even out the total."""
    table = contrasts.stack(
        contrasts.against_control(
            context, blockers == column, context.attributes, better=-1, rows=rows, feature=column
        )
        for column in sorted(set(blockers) - {None, way_out.SEVERAL, way_out.LIMITS})
    )
    found = contrasts.confirmed(table, alpha, context.tolerance, sign=1)
    for row in found.drop_duplicates(["attribute", "feature"]).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Among {len(rows):,} refused people whose cases were traced, {row.feature} leaves no "
            f"way to approval for {contrasts.both_shares(row)}.",
            f"Check whether the model must lean on {row.feature}, which nobody can change.",
            (~context.accepted).sum() / len(rows) * contrasts.shortfall(row),
        )


def _actions(
    context: AuditContext, advice: Advice, rows: np.ndarray
) -> Iterator[Finding | Exhibit]:
    table = way_out.common_actions(context, advice, rows)
    title = "People with advice whom an action covers, together with those above it"
    yield Exhibit("recourse_actions", title, table, Dots("action", "people"), percent=True)
    if len(overall := table[table["people"] == way_out.EVERYONE]):
        covered = float(overall["value"].iloc[-1])
        yield Finding(
            "info",
            f"These actions, singly or together, make up the whole advice for {covered:.0%} of "
            f"those who get any: {'; '.join(overall['action'])}.",
            action="Confirm that applicants can take these actions, and that they lower the risk.",
            value=covered,
        )


def _costs(
    context: AuditContext, advice: Advice, rows: np.ndarray, alpha: float
) -> Iterator[Finding | Exhibit]:
    values = costs_of_refused(advice.cost)
    costs = contrasts.against_control(context, values, context.attributes, better=-1, rows=rows)
    if costs.empty:
        return
    title = "The mean cost of advice, less the control group's"
    yield contrasts.exhibit("recourse_cost", title, costs, percent=False)
    dearer = contrasts.confirmed(costs, alpha, (DEARER - 1) * costs["in_control"], sign=1)
    for row in dearer.drop_duplicates("attribute").assign(feature="cost").itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Advice costs {contrasts.who(row)} {row.in_group:.3g} on average and {row.control} "
            f"{row.in_control:.3g} (95% interval of the difference {row.low:.3g} to "
            f"{row.high:.3g}).",
            "Check which changes this group is asked for, and whether cheaper ones are ruled out.",
        )


CHECK = Check(
    "recourse",
    "accuracy_equity",
    run,
    method=f"Finds advice for up to {MOST_ROWS:,} refused people, without recording it, and "
    "compares how often each group gets any and what it costs. Having none counts as the highest "
    "cost. A fixed column shuts a person out if an approved person's value would open a way, "
    "and that is compared by group too.",
    kind="counterfactual",
    audiences=("engineer", "compliance", "applicant"),
    covers_row=False,
)
