"""What fit learns about each column, from which the defaults of advice follow."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cfguard._constraints.kinds import Kinds
from cfguard._constraints.spread import Spread, common_levels
from cfguard._constraints.trend import Trend
from cfguard._constraints.trend_fitting import TrendFit, fit_trend
from cfguard._values import as_floats


@dataclass(frozen=True, eq=False)
class Learned:
    spreads: Mapping[Hashable, Spread]  # of every column of numbers
    common: Mapping[Hashable, tuple[Any, ...]]  # the levels worth advising, of every category
    trend: Trend = field(default_factory=lambda: Trend(0.0, {}))
    directions: Mapping[Hashable, int] = field(default_factory=dict)  # see `TrendFit`
    reserve: tuple[Hashable, ...] = ()  # see `TrendFit`
    points: Trend | None = None  # the model's own margin, as the regions of commitments hold it

    @classmethod
    def without_labels(cls, kinds: Kinds, table: pd.DataFrame) -> "Learned":
        spreads, common = {}, {}
        for name, column in kinds.schema.columns.items():
            if column.kind == "number":
                special = kinds.declared_codes(name) if kinds.is_amount(name) else ()
                spreads[name] = Spread.learn(as_floats(table[name]), special)
            if column.levels is not None and not kinds.is_amount(name):
                common[name] = common_levels(table[name])
        return cls(spreads, common)

    @classmethod
    def from_labels(
        cls, kinds: Kinds, table: pd.DataFrame, favorable: np.ndarray, weights: np.ndarray
    ) -> tuple["Learned", TrendFit]:
        learned = cls.without_labels(kinds, table if weights.all() else table[weights > 0])
        fit = fit_trend(kinds, learned.spreads, table, favorable, weights)
        return replace(
            learned,
            trend=fit.trend,
            directions=fit.directions,
            reserve=tuple(n for n in fit.directions if n in fit.reserve),
        ), fit
