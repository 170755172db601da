"""Which columns give a sensitive attribute away: singly, in pairs, or all together?"""

from collections.abc import Hashable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from cfguard._audit import contrasts, telling
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import Design, binned, numbers_of
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._audit.permutation import other_columns, permutation_effects
from cfguard._audit.samples import largest, modeled_groups, modeled_rows
from cfguard._tables.groups import SMALL_GROUP, Groups

# A proxy reaches this AUC, and is surely above telling.WEAK.
STRONG, STRONG_TOGETHER = 0.7, 0.8
MOST_NAMED, MOST_PAIRS_NAMED = 5, 2
MOST_TOGETHER, MOST_ROWS_TOGETHER = 30, 6000
# In a pair, each column has about this many levels.
PAIR_BINS, MOST_PAIR_LEVELS = 6, 24
TOGETHER = "(all other columns)"


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    if (singles := _singles(context)).empty:
        raise NotAssessed(f"It needs another column, and groups of {SMALL_GROUP} rows or more.")
    alpha = context.alpha / 3  # for single columns, pairs, and all together
    strong = _best(contrasts.confirmed(singles, alpha, STRONG, sign=1))
    ranked = _best(singles)
    pairs = contrasts.stack(_pairs(context, groups, strong) for groups in context.attributes)
    strong_pairs = _best(contrasts.confirmed(pairs, alpha, STRONG, sign=1))
    strong_pairs = strong_pairs.loc[[_adds_to_both(r, singles) for r in strong_pairs.itertuples()]]
    strong_pairs = strong_pairs.groupby("attribute").head(MOST_PAIRS_NAMED)
    joint = contrasts.stack(
        _together(context, groups, ranked[ranked["attribute"] == groups.name])
        for groups in context.attributes
    )
    title = "How well columns tell a group from everyone else (AUC; 0.5 is chance)"
    table = contrasts.stack([joint, strong_pairs, ranked]).drop(columns="parts", errors="ignore")
    yield Exhibit("proxies", title, table, Dots("feature", "attribute", 0.5))

    effects = context.shared(permutation_effects)
    for row in strong.groupby("attribute").head(MOST_NAMED).itertuples():
        used = effects.is_used(row.feature)
        yield _finding(
            context,
            row,
            used,
            f"{row.feature} is a proxy for {row.attribute}: alone it tells {row.group} from "
            f"everyone else with {telling.auc_words(row)}, and the model "
            f"{'uses it' if used else 'was not seen to use it'}.",
            f"Drop {row.feature}, or record why it is needed. Dropping {row.attribute} alone "
            "doesn't blind the model.",
        )
    for row in strong_pairs.itertuples():
        yield _finding(
            context,
            row,
            True,
            f"{row.parts[0]} and {row.parts[1]} are a proxy for {row.attribute} as a pair: they "
            f"tell {row.group} from everyone else with {telling.auc_words(row)}, and the model "
            "uses both.",
            "Drop one of the two, or record why both are needed.",
        )
    accounted_for = {*strong["attribute"], *strong_pairs["attribute"]}
    for row in contrasts.confirmed(joint, alpha, STRONG_TOGETHER, sign=1).itertuples():
        yield _finding(
            context,
            row,
            row.attribute not in accounted_for,
            f"Together the other columns tell {contrasts.who(row)} from everyone else with "
            f"{telling.auc_words(row)}.",
            f"Don't count on leaving {row.attribute} out: judge the model by its outcomes.",
        )


def _finding(context: AuditContext, row: Any, warns: bool, message: str, action: str) -> Finding:
    if row.attribute in context.permitted:
        warns, action = False, f"Since {row.attribute} is permitted, judge it by its outcomes."
    return contrasts.finding(row, "warning" if warns else "info", message, action)


def _best(table: pd.DataFrame) -> pd.DataFrame:
    """Keep, for each attribute and column, the group that is told best."""
    ranked = table.sort_values("low", ascending=False, kind="stable")
    return ranked.drop_duplicates(["attribute", "feature"])


def _members(groups: Groups, rows: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Return the groups to tell, and a mask of the rows for each."""
    codes = modeled_groups(groups, rows)
    # With two groups, each is told from the other equally well.
    codes = codes[-1:] if len(groups.labels) == 2 else codes
    return codes, groups.codes[rows] == np.array(codes)[:, None]


def _table(
    groups: Groups, rows: np.ndarray, features: list[Hashable], aucs: list[np.ndarray]
) -> pd.DataFrame:
    """Lay out the AUCs of each feature, which has one for each of the `_members`."""
    codes, inside = _members(groups, rows)
    figures = telling.with_interval(np.array(aucs), inside)
    names = {"feature": pd.Series(features, dtype=object).repeat(len(codes)).to_numpy()}
    names |= contrasts.naming(groups, codes * len(features))
    return pd.DataFrame(names | {name: values.ravel() for name, values in figures.items()})


def _singles(context: AuditContext) -> pd.DataFrame:
    rows, tables = modeled_rows(context), []
    readings = {c: telling.readings(context.X[c].take(rows)) for c in context.predictor.columns}
    for groups in context.attributes:
        columns = [column for column in readings if column not in context.columns_of(groups)]
        if columns and len(inside := _members(groups, rows)[1]):
            aucs = [telling.best_auc(readings[column], inside) for column in columns]
            tables.append(_table(groups, rows, columns, aucs))
    return contrasts.stack(tables)


def _pairs(context: AuditContext, groups: Groups, strong: pd.DataFrame) -> pd.DataFrame:
    """Tell groups from two columns that the model uses, of which neither is a proxy alone.

    Their table of levels shows any coarse pattern. For two amounts, the best line through them
    also shows a small difference between two columns that vary widely together.
    """
    rows, effects = modeled_rows(context)[:MOST_ROWS_TOGETHER], context.shared(permutation_effects)
    known = strong.loc[strong["attribute"] == groups.name, "feature"].tolist()
    known += context.sensitive_columns
    columns = [c for c in other_columns(context, groups).index if c not in known]
    # By name, so that a pair is called the same in each audit.
    columns = sorted(list(filter(effects.is_used, columns))[:MOST_TOGETHER], key=str)
    X, inside = context.X.take(rows)[columns], _members(groups, rows)[1]
    if X.shape[1] < 2 or not len(inside):
        return pd.DataFrame()
    levels = {c: binned(values, PAIR_BINS).clip(max=MOST_PAIR_LEVELS) for c, values in X.items()}
    parts = list(combinations(X, 2))
    aucs = [
        telling.held_out_auc(levels[a] * (levels[b].max() + 1) + levels[b], inside)
        for a, b in parts
    ]
    amounts = X[[column for column in X if numbers_of(X[column]) is not None]]
    for position, mask in enumerate(inside if amounts.shape[1] > 1 else ()):
        pair, line = _best_line(amounts, mask)
        (auc,) = telling.held_out_auc(binned(pd.Series(line), telling.N_BINS), mask[None])
        of_pair = aucs[parts.index(pair)]
        of_pair[position] = max(of_pair[position], auc)
    table = _table(groups, rows, [f"{a} & {b}" for a, b in parts], aucs)
    return table.assign(parts=[pair for pair in parts for _ in inside])


def _best_line(X: pd.DataFrame, inside: np.ndarray) -> tuple[tuple[Hashable, Hashable], np.ndarray]:
    """Return the two amounts whose regression explains most of a group, and a score along its line.

    All pairs are solved at once. For standardized columns with the correlation r and the products
    t1 and t2 with the group, the slopes are t1 - r t2 and t2 - r t1, each over 1 - r ** 2.
    """
    values = np.column_stack([block[:, 0] for block in Design.learn(X, 0).blocks(X).values()])
    values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    first, second = np.triu_indices(X.shape[1], 1)
    related = (values.T @ values / len(values))[first, second] * (1 - 1e-6)
    toward = values.T @ inside
    slopes = [toward[a] - related * toward[b] for a, b in [(first, second), (second, first)]]
    best = np.argmax((slopes[0] * toward[first] + slopes[1] * toward[second]) / (1 - related**2))
    line = slopes[0][best] * values[:, first[best]] + slopes[1][best] * values[:, second[best]]
    return (X.columns[first[best]], X.columns[second[best]]), line


def _adds_to_both(pair: Any, singles: pd.DataFrame) -> bool:
    """Whether a pair tells its group clearly better than either of its columns."""
    same = (singles["attribute"] == pair.attribute) & (singles["group"] == pair.group)
    return bool(pair.low > singles.loc[same & singles["feature"].isin(pair.parts), "high"].max())


def _together(context: AuditContext, groups: Groups, ranked: pd.DataFrame) -> pd.DataFrame:
    """Tell groups apart with boosted trees, on rows that they were not fitted on."""
    rows = modeled_rows(context)[:MOST_ROWS_TOGETHER]
    columns: list[Hashable] = ranked["feature"].head(MOST_TOGETHER).tolist()
    if len(columns) < 2:
        return pd.DataFrame()
    X = np.column_stack([binned(context.X[c].take(rows), 32).clip(max=254) for c in columns])
    nominal = [numbers_of(context.X[column].take(rows)) is None for column in columns]
    # The best-told group of any single column, and the two largest.
    labels = {ranked["group"].iloc[0]}
    if len(groups.labels) > 2:
        labels |= {groups.labels[code] for code in largest(groups)[:2]}
    tables, half = [], len(rows) // 2
    for label in sorted(labels):
        inside = groups.codes[rows] == groups.labels.index(label)
        if min(each.sum() for side in (inside, ~inside) for each in np.split(side, [half])) < 10:
            continue
        trees = HistGradientBoostingClassifier(
            max_iter=25, learning_rate=0.25, max_leaf_nodes=12, l2_regularization=1.0
        ).set_params(categorical_features=nominal, random_state=0)
        scores = trees.fit(X[:half], inside[:half]).decision_function(X[half:])
        auc = telling.with_interval(np.array([roc_auc_score(inside[half:], scores)]), inside[half:])
        tables.append(
            pd.DataFrame({"feature": TOGETHER, "attribute": groups.name, "group": label} | auc)
        )
    return contrasts.stack(tables).sort_values("low").tail(1)


CHECK = Check(
    "proxies",
    "sensitive_attributes",
    run,
    method="Predicts each group from each other column (whole numbers also as codes), from pairs "
    f"of the {MOST_TOGETHER} that the model uses most, and from all together, scored on held-out "
    f"rows. Warns from an AUC of {STRONG} for a column or pair that the model uses, or "
    f"{STRONG_TOGETHER} together.",
    kind="data",
    audiences=("engineer", "compliance"),
)
