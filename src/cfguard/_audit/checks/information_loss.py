"""Do binning, clipping or merged categories blur one group more than others?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import level_codes, numbers_of
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._audit.lineage import dense, processed_matrix, traces
from cfguard._audit.samples import modeled_rows


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    if not context.predictor.model.inner_parts.steps and context.raw is context.X:
        raise NotAssessed("The model has no preprocessing steps, and X_raw was not given.")
    rows, rng = modeled_rows(context), context.rng("information_loss")
    processed = processed_matrix(context, context.X.take(rows))
    tables = []
    for column, trace in context.shared(traces).items():
        known = context.raw[column].take(rows).notna().to_numpy()
        if not len(trace.outputs) or not known.any():
            continue
        # A random mix of the column's outputs is equal just where they all are.
        mix = rng.random(len(trace.outputs))
        became = np.ravel(dense(processed[:, trace.outputs] @ mix))[known]
        lost = _lost(context.raw[column].take(rows[known]), np.round(became, 9))
        if lost.max() > 1e-9:
            splits = [
                groups
                for groups in context.attributes
                if groups.edges is None or column not in context.columns_of(groups)
            ]
            tables.append(
                contrasts.against_control(
                    context, lost, splits, better=-1, rows=rows[known], feature=column
                )
            )
    if (table := contrasts.stack(tables)).empty:
        return
    title = "Information lost in preprocessing for each group, less the control group's"
    yield contrasts.exhibit("information_loss", title, table)
    found = contrasts.confirmed(table, context.alpha, 2 * context.tolerance, sign=1)
    found = found.drop_duplicates(["attribute", "feature"])
    for row in found.head(contrasts.MOST_FINDINGS).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Preprocessing loses {row.in_group:.1%} of the detail in {row.feature} for "
            f"{contrasts.who(row)} and {row.in_control:.1%} for {row.control}, a gap of "
            f"{contrasts.points(row)}.",
            f"Use finer bins or wider limits for {row.feature}, or keep its rare categories apart.",
        )


def _lost(raw: pd.Series, became: np.ndarray) -> np.ndarray:
    """Score from 0 to 1 how badly each raw value is recovered from what it became.

    For a category, that is the share of other levels among the rows that became the same. For an
    amount, it is the squared error of its rank from their mean rank, over the ranks' variance.
    """
    numbers = numbers_of(raw)
    if numbers is None:
        table = pd.DataFrame({"became": became, "level": level_codes(raw)})
        alike = table.groupby(["became", "level"])["level"].transform("size")
        return (1 - alike / table.groupby("became")["level"].transform("size")).to_numpy()
    ranks = pd.Series(numbers).rank().fillna(0)
    error = ranks - ranks.groupby(became).transform("mean")
    return (error**2 / (ranks.var(ddof=0) or 1)).clip(upper=1).to_numpy()


CHECK = Check(
    "information_loss",
    "preprocessing",
    run,
    method="Measures how well each raw value can be recovered from its processed form, and "
    "compares each group with the control group.",
    kind="data",
)
