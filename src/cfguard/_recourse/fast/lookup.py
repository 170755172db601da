"""Reads a few rows' features from tables, since one call of a Pipeline costs more than a search.

Each column has a table of its features at rising positions. A value between two of them is read
off the straight line, where that gives what the true value would. If any value can't be read so,
the real preprocessing runs, so the tables never change an answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfguard._constraints.levers import Amount, Lever
from cfguard._constraints.rules import MAX_LEVERS
from cfguard._models.readers import Untranslatable
from cfguard._recourse.fast.cells import Differ, LeverTable, refine, tabulate
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.problem import Problem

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

    def features(self, problem: Problem) -> np.ndarray:
        if len(problem) > FEW_ROWS or self._tables is None:
            return self.translation.features(problem.columns)
        constants, tables = self._tables
        features = np.tile(constants, (len(problem), 1))
        for lever, table, straight, slopes in tables:
            position = lever.locate(problem.columns)
            below = table.positions.searchsorted(position, side="right") - 1
            beyond = position - table.positions[below]
            if not ((beyond == 0) | straight[below]).all():  # NaN, a new level or an extreme
                return self.translation.features(problem.columns)
            features[:, table.features] = table.values[below] + beyond[:, None] * slopes[below]
        return features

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
