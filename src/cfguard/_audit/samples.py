"""The rows and groups taken by the checks that call or fit a model, which can't afford them all."""

import numpy as np

from cfguard._audit.context import AuditContext
from cfguard._tables.groups import FEWEST_SHOWN, SMALL_GROUP, Groups

MOST_ROWS_MODELED = 20_000
MOST_CELLS_MODELED = 10_000_000
MOST_GROUPS_PROBED = 20


def largest(groups: Groups, fewest: int = FEWEST_SHOWN) -> np.ndarray:
    """Return the codes of the groups to probe, largest first."""
    sizes = groups.sizes
    codes = np.argsort(-sizes, kind="stable")[:MOST_GROUPS_PROBED]
    return codes[sizes[codes] >= fewest]


def modeled_rows(context: AuditContext, n_rows: int | None = None) -> np.ndarray:
    """Return, in random order, the rows to model: of X, or of a table with `n_rows` rows."""
    return context.sample(min(MOST_ROWS_MODELED, MOST_CELLS_MODELED // context.X.shape[1]), n_rows)


def modeled_groups(groups: Groups, rows: np.ndarray) -> list[int]:
    """Return the codes of the largest groups that have enough of the rows, and leave enough."""
    sizes = np.bincount(groups.codes[rows], minlength=len(groups.labels))
    return [c for c in largest(groups) if min(sizes[c], len(rows) - sizes[c]) >= SMALL_GROUP]
