"""Is one class so rare that accuracy says little?"""

from collections.abc import Iterator

import pandas as pd

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding
from cfguard._stats.intervals import one_share
from cfguard._tables.groups import label_of

# A class is rare below this fraction of an even share: 5% of the rows, with two classes.
RARE = 0.1


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    source, labels = (
        ("training", context.training.y) if context.training else ("audited", context.y)
    )
    counts = labels.value_counts().rename(index=label_of)
    declared = context.predictor.model.classes
    classes = [] if declared is None else [label_of(label) for label in declared]
    counts = counts[counts > 0]
    counts = counts.reindex(counts.index.union(classes), fill_value=0)
    table = pd.DataFrame({"n": counts} | one_share(counts / len(labels), len(labels)))
    table = table.rename_axis("label").reset_index()
    yield Exhibit("classes", f"Classes in the {source} data", table, Dots("label"), percent=True)
    rare = table[table["high"] < RARE / len(table)].rename(columns={"label": "group"})
    for row in rare.nsmallest(3, "n").itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"The class {row.group} makes up {row.value:.1%} of the {source} data (95% interval "
            f"{row.low:.1%} to {row.high:.1%}), so a model can be accurate while it ignores it.",
            "Judge the model by its error rates for this class, and collect or weight up its rows.",
        )
    if context.accepted.all() or not context.accepted.any():
        yield Finding(
            "warning",
            f"The model {'approves' if context.accepted[0] else 'refuses'} all "
            f"{len(context.accepted):,} people, so its equal rates say nothing about fairness.",
            action="Check favorable_label and the threshold, or weight the classes and refit.",
            value=float(context.accepted[0]),
            people=len(context.X),
        )


CHECK = Check(
    "class_balance",
    "imbalanced_data",
    run,
    method="Counts each class. Warns of one that has under a tenth of an even share, and of a "
    "model that decides alike for everyone.",
    kind="data",
    statistical=False,
)
