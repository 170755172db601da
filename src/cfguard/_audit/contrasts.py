"""Comparing each group with everyone else, and deciding which differences to raise.

A difference is raised only if it is both large enough to matter and too large for chance. Each
check may raise a false alarm with the probability `ALPHA`, which it divides among its comparisons.
The built-in checks together raise one in at most 5% of audits, which a test holds them to. `ALPHA`
is fixed, so that a check finds the same whichever others run.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cfguard._audit.findings import Dots, Exhibit, Finding
from cfguard._stats.intervals import effective_size, estimate, two_shares
from cfguard._tables.groups import FEWEST_SHOWN, SMALL_GROUP, Groups

ALPHA = 0.0025
MOST_GROUPS_NAMED = 3
MOST_FINDINGS = 20


def critical_z(n_comparisons: int) -> float:
    return float(stats.norm.isf(ALPHA / 2 / max(n_comparisons, 1)))


def against_the_rest(
    values: np.ndarray,
    splits: Iterable[Groups],
    *,
    rows: np.ndarray | slice = slice(None),
    weights: np.ndarray | None = None,
    feature: Hashable = None,
) -> pd.DataFrame:
    """Compare each group's mean with that of all other rows, in a row for each group.

    `values` belong to the `rows` of X, by default all. Groups too small to test are left out.
    """
    weight = np.ones(len(values)) if weights is None else weights[rows]
    terms = (weight > 0, weight, weight**2, weight * values, weight * values * values)
    is_share, tables = values.dtype == bool, []
    for groups in splits:
        codes = groups.codes[rows]
        inside = np.array([np.bincount(codes, term, len(groups.labels)) for term in terms], float)
        outside = inside.sum(axis=1, keepdims=True) - inside
        kept = np.minimum(inside[0], outside[0]) >= (FEWEST_SHOWN if is_share else SMALL_GROUP)
        mean, n, spread = _moments(inside[:, kept])
        other, n_other, other_spread = _moments(outside[:, kept])
        if is_share:
            test = two_shares(mean.clip(0, 1), n, other.clip(0, 1), n_other)
        else:
            # A few rows may by chance hold no large value, so the wider spread stands for both.
            error = np.sqrt(np.maximum(spread, other_spread) * (1 / n + 1 / n_other))
            test = estimate(mean - other, error)
        sides = {"n": inside[0, kept].astype(int), "in_group": mean, "in_others": other}
        tables.append(pd.DataFrame({"feature": feature} | naming(groups, kept) | sides | test))
    return stack(tables)


def naming(groups: Groups, chosen: Any) -> dict[str, Any]:
    """Return the columns that name some groups, chosen by their codes or by a mask."""
    return {"attribute": groups.name, "group": np.asarray(groups.labels, dtype=object)[chosen]}


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the effective number of rows and the variance."""
    _, weight, squares, first, second = sums
    mean = first / weight
    return mean, effective_size(weight, squares), (second / weight - mean**2).clip(0)


def stack(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join comparisons. With none, the result is empty but can still be filtered."""
    filled = [table for table in tables if len(table)]
    if filled:
        return pd.concat(filled, ignore_index=True)
    return pd.DataFrame(columns=["feature", "attribute", "group", "n", "value", "low", "high", "p"])


def confirmed(table: pd.DataFrame, at_least: Any, sign: int = 0) -> pd.DataFrame:
    """Keep the differences that matter and are not chance, the surest first.

    With a `sign` of -1 or 1, only those where the group lies below or above the others.
    """
    size = table["value"] * sign if sign else table["value"].abs()
    kept = table[(size >= at_least) & (table["p"] <= ALPHA / max(len(table), 1))]
    sureness = kept["value"].abs() / (kept["high"] - kept["low"] + 1e-12)
    return kept.loc[sureness.sort_values(ascending=False, kind="stable").index]


def worth_naming(
    found: pd.DataFrame, attributes: Iterable[Groups], margin: float, most: int = MOST_GROUPS_NAMED
) -> pd.DataFrame:
    """Keep a few groups of each attribute, and an intersection if it is worse off than them all."""
    single = found["attribute"].isin([groups.name for groups in attributes])
    named = found[single].groupby("attribute", sort=False).head(most)
    bar = named["value"].abs().max() + margin if len(named) else 0
    return pd.concat([named, found[~single & (found["value"].abs() >= bar)].head(1)])


def finding(row: Any, severity: str, message: str, action: str) -> Finding:
    """Make a finding from a row of a table, with whichever of its fields the row has."""
    known = ("attribute", "feature", "group", "value", "low", "high")
    fields = {name: getattr(row, name) for name in known if hasattr(row, name)}
    if pd.isna(fields.get("feature")):
        fields["feature"] = None
    return Finding(severity, message, action=action, **fields)


def exhibit(name: str, title: str, table: pd.DataFrame, *, percent: bool = True) -> Exhibit:
    """Plot differences around 0, in a panel for each attribute, or each column and attribute."""
    if "feature" not in table or table["feature"].isna().all():
        return Exhibit(name, title, table, Dots("group", "attribute", 0), percent)
    shown = table.assign(column=table["feature"].astype(str) + " by " + table["attribute"])
    return Exhibit(name, title, shown, Dots("group", "column", 0), percent)


def who(row: Any) -> str:
    return f"{row.attribute} = {row.group}"


def both_shares(row: Any) -> str:
    """Word a group's share beside everyone else's."""
    return (
        f"{row.in_group:.1%} of {who(row)} and {row.in_others:.1%} of everyone else, a gap of "
        f"{points(row)}"
    )


def points(row: Any) -> str:
    """Word the size of a difference of shares, with its interval."""
    sign = -100 if row.value < 0 else 100
    low, high = sorted([sign * row.low, sign * row.high])
    return f"{sign * row.value:.1f} points (95% interval {low:.1f} to {high:.1f})"
