"""The cheapest way to close one linear shortfall, exactly: branch and bound on a knapsack.

Each lever has options 0, 1, 2, ... that cost and gain more and more. Option 0 is to stay. Picking
one option for each lever, so that the gains pass the shortfall at the least cost, is the
multiple-choice knapsack problem. The lower bound is the usual one: fill the shortfall greedily at
the best rates, as if options could be had in part. Rounding that up gives an answer.

`options` is (options, POSITION/COST/GAIN), for one person at a time. `ranges` is a stack of
subproblems, (waiting, least/most, levers): the options that each lever may still take.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

_MAX_WAITING = 256
# Nodes times levers. Wide tables use it up on ways to round the last step, which hardly differ.
_BUDGET = 100_000
# Nobody is asked for a further change in order to save less than this share of the cost.
_TRIFLE = 1e-3
POSITION, COST, GAIN = range(3)


class Effects(NamedTuple):
    """What each lever adds to one lead: along a line where it has no cells, else cell by cell."""

    slope: np.ndarray
    intercept: np.ndarray
    start: np.ndarray  # each lever's first cell, then the number of cells
    first: np.ndarray  # each cell's first position
    last: np.ndarray  # and its last
    value: np.ndarray  # what each cell adds
    unit_cost: np.ndarray
    ordered: np.ndarray


@njit(cache=True, nogil=True)
def close_shortfalls(
    effects: Effects,
    shortfalls: np.ndarray,
    current: np.ndarray,
    origin: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    max_changes: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cheapest state that closes its shortfall, and if the search was whole.

    `current` is what each lever adds now. A row that can't close its shortfall keeps its origin.
    """
    n_levers = origin.shape[1]
    states, complete = origin.copy(), np.ones(len(shortfalls), dtype=np.bool_)
    # From start[lever] + 2 * lever: its listed options or, on a line, option 1 and the increments.
    options = np.zeros((len(effects.first) + 2 * n_levers, 3))
    ranges = np.zeros((_MAX_WAITING + 1, 2, n_levers), dtype=np.int64)
    picks, rates = np.zeros(n_levers, dtype=np.int64), np.empty(n_levers)
    for row in range(len(shortfalls)):
        if shortfalls[row] < 0:
            continue
        for lever in range(n_levers):
            ranges[0, 0, lever] = 0
            ranges[0, 1, lever] = _list_options(
                effects,
                options,
                lever,
                current[row, lever],
                origin[row, lever],
                low[row, lever],
                high[row, lever],
            )
        waiting, cheapest, fewest, nodes = 1, np.inf, 0, 0
        while waiting:
            if nodes * n_levers > _BUDGET or waiting == _MAX_WAITING:
                complete[row] = False
                break
            waiting, nodes = waiting - 1, nodes + 1
            least, most = ranges[waiting, 0], ranges[waiting, 1]
            bound, cost, split = _relax(
                effects.start, options, least, most, shortfalls[row], max_changes, picks, rates
            )
            if bound >= cheapest * (1 - (_TRIFLE if np.count_nonzero(least) > fewest else 1e-10)):
                continue
            changes = int(np.count_nonzero(picks))
            if cost < cheapest * (1 - _TRIFLE * (changes > fewest)):
                cheapest, fewest = cost, changes
                for lever in range(n_levers):
                    position = _option(effects.start, options, lever, picks[lever], POSITION)
                    states[row, lever] = position if picks[lever] else origin[row, lever]
            if split >= 0:
                for lever in range(n_levers):
                    ranges[waiting + 1, 0, lever], ranges[waiting + 1, 1, lever] = (
                        least[lever],
                        most[lever],
                    )
                at = picks[split] if cost < np.inf else 1
                most[split], ranges[waiting + 1, 0, split] = at - 1, at
                waiting += 2
    return states, complete


@njit(cache=True, inline="always")
def _option(start: np.ndarray, options: np.ndarray, lever: int, number: int, field: int) -> float:
    if number == 0:
        return 0.0
    base = start[lever] + 2 * lever
    if start[lever] == start[lever + 1]:
        return options[base, field] + (number - 1) * options[base + 1, field]
    return options[base + number - 1, field]


@njit(cache=True)
def _list_options(
    effects: Effects,
    options: np.ndarray,
    lever: int,
    current: float,
    origin: float,
    low: float,
    high: float,
) -> int:
    """Write down the options that no cheaper one matches in gain, and return their number."""
    start, end, unit = effects.start[lever], effects.start[lever + 1], effects.unit_cost[lever]
    base, slope = start + 2 * lever, effects.slope[lever]
    if low > high:
        return 0
    if start == end:
        way = 1.0 if slope > 0 else -1.0
        first = max(np.floor(origin) + 1, low) if way > 0 else min(np.ceil(origin) - 1, high)
        count = ((high if way > 0 else low) - first) * way + 1
        gain = effects.intercept[lever] + slope * first - current
        options[base, POSITION], options[base, COST], options[base, GAIN] = (
            first,
            abs(first - origin) * unit,
            gain,
        )
        options[base + 1, POSITION], options[base + 1, COST], options[base + 1, GAIN] = (
            way,
            unit,
            abs(slope),
        )
        return int(count) if count > 0 and gain > 0 and slope != 0 else 0
    # Outward from the origin, so by rising cost.
    above = start
    while above < end and effects.last[above] < origin:
        above += 1
    below, count, best = above - 1, 0, 1e-12
    while below >= start or above < end:
        if above == end or (
            below >= start and origin - effects.last[below] <= effects.first[above] - origin
        ):
            cell, below = below, below - 1
        else:
            cell, above = above, above + 1
        least, most = max(effects.first[cell], low), min(effects.last[cell], high)
        position, gain = min(max(np.rint(origin), least), most), effects.value[cell] - current
        if least <= most and gain > best and position != origin:
            cost = unit * (abs(position - origin) if effects.ordered[lever] else 1.0)
            if count and cost <= options[base + count - 1, COST]:
                count -= 1
            (
                options[base + count, POSITION],
                options[base + count, COST],
                options[base + count, GAIN],
            ) = position, cost, gain
            count, best = count + 1, gain
    return count


@njit(cache=True)
def _relax(
    start: np.ndarray,
    options: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
    shortfall: float,
    max_changes: int,
    picks: np.ndarray,
    rates: np.ndarray,
) -> tuple[float, float, int]:
    """Fill the shortfall at the best rates first, as if options could be had in part.

    Return that lower bound, the cost of `picks`, which round it up (infinite if they make too many
    changes), and the lever to branch on, or -1.
    """
    bound, changes = 0.0, 0
    for lever in range(len(picks)):
        changes += least[lever] > 0
    for lever in range(len(picks)):
        picks[lever], rates[lever] = least[lever], 0.0
        cost, gain = (
            _option(start, options, lever, least[lever], COST),
            _option(start, options, lever, least[lever], GAIN),
        )
        bound, shortfall = bound + cost, shortfall - gain
        number = least[lever] + 1
        while number <= most[lever] and (least[lever] or changes < max_changes):
            more = _option(start, options, lever, number, GAIN) - gain
            rates[lever] = max(
                rates[lever], more / (_option(start, options, lever, number, COST) - cost)
            )
            number = max(number + 1, most[lever] * (start[lever] == start[lever + 1]))
    cost, split, widest, newcomer = bound, -1, 0.0, -1
    while shortfall >= 0:
        lever = int(rates.argmax())
        if rates[lever] == 0:
            return np.inf, np.inf, -1
        gained = _option(start, options, lever, least[lever], GAIN)
        short, enough = least[lever], most[lever]
        while enough - short > 1:
            middle = (short + enough) // 2
            if _option(start, options, lever, middle, GAIN) - gained > shortfall:
                enough = middle
            else:
                short = middle
        gain = _option(start, options, lever, enough, GAIN) - gained
        price = _option(start, options, lever, enough, COST) - _option(
            start, options, lever, least[lever], COST
        )
        relaxed = min(gain, shortfall) / rates[lever]
        if price - relaxed > widest:
            split, widest = lever, price - relaxed
        if least[lever] == 0:
            changes, newcomer = changes + 1, lever if newcomer < 0 else newcomer
        bound, cost, shortfall = bound + relaxed, cost + price, shortfall - gain
        picks[lever], rates[lever] = enough, 0.0
    return (bound, cost, split) if changes <= max_changes else (bound, np.inf, newcomer)
