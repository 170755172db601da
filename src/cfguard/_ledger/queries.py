"""Selecting commitments, and the rows that are about them, as arrays.

Each statement is built once and takes its values as parameters, since building one takes longer
than running it.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from cfguard._ledger import tables
from cfguard._ledger.documents import in_chunks
from cfguard._ledger.errors import decoding
from cfguard._ledger.subjects import spellings

# NaT is the lowest int64, so this time comes after every other and is turned into NaT when shown.
NEVER = np.iinfo(np.int64).max
# A withdrawal that is dated further ahead than any time zone explains gives notice.
_SHORTEST_NOTICE = 14 * 3600 * 10**6

Arrays = dict[Any, np.ndarray]  # columns of equal length, far lighter than a frame for one person

_MADE = tables.commitments.c
_KEYS = sa.bindparam("keys", expanding=True, type_=sa.Text)
_IDS = sa.bindparam("ids", expanding=True, type_=sa.BigInteger)
_NOW, _HORIZON = (sa.bindparam(name, type_=sa.BigInteger) for name in ("now", "horizon"))
_EXPIRY = sa.func.coalesce(_MADE.expires_at, NEVER)


def _recorded_at(row: Any) -> Any:
    events = tables.events.c
    return sa.select(events.recorded_at).where(events.id == row.event).scalar_subquery()


def _gives_notice(closures: Any) -> Any:
    """Whether a closure is a withdrawal that was dated ahead, by its own writer's clock."""
    is_ahead = closures.at - _SHORTEST_NOTICE > _recorded_at(closures)
    return (closures.status == "withdrawn") & is_ahead


def _is_open() -> Any:
    closures = tables.closures.c
    closed = sa.select(closures.commitment).where(
        closures.at <= _HORIZON,
        ~_gives_notice(closures) | (closures.at <= _NOW),
        closures.commitment == _MADE.id,
    )
    return (_EXPIRY >= _NOW) & _MADE.subject.is_not(None) & ~closed.exists()


_OF_SUBJECTS, _WITH_IDS = _MADE.subject.in_(_KEYS), _MADE.id.in_(_IDS)


class Filter(NamedTuple):
    """Which commitments to read. The query runs once for each set of parameters."""

    where: Any  # one of this module's constants, by which statements are cached
    parameters: Sequence[Mapping[str, Any]] = ({},)
    now: int = NEVER  # the time at which `OPEN` ones are open
    horizon: int = NEVER  # leaves out those that were issued later


ALL, OPEN = Filter(sa.true()), Filter(_is_open())


def of_subjects(keys: Iterable[str]) -> Filter:
    return Filter(_OF_SUBJECTS, [{"keys": chunk} for chunk in in_chunks(sorted(spellings(keys)))])


def with_ids(ids: Iterable[int]) -> Filter:
    return Filter(_WITH_IDS, [{"ids": chunk} for chunk in in_chunks(sorted(set(ids)))])


def read_commitments(connection: sa.Connection, which: Filter, dtypes: Mapping[str, Any]) -> Arrays:
    """Read columns of commitments, in the order of their IDs. No expiry is read as `NEVER`."""
    rows = _read(connection, _commitments_query(which.where, *dtypes), which, dtypes)
    if (np.diff(rows["id"]) < 0).any():
        order = rows["id"].argsort()
        return {name: column[order] for name, column in rows.items()}
    return rows


def read_related(
    connection: sa.Connection, table: sa.Table, which: Filter, dtypes: Mapping[str, Any]
) -> Arrays:
    """Read the rows of `table` that are about these commitments.

    Beside their stored columns, they have their event's `recorded_at`, and closures have `notice`.
    """
    # Even with an empty table, the join might scan all commitments.
    if not which.parameters or connection.scalar(_any_row_query(table)) is None:
        return {name: np.empty(0, dtype) for name, dtype in dtypes.items()}
    return _read(connection, _related_query(table, which.where, *dtypes), which, dtypes)


def _read(
    connection: sa.Connection, query: Any, which: Filter, dtypes: Mapping[str, Any]
) -> Arrays:
    parameters = [{**each, "now": which.now, "horizon": which.horizon} for each in which.parameters]
    return read_rows(connection, query, dtypes, parameters)


@decoding()
def read_rows(
    connection: sa.Connection,
    query: Any,
    dtypes: Mapping[str, Any],
    parameters: Sequence[Mapping[str, Any]] = ({},),
) -> Arrays:
    """Run a query for the columns of `dtypes` with each set of parameters, and stack the rows."""
    record = np.dtype(list(dtypes.items()))
    chunks = [np.empty(0, dtype=record)]
    for each in parameters:
        with connection.execute(query, each) as result:
            # The driver's own tuples go straight into numpy, twice as fast as SQLAlchemy's rows.
            while rows := result.cursor.fetchmany(50_000):
                chunks.append(np.array(rows, dtype=record))
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in dtypes}


@cache
def _commitments_query(where: Any, *names: str) -> Any:
    columns = [_EXPIRY if name == "expires_at" else _MADE[name] for name in names]
    return sa.select(*columns).where(where, _MADE.issued_at <= _HORIZON)


@cache
def _related_query(table: sa.Table, where: Any, *names: str) -> Any:
    own = table.alias()  # since a filter may look into the same table
    computed = {"notice": _gives_notice, "recorded_at": _recorded_at}
    columns = [computed[name](own.c) if name in computed else own.c[name] for name in names]
    query = sa.select(*columns).join(tables.commitments, _MADE.id == own.c.commitment)
    return query.where(where, _MADE.issued_at <= _HORIZON).order_by(own.c.id)


@cache
def _any_row_query(table: sa.Table) -> Any:
    return sa.select(table.c.id).limit(1)
