"""Does the model rank people better than chance? One that doesn't has equal rates for all."""

from collections.abc import Iterator

import pandas as pd
from sklearn.metrics import roc_auc_score

from cfguard._audit import contrasts, telling
from cfguard._audit.checks.leakage import column_aucs
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding
from cfguard._audit.samples import modeled_rows
from cfguard._tables.groups import SMALL_GROUP


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    best = context.shared(column_aucs).iloc[0]
    auc = roc_auc_score(context.actual, context.scores, sample_weight=context.weights)
    records = [
        {"ranking": "the model"} | telling.with_interval(auc, context.actual),
        {"ranking": f"{best.feature} alone"} | best[["value", "low", "high"]].to_dict(),
    ]
    if training := context.training:
        rows = modeled_rows(context, len(training.X))
        if min((actual := training.actual[rows]).sum(), (~actual).sum()) >= SMALL_GROUP:
            readings = telling.readings(training.X[best.feature].take(rows))
            (trained,) = telling.best_auc(readings, actual[None])
            name = f"{best.feature} alone, in the training data"
            records.append({"ranking": name} | telling.with_interval(trained, actual))
    table = pd.DataFrame(records).drop(columns="p")
    table = table.astype(dict.fromkeys(["value", "low", "high"], float))
    title = "How well the outcome is ranked (AUC; 0.5 is chance)"
    yield Exhibit("ranking", title, table, Dots("ranking", reference=0.5))

    model, column, *in_training = table.itertuples()
    # Bare decisions under a strict cut-off have a low AUC even if they are good ones.
    if model.high < telling.WEAK and (context.predictor.has_scores or model.low <= 0.5):
        yield contrasts.finding(
            model,
            "warning",
            f"The model is {'no' if model.low <= 0.5 else 'little'} better than chance: it ranks "
            f"people with {telling.auc_words(model)}. Equal rates from it say nothing of fairness.",
            "Check the labels, favorable_label and the columns, and refit.",
            len(context.X),
        )
    # A fit to random labels may by luck lean the right way on a good column, and so beat chance.
    for row in in_training:
        if row.high < telling.WEAK < column.low:
            yield contrasts.finding(
                row,
                "warning",
                f"The training labels look random. {best.feature} tells them with "
                f"{telling.auc_words(row)}, but the audited labels with {column.value:.2f}.",
                "Check that y_train lines up with X_train and records the same outcome, and refit.",
                len(context.X),
            )


CHECK = Check(
    "ranking",
    "accuracy_equity",
    run,
    method=f"Measures the model's AUC, and warns if it is surely under {telling.WEAK}. Also warns "
    "if the column that best tells the audited labels is that weak on the training labels.",
    kind="global",
    audiences=("engineer", "compliance"),
    covers_row=False,
    statistical=False,
)
