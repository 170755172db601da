"""Tabulates what the preprocessing makes of each lever's positions, by running it.

No transformer is reimplemented. Features are traced back to their levers by experiment, and the
places where they change in a way that matters are found by bisection.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cfguard._constraints.levers import Amount, Lever
from cfguard._models.readers import Untranslatable
from cfguard._recourse.fast.translation import Translation
from cfguard._tables.columns import Columns

# A lever with at most this many positions is tabulated in full.
SAMPLES = 1024
_CELLS_PER_CALL = 4_000_000

# Given a lever's features and their values at rising positions: where do neighbors differ?
Differ = Callable[[np.ndarray, np.ndarray], np.ndarray]


class LeverTable(NamedTuple):
    """One lever's features, and their values at some of its positions."""

    features: np.ndarray
    positions: np.ndarray
    values: np.ndarray  # (positions, features)

    def take(self, picks: np.ndarray) -> "LeverTable":
        return LeverTable(self.features, self.positions[picks], self.values[picks])


def tabulate(translation: Translation) -> list[LeverTable]:
    """Sample every lever, and make sure that no feature depends on more than one column."""
    probes = translation.probes
    samples = [sample_positions(lever) for lever in probes.rules.levers]
    owners = _owners(translation, samples)
    features = [np.flatnonzero(owners == j) for j in range(len(samples))]
    tables = _measure(translation, features, samples)

    # The same positions must give the same values on other people's rows.
    rows, rng = np.arange(len(probes)), np.random.default_rng(0)
    picks = [rng.integers(len(positions), size=len(rows)) for positions in samples]
    states = np.column_stack([s[pick] for s, pick in zip(samples, picks, strict=True)])
    expected = translation.features(probes.columns).copy()
    for table, pick in zip(tables, picks, strict=True):
        expected[:, table.features] = table.values[pick]
    if not np.allclose(translation.features(probes.write(rows, states)), expected, equal_nan=True):
        raise translation.mixing_error()
    return tables


def refine(translation: Translation, tables: list[LeverTable], differ: Differ) -> list[LeverTable]:
    """Add positions until every pair of neighbors that differ is one step apart."""
    while True:
        wanted = []
        for j, table in enumerate(tables):
            edges = differ(table.features, table.values)
            if edges.any():  # of each run of equal values, only the two ends say anything
                tables[j] = table.take(np.r_[True, edges] | np.r_[edges, True])
            low, high = table.positions[:-1][edges, None], table.positions[1:][edges, None]
            between = np.round(low + (high - low) * [0.25, 0.5, 0.75])
            wanted.append(np.unique(between[(between > low) & (between < high)]))
        if not any(map(len, wanted)):
            return tables
        added = _measure(translation, [table.features for table in tables], wanted)
        for j, (table, new) in enumerate(zip(tables, added, strict=True)):
            positions = np.r_[table.positions, new.positions]
            joined = LeverTable(table.features, positions, np.vstack([table.values, new.values]))
            tables[j] = joined.take(np.argsort(positions))


def sample_positions(lever: Lever) -> np.ndarray:
    low, high = lever.low, max(lever.low, lever.high)
    if high - low < SAMPLES or not isinstance(lever, Amount):
        return np.arange(low, high + 1, dtype=float)
    # Amounts crowd around zero, or around the end of their range that is nearest to it.
    near, center = np.geomspace(1, high - low, SAMPLES // 4), np.clip(0, low, high)
    spread = np.r_[np.linspace(low, high, SAMPLES // 2), center, center - near, center + near]
    return np.unique(np.round(spread).clip(low, high))


def features_of(translation: Translation, rows: Columns) -> np.ndarray:
    try:
        return translation.features(rows)
    except ValueError as error:  # the search for any model may never need these positions
        raise Untranslatable("its preprocessing fails on some allowed values") from error


def unequal(features: np.ndarray, other: np.ndarray) -> np.ndarray:
    return ~np.isclose(features, other, rtol=1e-12, atol=0, equal_nan=True)


def _features_at(translation: Translation, states: np.ndarray) -> np.ndarray:
    rows = translation.probes.write(np.zeros(len(states), dtype=int), states)
    return features_of(translation, rows)


def _owners(translation: Translation, samples: list[np.ndarray]) -> np.ndarray:
    """Return each feature's lever, or -1. Two trials settle each bit of the levers' numbers."""
    probes, numbers = translation.probes, np.arange(len(samples))
    longest = max(map(len, samples))
    states = np.column_stack([np.resize(positions, longest) for positions in samples])
    # People's own values may be none that advice gives, and may set other features.
    rows = np.r_[np.zeros(longest, dtype=int), np.arange(len(probes))]
    moving = probes.write(rows, np.vstack([states, probes.origin]))
    resting = {name: values.take(0 * rows) for name, values in probes.columns.items()}
    still = _features_at(translation, probes.origin[:1])

    def affected(chosen: np.ndarray) -> np.ndarray:
        names = (name for j in np.flatnonzero(chosen) for name in probes.rules.levers[j].columns)
        seen = features_of(translation, resting | {name: moving[name] for name in names})
        return np.asarray(unequal(seen, still).any(axis=0))

    owners = np.zeros(still.shape[1], dtype=int)
    for bit in 2 ** np.arange(max(1, (len(samples) - 1).bit_length())):
        on, off = affected(numbers & bit > 0), affected(numbers & bit == 0)
        if (on & off).any():
            raise translation.mixing_error()
        owners += bit * on
    return np.where(on | off, owners, -1)


def _measure(
    translation: Translation, features: list[np.ndarray], wanted: list[np.ndarray]
) -> list[LeverTable]:
    """Run the preprocessing on all levers' positions at once, which column-wise steps allow."""
    origin, longest = translation.probes.origin[0], max(map(len, wanted))
    states = np.tile(origin, (longest, 1))
    for j, positions in enumerate(wanted):
        states[: len(positions), j] = positions
    n_features = translation.n_features
    unowned = np.setdiff1d(np.arange(n_features), np.concatenate(features))
    values: list[list[np.ndarray]] = [[] for _ in wanted]
    size = max(1, _CELLS_PER_CALL // n_features)
    for start in range(0, longest, size):
        seen = _features_at(translation, np.vstack([origin, states[start : start + size]]))
        if not np.allclose(seen[:, unowned], seen[0, unowned], equal_nan=True):
            raise translation.mixing_error()
        for j, positions in enumerate(wanted):
            values[j].append(seen[1 : 1 + max(0, len(positions) - start), features[j]])
    return [
        LeverTable(*table) for table in zip(features, wanted, map(np.vstack, values), strict=True)
    ]


def owners_of(tables: list[LeverTable], n_features: int) -> sparse.csr_array:
    """Return a matrix of levers by features, with a 1 where the feature is that lever's."""
    owners = sparse.lil_array((len(tables), n_features))
    for lever, table in enumerate(tables):
        owners[lever, table.features] = 1
    return owners.tocsr()
