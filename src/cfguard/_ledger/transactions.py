"""What the estimators and the metrics do to a ledger, each in one transaction."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from cfguard._ledger import amending, database, deciding, issuing, queries, records
from cfguard._ledger.handle import Ledger
from cfguard._ledger.records import Moment
from cfguard._ledger.requests import AdviceBatch, Applications
from cfguard._times import When


def issue(
    ledger: Ledger, batch: AdviceBatch, issued: datetime | list[datetime] | None, kind: str
) -> np.ndarray:
    with database.writing(ledger.address) as connection:
        return issuing.record(connection, batch, issued, kind)


def decide(ledger: Ledger, applications: Applications, as_of: When) -> pd.DataFrame:
    with database.writing(ledger.address) as connection:
        return deciding.decide(connection, applications, Moment.of(as_of))


def rank(ledger: Ledger, certainty: pd.Series, model: Mapping[str, Any], as_of: When) -> None:
    with database.writing(ledger.address) as connection:
        amending.record_ranking(connection, certainty, model, Moment.of(as_of))


def tickets_if_ranked(ledger: Ledger, certainty: pd.Series, as_of: When) -> pd.Series:
    """The tickets of the open commitments, as they would be after `rank`."""
    with database.reading(ledger.address) as connection:
        held = records.load(connection, Moment.of(as_of), queries.OPEN, values=False)
    return amending.rank(held, certainty).combine_first(held.rows.set_index("id")["ticket"])
