"""Which columns move the model, in which direction, and for whom?"""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import numbers_of
from cfguard._audit.findings import Check, Dots, Exhibit, Finding
from cfguard._audit.permutation import MOST_ROWS, PermutationEffects, permutation_effects
from cfguard._audit.samples import largest
from cfguard._stats.intervals import estimate
from cfguard._stats.paired import mean_shift
from cfguard._tables.groups import FEWEST_SHOWN, SMALL_GROUP, label_of

MOST_BY_GROUP = 8


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    effects = context.shared(permutation_effects)
    records = [
        {"feature": column, "direction": _direction(context, effects, column)}
        | _mean(np.abs(effect))
        for column, effect in effects.by_column.items()
    ]
    table = pd.DataFrame(records).sort_values("value", ascending=False, kind="stable")
    title = "How far the score moves when a column is shuffled"
    yield Exhibit("permutation_importance", title, table, Dots("feature"), percent=True)
    for row in table[table["value"] > 0].head(3).itertuples():
        yield contrasts.finding(
            row,
            "info",
            f"{row.feature} moves the score by {contrasts.points(row)} on average: "
            f"{row.direction}.",
            "Confirm that this column and its direction have a reason that you could give to an "
            "applicant.",
        )
    if by_group := list(_by_group(context, effects, table["feature"].head(MOST_BY_GROUP))):
        title = "How each column moves each group's mean score, against other people's values"
        plot = Dots("feature", panel="group", reference=0)
        yield Exhibit("influence_by_group", title, pd.DataFrame(by_group), plot, percent=True)


def _mean(values: np.ndarray) -> dict[str, float]:
    columns = estimate(*mean_shift(values))
    return {name: columns[name] for name in ("value", "low", "high")}


def _direction(context: AuditContext, effects: PermutationEffects, column: Hashable) -> str:
    if not effects.is_used(column):
        return "not used"
    values, effect = context.X[column].take(effects.rows), effects.by_column[column]
    numbers = numbers_of(values)
    if numbers is not None:
        ranks = pd.Series(numbers).rank()
        known = ranks.notna().to_numpy()
        varies = ranks.nunique() > 1 and np.ptp(effect[known]) > 0
        trend = np.corrcoef(ranks[known], effect[known])[0, 1] if varies else 0
        if abs(trend) < 0.2:
            return "no single direction"
        return "higher values help" if trend > 0 else "higher values hurt"
    levels = values.astype(object).astype(str).where(values.notna(), label_of(None)).to_numpy()
    by_level = pd.Series(effect).groupby(levels).agg(["mean", "size"])
    # A rare level may be one person's name.
    common = by_level.loc[by_level["size"] >= FEWEST_SHOWN, "mean"]
    if len(common) < 2:
        return "no single direction"
    return f"{common.idxmax()} helps most, {common.idxmin()} hurts most"


def _by_group(
    context: AuditContext, effects: PermutationEffects, columns: pd.Series
) -> Iterator[dict]:
    for groups in context.attributes:
        for code in largest(groups):
            members = groups.codes[effects.rows] == code
            if members.sum() < SMALL_GROUP:
                continue
            for column in columns:
                effect = effects.by_column[column][members]
                names = {"group": f"{groups.name} = {groups.labels[code]}", "feature": column}
                yield names | {"importance": np.abs(effect).mean()} | _mean(effect)


CHECK = Check(
    "permutation_importance",
    "influential_variables",
    run,
    method=f"Shuffles each column among up to {MOST_ROWS:,} rows, and measures how far the score "
    "moves, overall and for each group.",
    kind="global",
    statistical=False,
)
