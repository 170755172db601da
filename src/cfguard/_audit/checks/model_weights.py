"""What do the model's own coefficients or importances say, under the original column names?"""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import numbers_of
from cfguard._audit.findings import Check, Dots, Exhibit, NotAssessed
from cfguard._audit.lineage import Trace, traces
from cfguard._models import inspection
from cfguard._tables.groups import label_of
from cfguard._values import same_values


def run(context: AuditContext) -> Iterator[Exhibit]:
    model = context.predictor.model
    if (toward := inspection.coefficients(model, context.predictor.favorable_label)) is not None:
        yield _coefficients(context, toward)
    elif (importances := inspection.importances(model)) is not None:
        yield _importances(context, importances)
    else:
        raise NotAssessed("The model has no importances, nor coefficients for the favorable label.")


def _sources(context: AuditContext) -> dict[int, list[Hashable]]:
    sources = defaultdict(list)
    for column, trace in context.shared(traces).items():
        for output in trace.outputs:
            sources[output].append(column)
    return sources


def _importances(context: AuditContext, importances: np.ndarray) -> Exhibit:
    totals = dict.fromkeys(context.predictor.columns, 0.0)
    for output, columns in _sources(context).items():
        for column in columns:
            totals[column] += importances[output] / len(columns) / (importances.sum() or 1)
    table = pd.DataFrame({"feature": list(totals), "value": list(totals.values())})
    table = table.sort_values("value", ascending=False, kind="stable")
    return Exhibit("model_weights", "The model's own importances", table, Dots("feature"), True)


def _coefficients(context: AuditContext, toward: np.ndarray) -> Exhibit:
    traced, rows, records = context.shared(traces), context.sample(5000), []
    for output, columns in _sources(context).items():
        feature = columns[0] if len(columns) == 1 else " x ".join(map(str, columns[:3]))
        term = str(feature)
        if len(columns) == 1:
            term = _term(context, context.X[feature].take(rows), traced[feature], output)
        records.append({"feature": feature, "term": term, "value": toward[output]})
    table = pd.DataFrame(records, columns=["feature", "term", "value"])
    table = table.sort_values("value", key=abs, ascending=False, kind="stable")
    title = "The model's own coefficients, toward the favorable outcome"
    return Exhibit("model_weights", title, table, Dots("term", reference=0))


def _term(context: AuditContext, values: pd.Series, trace: Trace, output: int) -> str:
    """Name an input of the classifier: by its column and, for an indicator, by its level."""
    processed = trace.processed[:, np.searchsorted(trace.outputs, output)]
    marked = trace.values[processed > processed.min()]
    is_amount = numbers_of(values) is not None
    if len(marked) == 1 and (not is_amount or len(trace.outputs) > 1):
        holders = same_values(values, marked.take(np.zeros(len(values), dtype=int))).sum()
        level = label_of(marked.iloc[0]) if holders >= context.fewest_shown else "(a rare value)"
        return f"{values.name} = {level}"
    part = np.searchsorted(trace.outputs, output) + 1
    return f"{values.name}, part {part}" if len(trace.outputs) > 1 else str(values.name)


CHECK = Check(
    "model_weights",
    "influential_variables",
    run,
    method="Reads the classifier's coefficients or importances, and traces each back through the "
    "preprocessing to its column. A coefficient is per unit of the processed value.",
    kind="global",
    statistical=False,
)
