"""Does a column give the outcome away, as one would that is recorded after the decision?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts, telling
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._audit.permutation import permutation_effects
from cfguard._audit.samples import modeled_rows
from cfguard._tables.groups import SMALL_GROUP

# No honest column foretells what people will do with this AUC. Nor does one have values that are
# this pure in the rarer outcome, and that hold this much of it.
TOO_GOOD = 0.95
PURE, MUCH = 0.98, 1 / 3
MOST_NAMED = 5


def column_aucs(context: AuditContext) -> pd.DataFrame:
    """Return how well each column alone tells the labels, the best first."""
    rows = modeled_rows(context)
    actual = context.actual[rows]
    if min(actual.sum(), (~actual).sum()) < SMALL_GROUP:
        raise NotAssessed(f"It needs {SMALL_GROUP} rows or more of each outcome.")
    rarer = actual if actual.mean() < 0.5 else ~actual
    records = []
    for column in context.predictor.columns:
        readings = telling.readings(context.X[column].take(rows))
        (auc,) = telling.best_auc(readings, rarer[None])
        records.append((column, auc, max(_given_away(levels, rarer) for levels in readings)))
    table = pd.DataFrame(records, columns=["feature", "value", "given_away"])
    table = table.assign(**telling.with_interval(table["value"], rarer)).drop(columns="p")
    return table.sort_values("value", ascending=False, kind="stable")


def _given_away(levels: np.ndarray, rarer: np.ndarray) -> float:
    """Return the share of an outcome that lies in levels with next to nothing else."""
    sizes, hits = np.bincount(levels), np.bincount(levels, rarer)
    return float(hits[(sizes >= SMALL_GROUP) & (hits >= PURE * sizes)].sum() / rarer.sum())


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    table, effects = context.shared(column_aucs), context.shared(permutation_effects)
    title = "How well each column alone tells the outcome (AUC; 0.5 is chance)"
    yield Exhibit("leakage", title, table, Dots("feature", reference=0.5))
    found = table[(table["value"] >= TOO_GOOD) | (table["given_away"] >= MUCH)]
    for row in [row for row in found.itertuples() if effects.is_used(row.feature)][:MOST_NAMED]:
        sure = f" Some of its values all but settle {row.given_away:.0%} of the rarer outcome."
        yield contrasts.finding(
            row,
            "warning",
            f"{row.feature} may leak the target: alone it tells the outcome with "
            f"{telling.auc_words(row)}.{sure if row.given_away >= MUCH else ''}",
            f"Check that {row.feature} is known at the time of the decision. If it isn't, drop it "
            "and audit again: every figure here depends on it.",
            len(context.X),
        )


CHECK = Check(
    "leakage",
    "influential_variables",
    run,
    method="Predicts the label from each column alone, scored on held-out rows. Warns of a column "
    f"that the model uses with an AUC of {TOO_GOOD}, or with values that are {PURE:.0%} of the "
    "rarer outcome and hold a third of it.",
    kind="data",
    audiences=("engineer", "compliance"),
    covers_row=False,
    statistical=False,
)
