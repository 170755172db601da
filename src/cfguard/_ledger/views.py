"""The ledger's contents as frames and values for people to read."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from cfguard._commitments.cohorts import Commitments
from cfguard._commitments.regions import Regions
from cfguard._commitments.selection import ShareByKind, advice_kinds
from cfguard._commitments.terms import Terms
from cfguard._ledger import chain, codec, queries, records, tables
from cfguard._ledger.documents import fingerprint_from_document, read_documents
from cfguard._ledger.records import Moment, Records, as_times
from cfguard._tables.columns import frame_of
from cfguard._tables.frames import require_columns
from cfguard._tables.groups import Bands
from cfguard._types import Label

UCE_CASE = 4


@dataclass(frozen=True, eq=False)
class Commitment:
    """One commitment in full, as `Ledger.commitment` returns it.

    Once erased, it has no subject, region or label.

    Attributes
    ----------
    commitment_id : int
        Its number in the ledger.
    subject_id : str, int or None
        The person who holds it.
    status : str
        "open", "expired", "redeemed", "superseded", "withdrawn" or "erased".
    owed : bool
        Whether it is open and among the share that the terms promise at present.
    issued_at, expires_at : datetime
        Its first and last moment. `expires_at` is None if it lasts forever.
    terms : Terms
        The terms that it was issued under.
    promised_rate : float
        The share of such commitments that is promised at present.
    most_promised : float
        Below 1 where `ShareByKind` promises less for this kind of advice.
    model : str or None
        The fingerprint of the model that issued it. None for imported advice.
    favorable_label : class label
        The outcome that was promised.
    region : object or None
        What it covers. Its `before` and `after` are the refused and the advised row.
    withdrawal_reason : str or None
        The reason given to `Ledger.withdraw`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, Ledger, RecourseClassifier
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> ledger = Ledger.create("commitments.db")
    >>> model = RecourseClassifier(
    ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
    ... ).fit(X, y)
    >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
    >>> commitment = ledger.commitment(1)
    >>> commitment.subject_id, commitment.status, commitment.owed
    ('ann', 'open', True)
    """

    commitment_id: int
    subject_id: str | int | None
    status: str
    owed: bool
    issued_at: datetime
    expires_at: datetime | None
    terms: Terms
    promised_rate: float
    most_promised: float
    model: str | None
    favorable_label: Label
    region: Regions | None  # of one row
    withdrawal_reason: str | None


def summary(connection: sa.Connection, moment: Moment) -> dict[str, Any]:
    rows = records.load(connection, moment, values=False).rows
    totals = uces_over_time(returns_frame(connection, moment), "Y").drop(columns="uce_rate").sum()
    names = set(connection.scalars(sa.select(tables.readings.c.indicator).distinct()))
    return {
        "commitments": len(rows),
        **rows["status"].value_counts(sort=False).to_dict(),
        "owed": int(rows["owed"].sum()),
        **totals.astype(int).to_dict(),
        "indicators": dict(sorted(records.latest_readings(connection, names, moment).items())),
        "head": chain.head(connection),
    }


def commitments_frame(connection: sa.Connection, held: Records) -> pd.DataFrame:
    rows = held.rows
    kinds, rates = np.full(len(rows), None), rows["rate"].to_numpy().copy()
    for _, positions, regions in held.by_layout():
        kinds[positions] = advice_kinds(regions.asked)
        rates[positions] = np.minimum(rates[positions], most_promised(held, positions, regions))
    return pd.DataFrame(
        {
            "commitment_id": rows["id"],
            "subject_id": held.subject_ids(),
            "status": rows["status"].astype(str),
            "owed": rows["owed"],
            "issued_at": as_times(rows["issued_at"]),
            "expires_at": as_times(rows["expires_at"]),
            "closed_at": as_times(rows["closed_at"]),
            "advice": kinds,
            "cost": rows["cost"],
            "durability": rows["durability"],
            "promised_rate": rates,
            "ticket": rows["ticket"],
            "certainty": rows["certainty"],
            "model": _fingerprints(connection, rows["model"]),
            "event": rows["event"],
        }
    )


def commitment(connection: sa.Connection, held: Records) -> Commitment:
    """Describe the only commitment in `held`."""
    facts = commitments_frame(connection, held).astype(object).iloc[0]
    facts = facts.where(facts.notna(), None)
    terms = held.terms[held.rows["terms"].iloc[0]]
    layout, positions, region = next(held.by_layout(), (None, np.empty(0), None))
    closures = tables.closures.c
    note = connection.scalar(
        sa.select(closures.note)
        .where(closures.commitment == facts["commitment_id"], closures.status == "withdrawn")
        .order_by(closures.at)
    )
    return Commitment(
        **{f.name: facts[f.name] for f in fields(Commitment) if f.name in facts},
        terms=terms,
        most_promised=1.0 if region is None else most_promised(held, positions, region).item(),
        favorable_label=layout and layout.favorable_label,
        region=region,
        withdrawal_reason=codec.loads(note) if note and facts["status"] == "withdrawn" else None,
    )


def owed_by(held: Commitments, owed: pd.Series, columns: Any, bands: Bands | None) -> pd.DataFrame:
    """Count the open commitments of each group, and those among them whose ID is `owed`."""
    # It imports scikit-learn, which the commands of the ledger start faster without.
    from cfguard._commitments.honoring import facts_of, grouped, people_of

    facts, people = facts_of(held), people_of(held)
    if held:
        require_columns(bands or (), people.columns, "bands")
    facts["owed"] = facts["commitment_id"].isin(owed)
    return grouped(facts, people, columns, bands)["owed"].agg(n="size", owed="sum", rate="mean")


def returns_frame(
    connection: sa.Connection, moment: Moment, commitment_id: int | None = None
) -> pd.DataFrame:
    dtypes: dict[str, Any] = dict.fromkeys(("commitment", "at", "model", "paper_case"), np.int64)
    dtypes |= {"reason": object, "made_changes": bool, "met": bool}
    only = [] if commitment_id is None else [tables.returns.c.commitment == commitment_id]
    rows = _history(connection, tables.returns, dtypes, moment, *only)
    return pd.DataFrame(
        {
            "commitment_id": rows["commitment"],
            "at": rows["at"],
            "reason": rows["reason"],
            "case": rows["paper_case"],
            "made_changes": rows["made_changes"],
            "met": rows["met"],
            "uce": rows["met"]
            & (rows["paper_case"] == UCE_CASE)
            & (rows["reason"] != "already_redeemed"),
            "model": _fingerprints(connection, rows["model"]),
        }
    )


def uces_over_time(returns: pd.DataFrame, freq: str) -> pd.DataFrame:
    """Count returns by period. A commitment that is met again and again counts once."""
    met = returns["met"] & (returns["reason"] != "already_redeemed")

    def once(flags: pd.Series) -> pd.Series:
        return flags & ~returns["commitment_id"].where(flags).duplicated()

    counts = pd.DataFrame(
        {
            "returns": 1,
            "met": once(met),
            "uces": once(returns["uce"]),
            "overrides": returns["reason"] == "override",
            "for_review": returns["reason"].isin(["drifted", "unverified"]),
        }
    )
    periods = returns["at"].dt.tz_localize(None).dt.to_period(freq).rename("period")
    totals = counts.groupby(periods).sum()
    if len(totals):
        every = pd.period_range(periods.min(), periods.max(), name="period")
        totals = totals.reindex(every, fill_value=0)
    return totals.assign(uce_rate=totals["uces"] / totals["met"].replace(0, np.nan))


def readings_frame(connection: sa.Connection, moment: Moment) -> pd.DataFrame:
    dtypes = {"indicator": object, "at": np.int64, "value": float, "source": object}
    rows = _history(connection, tables.readings, dtypes, moment)
    return rows.assign(source=rows["source"].map(codec.loads))


def _history(
    connection: sa.Connection, table: sa.Table, dtypes: dict[str, Any], moment: Moment, *where: Any
) -> pd.DataFrame:
    """Read the rows of `table` up to `moment`, oldest first."""
    query = sa.select(*(table.c[name] for name in dtypes)).order_by(table.c.at, table.c.id)
    query = query.where(table.c.at <= moment.horizon, *where)
    rows = frame_of(queries.read_rows(connection, query, dtypes))
    return rows.assign(at=as_times(rows["at"]))


def most_promised(held: Records, positions: np.ndarray, regions: Regions) -> np.ndarray:
    """Return the share that each commitment's terms allow for its kind of advice, or else 1."""
    numbers, shares = held.arrays["terms"][positions], np.ones(len(positions))
    for number, members in pd.Series(numbers).groupby(numbers).indices.items():
        if isinstance(rule := held.terms[number].selection, ShareByKind):
            shares[members] = rule._caps(regions.asked.iloc[members])
    return shares


def _fingerprints(connection: sa.Connection, models: pd.Series) -> pd.Series:
    return models.map(read_documents(connection, models.unique(), fingerprint_from_document))
