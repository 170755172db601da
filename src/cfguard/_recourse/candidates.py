"""Turning states into rows that the user's model is asked about."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cfguard._constraints.changes import Changes
from cfguard._recourse.problem import Problem
from cfguard._tables.columns import Columns, rows_of


def allowed_rows(
    problem: Problem, rows: np.ndarray, states: np.ndarray
) -> tuple[Columns, np.ndarray]:
    """Return the values of the states that keep to the relations, and which states those are."""
    written = problem.write(rows, states)
    if not problem.rules.constraints.relations:
        return written, np.ones(len(rows), dtype=bool)
    before = rows_of(problem.columns, rows)
    changes = Changes(problem.rules, before, written)
    allowed = changes.allowed()
    for name, (low, high) in problem.computed_bounds.items():
        allowed &= changes.within(name, low[rows], high[rows])
    return {name: values[allowed] for name, values in written.items()}, allowed


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            "The model takes the rows of X, but failed on a change that the constraints allow. "
            "Rule such rows out with Constraints(bounds=..., categorical=..., relations=...) "
            f"or list the column as immutable. The model said: {error}"
        ) from error
