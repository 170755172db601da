"""The one table of outcomes by group that a reviewer reads first."""

from typing import Any

import pandas as pd

from cfguard._audit.record import Record
from cfguard._audit.samples import MOST_GROUPS_PROBED

RATES = ["true_positive_rate", "false_positive_rate"]


def outcomes_by_group(record: Record) -> list[dict[str, Any]]:
    """Join what the checks that ran found for each group. Each attribute lists its largest."""
    if (ratios := record.tables.get("four_fifths")) is None:
        return []
    keys, tables = ["attribute", "group"], record.tables
    table = ratios.sort_values(["flagged", "n"], ascending=False, kind="stable")
    table = table.groupby("attribute").head(MOST_GROUPS_PROBED).sort_index().set_index(keys)
    for name in record.facts["sensitive_features"]:
        for row in tables.get(f"metrics by {name}", pd.DataFrame()).itertuples():
            if row.metric in RATES and (name, row.group) in table.index:
                table.loc[(name, row.group), row.metric] = row.value
    if "scores" in tables:
        table["score"] = tables["scores"].set_index(keys)["value"]
    table = table.reindex(columns=table.columns.union([*RATES, "score"])).reset_index()
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))
