"""Comparing each group with everyone else, and deciding which differences to raise.

A difference is raised only if it is both large enough to matter and too large for chance. Each
check may raise a false alarm with the probability `ALPHA`, which it divides among its comparisons.
Fewer than 20 checks test anything, so a whole audit raises one at most 5% of the time.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cfguard._audit.context import FEWEST_SHOWN
from cfguard._audit.findings import Finding
from cfguard._tables.groups import Groups
from cfguard.metrics._by_group import SMALL_GROUP
from cfguard.metrics.fairness import divide

ALPHA = 0.0025
Z95 = 1.959964
MOST_GROUPS_NAMED = 3


def critical_z(n_comparisons: int) -> float:
    return float(stats.norm.isf(ALPHA / 2 / max(n_comparisons, 1)))


def estimate(value: Any, error: Any) -> dict[str, Any]:
    """Return the columns for a roughly normal estimate: its 95% interval, and its p-value."""
    z = np.abs(value) / np.maximum(error, 1e-12)
    low, high = value - Z95 * error, value + Z95 * error
    return {"value": value, "low": low, "high": high, "p": 2 * stats.norm.sf(z)}


def wilson(share: Any, n: Any) -> tuple[Any, Any]:
    """Return the 95% interval of a share of n rows."""
    center = (share * n + Z95**2 / 2) / (n + Z95**2)
    half = Z95 * np.sqrt(n * share * (1 - share) + Z95**2 / 4) / (n + Z95**2)
    return center - half, center + half


def two_shares(share: Any, n: Any, other: Any, n_other: Any) -> dict[str, Any]:
    """Like `estimate`, for a difference of two shares, by Newcombe's interval and Fisher's test."""
    (low, high), (other_low, other_high) = wilson(share, n), wilson(other, n_other)
    hits, size = np.round(share * n), np.round(n)
    all_hits, total = hits + np.round(other * n_other), size + np.round(n_other)
    # The upper tail of the hits is the lower tail of the misses.
    fewer = share < other
    tail = _hypergeometric_tail(
        np.where(fewer, hits, size - hits), total, np.where(fewer, all_hits, total - all_hits), size
    )
    return {
        "value": share - other,
        "low": share - other - np.hypot(share - low, other_high - other),
        "high": share - other + np.hypot(high - share, other - other_low),
        "p": np.minimum(2 * tail, 1),
    }


def _hypergeometric_tail(hits: Any, total: Any, all_hits: Any, size: Any) -> np.ndarray:
    """Return P(at most `hits`). The exact sum is slow, so large counts take its normal limit."""
    hits, total, all_hits, size = np.broadcast_arrays(hits, total, all_hits, size)
    share = divide(all_hits, total)
    variance = size * share * (1 - share) * divide(total - size, total - 1)
    tail = np.array(stats.norm.cdf(divide(hits + 0.5 - size * share, np.sqrt(variance))))
    exact = (variance < 200) & (tail < 0.05)
    tail[exact] = stats.hypergeom.cdf(hits[exact], total[exact], all_hits[exact], size[exact])
    return np.where(variance == 0, 1.0, tail)


def against_the_rest(
    values: np.ndarray,
    groups: Groups,
    *,
    rows: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    feature: Hashable = None,
) -> pd.DataFrame:
    """Compare each group's mean with that of all other rows, in a row for each group.

    `values` belong to the `rows` of X, by default all. Groups too small to test are left out.
    """
    codes = groups.codes if rows is None else groups.codes[rows]
    weight = np.ones(len(codes)) if weights is None else weights if rows is None else weights[rows]
    terms = (weight > 0, weight, weight**2, weight * values, weight * values * values)
    inside = np.array([np.bincount(codes, term, len(groups.labels)) for term in terms], dtype=float)
    outside = inside.sum(axis=1, keepdims=True) - inside
    is_share = values.dtype == bool
    kept = np.minimum(inside[0], outside[0]) >= (FEWEST_SHOWN if is_share else SMALL_GROUP)
    (mean, n, spread), (other, n_other, other_spread) = (
        _moments(sums[:, kept]) for sums in (inside, outside)
    )
    if is_share:
        test = two_shares(mean.clip(0, 1), n, other.clip(0, 1), n_other)
    else:
        # A few rows may by chance hold no large value, so the wider spread stands for both.
        error = np.sqrt(np.maximum(spread, other_spread) * (1 / n + 1 / n_other))
        test = estimate(mean - other, error)
    names = {"attribute": groups.name, "group": np.asarray(groups.labels, dtype=object)[kept]}
    sides = {"n": inside[0, kept].astype(int), "in_group": mean, "in_others": other}
    return pd.DataFrame({"feature": feature} | names | sides | test)


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the effective number of rows (Kish's) and the variance."""
    _, weight, squares, first, second = sums
    mean = first / weight
    return mean, weight**2 / squares, (second / weight - mean**2).clip(0)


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
    """Make a finding from a row of comparisons."""
    feature = getattr(row, "feature", None)
    return Finding(
        severity,
        message,
        action=action,
        attribute=row.attribute,
        feature=None if pd.isna(feature) else feature,
        group=row.group,
        value=row.value,
        low=row.low,
        high=row.high,
    )


def who(row: Any) -> str:
    return f"{row.attribute} = {row.group}"


def points(row: Any) -> str:
    """Word the size of a difference of shares, with its interval."""
    sign = -100 if row.value < 0 else 100
    low, high = sorted([sign * row.low, sign * row.high])
    return f"{sign * row.value:.1f} points (95% interval {low:.1f} to {high:.1f})"
