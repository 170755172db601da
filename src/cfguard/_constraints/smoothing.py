"""Smoothing a model's scores into a `Trend`, which keeps their shape and loses their noise."""

import numpy as np

from cfguard._constraints.basis import MOST_COLUMNS, bases_of, design_of, trend_of
from cfguard._constraints.rules import Rules
from cfguard._constraints.trend import Trend
from cfguard._tables.columns import Columns


def smoothed(rules: Rules, real: Columns, rows: Columns, scores: np.ndarray) -> list[Trend]:
    """Fit a trend to each row of `scores`, by least squares. The knots come from `real` people."""
    names = sorted(rules.schema.columns, key=lambda name: name not in rules.learned.directions)
    bases = bases_of(rules, rules.learned.spreads, real, names[:MOST_COLUMNS])
    design = design_of(bases, rows).astype(float)
    ridge = np.diag(np.r_[0, np.ones(len(design) - 1)])
    fitted = np.linalg.solve(design @ design.T + ridge, design @ scores.T)
    return [trend_of(bases, coefficients) for coefficients in fitted.T]
