"""Which commitments a model honors, one row each, and their rates by group."""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from cfguard._commitments.cohorts import Commitments
from cfguard._commitments.rows import CommitmentRows
from cfguard._commitments.selection import advice_kinds
from cfguard._models.model import Model
from cfguard._tables.groups import Bands, split
from cfguard._wording import shorten

FACTS = ["commitment_id", "subject_id", "issued_at", "expires_at", "cost", "advice"]
# What to group commitments by: a column's name, or a list of names.
GroupBy: TypeAlias = Hashable | Sequence[Hashable]


class HonorRates:
    """The figures that follow from a frame of measured commitments."""

    commitments: pd.DataFrame

    @property
    def n_commitments(self) -> int:
        """The number of commitments in force."""
        return len(self.commitments)

    @property
    def rate(self) -> float:
        """The share of commitments honored at the advised point. NaN if there are none."""
        return float(self.commitments["honored"].mean())

    @property
    def region_rate(self) -> float:
        """The share of likely returns that are accepted: people who overshoot or drift a little."""
        return float(self.commitments["region_rate"].mean())

    @property
    def broken(self) -> pd.DataFrame:
        """Every commitment that the model refuses, the least certain first."""
        refused = self.commitments[~self.commitments["honored"].astype(bool)]
        return refused.drop(columns="honored").sort_values("certainty", kind="stable")


def measure(owed: CommitmentRows, model: Model) -> pd.DataFrame:
    """For each commitment: honored at the point, the share of its region, and the certainty."""
    everyone, (returns, owners) = np.arange(len(owed)), owed.returns_to_measure
    return pd.DataFrame(
        {
            "honored": owed.honored(model, owed.points, everyone),
            "region_rate": owed.honored(model, returns, owners).reshape(len(owed), -1).mean(1),
            "certainty": owed.certainty(model, owed.points, everyone),
        }
    )


def facts_of(commitments: Commitments) -> pd.DataFrame:
    """One row per commitment, with its kind of advice: the columns that it asks to change."""
    parts = [
        cohort.info.assign(advice=advice_kinds(cohort.regions.asked))[FACTS]
        for cohort in commitments.cohorts
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=FACTS)


def people_of(commitments: Commitments) -> pd.DataFrame:
    """One row per commitment: the person as refused, and the groups recorded at issue."""
    parts = [
        pd.DataFrame(
            {
                name: values.reset_index(drop=True)
                for table in (cohort.regions.before, cohort.groups)
                for name, values in table.items()
            }
        )
        for cohort in commitments.cohorts
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def grouped(
    outcomes: pd.DataFrame, people: pd.DataFrame, by: GroupBy, bands: Bands | None
) -> DataFrameGroupBy:
    """Group commitments by columns of the people, or by their own, such as "advice"."""
    keys = []
    for name in by if isinstance(by, list | tuple) else [by]:
        if outcomes.empty:
            keys.append(pd.Series(name=name, dtype=object))
        elif name in people:
            groups = split(str(name), people[name], (bands or {}).get(name))
            labels = pd.Categorical.from_codes(groups.codes, list(groups.labels))
            keys.append(pd.Series(labels, name=name))
        elif name in outcomes:
            keys.append(outcomes[name])
        else:
            raise ValueError(
                f"The commitments have no column {name!r} to group by. They have "
                f"{shorten(['advice', *people.columns], most=30)}. A group that is no column of X "
                "can be recorded with issue(..., sensitive_features=...)."
            )
    return outcomes.groupby(keys, observed=True, dropna=False)
