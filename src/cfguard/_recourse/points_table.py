"""The issuing model as a table of points, which a ledger can hold and an auditor can add up.

The table is a least-squares fit to the model's margin over its cut-off, with one term per column.
A term never falls toward the column's better side. It is fitted on real people, and on copies of
them with a few values changed at random, which tell twin columns apart and reach rare values.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfguard._constraints.basis import MOST_COLUMNS, Basis, bases_of, design_of, trend_of
from cfguard._constraints.rules import Rules
from cfguard._constraints.trend import Trend
from cfguard._constraints.trend_fitting import with_signs
from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._recourse.margins import ModelMargin
from cfguard._recourse.probes import N_PROBES
from cfguard._tables.casting import overwrite
from cfguard._tables.columns import Columns, columns_of, frame_of
from cfguard._values import as_floats, as_objects

N_PEOPLE = 1500
MOST_CELLS = 1_000_000
CHANGES_PER_COPY = 2
POINTS_PER_DEVIATION = 1000  # of the margin, so that whole points are fine enough
RIDGE = 0.1


def learn_points(model: Model, label: Any, rules: Rules, training: Training, seed: int) -> Trend:
    rng = np.random.default_rng(seed)
    n_people = min(N_PEOPLE, max(MOST_CELLS // len(rules.schema.columns), N_PROBES))
    chosen = np.sort(rng.permutation(np.flatnonzero(training.weights))[:n_people])
    people = rules.schema.conform(rules.schema.select(training.X).iloc[chosen])
    margin = ModelMargin.of(model, label, people.head(N_PROBES))

    rows = columns_of(people)
    names = sorted(rules.schema.columns, key=lambda name: name not in rules.learned.directions)
    bases = bases_of(rules, rules.learned.spreads, rows, names[:MOST_COLUMNS])
    bases = {name: _impersonal(basis, rules, name, rows[name]) for name, basis in bases.items()}
    bases = {name: basis for name, basis in bases.items() if basis.width}
    margins = None
    with suppress(Exception):  # a model may fail on made-up rows, and then real ones must do
        made_up = _with_copies(people, bases, rules, rng)
        margins, rows = margin(made_up), columns_of(made_up)
    margins = margin(people) if margins is None else margins

    design = design_of(bases, rows).astype(float)
    normal = design @ design.T + np.diag(np.r_[0, np.full(len(design) - 1, RIDGE)])
    fitted = np.linalg.solve(normal, design @ margins * POINTS_PER_DEVIATION / (margins.std() or 1))
    signs = [0]
    for name, basis in bases.items():
        signs += [rules.better(name) or 0] * basis.n_ramps + [0] * len(basis.levels)
    return _in_whole_points(trend_of(bases, with_signs(fitted, normal, np.array(signs))))


def _impersonal(basis: Basis, rules: Rules, name: Hashable, values: Any) -> Basis:
    """Span the real range, with no knot or level of one person's: the table is never erased."""
    if basis.order is not None:
        return basis
    if not basis.n_ramps:
        counts = pd.Series(as_objects(values)).value_counts().to_dict()
        return replace(basis, levels=tuple(v for v in basis.levels if counts.get(v, 2) > 1))
    spread = rules.spread(name)
    low, high = spread.real_range
    return replace(
        basis, knots=np.unique([low, *spread.rounded(basis.knots).clip(low, high), high])
    )


def _with_copies(
    people: pd.DataFrame, bases: dict[Hashable, Basis], rules: Rules, rng: np.random.Generator
) -> pd.DataFrame:
    """Append a changed copy of each person, and bring outliers into the real range."""
    size = len(people)
    rows: Columns = columns_of(people.iloc[np.tile(np.arange(size), 2)])
    changed = dict(rows)
    for name, basis in bases.items():
        values = rows[name].copy()
        where = np.r_[np.zeros(size, bool), rng.random(size) < CHANGES_PER_COPY / (len(bases) + 2)]
        if not rules.is_amount(name):
            values[where] = values[rng.integers(size, size=where.sum())]
        elif basis.n_ramps:
            spread, numbers = rules.spread(name), as_floats(values)
            pool = basis.knots.clip(spread.least, spread.most)
            picks = np.where(where, rng.integers(len(pool), size=2 * size), -1)
            is_amount = ~np.isin(numbers, spread.special)
            picks[is_amount & (numbers < pool[0])] = 0
            picks[is_amount & (numbers > pool[-1])] = len(pool) - 1
            values = overwrite(values, picks >= 0, pool, picks[picks >= 0])
        changed[name] = values
    return frame_of(changed)


def _in_whole_points(table: Trend) -> Trend:
    terms = {
        name: replace(term, effects=term.effects.round() + 0.0, heights=term.heights.round() + 0.0)
        for name, term in table.terms.items()
    }
    return Trend(float(round(table.intercept)), terms)
