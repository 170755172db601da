"""The flat arrays that the tree kernels read, and how those walk a tree.

The nodes of all trees are numbered through, and so are the cells of all levers. A *cell* is a run
of one lever's positions that no tree tells apart. A *lead* is the favorable class's score less a
rival's, or less the cut-off. A state is accepted where all its leads are above 0, and each is

    People.base + the leaves that the state's features reach + what its moved levers add (`Grid`).

Every feature belongs to one lever at most. So moving a lever changes only that lever's features,
which `Grid.values` holds for each of its cells.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

# The columns of Forest.nodes. A node's way is found by its threshold, and across the cells of its
# lever by its cuts: the cells at which the way flips, starting from FIRST_LEFT.
FEATURE, LEFT, RIGHT, LEVER, CUT_START, CUT_END, FIRST_LEFT, RULE = range(8)


class Forest(NamedTuple):
    roots: np.ndarray  # each tree's first node
    # (nodes, 8). FEATURE is -1 at a leaf, and LEVER is -1 where no lever moves the feature.
    nodes: np.ndarray
    thresholds: np.ndarray  # NaN at a split on categories
    # From a node's RULE on, whether these go left: NaN, an unlisted code, then (after the number
    # of codes) each code.
    rules: np.ndarray
    leads: np.ndarray  # (nodes, rivals)
    cuts: np.ndarray  # each node's stretch of them rises
    depth: int  # at least that of any tree


class Grid(NamedTuple):
    """All levers' cells: the runs of positions that no tree tells apart, numbered through."""

    start: np.ndarray  # each lever's first cell, then the number of cells
    first: np.ndarray  # each cell's first position
    last: np.ndarray  # and its last
    feature_start: np.ndarray  # each lever's stretch of `features`
    features: np.ndarray
    value_start: np.ndarray  # each lever's (cells, features) table in `values`
    values: np.ndarray
    unit_cost: np.ndarray
    ordered: np.ndarray
    # (cells, rivals): what a cell adds to the leads beside the trees. Empty where none does.
    added: np.ndarray


class People(NamedTuple):
    """A batch: its features as the trees read them, and its room to move."""

    features: np.ndarray  # (rows, features)
    origin: np.ndarray  # (rows, levers), as are `low` and `high`
    low: np.ndarray
    high: np.ndarray
    max_changes: int
    base: np.ndarray  # (rows, rivals): each row's leads, less what the trees add
    added: np.ndarray  # (rows, levers, rivals): the part of `base` that `Grid.added` replaces


@njit(cache=True, inline="always")
def goes_left(value: float, threshold: float, rules: np.ndarray, rule: int) -> bool:
    if value <= threshold:
        return True
    if value > threshold:
        return False
    if np.isnan(value):
        return rules[rule] == 1
    return rules[rule + 3 + int(value) if 0 <= value < rules[rule + 2] else rule + 1] == 1


@njit(cache=True, inline="always")
def cell_at(first: np.ndarray, start: int, end: int, position: float) -> int:
    """Return the cell in [start, end) that holds the position, or else the nearest."""
    while end - start > 1:
        middle = (start + end) // 2
        if first[middle] <= position:
            start = middle
        else:
            end = middle
    return start


@njit(cache=True, inline="always")
def side_at(nodes: np.ndarray, cuts: np.ndarray, node: int, cell: int) -> tuple[bool, int]:
    """Return whether a cell of the node's lever goes left, and which of its cuts comes next."""
    left, cut = nodes[node, FIRST_LEFT] == 1, nodes[node, CUT_START]
    while cut < nodes[node, CUT_END] and cuts[cut] <= cell:
        left, cut = not left, cut + 1
    return left, cut


@njit(cache=True)
def place(grid: Grid, people: People, row: int, state: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Return a state's features, and set its leads but for what the trees add."""
    features, origin = people.features[row].copy(), people.origin[row]
    for rival in range(len(leads)):
        leads[rival] = people.base[row, rival]
    for lever in range(len(state)):
        if state[lever] != origin[lever]:
            cell = cell_at(grid.first, grid.start[lever], grid.start[lever + 1], state[lever])
            begin, count = (
                grid.feature_start[lever],
                grid.feature_start[lever + 1] - grid.feature_start[lever],
            )
            at = grid.value_start[lever] + (cell - grid.start[lever]) * count
            for k in range(count):
                features[grid.features[begin + k]] = grid.values[at + k]
            for rival in range(len(leads) if len(grid.added) else 0):
                leads[rival] += grid.added[cell, rival] - people.added[row, lever, rival]
    return features


@njit(cache=True, inline="always")
def margin_of(leads: np.ndarray) -> float:
    """Return the smallest lead if all are above 0, and otherwise the sum of the shortfalls."""
    least, shortfall = np.inf, 0.0
    for lead in leads:
        least = min(least, lead)
        shortfall += min(lead, 0.0)
    return least if least > 0 else shortfall


@njit(cache=True)
def add_trees(forest: Forest, features: np.ndarray, leads: np.ndarray) -> None:
    nodes, thresholds, rules, leaf_leads = (
        forest.nodes,
        forest.thresholds,
        forest.rules,
        forest.leads,
    )
    for node in forest.roots:
        while nodes[node, FEATURE] >= 0:
            left = goes_left(
                features[nodes[node, FEATURE]], thresholds[node], rules, nodes[node, RULE]
            )
            node = nodes[node, LEFT] if left else nodes[node, RIGHT]
        for rival in range(len(leads)):
            leads[rival] += leaf_leads[node, rival]


@njit(cache=True, nogil=True)
def score(
    forest: Forest, grid: Grid, people: People, rows: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leads and the margin of each state."""
    leads, margins = np.empty((len(rows), people.base.shape[1])), np.empty(len(rows))
    for k in range(len(rows)):
        add_trees(forest, place(grid, people, rows[k], states[k], leads[k]), leads[k])
        margins[k] = margin_of(leads[k])
    return leads, margins


@njit(cache=True)
def find_cuts(forest: Forest, grid: Grid, slots: np.ndarray, monotone: np.ndarray) -> np.ndarray:
    """Fill in each node's FIRST_LEFT, CUT_START and CUT_END, and return the cuts.

    `slots` gives each feature's place among its lever's features.
    """
    nodes, rules, cuts = forest.nodes, forest.rules, [0]
    for node in range(len(nodes)):
        lever, threshold, rule = nodes[node, LEVER], forest.thresholds[node], nodes[node, RULE]
        if lever < 0:
            continue
        feature, start = nodes[node, FEATURE], grid.start[lever]
        count = grid.feature_start[lever + 1] - grid.feature_start[lever]
        column = grid.values[
            grid.value_start[lever] + slots[feature] : grid.value_start[lever + 1] : count
        ]
        left = goes_left(column[0], threshold, rules, rule)
        nodes[node, FIRST_LEFT], nodes[node, CUT_START] = left, len(cuts)
        if monotone[feature] and not np.isnan(threshold):
            same, other = 0, len(column)
            while other - same > 1:
                middle = (same + other) // 2
                if (column[middle] <= threshold) == left:
                    same = middle
                else:
                    other = middle
            if other < len(column):
                cuts.append(start + other)
        else:
            for cell in range(1, len(column)):
                if goes_left(column[cell], threshold, rules, rule) != left:
                    left = not left
                    cuts.append(start + cell)
        nodes[node, CUT_END] = len(cuts)
    return np.array(cuts, dtype=np.int32)
