"""Reading commitments, and how each one stands at a given time."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from cfguard._commitments.cohorts import Cohort
from cfguard._commitments.regions import Regions
from cfguard._commitments.terms import Terms
from cfguard._ledger import tables
from cfguard._ledger.documents import in_chunks, read_documents, terms_from_document
from cfguard._ledger.errors import decoding
from cfguard._ledger.layout import Layout
from cfguard._ledger.layout_document import layout_from_document
from cfguard._ledger.subjects import spellings
from cfguard._times import When, as_time

# NaT is the lowest int64, so this time comes after every other and is turned into NaT when shown.
NEVER = np.iinfo(np.int64).max
# Each outranks those before it.
STATUSES = ("open", "expired", "withdrawn", "superseded", "redeemed", "erased")
_STATUS = pd.CategoricalDtype(STATUSES)
# A withdrawal that is dated further ahead than any time zone explains gives notice.
_SHORTEST_NOTICE = 14 * 3600 * 10**6

Arrays = dict[str, Any]  # columns of equal length, far lighter than a frame for one person's rows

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

    That way a clock that runs ahead on another machine hides no commitment and no ending. A
    reading, a ranking or a withdrawal with notice always waits for its time.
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
    """Commitments as stored, each with its status, promised rate and whether it is owed.

    `status` is how one stood at the moment asked for. `ending` is what has been recorded to end
    it, even after that moment, or else "open".
    """

    rows: pd.DataFrame
    layouts: dict[int, Layout]
    terms: dict[int, Terms]

    def keep(self, wanted: Any) -> "Records":
        return Records(self.rows[wanted].reset_index(drop=True), self.layouts, self.terms)

    def by_layout(self) -> Iterator[tuple[Layout, pd.DataFrame, Regions]]:
        """Decode the commitments whose layouts share a shape. Erased ones have nothing to decode.

        One of those layouts stands for all, except in its rule: the regions have each row's own.
        """
        kept = np.flatnonzero(self.rows["status"].array != "erased")
        places, numbers = pd.factorize(self.rows["layout"].to_numpy()[kept], sort=True)
        layouts, shapes = [self.layouts[number] for number in numbers], dict[Hashable, int]()
        shape_of = np.array([shapes.setdefault(each.shape, len(shapes)) for each in layouts], int)
        order = shape_of[places].argsort(kind="stable")
        starts = np.searchsorted(shape_of[places][order], np.arange(len(shapes)))
        for members in np.split(order, starts)[1:]:
            rows = self.rows.take(kept[members])
            used, which = np.unique(places[members], return_inverse=True)
            layout, coverages = layouts[used[-1]], [layouts[place].coverage for place in used]
            texts = rows["refused"].tolist(), rows["advised"].tolist()
            yield layout, rows, layout.decode_regions(*texts, coverages, which)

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
            levels = {column.name: column.levels for column in layout.columns if column.levels}
            cohorts.append(
                Cohort(frame, regions, layout.favorable_label, layout.container, groups, levels)
            )
        return tuple(cohorts)


def as_times(stored: pd.Series) -> pd.Series:
    numbers = stored.to_numpy(dtype=np.int64)
    times = np.where(numbers == NEVER, np.iinfo(np.int64).min, numbers).view("datetime64[us]")
    return pd.Series(times, index=stored.index).dt.tz_localize("UTC")


def of_subjects(keys: Iterable[str]) -> list[Any]:
    return [tables.commitments.c.subject.in_(chunk) for chunk in in_chunks(sorted(spellings(keys)))]


def with_ids(ids: Sequence[int]) -> list[Any]:
    return [tables.commitments.c.id.in_(chunk) for chunk in in_chunks(sorted(set(ids)))]


def load_open(connection: sa.Connection, moment: Moment, *, values: bool = True) -> Records:
    """Leave what has expired or was closed in the database, however much history there is."""
    made, closures = tables.commitments.c, tables.closures.c
    closed = sa.select(closures.commitment).where(
        closures.at <= moment.horizon,
        ~_gives_notice(closures) | (closures.at <= moment.micros),
    )
    unexpired = sa.func.coalesce(made.expires_at, NEVER) >= moment.micros
    unclosed = ~closed.where(closures.commitment == made.id).exists()
    return load(
        connection, moment, [unexpired & made.subject.is_not(None) & unclosed], values=values
    )


@decoding()
def read_rows(connection: sa.Connection, queries: Sequence[Any], dtypes: dict[str, Any]) -> Arrays:
    """Run queries that select the columns of `dtypes`, and stack their rows."""
    record = np.dtype(list(dtypes.items()))
    chunks = [np.empty(0, dtype=record)]
    for query in queries:
        with connection.execute(query) as result:
            # The driver's own tuples go straight into numpy, twice as fast as SQLAlchemy's rows.
            while rows := result.cursor.fetchmany(50_000):
                chunks.append(np.array(rows, dtype=record))
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in dtypes}


def to_frame(rows: Arrays) -> pd.DataFrame:
    # Left to pandas, text would be converted to its own string dtype.
    texts = {
        n: pd.Series(v, dtype=object, copy=False) for n, v in rows.items() if v.dtype == object
    }
    return pd.DataFrame(rows | texts, copy=False)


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
    rows = read_rows(connection, [sa.select(*columns).where(where) for where in filters], dtypes)
    if (np.diff(rows["id"]) < 0).any():
        order = rows["id"].argsort()
        rows = {name: column[order] for name, column in rows.items()}
    layouts = read_documents(connection, pd.unique(rows["layout"]))
    places, numbers = pd.factorize(rows["terms"])
    stored_terms = read_documents(connection, numbers)
    terms = {number: terms_from_document(document) for number, document in stored_terms.items()}
    _add_status(connection, rows, filters, moment)
    _add_rankings(connection, rows, filters, moment)
    indicators = {condition.indicator for each in terms.values() for condition in each.conditions}
    readings = latest_readings(connection, indicators, moment)
    rates = [terms[number].rate_under(readings) for number in numbers]
    rows["rate"] = np.array(rates, dtype=float)[places]
    rows["owed"] = (rows["status"] == "open") & (rows["ticket"] < rows["rate"])
    return Records(to_frame(rows), {n: layout_from_document(d) for n, d in layouts.items()}, terms)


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


def any_exist(connection: sa.Connection, filters: Sequence[Any]) -> bool:
    """Whether `filters` select any commitment, which is far quicker to ask than to `load` none."""
    query = sa.select(tables.commitments.c.id).limit(1)
    return any(connection.scalar(query.where(where)) is not None for where in filters)


def read_related(
    connection: sa.Connection, table: sa.Table, filters: Sequence[Any], dtypes: dict[str, Any]
) -> Arrays:
    """Read the rows of `table` that are about the commitments which `filters` select.

    Beside their stored columns, closures have `notice`.
    """
    if is_empty(connection, table):
        return read_rows(connection, [], dtypes)
    own = _alias(table)
    columns = [_gives_notice(own.c) if name == "notice" else own.c[name] for name in dtypes]
    query = sa.select(*columns).order_by(own.c.id)
    query = query.join(tables.commitments, tables.commitments.c.id == own.c.commitment)
    return read_rows(connection, [query.where(where) for where in filters], dtypes)


@cache
def _alias(table: sa.Table) -> Any:
    """A second name for a table, so that a filter can look into the same one."""
    return table.alias()


def _gives_notice(closures: Any) -> Any:
    """Whether a closure is a withdrawal that was dated ahead, by its own writer's clock."""
    events = tables.events.c
    recorded_at = sa.select(events.recorded_at).where(events.id == closures.event).scalar_subquery()
    return (closures.status == "withdrawn") & (closures.at - _SHORTEST_NOTICE > recorded_at)


def _add_status(
    connection: sa.Connection, rows: Arrays, filters: Sequence[Any], moment: Moment
) -> None:
    dtypes = {"commitment": np.int64, "at": np.int64, "status": object, "notice": bool}
    commitments, times, statuses, notice = read_related(
        connection, tables.closures, filters, dtypes
    ).values()
    positions = rows["id"].searchsorted(commitments)
    expired = rows["expires_at"] < moment.micros
    codes = np.where(expired, STATUSES.index("expired"), 0)
    closed_at = np.where(expired, rows["expires_at"], NEVER)
    # Erasure reaches into the past, since the values are gone.
    happened = (times <= np.where(notice, moment.micros, moment.horizon)) | (statuses == "erased")
    for status in ("withdrawn", "superseded", "redeemed", "erased"):
        applies = (statuses == status) & happened
        codes[positions[applies]] = STATUSES.index(status)
        closed_at[positions[applies]] = times[applies]
    rows["status"] = pd.Categorical.from_codes(codes, dtype=_STATUS)
    rows["closed_at"] = closed_at
    endings = np.zeros_like(codes)
    in_effect = ~notice | (times <= max(moment.micros, Moment.of(None).micros))
    # A withdrawal comes last, so that it also stops the retry of a redemption.
    for status in ("superseded", "redeemed", "withdrawn"):
        endings[positions[(statuses == status) & in_effect]] = STATUSES.index(status)
    rows["ending"] = pd.Categorical.from_codes(endings, dtype=_STATUS)


def _add_rankings(
    connection: sa.Connection, rows: Arrays, filters: Sequence[Any], moment: Moment
) -> None:
    dtypes = {"commitment": np.int64, "at": np.int64, "ticket": float, "certainty": float}
    stored = read_related(connection, tables.rankings, filters, dtypes)
    rows["certainty"] = np.full(len(rows["id"]), np.nan)
    if len(stored["at"]):
        ranked = to_frame(stored)[stored["at"] <= moment.micros].sort_values("at", kind="stable")
        ranked = ranked.drop_duplicates("commitment", keep="last")
        positions = rows["id"].searchsorted(ranked["commitment"])
        for name in ("ticket", "certainty"):
            rows[name][positions] = ranked[name]
