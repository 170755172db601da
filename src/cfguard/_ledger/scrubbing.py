"""Removing the copies of erased values that a database keeps in its files.

Both databases may skip this work without an error, so each step is judged by its result. No step
queues for a lock that a reader holds, since every `decide` would then queue behind it.
"""

import time
from collections.abc import Callable

import sqlalchemy as sa

from cfguard._ledger import database, tables
from cfguard._ledger.address import Address
from cfguard._ledger.errors import LedgerError
from cfguard._wording import listing

WAIT_SECONDS = 10.0
_PAUSE_SECONDS = 0.05
_STATISTICS = "pg_catalog.pg_statistic"

# age() counts transactions back from now. It is negative for one so old that the count wrapped.
_OLDER_SESSIONS = sa.text("""
    SELECT pid FROM pg_stat_activity, age(CAST(:xid AS xid)) AS change
    WHERE pid <> pg_backend_pid() AND change >= 0 AND (
        age(backend_xid) >= change
        OR age(backend_xmin) >= change AND (datname IS NULL OR datname = current_database())
    )
""")
# A rewrite keeps the old row versions of transactions from its new relfrozenxid on.
_KEPT_OLD_ROWS = sa.text("""
    SELECT age(CAST(:xid AS xid)) BETWEEN 0 AND age(relfrozenxid)
    FROM pg_class WHERE oid = CAST(:table AS regclass)
""")
_MAY_REWRITE = sa.text("""
    SELECT pg_has_role(relowner, 'USAGE') OR pg_has_role(datdba, 'USAGE')
    FROM pg_class, pg_database
    WHERE pg_class.oid = CAST(:table AS regclass) AND datname = current_database()
""")
_FILE = sa.text("SELECT pg_relation_filenode(CAST(:table AS regclass))")
_SAMPLED_COLUMNS = sa.text("""
    SELECT attname, coalesce(attstattarget, -1) = 0 AS switched_off
    FROM pg_attribute
    JOIN pg_class ON pg_class.oid = attrelid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    JOIN pg_stats USING (attname)
    WHERE attrelid = CAST(:table AS regclass) AND (schemaname, tablename) = (nspname, relname)
        AND attname = ANY(:columns)
""")


def scrub(address: Address) -> None:
    """Leave no copy of what was erased so far, or raise a LedgerError that says what remains."""
    try:
        with database.connected(address, "rewrite") as connection:
            if address.is_file:
                _scrub_sqlite(connection, address)
            else:
                _scrub_postgres(connection)
    except LedgerError as error:
        raise LedgerError(
            "The erasure is not finished. Queries no longer show these people, but copies of "
            f"their values remain in the database's files. {error} Then call erase again."
        ) from None


class _Patience:
    """The time that one erasure spends waiting for other sessions, over all its steps."""

    def __init__(self) -> None:
        self._left = WAIT_SECONDS

    def until(self, succeeds: Callable[[], bool]) -> bool:
        while not succeeds():
            if self._left <= 0:
                return False
            time.sleep(_PAUSE_SECONDS)
            self._left -= _PAUSE_SECONDS
        return True


def _scrub_sqlite(connection: sa.Connection, address: Address) -> None:
    connection.exec_driver_sql("VACUUM")
    # In WAL mode, old pages stay in the file and in its log until a checkpoint.
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")

    def checkpoint() -> bool:
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy

    if not _Patience().until(checkpoint):
        raise LedgerError(
            f"Another connection is reading {address}, which keeps old pages in the file and in "
            "its -wal file. End that connection's transaction."
        )


def _scrub_postgres(connection: sa.Connection) -> None:
    patience, events = _Patience(), tables.events
    erasure = connection.scalar(
        sa.select(sa.literal_column("xmin"))
        .where(events.c.kind == "erased")
        .order_by(events.c.id.desc())
        .limit(1)
    )
    for table in tables.PERSONAL:
        _rewrite(connection, table.name, erasure, patience)
    resamplings = [_resample(connection, table) for table in tables.PERSONAL]
    if done := list(filter(None, resamplings)):
        _rewrite(connection, _STATISTICS, done[-1], patience)


def _rewrite(connection: sa.Connection, table: str, xid: str | None, patience: _Patience) -> None:
    """Copy a table to a new file, without the rows that were replaced up to transaction `xid`."""
    about = {"table": table, "xid": xid}
    old_file = connection.scalar(_FILE, about)

    def older_sessions() -> list[int]:
        return list(connection.scalars(_OLDER_SESSIONS, about))

    def rewritten() -> bool:
        connection.exec_driver_sql(f"VACUUM (FULL, SKIP_LOCKED) {table}")
        if connection.scalar(_FILE, about) != old_file:
            return True
        if connection.scalar(_MAY_REWRITE, about):
            return False
        owner = "the database" if table == _STATISTICS else "the tables or of the database"
        raise LedgerError(
            f"The file of {table} holds old rows, and this role may not rewrite it. Connect as "
            f"the owner of {owner}, or as a superuser."
        )

    patience.until(lambda: not older_sessions())
    if not patience.until(rewritten):
        raise LedgerError(
            f"The file of {table} holds old rows, and another session is using the table. End "
            "that session's transaction, which pg_locks shows."
        )
    if connection.scalar(_KEPT_OLD_ROWS, about):
        pids = older_sessions()
        holder = (
            f"the transaction of process {listing(pids)}"
            if pids
            else "an older transaction, a prepared one, a standby or a replication slot"
        )
        raise LedgerError(
            f"The file of {table} holds old rows, which PostgreSQL keeps for {holder}. End that, "
            "or wait for it."
        )


def _resample(connection: sa.Connection, table: sa.Table) -> str | None:
    """Renew the planner's samples of personal columns, and return the transaction that did so.

    There are none unless release 0.1 made the ledger, or somebody has switched them on.
    """
    about = {"table": table.name, "columns": tables.personal_columns(table)}
    sampled = connection.execute(_SAMPLED_COLUMNS, about).all()
    if not sampled:
        return None
    connection.exec_driver_sql("BEGIN")
    for column, switched_off in sampled:
        if switched_off:  # ANALYZE would leave its old sample as it is
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ALTER {column} SET STATISTICS -1")
    connection.exec_driver_sql(f"ANALYZE {table.name}")
    xid = connection.exec_driver_sql("SELECT CAST(pg_current_xact_id() AS xid)").scalar()
    connection.exec_driver_sql("COMMIT")
    return str(xid)
