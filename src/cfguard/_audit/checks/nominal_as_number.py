"""Does the classifier read categories as amounts, in an order that nobody chose?"""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import level_codes, numbers_of
from cfguard._audit.findings import Check, Finding
from cfguard._audit.lineage import Trace, traces
from cfguard._models.inspection import categorical_inputs


def run(context: AuditContext) -> Iterator[Finding]:
    as_categories = categorical_inputs(context.predictor.model)
    attribute_of = {column: name for name, column in context.own_columns.items()}
    for column, trace in context.shared(traces).items():
        codes = _codes(trace, as_categories)
        if codes is None or getattr(context.X[column].dtype, "ordered", False):
            continue
        values, attribute = trace.values.dropna(), attribute_of.get(column)
        numbers = numbers_of(values)
        if numbers is None:
            text = values.astype(str).to_numpy()[np.argsort(codes)].tolist()
            if not _evenly_spaced(codes) or (text != sorted(text) and attribute is None):
                continue
            source = "The preprocessing numbers"
        else:
            attribute = _coded_attribute(context, column)
            was_text = numbers_of(context.raw[column]) is None
            if not (attribute or was_text) or abs(np.corrcoef(numbers, codes)[0, 1]) < 0.9999:
                continue
            source = "The data numbers"
        n_levels = context.X[column].nunique()
        yield Finding(
            "warning",
            f"{column} is nominal but encoded as a number. {source} its {n_levels} categories, so "
            "the classifier reads them as ranked and evenly spaced.",
            action=f"One-hot encode {column}. If its categories do have an order, make it an "
            "ordered Categorical and give the encoder that order.",
            attribute=attribute,
            feature=column,
            value=n_levels,
        )


def _codes(trace: Trace, as_categories: set[int]) -> np.ndarray | None:
    """Return what the values become, if that is a single input with three values or more."""
    processed = trace.processed[trace.values.notna().to_numpy()]
    varying = np.flatnonzero((processed != processed[:1]).any(axis=0))
    if len(varying) != 1 or trace.outputs[varying[0]] in as_categories:
        return None
    codes = processed[:, varying[0]]
    return codes if len(np.unique(codes)) > 2 else None


def _evenly_spaced(codes: np.ndarray) -> bool:
    """Tell codes from learned values, such as a target encoder's. Some levels may be absent."""
    steps = np.diff(np.unique(codes))
    steps = steps / steps.min()
    return bool(np.allclose(steps, steps.round(), atol=1e-3) and np.median(steps) < 10)


def _coded_attribute(context: AuditContext, column: Hashable) -> str | None:
    """Return the attribute, if any, for whose groups a numeric column holds one code each."""
    values = level_codes(context.X[column])
    for groups in context.attributes:
        n_groups = len(groups.labels)
        is_nominal = groups.edges is None and values.max() + 1 == n_groups
        if is_nominal and len(pd.unique(values * n_groups + groups.codes)) == n_groups:
            return groups.name
    return None


CHECK = Check(
    "nominal_as_number",
    "preprocessing",
    run,
    method="Sends each column's values through the preprocessing. Warns if three or more "
    "categories come out as one evenly spaced number, for a sensitive attribute or in alphabetical "
    "order.",
    kind="data",
    statistical=False,
)
