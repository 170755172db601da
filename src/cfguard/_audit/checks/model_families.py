"""Is a less discriminatory model of another family just as accurate?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from cfguard._audit import contrasts, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import design, modeled_rows
from cfguard._audit.findings import Check, Exhibit, Finding
from cfguard._audit.lineage import traces
from cfguard._seeds import seeded
from cfguard._workers import staying_on_this_worker

MOST_TERMS = 400


def _families(seed: int) -> dict[str, Any]:
    return {
        "logistic regression": LogisticRegression(max_iter=200),
        "random forest": RandomForestClassifier(
            40, min_samples_leaf=5, max_samples=0.6, random_state=seed
        ),
        "gradient boosting": HistGradientBoostingClassifier(
            max_iter=40, learning_rate=0.2, max_leaf_nodes=12, random_state=seed
        ),
    }


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    training, rows = context.require_training(), refits.training_rows(context)
    # The others get the columns that reach the audited classifier, and no more.
    columns = [column for column, trace in context.shared(traces).items() if len(trace.outputs)]
    both = pd.concat([training.X.take(rows), context.X.take(modeled_rows(context))])
    blocks = design(both[columns or context.predictor.columns], MOST_TERMS)
    X_train, X_test = np.split(np.hstack(list(blocks.values())), [len(rows)])
    families = _families(context.predictor.seed)
    decisions = Parallel(n_jobs=context.n_jobs)(
        delayed(_decide)(model, X_train, training.actual[rows], X_test)
        for model in families.values()
    )
    table = refits.compare(context, dict(zip(families, decisions, strict=True)))
    gap = refits.gap_words(context)
    yield refits.exhibit("model_families", f"The {gap} under other model families", table)

    better = refits.less_discriminatory(table, context.tolerance)
    for row in better.groupby("attribute").head(contrasts.MOST_GROUPS_NAMED).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"The choice of model causes {row.value / row.gap_before:.0%} of the {gap} for "
            f"{contrasts.who(row)}. On the same data, {row.model} takes it {refits.trade(row)}.",
            f"Switch to {row.model}, or record why this less discriminatory model won't do.",
        )
    for each in refits.worst_off(refits.real_gaps(table, context.tolerance)):
        row = next(each.nlargest(1, "value").itertuples())
        if row.attribute not in better["attribute"].to_numpy():
            yield contrasts.finding(
                row,
                "info",
                f"No other family was shown to close a fifth of the {gap} for {contrasts.who(row)} "
                f"at the same accuracy. The least unequal, {row.model}, takes it "
                f"{refits.trade(row)}.",
                "Look for the cause in the data and the labels, or use a mitigation.",
            )


@staying_on_this_worker()
def _decide(model: Any, X_train: np.ndarray, y_train: np.ndarray, X: np.ndarray) -> np.ndarray:
    with seeded(0):
        return model.fit(X_train, y_train).predict(X)


CHECK = Check(
    "model_families",
    "model_specific",
    run,
    method="Fits a logistic regression, a random forest and gradient boosting to the same columns "
    f"of up to {refits.MOST_TRAINING_ROWS:,} training rows. Warns if one closes a fifth of a "
    "group's gap and loses at most a point of accuracy, by a paired bootstrap.",
    kind="model comparison",
    audiences=("engineer", "compliance"),
)
