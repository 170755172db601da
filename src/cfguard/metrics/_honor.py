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

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, Ledger, RecourseClassifier, honor_report
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> ledger = Ledger.create("commitments.db")
    >>> model = RecourseClassifier(
    ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
    ... ).fit(X, y)
    >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
    >>> report = honor_report(model, ledger)
    >>> report.n_commitments, report.rate, len(report.broken)
    (2, 1.0, 0)
    >>> report.by("advice")["rate"].to_dict()
    {'savings': 1.0}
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
        """Break the rates down by group.

        Parameters
        ----------
        columns : column or list of columns
            Columns of X, groups recorded at issue, or "advice" for the kind of advice.
        bands : dict of column to edges, optional
            Where to cut an amount into groups, as in ``{"age": [30, 50]}``. By default, at its
            quartiles.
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
    model : fitted classifier
        Any object with `predict`.
    ledger : Ledger, path or URL
        The ledger that holds the commitments.
    as_of : time, default now
        Read the ledger as it stood at this time.
    column_map : ColumnMap
        For columns that were renamed or added. By default, that of a wrapper in `model`.

    Returns
    -------
    HonorReport
        The rates, and a row for each commitment.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import CommitmentClassifier, Constraints, Ledger, honor_report
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])
    >>> stricter = LogisticRegression().fit(X, [0] * 80 + [1] * 20)
    >>> honor_report(model, model.ledger).rate, honor_report(stricter, model.ledger).rate
    (1.0, 0.0)
    """
    Model.of(model)  # refuses what is no fitted classifier, also where nothing is owed
    owed = as_ledger(ledger).in_force(as_of)
    if owed:
        matched, rows = rows_for(model, owed, column_map)
        outcomes = measure(rows, matched)
    else:
        outcomes = pd.DataFrame({"honored": np.empty(0, bool), "region_rate": [], "certainty": []})
    return HonorReport(pd.concat([facts_of(owed), outcomes], axis=1), owed.as_of, owed.head, owed)
