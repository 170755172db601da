"""Branch and bound over an ensemble: the optimum, or the proof that there is none, within a budget.

A box gives each lever a range of positions, and says whether it may also stay as it is. `boxes` is
a stack of them, (waiting, LOW/HIGH/STAY, levers). They never overlap, and together they hold every
accepted state that is cheaper than the best so far. So an empty stack is a proof.

A box's cheapest state bounds its cost, and the best leaf that each tree can reach within it bounds
its score. It is dropped once it costs too much, or once those leaves together still fall short.
Otherwise it is split at the node where the tree with the most to gain turns off.
"""

import numpy as np
from numba import njit

from cfguard._recourse.fast.forest import (
    CUT_END,
    FEATURE,
    LEFT,
    LEVER,
    RIGHT,
    RULE,
    Forest,
    Grid,
    People,
    add_trees,
    cell_at,
    goes_left,
    place,
    side_at,
)

LOW, HIGH, STAY = range(3)
_MAX_WAITING = 400


@njit(cache=True, nogil=True)
def branch_and_bound(
    forest: Forest,
    grid: Grid,
    people: People,
    rows: np.ndarray,
    limit: np.ndarray,
    budget: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best state under its limit (else its origin), and if the search was whole.

    The budget counts visits to nodes.
    """
    n_levers = people.origin.shape[1]
    states, complete = np.empty((len(rows), n_levers)), np.ones(len(rows), dtype=np.bool_)
    boxes, state = np.empty((_MAX_WAITING + 1, 3, n_levers)), np.empty(n_levers)
    cells, leads = np.empty((n_levers, 2), dtype=np.int32), np.empty(people.base.shape[1])
    stack = np.empty((forest.depth + 2, 2), dtype=np.int32)
    for k, row in enumerate(rows):
        origin = people.origin[row]
        for lever in range(n_levers):
            states[k, lever], boxes[0, STAY, lever] = origin[lever], 1
            boxes[0, LOW, lever] = people.low[row, lever]
            boxes[0, HIGH, lever] = people.high[row, lever]
        waiting, cheapest, left = 1, limit[k] * (1 - 1e-9), budget[k]
        while waiting:
            if left <= 0 or waiting == _MAX_WAITING:
                complete[k] = False
                break
            waiting -= 1
            box = boxes[waiting]
            cost = _nearest(grid, box, origin, cheapest, people.max_changes, state, cells)
            if cost >= cheapest:
                continue
            own = place(grid, people, row, state, leads)
            add_trees(forest, own, leads)
            if leads.min() > 0:
                cheapest = cost * (1 - 1e-9)
                for lever in range(n_levers):
                    states[k, lever] = state[lever]
                continue
            node, visits = _branching_node(forest, own, cells, leads, stack)
            left -= visits + n_levers
            if node >= 0:
                _split(forest, grid, node, own, cells, box, boxes[waiting + 1])
                waiting += 2
    return states, complete


@njit(cache=True)
def _nearest(
    grid: Grid,
    box: np.ndarray,
    origin: np.ndarray,
    limit: float,
    max_changes: int,
    state: np.ndarray,
    cells: np.ndarray,
) -> float:
    """Set the box's cheapest state and return its cost. Shrink the box to what is affordable."""
    cost, changes = 0.0, 0
    for lever in range(len(origin)):
        state[lever] = origin[lever]
        if not box[STAY, lever]:
            state[lever] = min(max(np.rint(origin[lever]), box[LOW, lever]), box[HIGH, lever])
            distance = abs(state[lever] - origin[lever])
            cost += grid.unit_cost[lever] * (distance if grid.ordered[lever] else distance > 0)
            changes += distance > 0
    if changes > max_changes or cost >= limit:
        return np.inf
    for lever in range(len(origin)):
        reach = (limit - cost) / grid.unit_cost[lever] + abs(state[lever] - origin[lever]) * (
            1 + 1e-12
        )
        if state[lever] == origin[lever] and (
            changes == max_changes or not (grid.ordered[lever] or reach > 1)
        ):
            box[LOW, lever], box[HIGH, lever], box[STAY, lever] = 1, 0, 1
        elif grid.ordered[lever]:
            box[LOW, lever] = max(box[LOW, lever], np.ceil(origin[lever] - reach))
            box[HIGH, lever] = min(box[HIGH, lever], np.floor(origin[lever] + reach))
        cells[lever, 0], cells[lever, 1] = 1, 0
        if box[LOW, lever] <= box[HIGH, lever]:
            for end in (LOW, HIGH):
                cells[lever, end] = cell_at(
                    grid.first, grid.start[lever], grid.start[lever + 1], box[end, lever]
                )
    return cost


@njit(cache=True)
def _branching_node(
    forest: Forest, own: np.ndarray, cells: np.ndarray, leads: np.ndarray, stack: np.ndarray
) -> tuple[int, int]:
    """Return where the tree with the most to gain turns off to its best leaf, and the visits made.

    The node is -1 if even the best leaf of every tree isn't enough.
    """
    nodes, thresholds, rules, cuts = forest.nodes, forest.thresholds, forest.rules, forest.cuts
    rival, visits = leads.argmin(), 0
    bound, most, chosen = leads[rival], 0.0, -1
    for root in forest.roots:
        # Each waiting branch remembers where it first left the state's own path.
        node, turn, waiting = root, -1, 0
        home, best, best_turn = 0.0, -np.inf, -1
        while True:
            while nodes[node, FEATURE] >= 0:
                visits += 1
                left = goes_left(
                    own[nodes[node, FEATURE]], thresholds[node], rules, nodes[node, RULE]
                )
                lever = nodes[node, LEVER]
                if lever >= 0 and cells[lever, 0] <= cells[lever, 1]:
                    side, cut = side_at(nodes, cuts, node, cells[lever, 0])
                    if side != left or (
                        cut < nodes[node, CUT_END] and cuts[cut] <= cells[lever, 1]
                    ):
                        stack[waiting, 0] = nodes[node, RIGHT] if left else nodes[node, LEFT]
                        stack[waiting, 1] = node if turn < 0 else turn
                        waiting += 1
                node = nodes[node, LEFT] if left else nodes[node, RIGHT]
            if turn < 0:
                home = forest.leads[node, rival]
            if forest.leads[node, rival] > best:
                best, best_turn = forest.leads[node, rival], turn
            if waiting == 0:
                break
            waiting -= 1
            node, turn = stack[waiting, 0], stack[waiting, 1]
        bound += best - home
        if best - home > most:
            most, chosen = best - home, best_turn
    return (chosen if bound > 0 else -1), visits


@njit(cache=True)
def _split(
    forest: Forest,
    grid: Grid,
    node: int,
    own: np.ndarray,
    cells: np.ndarray,
    box: np.ndarray,
    turned: np.ndarray,
) -> None:
    """Divide a box at a node. `turned` gets the part that leaves the state's path, if one does."""
    nodes, lever = forest.nodes, forest.nodes[node, LEVER]
    for field in range(3):
        for other in range(box.shape[1]):
            turned[field, other] = box[field, other]
    turned[STAY, lever] = 0
    left = goes_left(
        own[nodes[node, FEATURE]], forest.thresholds[node], forest.rules, nodes[node, RULE]
    )
    side, cut = side_at(nodes, forest.cuts, node, cells[lever, 0])
    if cut == nodes[node, CUT_END] or forest.cuts[cut] > cells[lever, 1]:
        box[LOW, lever], box[HIGH, lever] = 1, 0  # only staying keeps to the path
        return
    lower, upper = (box, turned) if side == left else (turned, box)
    upper[LOW, lever] = grid.first[forest.cuts[cut]]
    lower[HIGH, lever] = grid.last[forest.cuts[cut] - 1]
