"""The effects of all swaps from one pass over a tree ensemble, in place of a prediction for each.

A swap changes a tree's answer only from the first node of the person's path at which it goes the
other way. So each node notes which of its factor's swaps go left, as the bits of one number, and
only those that leave the path are followed to their leaves.
"""

import numpy as np
from numba import njit

from cfguard._recourse.fast.forest import FEATURE, LEFT, RIGHT, RULE, Forest, goes_left
from cfguard._recourse.reasons.reference import N_PLACES
from cfguard._recourse.reasons.swaps import NO_FACTOR

UNKNOWN = -1
# What is noted of a branch that is yet to be followed.
NODE, FACTOR, PLACES = range(3)
# Which bit a power of two is, by its remainder: those of 2**0 to 2**35 by 37 all differ.
_PLACE_OF = np.zeros(37, dtype=np.int64)
_PLACE_OF[(1 << np.arange(N_PLACES)) % 37] = np.arange(N_PLACES)


@njit(cache=True)
def _going_left(values: np.ndarray, threshold: float, rules: np.ndarray, rule: int) -> int:
    places = 0
    for place in range(len(values)):
        places |= int(goes_left(values[place], threshold, rules, rule)) << place
    return places


@njit(cache=True, nogil=True)
def tree_gains(
    forest: Forest,
    features: np.ndarray,
    at_places: np.ndarray,
    owners: np.ndarray,
    slots: np.ndarray,
) -> np.ndarray:
    """Return (people, swaps). `slots` has each factor's swap at each place, or else -1."""
    nodes, thresholds, rules, leads = forest.nodes, forest.thresholds, forest.rules, forest.leads
    gains = np.zeros((len(features), slots.max() + 1))
    wanted = ((slots >= 0) * (1 << np.arange(len(at_places)))).sum(axis=1)
    lefts = np.full(len(nodes), UNKNOWN)  # worked out on the first visit
    on_path = wanted.copy()  # the places that have gone the person's way so far
    branches = np.empty((forest.depth + N_PLACES + 1, 3), dtype=np.int64)
    for root in forest.roots:
        for person in range(len(features)):
            node, n_branches = root, 0
            while nodes[node, FEATURE] >= 0:
                feature = nodes[node, FEATURE]
                value, factor = features[person, feature], owners[feature]
                left = goes_left(value, thresholds[node], rules, nodes[node, RULE])
                if lefts[node] == UNKNOWN:
                    lefts[node] = _going_left(
                        at_places[:, feature], thresholds[node], rules, nodes[node, RULE]
                    )
                other_way = ~lefts[node] if left else lefts[node]
                if factor != NO_FACTOR and on_path[factor] & other_way:
                    branches[n_branches, NODE] = nodes[node, RIGHT if left else LEFT]
                    branches[n_branches, FACTOR] = factor
                    branches[n_branches, PLACES] = on_path[factor] & other_way
                    on_path[factor] &= ~other_way
                    n_branches += 1
                node = nodes[node, LEFT if left else RIGHT]
            own = leads[node, 0]

            while n_branches:
                n_branches -= 1
                node, factor = branches[n_branches, NODE], branches[n_branches, FACTOR]
                places, on_path[factor] = branches[n_branches, PLACES], wanted[factor]
                while nodes[node, FEATURE] >= 0:
                    feature = nodes[node, FEATURE]
                    if owners[feature] != factor:
                        value = features[person, feature]
                        left = goes_left(value, thresholds[node], rules, nodes[node, RULE])
                    else:
                        if lefts[node] == UNKNOWN:
                            lefts[node] = _going_left(
                                at_places[:, feature], thresholds[node], rules, nodes[node, RULE]
                            )
                        left = places & lefts[node] != 0
                        if left and places & ~lefts[node]:
                            branches[n_branches, NODE] = nodes[node, RIGHT]
                            branches[n_branches, FACTOR] = factor
                            branches[n_branches, PLACES] = places & ~lefts[node]
                            places &= lefts[node]
                            n_branches += 1
                    node = nodes[node, LEFT if left else RIGHT]
                while places:
                    lowest = places & -places
                    gains[person, slots[factor, _PLACE_OF[lowest % 37]]] += leads[node, 0] - own
                    places ^= lowest
    return gains
