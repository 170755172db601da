"""Is a group harmed in one slice of the applicants, such as the self-employed?"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import binned, numbers_of, rounded
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._audit.samples import largest, modeled_rows
from cfguard._stats.by_group import everyone_else
from cfguard._stats.intervals import Z95, effective_size, estimate, two_shares
from cfguard._stats.rates import divide
from cfguard._tables.groups import SMALL_GROUP, Groups, label_of

N_BINS, MOST_LEVELS = 4, 50
MOST_NAMED, MOST_SHOWN = 2, 8


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    # Among people who deserve approval, a gap is harm and not a difference in merit.
    rows = modeled_rows(context)
    rows = rows[context.actual[rows]]
    columns = [c for c in context.raw if c not in context.sensitive_columns and len(rows)]
    levels = {column: binned(context.raw[column].take(rows), N_BINS) for column in columns}
    table = contrasts.stack(
        _within(context, groups, rows, column, levels[column])
        for column in columns
        for groups in context.attributes
    )
    if table.empty:
        raise NotAssessed(f"No slice has {SMALL_GROUP} favorable labels in a group and outside it.")
    widest = table.sort_values("excess_high", kind="stable")
    is_harm = (widest["value"] <= -context.tolerance) & (widest["excess"] <= -context.tolerance)
    widest = widest.assign(flagged=is_harm & contrasts.beyond_chance(widest, context.alpha))
    widest = widest.sort_values("flagged", ascending=False, kind="stable")
    shown = widest.drop_duplicates(["attribute", "feature"]).groupby("attribute").head(MOST_SHOWN)
    words = [
        _words(context.raw[column].take(rows), levels[column] == level)
        for column, level in zip(shown["feature"], shown["level"], strict=True)
    ]
    shown = shown.assign(slice=words, label=shown["group"] + ", " + np.array(words, dtype=object))
    shown = shown.drop(columns=["level", "excess", "excess_high"])
    title = "The slices where a group's deserved approvals lag furthest behind everyone else's"
    yield Exhibit("slices", title, shown, Dots("label", "attribute", 0), percent=True)
    for row in shown[shown["flagged"]].groupby("attribute").head(MOST_NAMED).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Among people with {row.slice} whose outcome was favorable, the model approves "
            f"{contrasts.both_shares(row)}. Outside that slice the gap is "
            f"{-100 * row.elsewhere:z.1f} points.",
            f"Look for a rule that singles out this slice, or a column that means something else "
            f"there for {row.group}.",
            contrasts.shortfall(row),
        )


def _within(
    context: AuditContext, groups: Groups, rows: np.ndarray, column: Hashable, levels: np.ndarray
) -> pd.DataFrame:
    """Compare each group with everyone else in each level of a column, and outside that level."""
    weights, cells = context.weights[rows], levels.clip(max=MOST_LEVELS)
    terms = [(weights > 0, 1), (weights, 1), (weights**2, 2), (weights * context.accepted[rows], 1)]
    options: dict[str, Any] = {"rows": rows, "cells": cells, "n_cells": MOST_LEVELS + 1}
    # The axes are group, level and term. The last level gathers the rare ones, and is no slice.
    own = np.stack([groups.sums(term, power=power, **options) for term, power in terms], axis=-1)
    # These have one more axis in front, for the side: the group, and everyone else.
    inside = np.array([own, everyone_else(own)])[:, largest(groups)]
    outside = inside.sum(axis=2, keepdims=True) - inside
    is_tested = (np.minimum(inside[..., 0], outside[..., 0]) >= SMALL_GROUP).all(axis=0)
    is_tested &= inside[..., 0].sum(axis=0) < len(rows) / 2  # most of the people are no slice
    group, level = np.nonzero(is_tested[:, :MOST_LEVELS])
    if not len(group):
        return pd.DataFrame()
    (shares, test), (_, elsewhere) = (_gap(sums[:, group, level]) for sums in (inside, outside))
    errors = [(each["high"] - each["low"]) / 2 / Z95 for each in (test, elsewhere)]
    excess = estimate(test["value"] - elsewhere["value"], np.hypot(*errors))
    names = {"feature": column, "level": level} | contrasts.naming(groups, largest(groups)[group])
    sides = {
        "n": inside[0, group, level, 0].round().astype(int),
        "control": contrasts.EVERYONE_ELSE,
    }
    sides |= {"in_group": shares[0], "in_control": shares[1], "elsewhere": elsewhere["value"]}
    # The gap must be real, and also wider than it is elsewhere.
    both = {"p": np.maximum(test["p"], excess["p"])}
    both |= {"excess": excess["value"], "excess_high": excess["high"]}
    return pd.DataFrame(names | sides | test | both)


def _gap(sums: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """Return both sides' approval rates and their test, from sums by side, slice and term."""
    _, weight, squares, approved = np.moveaxis(sums, -1, 0)
    shares = divide(approved, weight).clip(0, 1)
    sizes = effective_size(weight, squares)
    return shares, two_shares(shares[0], sizes[0], shares[1], sizes[1])


def _words(values: pd.Series, inside: np.ndarray) -> str:
    """Describe a slice. Its ends are rounded, and the column's extremes are left out."""
    name, held = values.name, values[inside]
    if numbers_of(values) is None or held.nunique() <= 1:
        return f"{name} = {label_of(held.iloc[0])}"
    low, high = (rounded(end) for end in (held.min(), held.max()))
    if held.min() == values.min():
        return f"{name} up to {high}"
    return f"{name} from {low}" + ("" if held.max() == values.max() else f" to {high}")


CHECK = Check(
    "slices",
    "accuracy_equity",
    run,
    method="Cuts each column into its levels or quartiles. In each, compares the approvals of a "
    "group's people whose outcome was favorable with everyone else's. Warns where the gap is wider "
    "than in the other rows.",
    kind="group",
    audiences=("engineer", "compliance"),
    covers_row=False,
)
