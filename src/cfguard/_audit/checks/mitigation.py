"""What would it cost in accuracy to close the gap with fairlearn?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from cfguard._audit import contrasts, refits
from cfguard._audit.context import MOST_GROUPS_PROBED, AuditContext
from cfguard._audit.encoding import modeled_rows
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._seeds import seeded
from cfguard._stats.rates import rates_of
from cfguard._tables.groups import SMALL_GROUP, Groups

MODEL = "fairlearn's ThresholdOptimizer"
CONSTRAINTS = {
    ("selection_rate",): "demographic_parity",
    ("true_positive_rate",): "true_positive_rate_parity",
    ("false_negative_rate",): "true_positive_rate_parity",
    ("false_positive_rate",): "false_positive_rate_parity",
    ("true_negative_rate",): "false_positive_rate_parity",
    ("true_positive_rate", "false_positive_rate"): "equalized_odds",
}


class _Scores(BaseEstimator):
    """Stands in for the audited model, whose scores are already known."""

    def fit(self, X: Any, y: Any) -> "_Scores":
        self.is_fitted_ = True
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    training, rows = context.require_training(), refits.training_rows(context)
    constraint = CONSTRAINTS.get(rates_of(context.gap_metric))
    if constraint is None or not context.predictor.has_scores:
        raise NotAssessed(
            f"It needs a model with scores, and a gap_metric that {MODEL} can equalize."
        )
    if not training.attributes:
        raise NotAssessed(
            "It needs the groups of the training rows: pass sensitive_features_train."
        )
    scores, tables = context.predictor.scores(training.X.take(rows)), []
    for trained, groups in zip(training.attributes, context.attributes, strict=True):
        fitted_on = pd.DataFrame(
            {"group": trained.row_labels[rows], "actual": training.actual[rows], "score": scores}
        )
        table = refits.compare(context, {MODEL: _mitigate(context, constraint, fitted_on, groups)})
        tables.append(table[table["attribute"] == groups.name])
    table, gap = contrasts.stack(tables), refits.gap_words(context)
    yield refits.exhibit("mitigation", f"The {gap} with a threshold for each group", table)
    for each in refits.worst_off(refits.real_gaps(table, context.tolerance)):
        row = next(each.itertuples())
        yield contrasts.finding(
            row,
            "info",
            f"{MODEL} takes the {gap} for {contrasts.who(row)} {refits.trade(row)}.",
            f"Take this as the price of closing the gap. It reads {row.attribute} at each decision "
            "and decides partly at random, so take legal advice before you use it.",
        )


def _mitigate(
    context: AuditContext, constraint: str, fitted_on: pd.DataFrame, groups: Groups
) -> np.ndarray:
    """Decide with a threshold for each group. Groups too small for one keep their decisions."""
    from fairlearn.postprocessing import ThresholdOptimizer

    outcomes = fitted_on.groupby("group")["actual"].agg(["size", "nunique"])
    usable = outcomes[(outcomes["size"] >= SMALL_GROUP) & (outcomes["nunique"] == 2)]
    usable = usable.nlargest(MOST_GROUPS_PROBED, "size").index
    rows = modeled_rows(context)
    decisions, labels = context.accepted[rows], groups.row_labels[rows]
    covered = pd.Index(labels).isin(usable)
    if len(usable) > 1 and covered.any():
        fitted_on = fitted_on[fitted_on["group"].isin(usable)]
        optimizer = ThresholdOptimizer(
            estimator=_Scores(), constraints=constraint, predict_method="predict", grid_size=200
        )
        with seeded(context.predictor.seed):
            # Rounding bounds the number of thresholds that fairlearn tries one by one.
            optimizer.fit(
                fitted_on[["score"]].round(3).to_numpy(),
                fitted_on["actual"].astype(int),
                sensitive_features=fitted_on["group"],
            )
            decisions[covered] = optimizer.predict(
                context.scores[rows[covered], None].round(3),
                sensitive_features=labels[covered],
                random_state=context.predictor.seed,
            )
    return decisions


CHECK = Check(
    "mitigation",
    "model_specific",
    run,
    method=f"Fits {MODEL} to the model's scores on the training data, for each attribute.",
    kind="model comparison",
    covers_row=False,
)
