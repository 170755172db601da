"""Made-up rows on which assumptions about a model are checked before they are relied on."""

from typing import Any

import numpy as np
import pandas as pd

from cfguard._constraints.rules import Rules
from cfguard._models.model import Model
from cfguard._recourse.problem import Problem
from cfguard._tables.casting import overwrite
from cfguard._tables.columns import Columns

N_PROBES = 256


def probe_problem(rules: Rules, example: Columns) -> Problem:
    """Draw rows from the training ranges and levels. The example fills in dates and free text."""
    rng, columns = np.random.default_rng(0), {}
    everywhere = np.ones(N_PROBES, dtype=bool)
    for name, column in rules.schema.columns.items():
        values = example[name].take(np.zeros(N_PROBES, dtype=int))
        if column.levels:
            pool = list(column.levels)
            values = overwrite(
                values,
                everywhere,
                pool,
                rng.permutation(max(len(pool), N_PROBES))[:N_PROBES] % len(pool),
            )
        elif column.kind == "number" and column.levels is None:
            # Around the mean as well as far from it, since most amounts have long tails.
            far = rng.uniform(column.low, column.high, N_PROBES)
            drawn = column.mean + (far - column.mean) * rng.random(N_PROBES) ** 3
            drawn = np.round(drawn) if column.whole else drawn
            values = overwrite(values, everywhere, drawn, np.arange(N_PROBES))
        columns[name] = values
    return Problem.pose(rules, columns, {})


def verdicts_on_probes(model: Model, X: pd.DataFrame, favorable_label: Any) -> np.ndarray | None:
    """Return which probes the model accepts, or None if it can't take them.

    Columns are drawn apart, so a probe can be a row that no real data holds, such as one whose end
    comes before its start.
    """
    try:
        with np.errstate(all="ignore"):
            return model.accepts(X, favorable_label)
    except Exception:
        return None
