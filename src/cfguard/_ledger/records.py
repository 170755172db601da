"""Reading commitments, and how each one stands at a given time."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd
import sqlalchemy as sa

from cfguard._commitments.cohorts import Cohort
from cfguard._commitments.regions import Regions
from cfguard._commitments.terms import Terms
from cfguard._ledger import queries, tables
from cfguard._ledger.documents import read_documents, terms_from_document
from cfguard._ledger.errors import decoding
from cfguard._ledger.layout import Layout
from cfguard._ledger.layout_document import layout_from_document
from cfguard._ledger.queries import NEVER, Arrays, Filter
from cfguard._tables.columns import frame_of
from cfguard._times import When, as_time

# Each outranks those before it.
STATUSES = ("open", "expired", "withdrawn", "superseded", "redeemed", "erased")
_STATUS = pd.CategoricalDtype(STATUSES)
OPEN, EXPIRED, ERASED = map(STATUSES.index, ("open", "expired", "erased"))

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
_READINGS = tables.readings.c
_LATEST_READING = (
    sa.select(_READINGS.value)
    .where(_READINGS.indicator == sa.bindparam("name"), _READINGS.at <= sa.bindparam("now"))
    .order_by(_READINGS.at.desc(), _READINGS.id.desc())
    .limit(1)
)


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
    it, even after that moment, or else "open". In `arrays`, both are places in `STATUSES`.
    """

    arrays: Arrays
    layouts: dict[int, Layout]
    terms: dict[int, Terms]

    def __len__(self) -> int:
        return len(self.arrays["id"])

    @cached_property
    def rows(self) -> pd.DataFrame:
        named: Arrays = {
            name: pd.Categorical.from_codes(self.arrays[name], dtype=_STATUS)
            for name in ("status", "ending")
        }
        return frame_of({**self.arrays, **named})

    def keep(self, wanted: np.ndarray) -> "Records":
        kept = {name: values[wanted] for name, values in self.arrays.items()}
        return Records(kept, self.layouts, self.terms)

    def by_layout(self) -> Iterator[tuple[Layout, np.ndarray, Regions]]:
        """Yield each shape of layout, with the positions and the regions of its commitments.

        One layout stands for all of its shape, except in its rule: the regions have each row's own.
        Erased commitments have nothing to decode, and are left out.
        """
        kept = np.flatnonzero(self.arrays["status"] != ERASED)
        places, numbers = pd.factorize(self.arrays["layout"][kept], sort=True)
        layouts, shapes = [self.layouts[number] for number in numbers], dict[Hashable, int]()
        shape_of = np.array([shapes.setdefault(each.shape, len(shapes)) for each in layouts], int)
        order = shape_of[places].argsort(kind="stable")
        starts = np.searchsorted(shape_of[places][order], np.arange(len(shapes)))
        for members in np.split(order, starts)[1:]:
            rows = kept[members]
            used, which = np.unique(places[members], return_inverse=True)
            layout, coverages = layouts[used[-1]], [layouts[place].coverage for place in used]
            refused, advised = (self.arrays[n][rows].tolist() for n in ("refused", "advised"))
            yield layout, rows, layout.decode_regions(refused, advised, coverages, which)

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
        if not self:
            return ()
        subject_ids, cohorts = self.subject_ids(), []
        for layout, positions, regions in self.by_layout():
            rows = self.rows.take(positions)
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


@decoding()
def load(
    connection: sa.Connection, moment: Moment, which: Filter = queries.ALL, *, values: bool = True
) -> Records:
    """Read commitments as they stand at `moment`, with or without the people's values."""
    which = which._replace(now=moment.micros, horizon=moment.horizon)
    rows = queries.read_commitments(connection, which, _STANDING | (_VALUES if values else {}))
    if not len(rows["id"]):
        which = which._replace(parameters=())
    layouts = read_documents(connection, pd.unique(rows["layout"]), layout_from_document)
    places, numbers = pd.factorize(rows["terms"])
    terms = read_documents(connection, numbers, terms_from_document)
    _add_status(connection, rows, which, moment)
    _add_rankings(connection, rows, which, moment)
    indicators = {condition.indicator for each in terms.values() for condition in each.conditions}
    readings = latest_readings(connection, indicators, moment)
    rates = [terms[number].rate_under(readings) for number in numbers]
    rows["rate"] = np.array(rates, dtype=float)[places]
    rows["owed"] = (rows["status"] == OPEN) & (rows["ticket"] < rows["rate"])
    return Records(rows, layouts, terms)


def latest_readings(
    connection: sa.Connection, indicators: set[str], moment: Moment
) -> dict[str, float]:
    latest = {
        name: connection.scalar(_LATEST_READING, {"name": name, "now": moment.micros})
        for name in indicators
    }
    return {name: value for name, value in latest.items() if value is not None}


def last_moments(connection: sa.Connection, held: Records, moment: Moment) -> np.ndarray:
    """Return when each commitment expires, or the end of a notice given by `moment` if sooner."""
    dtypes = {"commitment": np.int64, "at": np.int64, "notice": bool, "recorded_at": np.int64}
    ids, last = held.arrays["id"], held.arrays["expires_at"].copy()
    closures = queries.read_related(
        connection, tables.closures, queries.with_ids(ids.tolist()), dtypes
    )
    given = closures["notice"] & (closures["recorded_at"] <= moment.horizon)
    np.minimum.at(last, ids.searchsorted(closures["commitment"][given]), closures["at"][given])
    return last


def _add_status(connection: sa.Connection, rows: Arrays, which: Filter, moment: Moment) -> None:
    dtypes = {"commitment": np.int64, "at": np.int64, "status": object, "notice": bool}
    commitments, times, statuses, notice = queries.read_related(
        connection, tables.closures, which, dtypes
    ).values()
    positions = rows["id"].searchsorted(commitments)
    expired = rows["expires_at"] < moment.micros
    codes = np.where(expired, EXPIRED, OPEN)
    closed_at = np.where(expired, rows["expires_at"], NEVER)
    # Erasure reaches into the past, since the values are gone.
    happened = (times <= np.where(notice, moment.micros, moment.horizon)) | (statuses == "erased")
    for status in ("withdrawn", "superseded", "redeemed", "erased"):
        applies = (statuses == status) & happened
        codes[positions[applies]] = STATUSES.index(status)
        closed_at[positions[applies]] = times[applies]
    endings = np.full_like(codes, OPEN)
    in_effect = ~notice | (times <= max(moment.micros, Moment.of(None).micros))
    # A withdrawal comes last, so that it also stops the retry of a redemption.
    for status in ("superseded", "redeemed", "withdrawn"):
        endings[positions[(statuses == status) & in_effect]] = STATUSES.index(status)
    rows.update(status=codes, closed_at=closed_at, ending=endings)


def _add_rankings(connection: sa.Connection, rows: Arrays, which: Filter, moment: Moment) -> None:
    dtypes = {"commitment": np.int64, "at": np.int64, "ticket": float, "certainty": float}
    stored = queries.read_related(connection, tables.rankings, which, dtypes)
    rows["certainty"] = np.full(len(rows["id"]), np.nan)
    if len(stored["at"]):
        ranked = pd.DataFrame(stored)[stored["at"] <= moment.micros]
        ranked = ranked.sort_values("at", kind="stable").drop_duplicates("commitment", keep="last")
        positions = rows["id"].searchsorted(ranked["commitment"])
        for name in ("ticket", "certainty"):
            rows[name][positions] = ranked[name]
