"""Fitting other models, and comparing their gaps with the audited model's on the same people."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from cfguard._audit.context import AuditContext, largest
from cfguard._audit.contrasts import ALPHA, confirmed, naming, stack
from cfguard._audit.encoding import modeled_rows
from cfguard._audit.findings import Dots, Exhibit, NotAssessed
from cfguard._audit.predictor import Predictor
from cfguard._seeds import seeded
from cfguard._stats.by_group import everyone_else
from cfguard._stats.intervals import estimate, resample_counts
from cfguard._stats.paired import confusions, paired_counts
from cfguard._stats.rates import gap, rate, rates_of
from cfguard._tables.groups import SMALL_GROUP, Groups
from cfguard._workers import staying_on_this_worker

MOST_TRAINING_ROWS = 10_000
MOST_TRAINING_CELLS = 2_000_000
# Another model is "as accurate" if it loses no more than this.
ACCURACY_MARGIN = 0.01
AUDITED = "audited model"


def training_rows(context: AuditContext) -> np.ndarray:
    training = context.require_training()
    most = min(MOST_TRAINING_ROWS, MOST_TRAINING_CELLS // training.X.shape[1])
    rows = np.sort(context.sample(most, len(training.X)))
    if len(np.unique(training.actual[rows])) < 2:
        raise NotAssessed("The training rows don't hold both outcomes, so nothing can be refitted.")
    return rows


def unfitted(context: AuditContext, seed: int) -> Any:
    """Return the user's model, unfitted, with each of its seeds set."""
    try:
        return context.predictor.model.unfitted(seed)
    except (AttributeError, TypeError):
        raise NotAssessed("This model can't be copied, so it can't be refitted.") from None


def refit_all(
    context: AuditContext, jobs: Sequence[tuple[Any, np.ndarray]]
) -> list[np.ndarray | None]:
    """Fit each model on its training rows, and return its decisions on the modeled rows of X.

    The result is None for a model that can't be fitted on X and y alone.
    """
    training, test = context.require_training(), context.X.take(modeled_rows(context))
    return Parallel(n_jobs=context.n_jobs)(
        delayed(_fit_and_decide)(
            context.predictor,
            model,
            training.X.take(rows),
            training.y.take(rows).to_numpy(),
            test,
        )
        for model, rows in jobs
    )


@staying_on_this_worker()
def _fit_and_decide(
    predictor: Predictor, unfitted: Any, X: pd.DataFrame, y: np.ndarray, test: pd.DataFrame
) -> np.ndarray | None:
    try:
        with seeded(predictor.seed):
            refitted = predictor.model.refitted(unfitted, X[predictor.columns], y)
        return replace(predictor, model=refitted).accepts(test)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None


def compare(
    context: AuditContext, others: Mapping[str, np.ndarray], before: np.ndarray | None = None
) -> pd.DataFrame:
    """Compare decisions on the modeled rows with those `before`, by default the audited model's.

    There is a row for each other model and each group that does worse than the rest. Its `value`
    is how much of that gap the other model closes, by a paired bootstrap.
    """
    rows = modeled_rows(context)
    before = context.accepted[rows] if before is None else before
    actual, weights = context.actual[rows], context.weights[rows]
    tables = []
    for name, after in others.items():
        accuracy, old = (np.average(each == actual, weights=weights) for each in (after, before))
        for groups in context.attributes:
            count = partial(paired_counts, groups.codes[rows], actual, before, after)
            counts, squares = (count(each, len(groups.labels)) for each in (weights, weights**2))
            table = _closed(context, groups, counts, squares)
            tables.append(table.assign(model=name, accuracy=accuracy, accuracy_before=old))
    if not (table := stack(tables)).size:
        raise NotAssessed(f"No group of {SMALL_GROUP} rows or more does worse than the rest.")
    return table


def _closed(
    context: AuditContext, groups: Groups, counts: np.ndarray, squares: np.ndarray
) -> pd.DataFrame:
    """Measure each large group's gap to everyone else, before and after, from paired counts."""
    codes = largest(groups, SMALL_GROUP)
    counts, squares = (np.stack([c, everyone_else(c)], axis=1)[codes] for c in (counts, squares))
    cells = (len(codes), 2, 8)
    drawn = resample_counts(
        counts.reshape(cells), squares.reshape(cells), 400, context.rng("compare")
    )
    (before, after), (drawn_before, drawn_after) = (
        [gap(context.gap_metric, each) for each in confusions(joint)]
        for joint in (counts, drawn.reshape(len(drawn), *counts.shape))
    )
    shortfall = sum(
        np.diff(rate(name, confusions(counts)[0]), axis=-1)[:, 0]
        * (-1 if name == "false_negative_rate" else 1)
        for name in rates_of(context.gap_metric)
    )
    gaps = {
        "gap_before": before,
        "gap_p": estimate(before, drawn_before.std(axis=0))["p"],
        "gap": after,
        "gap_error": drawn_after.std(axis=0),
    }
    closed = estimate(before - after, (drawn_before - drawn_after).std(axis=0))
    return pd.DataFrame(naming(groups, codes) | gaps | closed)[np.asarray(shortfall) >= 0]


def real_gaps(table: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Keep the rows about groups whose gap under the audited model matters and is not chance."""
    n_groups = len(table.drop_duplicates(["attribute", "group"]))
    return table[(table["gap_before"] >= tolerance) & (table["gap_p"] <= ALPHA / max(n_groups, 1))]


def less_discriminatory(table: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Keep, for each group, the best model that is as accurate and closes a fifth of its gap."""
    found = confirmed(real_gaps(table, tolerance), tolerance, sign=1)
    as_accurate = found["accuracy"] >= found["accuracy_before"] - ACCURACY_MARGIN
    found = found[as_accurate & (found["value"] >= found["gap_before"] / 5)]
    return found.drop_duplicates(["attribute", "group"])


def worst_off(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield, for each attribute, the rows about the group whose gap is surest."""
    for _, rows in table.groupby("attribute", sort=False):
        group = rows.sort_values(["gap_p", "gap_before"], ascending=[True, False])["group"].iloc[0]
        yield rows[rows["group"] == group]


def gap_words(context: AuditContext) -> str:
    return f"{context.gap_metric.replace('_', ' ')} gap"


def trade(row: Any) -> str:
    """Word what another model does to the gap and to accuracy."""
    return (
        f"from {100 * row.gap_before:.1f} to {100 * row.gap:.1f} points (95% interval of the "
        f"reduction {100 * row.low:.1f} to {100 * row.high:.1f}), at an accuracy of "
        f"{row.accuracy:.1%} against {row.accuracy_before:.1%}"
    )


def exhibit(name: str, title: str, table: pd.DataFrame, baseline: str = AUDITED) -> Exhibit:
    """Show each model's gap for the worst-off group of each attribute, beside its accuracy."""
    shown = pd.concat(worst_off(table))
    each = estimate(shown["gap"], shown["gap_error"])
    columns = {
        "gap_for": shown["attribute"] + " = " + shown["group"],
        "model": shown["model"],
        "accuracy": shown["accuracy"],
        "label": shown["model"] + shown["accuracy"].map(", {:.1%} accurate".format),
        "value": each["value"],
        "low": each["low"].clip(lower=0),
        "high": each["high"],
        baseline.replace(" ", "_"): shown["gap_before"],
    }
    plot = Dots("label", panel="gap_for", reference=baseline.replace(" ", "_"))
    return Exhibit(name, title, pd.DataFrame(columns).reset_index(drop=True), plot, percent=True)
