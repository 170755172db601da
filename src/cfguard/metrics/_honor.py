"""How many open commitments a model honors."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from cfguard._commitments.cohorts import Commitments
from cfguard._commitments.column_map import ColumnMap
from cfguard._commitments.honoring import GroupBy, HonorRates, facts_of, grouped, measure, people_of
from cfguard._commitments.matching import rows_for
from cfguard._ledger import as_ledger
from cfguard._ledger.opening import LedgerLike
from cfguard._models.model import Model
from cfguard._tables.groups import Bands
from cfguard._times import When
from cfguard._types import Classifier


@dataclass(frozen=True, repr=False, eq=False)
class HonorReport(HonorRates):
    """Whether a model's own `predict` gives each open commitment the label that was promised.

    Attributes
    ----------
    commitments : DataFrame
        One row per commitment in force, with `honored`, `region_rate`, `certainty` (the model's
        score at the advised point) and `advice` (the columns that it asks to change).
    as_of, ledger_head
        The time that the ledger was read for, and the hash of its last event.
    """

    commitments: pd.DataFrame
    as_of: datetime
    ledger_head: str
    _owed: Commitments

    @property
    def people(self) -> pd.DataFrame:
        """Each holder's values when refused, and the groups recorded at issue, row for row."""
        return people_of(self._owed)

    def by(self, columns: GroupBy, *, bands: Bands | None = None) -> pd.DataFrame:
        """Break the rates down by columns of X, by groups recorded at issue, or by "advice".

        An amount such as age is cut at its quartiles, or at the edges in `bands`.
        """
        return grouped(self.commitments, self.people, columns, bands).agg(
            n=("honored", "size"),
            honored=("honored", "sum"),
            rate=("honored", "mean"),
            region_rate=("region_rate", "mean"),
        )

    def __repr__(self) -> str:
        if not self.n_commitments:
            return "HonorReport: no open commitments"
        return (
            f"HonorReport: {self.n_commitments - len(self.broken):,} of {self.n_commitments:,} "
            f"open commitments honored ({self.rate:.1%}; {self.region_rate:.1%} across regions)"
        )


def honor_report(
    model: Classifier,
    ledger: LedgerLike,
    *,
    as_of: When = None,
    column_map: ColumnMap | None = None,
) -> HonorReport:
    """Check a model against the commitments in force. Overrides by `decide` don't count.

    Parameters
    ----------
    model : any fitted object with `predict`
    ledger : Ledger, path or URL
    as_of : datetime, default now
    column_map : ColumnMap
        For columns that were renamed or added. By default, that of a wrapper in `model`.
    """
    Model.of(model)  # refuses what is no fitted classifier, also where nothing is owed
    owed = as_ledger(ledger).in_force(as_of)
    if owed:
        matched, rows = rows_for(model, owed, column_map)
        outcomes = measure(rows, matched)
    else:
        outcomes = pd.DataFrame({"honored": np.empty(0, bool), "region_rate": [], "certainty": []})
    return HonorReport(pd.concat([facts_of(owed), outcomes], axis=1), owed.as_of, owed.head, owed)
