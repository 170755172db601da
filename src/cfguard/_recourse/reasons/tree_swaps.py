"""The effects of all swaps from one pass over a tree ensemble, in place of a prediction for each.

A swap changes a tree's answer only from the first node of the person's path at which it goes the
other way. So each node notes which of its factor's swaps go left, as the bits of one number, and
only those that leave the path are followed to their leaves. For the harms, the stand-ins take the
part of the people, and the people that of the places.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from cfguard._models.readers import TOLERANCE, Untranslatable
from cfguard._recourse.fast.cells import unequal
from cfguard._recourse.fast.forest import FEATURE, LEFT, RIGHT, RULE, Forest, goes_left
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.fast.trees import flatten
from cfguard._recourse.reasons.reference import N_PLACES, TYPICAL
from cfguard._recourse.reasons.swaps import CELLS_PER_CALL, NO_FACTOR, Effects, Swaps
from cfguard._tables.columns import Columns, frame_of

N_CHECKED = 8
UNKNOWN = -1
# What is noted of a branch that is yet to be followed.
NODE, FACTOR, PLACES = range(3)
# Which bit a power of two is, by its remainder: those of 2**0 to 2**35 by 37 all differ.
_PLACE_OF = np.zeros(37, dtype=np.int64)
_PLACE_OF[(1 << np.arange(N_PLACES)) % 37] = np.arange(N_PLACES)


@dataclass(frozen=True, eq=False)
class TreeSwaps:
    swaps: Swaps
    translation: Translation
    forest: Forest
    at_places: np.ndarray  # (places, features): the features of the reference
    stand_ins: np.ndarray  # (stand-ins, features)
    owners: np.ndarray  # (features,): the factor of each that varies in the reference

    @classmethod
    def build(cls, swaps: Swaps, translation: Translation) -> "TreeSwaps":
        """Read the trees, and check them against the model itself."""
        if translation.parts[0].rivals.shape[1] > 1:
            raise Untranslatable("it has more than one score")
        forest, probes = flatten(translation), translation.probes.columns
        in_order = np.tile(np.arange(N_PLACES)[:, None], len(swaps.factors))
        reference = swaps.made_up(probes, in_order)
        at_places = translation.features(reference)
        owners = _owners(swaps, translation, reference, at_places[TYPICAL])
        stand_ins = translation.features(swaps.made_up(probes, swaps.stand_ins))
        built = cls(swaps, translation, forest, at_places, stand_ins, owners)
        checked = {name: values[:N_CHECKED] for name, values in probes.items()}
        ours, real = (
            np.hstack([e.gains, e.harms]) for e in (built.effects(checked), swaps.effects(checked))
        )
        if not np.allclose(ours, real, rtol=TOLERANCE, atol=10 * TOLERANCE):
            raise Untranslatable("its scores are not the sum of its trees")
        return built

    def effects(self, people: Columns) -> Effects:
        swaps, features = self.swaps, self.translation.features(people)
        try:
            owners = self._all_owners(people, features)
        except Untranslatable:
            return swaps.effects(people)
        slots = np.full((len(swaps.factors), N_PLACES), -1)
        slots[swaps.owners, swaps.places] = np.arange(len(swaps.places))
        gains = _gains(self.forest, features, self.at_places, owners, slots)
        margins = swaps.score(frame_of(people))[:, None]
        flips = swaps.ordinary & (margins + gains > 0) & (gains > 0)
        blocks = np.split(features, range(N_PLACES, len(features), N_PLACES))
        return Effects(gains, flips, np.vstack([self._harms(block, owners) for block in blocks]))

    def _harms(self, features: np.ndarray, owners: np.ndarray) -> np.ndarray:
        slots = np.arange(len(self.swaps.factors) * len(features)).reshape(-1, len(features))
        gains = _gains(self.forest, self.stand_ins, features, owners, slots)
        return np.asarray(-gains.mean(axis=0)[slots].T)

    def _all_owners(self, people: Columns, features: np.ndarray) -> np.ndarray:
        """Also trace the features that only a rare level or a gap sets, by a person who has it."""
        typical = self.at_places[TYPICAL]
        unseen = unequal(features, typical) & (self.owners == NO_FACTOR)
        if not (is_new := unseen.any(axis=0)).any():
            return self.owners
        traced = np.unique(unseen.argmax(axis=0)[is_new])
        rare = {name: values.take(traced) for name, values in people.items()}
        found = _owners(self.swaps, self.translation, rare, typical)
        if (found[is_new] == NO_FACTOR).any():
            raise self.translation.mixing_error()
        return np.where(is_new, found, self.owners)


def _owners(
    swaps: Swaps, translation: Translation, rows: Columns, typical: np.ndarray
) -> np.ndarray:
    """Find each feature's factor, by giving a typical applicant one factor of each row in turn."""
    pool, n_rows = swaps.reference.appended_to(rows), len(next(iter(rows.values())))
    moved = np.zeros((len(swaps.factors), len(typical)), dtype=bool)
    size = max(1, CELLS_PER_CALL // (n_rows * max(len(typical), len(pool))))
    for start in range(0, len(moved), size):
        factor, row = np.indices((len(moved[start : start + size]), n_rows)).reshape(2, -1)
        tried = {
            name: values.take(
                np.where(start + factor == swaps.factor_of.get(name), row, n_rows + TYPICAL)
            )
            for name, values in pool.items()
        }
        differs = unequal(translation.features(tried), typical)
        moved[start : start + size] = differs.reshape(-1, n_rows, len(typical)).any(axis=1)
    if (moved.sum(axis=0) > 1).any():
        raise translation.mixing_error()
    return np.where(moved.any(axis=0), moved.argmax(axis=0), NO_FACTOR)


@njit(cache=True)
def _going_left(values: np.ndarray, threshold: float, rules: np.ndarray, rule: int) -> int:
    places = 0
    for place in range(len(values)):
        places |= int(goes_left(values[place], threshold, rules, rule)) << place
    return places


@njit(cache=True, nogil=True)
def _gains(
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
