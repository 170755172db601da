"""Does a decision change when only the sensitive attribute does?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext, largest
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._stats.intervals import estimate
from cfguard._stats.paired import mean_shift
from cfguard._tables.groups import FEWEST_SHOWN, Groups

MOST_ROWS = 3000
# A fit to fair data favors some group a little by chance. Between these shifts in approvals, a
# warning needs more than the chance of a training set of this size.
NEGLIGIBLE, INEXCUSABLE = 0.02, 0.4
# A threshold turns a small shift in scores into a larger one in approvals.
AMPLIFICATION = 1.25
MANY_CHANGED = 0.2


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    rows, tables = context.sample(min(MOST_ROWS, 1_000_000 // context.X.shape[1])), []
    for groups in context.attributes:
        if groups.name not in context.own_columns:
            yield Finding(
                "info",
                f"{groups.name} is not an input of the model, so it can't be used directly.",
                action="See the proxies, through which it may still count.",
                attribute=groups.name,
            )
        elif len(largest(groups)) > 1:
            table, flipped = _flip(context, groups, rows)
            tables.append(table[["attribute", "group", "approved", "value", "low", "high"]])
            yield _finding(context, table, flipped)
    if not tables and context.own_columns:
        raise NotAssessed(f"It needs two groups of {FEWEST_SHOWN} rows or more.")
    if tables:
        title = "Approvals if everyone were in one group, less those in the largest group"
        yield contrasts.exhibit("direct_use", title, pd.concat(tables))


def _flip(context: AuditContext, groups: Groups, rows: np.ndarray) -> tuple[pd.DataFrame, float]:
    """Give the same people each group's values in turn, and compare with the largest group's."""
    predictor, column, codes = context.predictor, context.own_columns[groups.name], largest(groups)
    rng = context.rng(f"flip {groups.name}")
    variants = (
        (rows, {column: rng.choice(np.flatnonzero(groups.codes == code), len(rows))})
        for code in codes
    )
    accepted = np.array(list(predictor.on_variants(predictor.accepts, context.X, variants)))
    shifts = accepted.astype(float) - accepted[0]
    sizes = groups.sizes[codes]
    figures = {
        "approved": accepted.mean(axis=1),
        "changed": np.abs(shifts).mean(axis=1),
        "chance": standard_error_of_fit(context, sizes, sizes[0]),
    }
    names = {"feature": column} | contrasts.naming(groups, codes)
    table = pd.DataFrame(names | figures | estimate(*mean_shift(shifts)))
    return table, float((accepted != accepted[0]).any(axis=0).mean())


def standard_error_of_fit(context: AuditContext, n: Any, n_other: Any) -> Any:
    """Return the standard error of the shift that fair training data would give a group."""
    trained = len(context.training.X) / len(context.X) if context.training else 1
    approved = context.accepted.mean()
    return AMPLIFICATION * np.sqrt(approved * (1 - approved) * (1 / n + 1 / n_other) / trained)


def _finding(context: AuditContext, table: pd.DataFrame, flipped: float) -> Finding:
    others, name, usual = table.iloc[1:], table["attribute"].iloc[0], table["group"].iloc[0]
    if not flipped:
        return Finding(
            "info",
            f"{name} is an input of the model, but changing it changed no decision.",
            action="Drop the column, unless you need it.",
            attribute=name,
        )
    z = contrasts.critical_z(len(others) * len(context.attributes))
    bar = (z * others["chance"]).clip(NEGLIGIBLE, INEXCUSABLE)
    # Changes in both directions cancel in the net shift, but are no less a use of the attribute.
    both_ways = others[others["changed"] >= bar.clip(lower=MANY_CHANGED)]
    found = pd.concat([contrasts.confirmed(others, bar), both_ways])
    # A tiny group's shift is mostly luck, so the one that stands out most from chance is named.
    candidates = found if len(found) else others
    surest = np.argmax(candidates["value"].abs() / (candidates["chance"] + 1e-12))
    row: Any = candidates.iloc[surest]
    worse, better = (row.group, usual) if row.value < 0 else (usual, row.group)
    low, high = (row.low, row.high) if row.value < 0 else (-row.high, -row.low)
    return Finding(
        "warning" if len(found) else "info",
        f"The model uses {name} directly. Changing it from {better} to {worse}, and nothing else, "
        f"changes {row.changed:.1%} of decisions and lowers approvals by {contrasts.points(row)}.",
        action=f"Unless the law allows its use here, drop {name} and refit, then check for "
        "proxies.",
        attribute=name,
        feature=row.feature,
        group=worse,
        value=-abs(row.value),
        low=low,
        high=high,
    )


CHECK = Check(
    "direct_use",
    "sensitive_attributes",
    run,
    method=f"Gives up to {MOST_ROWS:,} people each group's value in turn. Warns if approvals shift "
    "by 2 points or more, and by more than a fit to fair data of this size would by chance.",
    kind="what-if",
    audiences=("engineer", "compliance"),
)
