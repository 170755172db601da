"""Estimates with their 95% intervals, as the columns `value`, `low`, `high` and, for a test, `p`.

A share always has Wilson's interval, and a difference or a ratio of shares is built from those.
"""

from typing import Any

import numpy as np
from scipy import stats

from cfguard._stats.rates import divide

Z95 = 1.959964


def estimate(value: Any, error: Any) -> dict[str, Any]:
    """Return the columns for a roughly normal estimate: its 95% interval, and its p-value."""
    z = np.abs(value) / np.maximum(error, 1e-12)
    low, high = value - Z95 * error, value + Z95 * error
    return {"value": value, "low": low, "high": high, "p": 2 * stats.norm.sf(z)}


def effective_size(weight: Any, squares: Any) -> np.ndarray:
    """Return how many equal rows tell as much as rows with these sums of weights (Kish's n)."""
    return divide(weight**2, squares)


def one_share(share: Any, n: Any) -> dict[str, Any]:
    """Return the columns for a share of n rows."""
    below, above = _reach(share, n)
    return {"value": share, "low": share - below, "high": share + above}


def two_shares(share: Any, n: Any, other: Any, n_other: Any) -> dict[str, Any]:
    """Like `estimate`, for a difference of two shares, by Newcombe's interval and Fisher's test."""
    below, above = _reach(share, n)
    other_below, other_above = _reach(other, n_other)
    hits, size = np.round(share * n), np.round(n)
    all_hits, total = hits + np.round(other * n_other), size + np.round(n_other)
    # The upper tail of the hits is the lower tail of the misses.
    fewer = share < other
    tail = _hypergeometric_tail(
        np.where(fewer, hits, size - hits), total, np.where(fewer, all_hits, total - all_hits), size
    )
    return {
        "value": share - other,
        "low": share - other - np.hypot(below, other_above),
        "high": share - other + np.hypot(above, other_below),
        "p": np.minimum(2 * tail, 1),
    }


def share_ratio(share: Any, n: Any, other: Any, n_other: Any) -> dict[str, Any]:
    """Like `two_shares`, for their ratio, from the same two intervals (MOVER)."""
    product = share * other
    low, high = (share**2 - reach**2 for reach in _reach(share, n))
    other_low, other_high = (other**2 - reach**2 for reach in _reach(other, n_other))
    return two_shares(share, n, other, n_other) | {
        "value": divide(share, other),
        "low": np.nan_to_num(divide(low, product + np.sqrt(product**2 - low * other_high))),
        "high": divide(product + np.sqrt(product**2 - high * other_low), other_low),
    }


def resample_counts(
    counts: np.ndarray, squares: np.ndarray, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw counts that the same population could have given, stacked on a new first axis.

    This is the Bayesian bootstrap, for figures that are no single share. Half a row is added to
    each cell, so that 0 of 5 is not taken for certainty. `squares` counts the squared weights.
    """
    typical = np.nan_to_num(divide(squares.sum(axis=-1), counts.sum(axis=-1)), nan=1.0)
    scale = np.where(counts > 0, divide(squares, counts), typical[..., None])
    return rng.gamma(counts / scale + 0.5, scale, size=(n_draws, *counts.shape))


def _reach(share: Any, n: Any) -> tuple[Any, Any]:
    """Return how far Wilson's interval reaches below a share of n rows, and above it."""
    center = (share * n + Z95**2 / 2) / (n + Z95**2)
    half = Z95 * np.sqrt(n * share * (1 - share) + Z95**2 / 4) / (n + Z95**2)
    return np.clip(share - center + half, 0, share), np.clip(center + half - share, 0, 1 - share)


def _hypergeometric_tail(hits: Any, total: Any, all_hits: Any, size: Any) -> np.ndarray:
    """Return P(at most `hits`). The exact sum is slow, so large counts take its normal limit."""
    hits, total, all_hits, size = np.broadcast_arrays(hits, total, all_hits, size)
    share = divide(all_hits, total)
    variance = size * share * (1 - share) * divide(total - size, total - 1)
    tail = np.array(stats.norm.cdf(divide(hits + 0.5 - size * share, np.sqrt(variance))))
    exact = (variance < 200) & (tail < 0.05)
    tail[exact] = stats.hypergeom.cdf(hits[exact], total[exact], all_hits[exact], size[exact])
    return np.where(variance == 0, 1.0, tail)
