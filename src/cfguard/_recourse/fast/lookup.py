"""Reads a few rows' features from tables, since one call of a Pipeline costs more than a search.

Each column has a table of its features at rising positions. A value between two of them is read
off the straight line, where that gives what the true value would. A gap or a special code has no
position, and is run through the preprocessing the first time that it comes. If any other value
can't be read, the real preprocessing runs, so the tables never change an answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cfguard._constraints.levers import Amount, Lever
from cfguard._constraints.rules import MAX_LEVERS
from cfguard._models.readers import Untranslatable
from cfguard._recourse.fast.cells import Differ, LeverTable, refine, tabulate, unequal
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.problem import Problem
from cfguard._tables.columns import Columns

# Beyond this many rows the Pipeline's fixed cost no longer matters.
FEW_ROWS = 32
# The tables' steps are this much finer than advice's, so that few values fall across a tree's edge.
FINER = 10_000


@dataclass(frozen=True)
class Lookup:
    translation: Translation
    differ: Differ
    # Between which neighbors of a lever's table a straight line serves as well as the true values.
    straight: Callable[[Lever, LeverTable], np.ndarray]
    # By lever and gap or code: the features that it sets, and their values.
    _unplaced: dict[Any, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def features(self, problem: Problem) -> np.ndarray:
        if len(problem) > FEW_ROWS or self._tables is None:
            return self.translation.features(problem.columns)
        constants, tables = self._tables
        features = np.tile(constants, (len(problem), 1))
        for lever, table, straight, slopes in tables:
            position = lever.locate(problem.columns)
            below = table.positions.searchsorted(position, side="right") - 1
            beyond, is_unplaced = position - table.positions[below], np.isnan(position)
            if not ((beyond == 0) | straight[below] | is_unplaced).all():  # a new level or extreme
                return self.translation.features(problem.columns)
            features[:, table.features] = table.values[below] + beyond[:, None] * slopes[below]
            for row in is_unplaced.nonzero()[0]:
                cells = {name: problem.columns[name][row : row + 1] for name in lever.columns}
                which, values = self._features_set_by(cells, table, constants)
                features[row, which] = values
        return features

    def _features_set_by(
        self, cells: Columns, table: LeverTable, constants: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A gap may set more than its column's usual features, such as a missing indicator."""
        # An encoder tells None from NaN, and `repr` does too.
        key = tuple((name, repr(values[0])) for name, values in cells.items())
        if key not in self._unplaced:
            probe = {name: values[:1] for name, values in self.translation.probes.columns.items()}
            (seen,) = self.translation.features({**probe, **cells})
            which = np.union1d(table.features, np.flatnonzero(unequal(seen, constants)))
            self._unplaced[key] = which, seen[which]
        return self._unplaced[key]

    @cached_property
    def _tables(
        self,
    ) -> tuple[np.ndarray, list[tuple[Lever, LeverTable, np.ndarray, np.ndarray]]] | None:
        """Tabulate every column, frozen ones too, if that can be done."""
        probes, schema = self.translation.probes, self.translation.probes.rules.schema
        listed = all(
            (c.kind == "number" and c.levels != ()) or c.levels for c in schema.columns.values()
        )
        if not (listed and self.translation.is_monotone and len(schema.columns) <= MAX_LEVERS):
            return None
        fine = {
            name: 1 if column.whole else probes.rules.spread(name).step / FINER
            for name, column in schema.columns.items()
            if probes.rules.is_amount(name)
        }
        free = replace(
            probes.rules.constraints,
            immutable=(),
            better="either",
            bounds={},
            max_move={},
            steps=fine,
            relations=(),
        )
        rules = replace(probes.rules, constraints=free)
        translation = replace(self.translation, probes=Problem.pose(rules, probes.columns, {}))
        try:
            tables = refine(translation, tabulate(translation), self.differ)
        except Untranslatable:
            return None
        entries = []
        for lever, table in zip(rules.levers, tables, strict=True):
            straight = np.r_[self.straight(lever, table) & isinstance(lever, Amount), False]
            rise = np.diff(table.values, axis=0, append=table.values[-1:])
            slopes = np.nan_to_num(rise) / np.diff(table.positions, append=np.inf)[:, None]
            entries.append((lever, table, straight, slopes))
        return translation.features(probes.columns)[0], entries
