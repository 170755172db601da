"""One pass over an ensemble gives its exact score for every move of a single lever.

Each tree is walked along the state's own path. Wherever another cell of one lever would turn off,
that branch is followed too, with the range of cells that takes it. A leaf is so reached by whole
ranges, and its difference from the state's own leaf is noted at each range's two ends. A running
sum over a lever's cells then gives the score at every one of them.

`differences` is (cells + levers, rivals): each lever has one entry past its last cell, to end a
range on. It is all 0 between states. `cells` and `window` are (levers, 2): the first and last cell,
and position, that the state can afford.
"""

import numpy as np
from numba import njit

from cfguard._recourse.fast.forest import (
    CUT_END,
    CUT_START,
    FEATURE,
    FIRST_LEFT,
    LEFT,
    LEVER,
    RIGHT,
    RULE,
    Forest,
    Grid,
    People,
    cell_at,
    goes_left,
    margin_of,
    place,
    side_at,
)

# Each lever reports its cheapest finishing move, its best move, then its best bargain per stride.
FINISH, BOLDEST, BARGAINS = range(3)


@njit(cache=True, nogil=True)
def sweep(
    forest: Forest,
    grid: Grid,
    people: People,
    rows: np.ndarray,
    states: np.ndarray,
    limit: np.ndarray,
    only: np.ndarray,
    strides: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best moves' positions and margins. `only` names a state's lever, or is -1."""
    n_levers, n_rivals = states.shape[1], people.base.shape[1]
    positions = np.zeros((len(rows), n_levers, BARGAINS + len(strides)))
    margins = np.full(positions.shape, -np.inf)
    differences = np.zeros((len(grid.first) + n_levers, n_rivals))
    window, cells = np.empty((n_levers, 2)), np.empty((n_levers, 2), dtype=np.int32)
    stack = np.empty((len(grid.first) + 1, 3), dtype=np.int32)
    turns, seen = np.empty(forest.depth + 1, dtype=np.int32), np.empty(n_levers, dtype=np.int32)
    leads = np.empty(n_rivals)
    for k in range(len(rows)):
        state = states[k]
        own = place(grid, people, rows[k], state, leads)
        _affordable(grid, people, rows[k], state, limit[k], only[k], window, cells)
        _walk(forest, own, cells, differences, leads, stack, turns, seen)
        best = positions[k], margins[k]
        _pick(grid, people, rows[k], state, window, cells, differences, leads, strides, best)
    return positions, margins


@njit(cache=True)
def _affordable(
    grid: Grid,
    people: People,
    row: int,
    state: np.ndarray,
    limit: float,
    only: int,
    window: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Set each lever's first and last affordable position and cell. None: the first is above."""
    origin, low, high = people.origin[row], people.low[row], people.high[row]
    unit, ordered, first, start = grid.unit_cost, grid.ordered, grid.first, grid.start
    spent, changes = 0.0, 0
    for lever in range(len(state)):
        if state[lever] != origin[lever]:
            spent += unit[lever] * (abs(state[lever] - origin[lever]) if ordered[lever] else 1.0)
            changes += 1
    for lever in range(len(state)):
        moved = abs(state[lever] - origin[lever])
        reach = (limit - spent) / unit[lever] + (moved if ordered[lever] else moved > 0)
        least, most = low[lever], high[lever]
        if ordered[lever]:
            least, most = (
                max(least, np.ceil(origin[lever] - reach)),
                min(most, np.floor(origin[lever] + reach)),
            )
        barred = (moved == 0 and changes >= people.max_changes) or (only >= 0 and only != lever)
        if barred or least > most or not (ordered[lever] or reach > 1):
            cells[lever, 0], cells[lever, 1] = 1, 0
            continue
        window[lever, 0], window[lever, 1] = least, most
        cells[lever, 0] = cell_at(first, start[lever], start[lever + 1], least)
        cells[lever, 1] = cell_at(first, start[lever], start[lever + 1], most)


@njit(cache=True)
def _walk(
    forest: Forest,
    own: np.ndarray,
    cells: np.ndarray,
    differences: np.ndarray,
    leads: np.ndarray,
    stack: np.ndarray,
    turns: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Add the trees to `leads`, and to `differences`, where a cell lies at cell + lever."""
    nodes, thresholds, rules, cuts, leaf_leads = (
        forest.nodes,
        forest.thresholds,
        forest.rules,
        forest.cuts,
        forest.leads,
    )
    seen[:] = -1
    for root in forest.roots:
        home, n_turns = root, 0
        while nodes[home, FEATURE] >= 0:
            left = goes_left(own[nodes[home, FEATURE]], thresholds[home], rules, nodes[home, RULE])
            lever = nodes[home, LEVER]
            if lever >= 0 and cells[lever, 0] <= cells[lever, 1] and seen[lever] != root:
                side, cut = side_at(nodes, cuts, home, cells[lever, 0])
                if side != left or (cut < nodes[home, CUT_END] and cuts[cut] <= cells[lever, 1]):
                    seen[lever], turns[n_turns] = root, home
                    n_turns += 1
            home = nodes[home, LEFT] if left else nodes[home, RIGHT]
        for rival in range(len(leads)):
            leads[rival] += leaf_leads[home, rival]

        for turn in range(n_turns):
            node, lever = turns[turn], nodes[turns[turn], LEVER]
            first, last, waiting = cells[lever, 0], cells[lever, 1], 0
            while True:
                while nodes[node, FEATURE] >= 0:
                    if nodes[node, LEVER] == lever:
                        left = nodes[node, FIRST_LEFT] == 1
                        for at in range(nodes[node, CUT_START], nodes[node, CUT_END]):
                            if cuts[at] > last:
                                break
                            if cuts[at] > first:
                                stack[waiting, 0] = (
                                    nodes[node, LEFT] if left else nodes[node, RIGHT]
                                )
                                stack[waiting, 1], stack[waiting, 2] = first, cuts[at] - 1
                                first, waiting = cuts[at], waiting + 1
                            left = not left
                    else:
                        left = goes_left(
                            own[nodes[node, FEATURE]], thresholds[node], rules, nodes[node, RULE]
                        )
                    node = nodes[node, LEFT] if left else nodes[node, RIGHT]
                if node != home:
                    for rival in range(len(leads)):
                        difference = leaf_leads[node, rival] - leaf_leads[home, rival]
                        differences[first + lever, rival] += difference
                        differences[last + lever + 1, rival] -= difference
                if waiting == 0:
                    break
                waiting -= 1
                node, first, last = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]


@njit(cache=True)
def _pick(
    grid: Grid,
    people: People,
    row: int,
    state: np.ndarray,
    window: np.ndarray,
    cells: np.ndarray,
    differences: np.ndarray,
    leads: np.ndarray,
    strides: np.ndarray,
    best: tuple[np.ndarray, np.ndarray],
) -> None:
    """Add up the differences, keep each lever's best moves, and leave `differences` at zero."""
    first, last, now = grid.first, grid.last, margin_of(leads)
    origin, added, adds = people.origin[row], grid.added, len(grid.added) > 0
    (positions, margins), running, prices = best, np.empty(len(leads)), np.empty(len(strides))
    totals = np.empty(len(leads))
    for lever in range(len(state)):
        if cells[lever, 0] > cells[lever, 1]:
            continue
        for rival in range(len(leads)):
            running[rival] = leads[rival]
        if adds:  # take out what the lever adds where it stands
            at = cell_at(first, grid.start[lever], grid.start[lever + 1], state[lever])
            stays = state[lever] == origin[lever]
            for rival in range(len(leads)):
                running[rival] -= people.added[row, lever, rival] if stays else added[at, rival]
        prices[:] = np.inf
        ordered, own, margin = grid.ordered[lever], origin[lever], now
        spent = abs(state[lever] - own) if ordered else 1.0 * (state[lever] != own)
        nearest, cheapest, boldest, boldest_cost = np.rint(own), np.inf, now + 1e-10, 0.0
        for cell in range(cells[lever, 0], cells[lever, 1] + 1):
            changed = False
            for rival in range(len(leads)):
                if differences[cell + lever, rival] != 0:
                    running[rival] += differences[cell + lever, rival]
                    differences[cell + lever, rival], changed = 0, True
            if adds:
                for rival in range(len(leads)):
                    totals[rival] = running[rival] + added[cell, rival]
                margin = margin_of(totals)
            elif changed:
                margin = margin_of(running)
            if margin <= min(now + 1e-10, 0.0):
                continue
            position = min(
                max(nearest, first[cell], window[lever, 0]), last[cell], window[lever, 1]
            )
            cost = abs(position - own) if ordered else 1.0 * (position != own)
            if margin > 0:
                if cost < cheapest or (cost == cheapest and margin > margins[lever, FINISH]):
                    cheapest, positions[lever, FINISH], margins[lever, FINISH] = (
                        cost,
                        position,
                        margin,
                    )
                continue
            if margin > boldest + 1e-12 or (margin > boldest - 1e-12 and cost < boldest_cost):
                boldest, boldest_cost = margin, cost
                positions[lever, BOLDEST], margins[lever, BOLDEST] = position, margin
            for s in range(len(strides)):
                if margin - now >= -now * strides[s] and cost - spent < prices[s] * (margin - now):
                    # Along a straight line all prices are equal, and rounding must not choose.
                    prices[s] = (cost - spent) / (margin - now) * (1 - 1e-9 * adds)
                    positions[lever, BARGAINS + s], margins[lever, BARGAINS + s] = position, margin
        for rival in range(len(leads)):
            differences[cells[lever, 1] + lever + 1, rival] = 0
