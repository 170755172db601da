"""From the effects of swaps to each person's principal reasons.

A factor's weight is the mean of two differences: what the person would gain with other applicants'
values in its place, and what other applicants would lose with the person's. That is its Shapley
value with the sign turned, for any model whose factors interact at most in pairs. The second
difference keeps two faults that are each enough for a refusal from hiding one another.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cfguard._recourse.reasons.swaps import Effects, Swaps
from cfguard._tables.columns import Columns
from cfguard._values import as_floats

# A reason carries at least this share of all that counts against the person, or decides alone.
LEAST_SHARE = 0.03
# Weights are rounded, which hides the last bits that BLAS computes differently in other batches.
DECIMALS = 6


class Ranked(NamedTuple):
    """An entry for each reason, by person and then by rank."""

    person: np.ndarray
    rank: np.ndarray
    factor: np.ndarray
    weight: np.ndarray
    decisive: np.ndarray
    way: np.ndarray  # 1 where it is higher amounts that would help, -1 for lower ones, else 0


def rank(swaps: Swaps, effects: Callable[[Columns], Effects], people: Columns, n: int) -> Ranked:
    gains, flips, harms = effects(people)
    gains, firsts = gains.round(DECIMALS), swaps.starts[:-1]
    shares = np.concatenate([factor.shares for factor in swaps.factors])
    # A real amount is no fault merely because the model favors a gap or a code in its place.
    unearned = np.where(_from_amount_to_none(swaps, people), gains.clip(min=0), 0)
    # That goes twice from this half of the weight, to offset its like in `harms`, the other half.
    own = np.add.reduceat((gains - 2 * unearned) * shares, firsts, axis=1)
    weights, gains = ((own + harms) / 2).round(DECIMALS), gains - unearned
    decisive = np.logical_or.reduceat(flips, firsts, axis=1)
    # Under a high cut-off, a person can be refused with nothing below the average.
    blank = ~((weights > 0) | decisive).any(axis=1)
    weights[blank] = np.maximum.reduceat(gains[blank], firsts, axis=1)

    precedence = np.array([factor.precedence for factor in swaps.factors])
    chosen = _choose(weights, decisive, precedence, n)
    order = np.argsort(np.where(chosen, -weights, np.inf), axis=1, kind="stable")[:, :n]
    person, place = np.nonzero(np.take_along_axis(chosen, order, axis=1))
    at = person, order[person, place]
    return Ranked(
        person, place + 1, at[1], weights[at], decisive[at], _ways(swaps, gains, people)[at]
    )


def _from_amount_to_none(swaps: Swaps, people: Columns) -> np.ndarray:
    """Mark, by person and swap, where a missing value or a code replaces a real amount."""
    blocks = []
    for factor in swaps.factors:
        values, is_amount = people[factor.columns[0]], np.isfinite(factor.amounts)
        own = as_floats(values) if is_amount.any() else np.full(len(values), np.nan)
        blocks.append(np.outer(~(np.isnan(own) | np.isin(own, factor.special)), ~is_amount))
    return np.hstack(blocks)


def _choose(
    weights: np.ndarray, decisive: np.ndarray, precedence: np.ndarray, n: int
) -> np.ndarray:
    """Mark up to n factors for each person: those that decide alone, and then the weightiest.

    Close to the cut-off, more than n may decide alone. The weightiest of them stays, and then
    those that a person is, and can't nudge: a refusal for one's race must not go unsaid.
    """
    matters = decisive | (weights > LEAST_SHARE * weights.clip(min=0).sum(axis=1, keepdims=True))
    matters |= (weights > 0) & (weights >= weights.max(axis=1, keepdims=True) / 2)
    standing = np.where(decisive, 1 + precedence, 0)
    first = np.where(decisive, weights, -np.inf).argmax(axis=1)
    standing[np.arange(len(first)), first] *= standing.max(initial=0) + 1
    best = np.lexsort((-weights, -standing))[:, :n]
    chosen = np.zeros_like(matters)
    np.put_along_axis(chosen, best, True, axis=1)
    return np.asarray(chosen & matters)


def _ways(swaps: Swaps, gains: np.ndarray, people: Columns) -> np.ndarray:
    """Return on which side of a person's amount other applicants' amounts do better, if on one."""
    ways = np.zeros((len(gains), len(swaps.factors)), dtype=int)
    for j, factor in enumerate(swaps.factors):
        if np.isfinite(factor.amounts).any():
            own = as_floats(people[factor.columns[0]])[:, None]
            helps = gains[:, swaps.starts[j] : swaps.starts[j + 1]].clip(min=0) * factor.shares
            above, below = factor.amounts > own, factor.amounts < own
            up, down = (helps * above).sum(axis=1), (helps * below).sum(axis=1)
            # Where another fault hides the gains, an amount beyond all the others is still plain.
            at_end = 1 * above.any(axis=1) - below.any(axis=1)
            way = np.where(up + down > 0, 1 * (up > 2 * down) - (down > 2 * up), at_end)
            # "Too few late payments" would be a quirk of the model, and no advice to follow.
            ways[:, j] = np.where(way * factor.better < 0, 0, way)
    return ways
