"""Does the way that missing values are filled cost one group more approvals than others?"""

from collections.abc import Hashable, Iterator

import numpy as np

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._audit.samples import modeled_rows
from cfguard._tables.groups import Groups

MOST_COLUMNS = 20


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    X, predictor, rows = context.X, context.predictor, modeled_rows(context)
    n_missing = context.raw[predictor.columns].isna().sum()
    pairs = [
        (column, groups)
        for column in n_missing[n_missing > 0].nlargest(MOST_COLUMNS).index
        for groups in context.attributes_besides(column)
    ]
    if not pairs:
        return
    if predictor.is_random:
        raise NotAssessed("The model decides at random, which hides the effect of a filled value.")
    rng, tables = context.rng("imputation"), []
    for column, groups in pairs:
        holes = context.raw[column].isna().to_numpy()[rows]
        change = np.zeros(len(rows))
        if holes.any():
            people = rows[holes]
            variant = (people, {column: _donors(context, column, groups, people, rng)})
            (refilled,) = predictor.on_variants(predictor.accepts, X, [variant])
            change[holes] = context.accepted[people].astype(float) - refilled
        tables.append(
            contrasts.against_control(
                context, change, [groups], better=0, rows=rows, feature=column
            )
        )
    if (table := contrasts.stack(tables)).empty:
        return
    title = "Approvals gained through filled-in values, less those of everyone else"
    yield contrasts.exhibit("imputation", title, table)
    found = contrasts.confirmed(table, context.alpha, context.tolerance / 2)
    found = found[found["in_group"].abs() > found["in_control"].abs()]
    for row in found.drop_duplicates(["attribute", "feature"]).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"The handling of missing values in {row.feature} "
            f"{'lowers' if row.value < 0 else 'raises'} the approvals of {contrasts.who(row)} by "
            f"{contrasts.points(row)} more than anyone else's, compared with values typical of "
            "each person's own group.",
            f"Impute {row.feature} from related columns instead of one constant, or collect it.",
        )


def _donors(
    context: AuditContext,
    column: Hashable,
    groups: Groups,
    people: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Pick for each person someone of their group whose value is known, or else themselves."""
    known = np.flatnonzero(context.raw[column].notna())
    known = known[np.argsort(groups.codes[known], kind="stable")]
    sizes = np.bincount(groups.codes[known], minlength=len(groups.labels))
    codes = groups.codes[people]
    picks = (np.cumsum(sizes) - sizes)[codes] + (rng.random(len(people)) * sizes[codes]).astype(int)
    return np.where(sizes[codes] > 0, np.append(known, 0)[picks], people)


CHECK = Check(
    "imputation",
    "preprocessing",
    run,
    method="Fills each missing value with a known one from the person's own group, and compares "
    "how each group's approvals change.",
    kind="what-if",
    covers_row=False,
)
