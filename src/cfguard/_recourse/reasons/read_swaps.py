"""The effects of all swaps, read off trees or coefficients in place of a prediction for each.

Each feature belongs to one factor, which is found by experiment. A swap then replaces that factor's
features by those of a place in the reference. For the harms, the stand-ins take the part of the
people, and the people that of the places.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from cfguard._models.readers import TOLERANCE, Untranslatable
from cfguard._recourse.fast.cells import unequal
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.reasons.reference import N_PLACES, TYPICAL
from cfguard._recourse.reasons.swaps import CELLS_PER_CALL, NO_FACTOR, Effects, Swaps
from cfguard._tables.columns import Columns, rows_of

N_CHECKED = 8

# Given the features of people and of places, each feature's factor, and each factor's swap at each
# place (or -1): by how much each swap raises each person's score, as (people, swaps).
Gains = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ReadSwaps:
    swaps: Swaps
    translation: Translation
    gains: Gains
    at_places: np.ndarray  # (places, features): the features of the reference
    stand_ins: np.ndarray  # (stand-ins, features)
    owners: np.ndarray  # (features,): the factor of each that varies in the reference

    @classmethod
    def build(cls, swaps: Swaps, translation: Translation) -> "ReadSwaps":
        """Read the model, and check the reading against its own answers."""
        if translation.parts[0].rivals.shape[1] > 1:
            raise Untranslatable("it has more than one score")
        gains, probes = _gains_of(translation), translation.probes.columns
        in_order = np.tile(np.arange(N_PLACES)[:, None], len(swaps.factors))
        reference = swaps.made_up(probes, in_order)
        at_places = translation.features(reference)
        owners = _owners(swaps, translation, reference, at_places[TYPICAL])
        stand_ins = translation.features(swaps.made_up(probes, swaps.stand_ins))
        built = cls(swaps, translation, gains, at_places, stand_ins, owners)
        checked = {name: values[:N_CHECKED] for name, values in probes.items()}
        ours, real = (
            np.hstack([e.gains, e.harms]) for e in (built.effects(checked), swaps.effects(checked))
        )
        if not np.allclose(ours, real, rtol=TOLERANCE, atol=10 * TOLERANCE):
            raise Untranslatable("its scores are not the sum of its trees or coefficients")
        return built

    def effects(self, people: Columns) -> Effects:
        swaps, features = self.swaps, self.translation.features(people)
        try:
            owners = self._all_owners(people, features)
        except Untranslatable:
            return swaps.effects(people)
        slots = np.full((len(swaps.factors), N_PLACES), -1)
        slots[swaps.owners, swaps.places] = np.arange(len(swaps.places))
        gains = self.gains(features, self.at_places, owners, slots)
        margins = self.translation.leads(people)
        flips = swaps.ordinary & (margins + gains > 0) & (gains > 0)
        blocks = np.split(features, range(N_PLACES, len(features), N_PLACES))
        return Effects(gains, flips, np.vstack([self._harms(block, owners) for block in blocks]))

    def _harms(self, features: np.ndarray, owners: np.ndarray) -> np.ndarray:
        slots = np.arange(len(self.swaps.factors) * len(features)).reshape(-1, len(features))
        gains = self.gains(self.stand_ins, features, owners, slots)
        return np.asarray(-gains.mean(axis=0)[slots].T)

    def _all_owners(self, people: Columns, features: np.ndarray) -> np.ndarray:
        """Also trace the features that only a rare level or a gap sets, by a person who has it."""
        typical = self.at_places[TYPICAL]
        unseen = unequal(features, typical) & (self.owners == NO_FACTOR)
        if not (is_new := unseen.any(axis=0)).any():
            return self.owners
        traced = np.unique(unseen.argmax(axis=0)[is_new])
        rare = rows_of(people, traced)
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


def _gains_of(translation: Translation) -> Gains:
    if translation.is_linear:
        return partial(_linear_gains, translation.weights[:, 0])
    # These import numba, which other models do without.
    from cfguard._recourse.fast.trees import flatten
    from cfguard._recourse.reasons.tree_swaps import tree_gains

    return partial(tree_gains, flatten(translation))


def _linear_gains(
    weights: np.ndarray,
    features: np.ndarray,
    at_places: np.ndarray,
    owners: np.ndarray,
    slots: np.ndarray,
) -> np.ndarray:
    """A swap replaces the person's term for one factor by that of the place."""
    owned = np.flatnonzero(owners != NO_FACTOR)
    terms = sparse.csr_array((weights[owned], (owners[owned], owned)), (len(slots), len(weights)))
    factor, place = np.nonzero(slots >= 0)
    gains = np.zeros((slots.max() + 1, len(features)))
    offered, own = (terms @ at_places.T)[factor, place], (terms @ features.T)[factor]
    gains[slots[factor, place]] = offered[:, None] - own
    return gains.T
