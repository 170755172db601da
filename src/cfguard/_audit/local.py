"""Local explanations by LIME, made repeatable and safe for text and missing values.

A neighbor of a person keeps some of their values, and takes the others from real rows. lime fits
its weighted linear surrogate to the neighbors' scores, so a column's weight is how much the
person's own value adds to their score, compared with other people's values.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import level_codes, numbers_of
from cfguard._audit.predictor import Variant

MOST_COLUMNS_EXPLAINED = 20
# An explanation with less fidelity or stability than this is not to be relied on.
FLOOR = 0.5


@dataclass(frozen=True, eq=False)
class Neighbors:
    """One person's neighborhood.

    `kept[i, j]` says whether neighbor i keeps the person's value in `columns[j]`. `scores[i]` is
    its mean score over the donors that fill in the other values.
    """

    columns: list[Hashable]
    kept: np.ndarray
    scores: np.ndarray


def neighborhoods(
    context: AuditContext,
    people: pd.DataFrame,
    *,
    n_runs: int,
    n_neighbors: int,
    n_donors: int,
) -> list[list[Neighbors]]:
    """Draw `n_runs` independent neighborhoods of each person.

    The draws are the same for everyone, so an explanation doesn't depend on who else is explained.
    """
    background = context.X.take(context.sample(2000))
    table = pd.concat([background, people], ignore_index=True)
    rng = context.rng("lime")
    orders = {column: _in_order(values) for column, values in background.items()}
    width = min(len(orders), MOST_COLUMNS_EXPLAINED)
    runs = [
        (_masks(n_neighbors, width, rng), _donors(orders, n_donors, rng)) for _ in range(n_runs)
    ]
    positions = range(len(background), len(table))
    chosen = _screen(context, table, positions, _donors(orders, 4, rng))

    def variants() -> Iterator[Variant]:
        for person, columns in zip(positions, chosen, strict=True):
            for kept, donors in runs:
                swapped = {
                    column: np.where(kept[:, [j]], person, donors[column]).ravel()
                    for j, column in enumerate(columns)
                }
                yield np.full(n_neighbors * n_donors, person), swapped

    scores = context.predictor.on_variants(context.predictor.scores, table, variants())
    return [
        [
            Neighbors(columns, kept, next(scores).reshape(n_neighbors, -1).mean(axis=1))
            for kept, _ in runs
        ]
        for columns in chosen
    ]


def _in_order(values: pd.Series) -> np.ndarray:
    numbers = numbers_of(values)
    return np.argsort(level_codes(values) if numbers is None else numbers, kind="stable")


def _donors(
    orders: dict[Hashable, np.ndarray], n_donors: int, rng: np.random.Generator
) -> dict[Hashable, np.ndarray]:
    """Pick one row from each quantile of each column, so that a few stand well for them all."""
    picked = {}
    for column, order in orders.items():
        quantiles = (rng.permutation(n_donors) + rng.random(n_donors)) / n_donors
        picked[column] = order[(quantiles * len(order)).astype(int)]
    return picked


def _masks(n_neighbors: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Draw masks in opposite pairs, which cancels pairwise interactions."""
    half = rng.random((n_neighbors // 2, width)) < 0.5
    return np.vstack([half, ~half])


def _screen(
    context: AuditContext, table: pd.DataFrame, people: range, donors: dict[Hashable, np.ndarray]
) -> list[list[Hashable]]:
    """Choose each person's columns: in a wide table, those that alone move their score most."""
    columns = list(donors)
    if len(columns) <= MOST_COLUMNS_EXPLAINED:
        return [columns] * len(people)
    effects = np.abs(_swapped(context, table, people, donors)).mean(axis=2)
    effects[:, [columns.index(column) for column in context.sensitive_columns]] = np.inf
    top = np.argsort(-effects, axis=1, kind="stable")[:, :MOST_COLUMNS_EXPLAINED]
    return [[columns[j] for j in np.sort(each)] for each in top]


def swap_effects(
    context: AuditContext, people: pd.DataFrame, columns: list[Hashable]
) -> pd.DataFrame:
    """Measure how much each of a person's values adds to their score, with all others kept."""
    background = context.X.take(context.sample(2000))
    table = pd.concat([background, people], ignore_index=True)
    orders = {column: _in_order(background[column]) for column in columns}
    donors = _donors(orders, 16, context.rng("swaps"))
    moved = _swapped(context, table, range(len(background), len(table)), donors)
    return pd.DataFrame(moved.mean(axis=2), columns=columns)


def _swapped(
    context: AuditContext, table: pd.DataFrame, people: range, donors: dict[Hashable, np.ndarray]
) -> np.ndarray:
    """Return each score less that with one value from a donor, by person, column and donor."""
    predictor, n_donors = context.predictor, len(next(iter(donors.values())))
    rows = np.repeat(people, n_donors)
    variants = ((rows, {column: np.tile(each, len(people))}) for column, each in donors.items())
    swapped = np.array(list(predictor.on_variants(predictor.scores, table, variants)))
    moved = predictor.scores(table.take(rows)) - swapped
    return np.asarray(moved.reshape(len(donors), len(people), n_donors).swapaxes(0, 1))


def lime_weights(neighborhood: Neighbors) -> pd.Series:
    """Fit LIME's surrogate, with its usual kernel, and return each column's weight."""
    from lime.lime_base import LimeBase

    kept, width = neighborhood.kept, 0.75 * np.sqrt(len(neighborhood.columns))
    lime = LimeBase(lambda distance: np.exp(-(distance**2) / width**2 / 2), random_state=0)
    _, weights, _, _ = lime.explain_instance_with_data(
        kept.astype(float),
        neighborhood.scores[:, None],
        np.sqrt((~kept).sum(axis=1)),
        label=0,
        num_features=kept.shape[1],
        feature_selection="none",
        model_regressor=Ridge(alpha=1e-6),
    )
    in_order = [weight for _, weight in sorted(weights)]
    return pd.Series(in_order, index=pd.Index(neighborhood.columns, dtype=object)).round(9)


def fidelity(weights: pd.Series, fresh: Neighbors) -> float:
    """Return the share of the variance among fresh neighbors that an explanation accounts for."""
    predicted = fresh.kept @ weights.reindex(fresh.columns, fill_value=0.0).to_numpy()
    flat = [np.ptp(values) < 1e-9 for values in (predicted, fresh.scores)]
    if any(flat):
        return float(all(flat))
    return max(0.0, float(np.corrcoef(predicted, fresh.scores)[0, 1])) ** 2


def stability(first: pd.Series, second: pd.Series) -> float:
    """Return the share of their weight that two explanations of one person have in common."""
    total = first.abs().sum() + second.abs().sum()
    return float(1 - (first - second).abs().sum() / total) if total else 1.0
