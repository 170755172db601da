"""Which columns give a sensitive attribute away, singly and together?"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from cfguard._audit import contrasts
from cfguard._audit.checks.permutation_importance import permutation_effects
from cfguard._audit.context import AuditContext, largest
from cfguard._audit.encoding import binned, modeled_groups, modeled_rows, numbers_of
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._stats.intervals import estimate, one_share
from cfguard._tables.groups import SMALL_GROUP, Groups

# An AUC of 0.5 is a coin toss. A proxy reaches STRONG, and is surely above WEAK.
STRONG, STRONG_TOGETHER, WEAK = 0.7, 0.8, 0.6
MOST_NAMED, MOST_TOGETHER, MOST_ROWS_TOGETHER = 5, 30, 6000
TOGETHER = "(all other columns)"


def single_proxies(context: AuditContext) -> pd.DataFrame:
    """Return, for each column and group, the AUC of telling the group from that column alone."""
    rows, tables = modeled_rows(context), []
    members = {}
    for groups in context.attributes:
        if codes := modeled_groups(groups, rows):
            # With two groups, each is told from the other equally well.
            members[groups] = codes[-1:] if len(groups.labels) == 2 else codes
    for column in context.predictor.columns:
        levels = binned(context.X[column].take(rows), 12)
        for groups, codes in members.items():
            if column != context.own_columns.get(groups.name):
                inside = groups.codes[rows] == np.array(codes)[:, None]
                names = {"feature": column} | contrasts.naming(groups, codes)
                tables.append(pd.DataFrame(names | _from_levels(levels, inside)))
    return contrasts.stack(tables)


def _from_levels(levels: np.ndarray, inside: np.ndarray) -> dict[str, np.ndarray]:
    """Rank the levels on each half of the rows, and score that ranking on the other half."""
    width = levels.max() + 1
    cells = levels + width * (np.arange(len(levels)) % 2)
    total = np.bincount(cells, minlength=2 * width).reshape(2, width)
    hits = np.array([np.bincount(cells[each], minlength=2 * width) for each in inside])
    hits = hits.reshape(len(inside), 2, width)
    shares = (hits + inside.mean(axis=1)[:, None, None]) / (total + 1)
    order = np.argsort(shares[:, ::-1], axis=-1, kind="stable")
    positives, negatives = (np.take_along_axis(each, order, -1) for each in (hits, total - hits))
    wins = (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=(1, 2))
    pairs = (positives.sum(axis=-1) * negatives.sum(axis=-1)).sum(axis=1)
    return _auc(wins / pairs.clip(1), inside.sum(axis=1), (~inside).sum(axis=1))


def _auc(auc: np.ndarray, n: np.ndarray, n_other: np.ndarray) -> dict[str, np.ndarray]:
    """Add an interval from the bound on an AUC's variance, and a p-value for being above WEAK."""
    fewer = np.minimum(n, n_other)
    above = estimate((auc - WEAK).clip(0), np.sqrt(WEAK * (1 - WEAK) / fewer))
    return one_share(auc, fewer) | {"p": above["p"]}


def strong_proxies(context: AuditContext) -> pd.DataFrame:
    found = contrasts.confirmed(context.shared(single_proxies), STRONG, sign=1)
    return found.sort_values("low", ascending=False).drop_duplicates(["attribute", "feature"])


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    singles = context.shared(single_proxies)
    if singles.empty:
        raise NotAssessed(f"It needs another column, and groups of {SMALL_GROUP} rows or more.")
    ranked = singles.sort_values("low", ascending=False, kind="stable")
    ranked = ranked.drop_duplicates(["attribute", "feature"])
    joint = contrasts.stack(
        _together(context, groups, ranked[ranked["attribute"] == groups.name])
        for groups in context.attributes
    )
    title = "How well each column tells a group from everyone else (AUC; 0.5 is chance)"
    table = contrasts.stack([joint, ranked])
    yield Exhibit("proxies", title, table, Dots("feature", "attribute", 0.5))

    strong, effects = context.shared(strong_proxies), context.shared(permutation_effects)
    for row in strong.groupby("attribute").head(MOST_NAMED).itertuples():
        used = effects.is_used(row.feature)
        yield contrasts.finding(
            row,
            "warning" if used else "info",
            f"{row.feature} is a proxy for {row.attribute}: alone it tells {row.group} from "
            f"everyone else with {_auc_words(row)}, and the model "
            f"{'uses it' if used else 'was not seen to use it'}.",
            f"Drop {row.feature}, or record why it is needed. Dropping {row.attribute} alone "
            "doesn't blind the model.",
        )
    for row in contrasts.confirmed(joint, STRONG_TOGETHER, sign=1).itertuples():
        yield contrasts.finding(
            row,
            "info" if row.attribute in strong["attribute"].to_numpy() else "warning",
            f"Together the other columns tell {contrasts.who(row)} from everyone else with "
            f"{_auc_words(row)}.",
            f"Don't count on leaving {row.attribute} out: judge the model by its outcomes.",
        )


def _auc_words(row: Any) -> str:
    return f"an AUC of {row.value:.2f} (95% interval {row.low:.2f} to {row.high:.2f})"


def _together(context: AuditContext, groups: Groups, ranked: pd.DataFrame) -> pd.DataFrame:
    """Tell groups apart with boosted trees, on rows that they were not fitted on."""
    rows = modeled_rows(context)[:MOST_ROWS_TOGETHER]
    columns: list[Hashable] = ranked["feature"].head(MOST_TOGETHER).tolist()
    if len(columns) < 2:
        return pd.DataFrame()
    X = np.column_stack([binned(context.X[c].take(rows), 32).clip(max=254) for c in columns])
    nominal = [numbers_of(context.X[column].take(rows)) is None for column in columns]
    # The best-told group of any single column, and the largest.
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
        held_out = inside[half:]
        auc = _auc(np.array([roc_auc_score(held_out, scores)]), held_out.sum(), (~held_out).sum())
        tables.append(
            pd.DataFrame({"feature": TOGETHER, "attribute": groups.name, "group": label} | auc)
        )
    return contrasts.stack(tables).sort_values("low").tail(1)


CHECK = Check(
    "proxies",
    "sensitive_attributes",
    run,
    method="Predicts each group from each other column, and from all together, scored on held-out "
    f"rows. Warns from an AUC of {STRONG} for a column that the model uses, or {STRONG_TOGETHER} "
    "together.",
    kind="data",
    audiences=("engineer", "compliance"),
)
