"""Each group's gap to the control group, among people who are alike in the other columns.

The outcome and the groups' indicators are each regressed on those columns, and then what is left of
one on what is left of the others (Frisch-Waugh-Lovell), with errors robust to unequal variance.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.linalg import solve

from cfguard._audit import contrasts, telling
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import Design
from cfguard._audit.permutation import other_columns
from cfguard._audit.samples import modeled_groups
from cfguard._stats.intervals import Z95, estimate
from cfguard._tables.groups import Groups

MOST_TERMS = 400
# If the other columns explain more of a group than this, nobody outside it is like its members.
INSEPARABLE = 0.95
# Keeps the regressions solvable, though the indicators of a column add up to the constant.
RIDGE = 1e-3


def adjusted_gaps(
    context: AuditContext, X: pd.DataFrame, outcome: np.ndarray, groups: Groups, rows: np.ndarray
) -> pd.DataFrame:
    """Compare an outcome on some `rows` of a table, which may be the training data.

    The result has rows as in `contrasts`. It is empty unless two groups have comparable people.
    """
    codes = np.array(modeled_groups(groups, rows))
    if len(codes) < 2:
        return pd.DataFrame()
    rows = rows[np.isin(groups.codes[rows], codes)]
    others = X.take(rows)[[c for c in other_columns(context, groups).index if c in X]]
    design = Design.learn(others, min(MOST_TERMS, len(rows) // 5), curves=True)
    inside = groups.codes[rows, None] == codes
    blocks = [*design.blocks(others).values(), *_shares_by_level(others, inside)]
    terms = np.column_stack([np.ones(len(rows)), *blocks])
    if terms.shape[1] > len(rows) / 2:
        return pd.DataFrame()
    targets = np.column_stack([outcome[rows], inside]).astype(float)
    left = targets - terms @ _coefficients(terms, terms.T @ targets)
    # What the other columns leave unexplained of the outcome, and of each group's indicator.
    result, members = left[:, 0], left[:, 1:]

    # Row g of `influence` holds each person's weight in group g's effect.
    influence = _coefficients(members, members.T)
    effects, n = influence @ result, inside.sum(axis=0)
    comparable = members.var(axis=0) > (1 - INSEPARABLE) * inside.var(axis=0)
    if comparable.sum() < 2:
        return pd.DataFrame()
    names = contrasts.naming(groups, codes[comparable])
    surely = (effects - Z95 * result.std() / np.sqrt(n))[comparable]
    control, n_choices = contrasts.pick_control(context, groups.name, names["group"], surely)
    if control is None:
        control = 0  # the largest
    contrast = influence[comparable] - influence[comparable][control]
    robust = np.linalg.norm(contrast * (result - members @ effects), axis=1)
    # The robust error is too small for a small group with one outcome, so the plain one is a floor.
    error = np.maximum(robust, result.std() * np.linalg.norm(contrast, axis=1))
    error *= np.sqrt(len(rows) / (len(rows) - terms.shape[1]))
    columns = names | {"n": n[comparable]} | estimate(contrast @ result, error)
    return contrasts.with_control(columns, control, n_choices)


def _shares_by_level(others: pd.DataFrame, inside: np.ndarray) -> Iterator[np.ndarray]:
    """Yield, for each column that tells a group, the groups' shares among those at a row's level.

    No curve follows codes such as postal ones, and they may be too many for an indicator each.
    Holding these shares equal does what the indicators would.
    """
    for _, values in others.items():
        levels = telling.readings(values)[-1]
        if telling.held_out_auc(levels, inside.T).max() >= telling.WEAK:
            yield pd.DataFrame(inside[:, 1:]).groupby(levels).transform("mean").to_numpy(float)


def _coefficients(terms: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Solve the normal equations, where `products` is `terms.T` times the targets."""
    gram = terms.T @ terms + RIDGE * np.eye(terms.shape[1])
    return np.asarray(solve(gram, products, assume_a="pos"))
