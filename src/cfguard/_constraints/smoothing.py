"""Smoothing a model's scores into a `Trend`, which keeps their shape and loses their noise."""

import numpy as np

from cfguard._constraints.rules import Rules
from cfguard._constraints.trend import Trend
from cfguard._constraints.trend_fitting import (
    MOST_COEFFICIENTS,
    MOST_COLUMNS,
    _basis,
    _blocks,
    _design,
)
from cfguard._tables.columns import Columns


def smoothed(rules: Rules, real: Columns, rows: Columns, scores: np.ndarray) -> list[Trend]:
    """Fit a trend to each row of `scores`, by least squares. The knots come from `real` people."""
    learned, columns = rules.learned, rules.schema.columns
    names = [name for name, column in columns.items() if column.kind != "other"]
    names = sorted(names, key=lambda name: name not in learned.directions)[:MOST_COLUMNS]
    room = max(1, MOST_COEFFICIENTS // max(len(names), 1))
    bases = {name: _basis(rules, learned.spreads.get(name), name, real, room) for name in names}
    bases = {name: basis for name, basis in bases.items() if basis.width}
    design = _design(bases, rows).astype(float)
    ridge = np.diag(np.r_[0, np.ones(len(design) - 1)])
    fitted = np.linalg.solve(design @ design.T + ridge, design @ scores.T).T
    blocks = _blocks({name: basis.width for name, basis in bases.items()}, start=1)
    return [
        Trend(
            float(each[0]), {name: bases[name].term(each[block]) for name, block in blocks.items()}
        )
        for each in fitted
    ]
