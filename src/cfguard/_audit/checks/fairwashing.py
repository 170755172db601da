"""Do the explanations hide the part that a sensitive attribute plays in the model?"""

from collections.abc import Hashable, Iterator

import pandas as pd

from cfguard._audit import contrasts, local
from cfguard._audit.checks.local_explanations import explained
from cfguard._audit.checks.similar_people import gaps_among_similar
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Finding
from cfguard._audit.permutation import other_columns

# Explanations misstate a column's part if they give it less than this much of it.
UNDERSTATED = 0.5


def run(context: AuditContext) -> Iterator[Finding]:
    # To give no weight to an attribute that the model is not given is the truth.
    if not (inputs := [groups for groups in context.attributes if context.columns_of(groups)]):
        return
    table = context.shared(gaps_among_similar)
    found = contrasts.confirmed(table, context.alpha, context.tolerance, sign=-1)
    for groups in inputs:
        # One group is named, so it is the one in which the hidden gap harms the most people.
        gaps = found[found["attribute"] == groups.name].itertuples()
        for row in sorted(gaps, key=contrasts.shortfall)[-1:]:
            people, own = context.shared(explained), context.columns_of(groups)
            important = {*own, *other_columns(context, groups).index}
            columns = [column for column in context.X if column in important]
            effects = local.swap_effects(context, context.X.take(people.rows), columns)
            stated, measured = _share(people.weights[columns], own), _share(effects, own)
            if stated < UNDERSTATED * measured:
                yield contrasts.finding(
                    row,
                    "warning",
                    f"Possible fairwashing: the explanations give {row.attribute} {stated:.1%} of "
                    f"their weight, but it does {measured:.1%} of what the columns do to those "
                    f"people's scores. Among people who are alike otherwise, {contrasts.who(row)} "
                    f"is approved less often than {row.control} by {contrasts.points(row)}.",
                    "Don't cite these explanations as evidence of fairness. The explainer may "
                    f"leave {row.attribute} out, or the model may treat real people and made-up "
                    "neighbors differently.",
                )


def _share(weights: pd.DataFrame, columns: list[Hashable]) -> float:
    sizes = weights.abs().sum()
    return float(sizes[columns].sum() / (sizes.sum() or 1))


CHECK = Check(
    "fairwashing",
    "influential_variables",
    run,
    method="Where a gap remains among similar people, sets the attribute's share of the local "
    "explanations against its share of what changing each column does to the same people's scores. "
    "Warns if the explanations give it under half of that.",
    audiences=("engineer", "compliance"),
    covers_row=False,
)
