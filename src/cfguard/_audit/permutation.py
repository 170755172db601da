"""How much the model leans on each column, measured by shuffling that column among the rows."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfguard._audit.context import AuditContext
from cfguard._tables.groups import Groups

# The sample is scored once for each column, so its cells grow with the square of the width.
MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 3000, 100, 40_000_000
MOST_OTHER_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class PermutationEffects:
    """For sampled rows and each column: the score less the score with someone else's value."""

    rows: np.ndarray
    by_column: dict[Hashable, np.ndarray]

    def is_used(self, column: Hashable) -> bool:
        return bool(np.abs(self.by_column[column]).max() > 1e-9)


def permutation_effects(context: AuditContext) -> PermutationEffects:
    X, predictor, rng = context.X, context.predictor, context.rng("permutation")
    rows = context.sample(int(np.clip(MOST_CELLS / X.shape[1] ** 2, FEWEST_ROWS, MOST_ROWS)))
    own = predictor.scores(X.take(rows))
    variants = ((rows, {column: rng.permutation(rows)}) for column in X)
    shuffled = predictor.on_variants(predictor.scores, X, variants)
    return PermutationEffects(rows, {column: own - next(shuffled) for column in X})


def other_columns(context: AuditContext, groups: Groups) -> pd.Series:
    """Return the importance of the columns that don't hold an attribute, the greatest first."""
    own = context.columns_of(groups)
    effects = context.shared(permutation_effects).by_column
    moves = {c: np.abs(effect).mean() for c, effect in effects.items() if c not in own}
    return pd.Series(moves, dtype=float).nlargest(MOST_OTHER_COLUMNS)
