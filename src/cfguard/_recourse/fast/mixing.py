"""Finds the levers that move a feature together with other columns, as those of a ratio do.

Such a feature has no table along one lever. So these few *mixing* levers own no features, and
`variants.py` runs the real preprocessing for them. All other levers are tabulated as usual.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfguard._constraints.levers import Lever
from cfguard._models.readers import Untranslatable
from cfguard._recourse.fast.cells import (
    LeverTable,
    features_of,
    sample_positions,
    tabulate,
    unequal,
)
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.problem import Problem

# With more, nearly every move needs the preprocessing, as it does in the search for any model.
MOST_MIXING_LEVERS = 8
MOST_MIXING_LEVELS = 32


class Mixing(NamedTuple):
    levers: np.ndarray  # by number
    features: np.ndarray  # all that those levers move


def find_mixing(translation: Translation) -> Mixing:
    """Experiment on the probes: give each row some columns of its neighbor, and see what moves."""
    rules, columns = translation.probes.rules, translation.probes.columns
    own, neighbors = features_of(translation, columns), np.roll(range(len(translation.probes)), 1)

    def moved_by(names: Iterable[Hashable]) -> np.ndarray:
        swapped = {**columns, **{name: columns[name].take(neighbors) for name in names}}
        return np.asarray(unequal(features_of(translation, swapped), own).any(axis=0))

    def names_of(levers: np.ndarray) -> set[Hashable]:
        return {name for j in levers for name in rules.levers[j].columns}

    # With frozen columns as number 0, any two numbers differ in some bit, and so get split once.
    everyone, is_mixed = np.arange(len(rules.levers)), np.zeros(own.shape[1], dtype=bool)
    for bit in 2 ** np.arange(len(everyone).bit_length()):
        chosen = names_of(everyone[(everyone + 1) & bit > 0])
        is_mixed |= moved_by(chosen) & moved_by(columns.keys() - chosen)

    found = {
        j
        for relation in rules.constraints.relations
        for j, lever in enumerate(rules.levers)
        if not {relation.column, *relation.inputs}.isdisjoint(lever.columns)
    }
    suspects = [everyone] * bool(is_mixed.any())
    while suspects and len(found) <= MOST_MIXING_LEVERS:
        group = suspects.pop()
        if (moved_by(names_of(group)) & is_mixed).any():
            if len(group) == 1:
                found.add(int(group[0]))
            else:
                suspects += np.array_split(group, 2)
    levers = np.array(sorted(found), dtype=int)
    if len(levers) > MOST_MIXING_LEVERS or any(_has_many_levels(rules.levers[j]) for j in levers):
        raise Untranslatable(
            "its features or relations combine columns, and advice can change more than "
            f"{MOST_MIXING_LEVERS} of those, or one with more than {MOST_MIXING_LEVELS} levels"
        )
    moved = moved_by(names_of(levers) | rules.computed) if len(levers) else is_mixed
    return Mixing(levers, np.flatnonzero(moved | is_mixed))


def _has_many_levels(lever: Lever) -> bool:
    return not lever.ordered and lever.high - lever.low >= MOST_MIXING_LEVELS


def tabulate_others(translation: Translation, mixing: Mixing) -> list[LeverTable]:
    """Tabulate every lever. The table of a mixing lever has positions, and no features."""
    probes, levers = translation.probes, translation.probes.rules.levers
    withheld = frozenset(name for j in mixing.levers for name in levers[j].columns)
    others = Problem.pose(replace(probes.rules, withheld=withheld), probes.columns, {})
    tables = tabulate(replace(translation, probes=others)) if others.rules.levers else []
    for j in mixing.levers:
        positions = sample_positions(levers[j])
        tables.insert(j, LeverTable(np.empty(0, int), positions, np.empty((len(positions), 0))))
    return tables
