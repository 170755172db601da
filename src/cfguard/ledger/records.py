"""Reading commitments, and how each one stands at a given time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from cfguard.features.commitments import Cohort
from cfguard.features.regions import Regions
from cfguard.features.terms import Terms
from cfguard.features.times import When, as_time
from cfguard.ledger import tables
from cfguard.ledger.documents import in_chunks, read_documents, terms_from_document
from cfguard.ledger.errors import decoding
from cfguard.ledger.layout import Layout

# NaT is the lowest int64, so this time comes after every other and is turned into NaT when shown.
NEVER = np.iinfo(np.int64).max
STATUSES = ("open", "expired", "withdrawn", "redeemed", "erased")  # each outranks those before it

_STANDING = {
    "id": np.int64,
    "event": np.int64,
    "layout": np.int64,
    "terms": np.int64,
    "model": np.int64,
    "issued_at": np.int64,
    "expires_at": np.int64,
    "ticket": float,
    "cost": float,
    "durability": float,
    "subject": object,
}
_VALUES = {"refused": object, "advised": object, "attributes": object}


@dataclass(frozen=True)
class Moment:
    """When the ledger is looked at. Without `as_of`, all that is recorded has happened.

    That way a clock that runs ahead on another machine hides no commitment.
    """

    time: datetime
    horizon: int  # rows dated later than this have not happened yet

    @classmethod
    def of(cls, as_of: When) -> "Moment":
        time = as_time(as_of)
        return cls(time, NEVER if as_of is None else tables.micros(time))

    @property
    def micros(self) -> int:
        return tables.micros(self.time)


@dataclass(frozen=True)
class Records:
    """Commitments as stored, each with its status, promised rate and whether it is owed."""

    rows: pd.DataFrame
    layouts: dict[int, Layout]
    terms: dict[int, Terms]

    def keep(self, wanted: Any) -> "Records":
        return Records(self.rows[wanted].reset_index(drop=True), self.layouts, self.terms)

    def by_layout(self) -> Iterator[tuple[Layout, pd.DataFrame, Regions]]:
        """Decode the commitments that share a layout. Erased ones have nothing to decode."""
        for number, rows in self.rows.groupby("layout"):
            layout, rows = self.layouts[number], rows[rows["status"] != "erased"]
            if len(rows):
                texts = rows["refused"].tolist(), rows["advised"].tolist()
                yield layout, rows, layout.decode_regions(*texts)

    @decoding()
    def subject_ids(self) -> pd.Series:
        """The IDs as whole numbers if all were given as such, and otherwise as text."""
        keys = self.rows["subject"]
        if not all(layout.whole_ids for layout in self.layouts.values()):
            return keys
        if keys.hasnans:
            return pd.Series([None if key is None else int(key) for key in keys], dtype="Int64")
        return keys.astype(np.int64)

    def cohorts(self) -> tuple[Cohort, ...]:
        subject_ids, cohorts = self.subject_ids(), []
        for layout, rows, regions in self.by_layout():
            info = {
                "commitment_id": rows["id"],
                "subject_id": subject_ids.iloc[rows.index],
                "issued_at": as_times(rows["issued_at"]),
                "expires_at": as_times(rows["expires_at"]),
                "cost": rows["cost"],
            }
            groups = layout.decode_attributes(rows["attributes"].tolist())
            frame = pd.DataFrame(info).reset_index(drop=True)
            cohorts.append(Cohort(frame, regions, layout.favorable_label, layout.container, groups))
        return tuple(cohorts)


def as_times(stored: pd.Series) -> pd.Series:
    numbers = stored.to_numpy(dtype=np.int64)
    times = np.where(numbers == NEVER, np.iinfo(np.int64).min, numbers).view("datetime64[us]")
    return pd.Series(times, index=stored.index).dt.tz_localize("UTC")


def of_subjects(keys: Sequence[str]) -> list[Any]:
    return [tables.commitments.c.subject.in_(chunk) for chunk in in_chunks(sorted(set(keys)))]


def with_ids(ids: Sequence[int]) -> list[Any]:
    return [tables.commitments.c.id.in_(chunk) for chunk in in_chunks(sorted(set(ids)))]


def still_open(moment: Moment) -> list[Any]:
    """Leave what has expired or was closed in the database, however much history there is."""
    made, closures = tables.commitments.c, tables.closures.c
    closed = sa.select(closures.commitment).where(closures.at <= moment.horizon)
    unexpired = sa.func.coalesce(made.expires_at, NEVER) >= moment.micros
    return [
        unexpired
        & made.subject.is_not(None)
        & ~closed.where(closures.commitment == made.id).exists()
    ]


@decoding()
def read_frame(
    connection: sa.Connection, queries: Sequence[Any], dtypes: dict[str, Any]
) -> pd.DataFrame:
    """Run queries that select the columns of `dtypes`, and stack their rows."""
    record = np.dtype(list(dtypes.items()))
    chunks = [np.empty(0, dtype=record)]
    for query in queries:
        with connection.execute(query) as result:
            # The driver's own tuples go straight into numpy, twice as fast as SQLAlchemy's rows.
            while rows := result.cursor.fetchmany(50_000):
                chunks.append(np.array(rows, dtype=record))
    return pd.DataFrame(
        {
            name: pd.Series(
                np.concatenate([chunk[name] for chunk in chunks]), dtype=dtype, copy=False
            )
            for name, dtype in dtypes.items()
        },
        copy=False,
    )


@decoding()
def load(
    connection: sa.Connection,
    moment: Moment,
    filters: Sequence[Any] | None = None,
    *,
    values: bool = True,
) -> Records:
    """Read the commitments that the disjoint `filters` select, as they stand at `moment`."""
    made = tables.commitments.c
    issued = made.issued_at <= moment.horizon
    filters = [issued] if filters is None else [where & issued for where in filters]
    dtypes = _STANDING | (_VALUES if values else {})
    columns = [sa.func.coalesce(made[n], NEVER) if n == "expires_at" else made[n] for n in dtypes]
    rows = read_frame(connection, [sa.select(*columns).where(where) for where in filters], dtypes)
    if not rows["id"].is_monotonic_increasing:
        rows = rows.sort_values("id", ignore_index=True)
    layouts = read_documents(connection, rows["layout"].unique())
    stored_terms = read_documents(connection, rows["terms"].unique())
    terms = {number: terms_from_document(document) for number, document in stored_terms.items()}
    _add_status(connection, rows, filters, moment)
    _add_rankings(connection, rows, filters, moment)
    indicators = {condition.indicator for each in terms.values() for condition in each.conditions}
    readings = latest_readings(connection, indicators, moment)
    rates = {number: each.rate_under(readings) for number, each in terms.items()}
    rows["rate"] = rows["terms"].map(rates).astype(float)
    rows["owed"] = (rows["status"] == "open") & (rows["ticket"] < rows["rate"])
    return Records(rows, {n: Layout.from_document(d) for n, d in layouts.items()}, terms)


def latest_readings(
    connection: sa.Connection, indicators: set[str], moment: Moment
) -> dict[str, float]:
    columns, latest = tables.readings.c, {}
    for name in indicators:
        value = connection.scalar(
            sa.select(columns.value)
            .where(columns.indicator == name, columns.at <= moment.micros)
            .order_by(columns.at.desc(), columns.id.desc())
            .limit(1)
        )
        if value is not None:
            latest[name] = value
    return latest


def is_empty(connection: sa.Connection, table: sa.Table) -> bool:
    return connection.scalar(sa.select(table.c.id).limit(1)) is None


def read_related(
    connection: sa.Connection, table: sa.Table, filters: Sequence[Any], dtypes: dict[str, Any]
) -> pd.DataFrame:
    """Read the rows of `table` that are about the commitments which `filters` select."""
    if is_empty(connection, table):
        filters = []
    # Under an alias, so that a filter can look into the same table.
    own, made = table.alias(), tables.commitments
    query = sa.select(*(own.c[name] for name in dtypes)).join(made, made.c.id == own.c.commitment)
    return read_frame(connection, [query.where(w).order_by(own.c.id) for w in filters], dtypes)


def _add_status(
    connection: sa.Connection, rows: pd.DataFrame, filters: Sequence[Any], moment: Moment
) -> None:
    dtypes = {"commitment": np.int64, "at": np.int64, "status": object}
    closures = read_related(connection, tables.closures, filters, dtypes)
    commitments, times, statuses = (closures[name].to_numpy() for name in dtypes)
    positions = rows["id"].to_numpy().searchsorted(commitments)
    expired = rows["expires_at"].to_numpy() < moment.micros
    codes = np.where(expired, STATUSES.index("expired"), 0)
    closed_at = np.where(expired, rows["expires_at"], NEVER)
    for status in STATUSES[2:]:
        # Erasure reaches into the past, since the values are gone.
        applies = (statuses == status) & ((times <= moment.horizon) | (status == "erased"))
        codes[positions[applies]] = STATUSES.index(status)
        closed_at[positions[applies]] = times[applies]
    rows["status"] = pd.Categorical.from_codes(codes, STATUSES)
    rows["closed_at"] = closed_at
    rows["ever_redeemed"] = np.isin(rows["id"], commitments[statuses == "redeemed"])


def _add_rankings(
    connection: sa.Connection, rows: pd.DataFrame, filters: Sequence[Any], moment: Moment
) -> None:
    dtypes = {"commitment": np.int64, "at": np.int64, "ticket": float, "certainty": float}
    ranked = read_related(connection, tables.rankings, filters, dtypes)
    rows["certainty"] = np.nan
    if len(ranked):
        ranked = ranked[ranked["at"] <= moment.micros].sort_values("at", kind="stable")
        ranked = ranked.drop_duplicates("commitment", keep="last")
        positions = rows["id"].searchsorted(ranked["commitment"])
        rows.loc[positions, ["ticket", "certainty"]] = ranked[["ticket", "certainty"]].to_numpy()
