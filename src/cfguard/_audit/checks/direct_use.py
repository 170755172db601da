"""Does anyone's decision change when only the sensitive attribute does?

That is a fact about the model and no matter of chance, so one changed decision is enough.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.controls import is_stated, least_sizable
from cfguard._audit.findings import Check, Exhibit, Finding
from cfguard._audit.predictor import Variant
from cfguard._audit.samples import MOST_ROWS_MODELED, largest, modeled_rows
from cfguard._stats.intervals import estimate
from cfguard._stats.paired import mean_shift
from cfguard._tables.groups import Groups
from cfguard._wording import listing

# The most made-up rows for one attribute: people times groups.
MOST_PROBES = 100_000
# A score that moves by less has only been rounded differently.
ROUNDING = 1e-6


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    tables = []
    for groups in context.attributes:
        if not context.columns_of(groups):
            yield Finding(
                "info",
                f"No input of the model was found to hold {groups.name}.",
                action="See the proxies, through which it may still count.",
                attribute=groups.name,
            )
            continue
        codes, predictor = largest(groups, 1), context.predictor
        rows = modeled_rows(context)[: MOST_PROBES // len(codes)]
        variants = _as_each_group(context, groups, codes, rows)
        own, *swapped = predictor.on_variants(predictor.accepts, context.X, variants)
        accepted = np.array(swapped)
        table = _shifts(context, groups, codes, accepted)
        tables.append(table[["attribute", "group", "control", "approved", "value", "low", "high"]])
        if (accepted != own).any():
            yield _changed_decisions(context, groups, table, accepted != own, rows)
        else:
            yield _unchanged_decisions(context, groups, variants)
    if tables:
        title = "Approvals if everyone were in one group, less those in the control group"
        yield contrasts.exhibit("direct_use", title, pd.concat(tables))


def _as_each_group(
    context: AuditContext, groups: Groups, codes: np.ndarray, rows: np.ndarray
) -> list[Variant]:
    """Return the people as they are, and then with the values of each group in turn."""
    rng = context.rng(f"flip {groups.name}")
    donors = (rng.choice(np.flatnonzero(groups.codes == code), len(rows)) for code in codes)
    return [(rows, {}), *((rows, dict.fromkeys(context.columns_of(groups), d)) for d in donors)]


def _shifts(
    context: AuditContext, groups: Groups, codes: np.ndarray, accepted: np.ndarray
) -> pd.DataFrame:
    names, approved = contrasts.naming(groups, codes), accepted.mean(axis=1)
    control = contrasts.pick_control(context, groups.name, names["group"], approved)[0] or 0
    shifts = accepted.astype(float) - accepted[control]
    changed = {"n": groups.sizes[codes], "approved": approved, "changed": np.abs(shifts).mean(1)}
    return contrasts.with_control(names | changed | estimate(*mean_shift(shifts)), control, 1)


def _changed_decisions(
    context: AuditContext,
    groups: Groups,
    table: pd.DataFrame,
    changes: np.ndarray,
    rows: np.ndarray,
) -> Finding:
    """`changes` says, for each group of the table, whether its value changes a row's decision."""
    name, is_permitted = groups.name, groups.name in context.permitted
    others = table[table["group"] != table["control"]]
    # Name the group that loses most, preferring those that are affected, and then the sizable.
    keys = [others["value"], others["n"] < least_sizable(groups), others["changed"] == 0]
    row: Any = others.iloc[np.lexsort(keys)[0]]
    stated, source = [label for label in groups.labels if is_stated(label)], ""
    among_stated = changes[table["group"].isin(stated)][:, np.isin(groups.row_labels[rows], stated)]
    if len(stated) > 1 and not among_stated.any():
        unstated = listing(label for label in groups.labels if label not in stated)
        source = f" All of that comes from {unstated}: swapping the stated groups changes none."
    # Harm counts from the group that the model favors, which need not be the control.
    shifts = table["value"].fillna(0)
    best = shifts[table["group"].isin(stated)].to_numpy().max(initial=0)
    return Finding(
        "info" if is_permitted else "error",
        f"The model uses {name} directly{', as is permitted' * is_permitted}. With another value "
        f"of it and nothing else changed, {changes.any(axis=0).sum():,} of {len(rows):,} "
        f"people get another decision.{source} Changing it from {row.control} to {row.group} "
        f"{'raises' if row.value > 0 else 'lowers'} approvals by {contrasts.points(row)}.",
        action=f"Keep on record why {name} may be used."
        if is_permitted
        else f"Drop {name} and refit, then check for proxies. If the law allows its use here, pass "
        f"permitted=[{name!r}].",
        attribute=name,
        feature=context.columns_of(groups)[0],
        group=row.group,
        value=row.value,
        low=row.low,
        high=row.high,
        people=float((best - shifts).clip(lower=0) @ table["n"]),
    )


def _unchanged_decisions(context: AuditContext, groups: Groups, variants: list[Variant]) -> Finding:
    name, predictor = groups.name, context.predictor
    own, *swapped = predictor.on_variants(predictor.scores, context.X, variants)
    moved = float(np.abs(np.array(swapped) - own).max())
    effect = f"moved scores by up to {moved:.2g}" if moved > ROUNDING else "moved no score"
    return Finding(
        "warning" if moved > ROUNDING and name not in context.permitted else "info",
        f"{name} is an input of the model. Changing it changed none of {len(own):,} decisions, and "
        f"{effect}.",
        action=f"Keep on record why {name} may be used."
        if name in context.permitted
        else f"Drop {name}: wherever it moves a score, it can decide a case or set a price.",
        attribute=name,
        value=moved,
    )


CHECK = Check(
    "direct_use",
    "sensitive_attributes",
    run,
    method=f"Gives up to {MOST_ROWS_MODELED:,} people each group's value in turn. Unless the "
    "attribute is permitted, any changed decision is an error, and a changed score a warning.",
    kind="what-if",
    audiences=("engineer", "compliance"),
    statistical=False,
)
