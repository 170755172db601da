"""Connections and transactions, and the errors of storage in plain words."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from cfguard._ledger import tables
from cfguard._ledger.address import Address
from cfguard._ledger.errors import LedgerError, LedgerExistsError, LedgerNotFoundError
from cfguard._ledger.formats import require_known_version, stored_version

LOCK_WAIT_SECONDS = 300
_POSTGRES_LOCK = int.from_bytes(b"cfguard")
_READER_SETTINGS = {"extra_float_digits": 3}  # a server may round floats, which are hashed
_WRITER_SETTINGS = _READER_SETTINGS | {
    "lock_timeout": f"{LOCK_WAIT_SECONDS}s",
    # Writers look people up by index. Without samples of the IDs, the planner expects thousands
    # of rows for each, and would scan whole tables.
    **dict.fromkeys(["enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
    "max_parallel_workers_per_gather": 0,
}
_UNTRANSLATABLE_CHARACTER = "22P05"
_SQLITE_CAUSES = {
    sqlite3.SQLITE_BUSY: "another process has kept it locked for too long. Try again later",
    sqlite3.SQLITE_CANTOPEN: "check the permissions of the file and of its folder",
    sqlite3.SQLITE_CORRUPT: "the file is corrupt. Restore it from a backup or an export",
    sqlite3.SQLITE_FULL: "the disk is full. Free some space and try again",
    sqlite3.SQLITE_IOERR: "the disk is full or failing. Free some space and try again",
    sqlite3.SQLITE_NOTADB: "the file is not a cfguard ledger, or it is corrupt",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
}


@contextmanager
def reading(address: Address) -> Iterator[sa.Connection]:
    """Read one consistent state of the ledger. The database refuses any write."""
    with connected(address, "read") as connection:
        if address.is_file:
            # Not mode=ro, which can't undo the half-written transaction of a killed writer.
            connection.exec_driver_sql("PRAGMA query_only = ON")
            connection.exec_driver_sql("BEGIN")
        else:
            _begin_on_postgres(connection, "REPEATABLE READ READ ONLY", _READER_SETTINGS)
        _require_known_format(connection, address)
        yield connection


@contextmanager
def writing(address: Address) -> Iterator[sa.Connection]:
    """Write as the only writer, all or nothing."""
    with _locked(address) as connection:
        _require_known_format(connection, address)
        yield connection


@contextmanager
def creating(address: Address, *, exist_ok: bool) -> Iterator[sa.Connection | None]:
    """Lay out a new ledger and yield the transaction that fills it, or None if one exists."""
    if address.is_file:
        try:
            os.close(os.open(address.text, os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            pass
        except OSError as error:
            raise LedgerError(f"Can't create the ledger {address}: {error.strerror}.") from None
    with connected(address, "read") as connection:
        vacant = _is_vacant(connection, address)
    if vacant:
        with _locked(address) as connection:
            if _is_vacant(connection, address):
                if address.is_file:
                    os.chmod(address.text, 0o600)
                tables.metadata.create_all(connection, checkfirst=False)
                if not address.is_file:
                    _keep_personal_values_out_of_statistics(connection)
                connection.execute(tables.version.insert(), {"version": tables.FORMAT_VERSION})
                yield connection
                return
    with reading(address):
        if not exist_ok:
            raise LedgerExistsError(
                f"There is a ledger at {address} already. Open it with Ledger(...), or pass "
                "exist_ok=True."
            )
    yield None


def _keep_personal_values_out_of_statistics(connection: sa.Connection) -> None:
    """PostgreSQL samples columns into a catalog, which only the database's owner can rewrite."""
    for table in tables.PERSONAL:
        changes = [f"ALTER {name} SET STATISTICS 0" for name in tables.personal_columns(table)]
        connection.exec_driver_sql(f"ALTER TABLE {table.name} {', '.join(changes)}")


def _begin_on_postgres(connection: sa.Connection, mode: str, settings: dict[str, Any]) -> None:
    # Settings are local, since behind a pooler the next transaction is somebody else's.
    commands = [f"SET LOCAL {name} = '{value}'" for name, value in settings.items()]
    connection.exec_driver_sql("; ".join([f"BEGIN ISOLATION LEVEL {mode}", *commands]))


@contextmanager
def _locked(address: Address) -> Iterator[sa.Connection]:
    with connected(address, "write to") as connection:
        if address.is_file:
            connection.exec_driver_sql("PRAGMA synchronous = EXTRA")
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
            connection.exec_driver_sql("PRAGMA cache_size = -65536")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            _begin_on_postgres(connection, "READ COMMITTED", _WRITER_SETTINGS)
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_POSTGRES_LOCK})")
        yield connection
        connection.exec_driver_sql("COMMIT")


@contextmanager
def connected(address: Address, verb: str) -> Iterator[sa.Connection]:
    """Connect for one use. Closing rolls back whatever was not committed."""
    if address.is_file and not os.path.lexists(address.text):
        raise _not_found(address)
    try:
        with _engine(address).connect() as connection:
            yield connection
        return
    except sa.exc.DBAPIError as error:
        cause = _explain(error.orig, address)
    except sqlite3.Error as error:
        cause = _explain(error, address)
    except UnicodeDecodeError:  # sqlite3 chokes on its own message about a damaged schema
        cause = _SQLITE_CAUSES[sqlite3.SQLITE_CORRUPT]
    # Raised out here, so that the driver's error and its connection details are not chained to it.
    raise LedgerError(f"Can't {verb} the ledger {address}: {cause}.")


@lru_cache(maxsize=32)
def _engine(address: Address) -> sa.Engine:
    # Without a pool, no connection is shared with a thread or inherited by a forked worker.
    options = {"poolclass": sa.NullPool, "isolation_level": "AUTOCOMMIT", "hide_parameters": True}
    if address.is_file:
        uri = f"{Path(address.text).as_uri()}?mode=rw"
        return sa.create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SECONDS),
            **options,
        )
    url = sa.make_url(address.text).set(drivername="postgresql+psycopg")
    try:
        engine = sa.create_engine(url, **options)
    except ImportError:
        raise LedgerError("A PostgreSQL ledger needs: pip install 'cfguard[postgres]'") from None

    @sa.event.listens_for(engine, "do_connect")
    def add_parameters(dialect: Any, record: Any, args: Any, params: dict[str, Any]) -> None:
        params.setdefault("connect_timeout", 20)
        # A prepared statement would outlive its transaction, which poolers can't follow.
        params.update(address.secrets, client_encoding="utf8", prepare_threshold=None)

    return engine


def _explain(error: Any, address: Address) -> str:
    message = str(error).strip().partition("\n")[0].rstrip(".")
    if cause := _SQLITE_CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
        return f"{cause} ({message})"
    if message.startswith("Could not decode"):  # the rest would quote a person's values
        return _SQLITE_CAUSES[sqlite3.SQLITE_CORRUPT]
    if getattr(error, "sqlstate", None) == _UNTRANSLATABLE_CHARACTER:
        return (
            "an ID or an indicator's name has a character that the database can't store "
            f"({message}). Move the ledger to a database in UTF8, with export and restore"
        )
    if "unsupported startup parameter" in message:
        return (
            f"{message}. A pooler takes no options in the URL, so choose the schema with ALTER "
            "ROLE ... SET search_path"
        )
    if "no password supplied" in message:
        return (
            "the server wants a password. Pickles and parallel workers never carry one, so set "
            "PGPASSWORD or use ~/.pgpass"
        )
    for secret in address.secrets.values():
        message = message.replace(secret, "***")
    return message


def _is_vacant(connection: sa.Connection, address: Address) -> bool:
    """A ledger takes a SQLite file for itself, but may share a PostgreSQL database."""
    inspector = sa.inspect(connection)
    if address.is_file:
        return not inspector.get_table_names()
    return not inspector.has_table(tables.version.name)


def _require_known_format(connection: sa.Connection, address: Address) -> None:
    if not connection.dialect.has_table(connection, tables.version.name):
        if _is_vacant(connection, address):
            raise _not_found(address)
        raise LedgerError(f"{address} is a SQLite database, but not a cfguard ledger.")
    require_known_version(stored_version(connection), address)


def _not_found(address: Address) -> LedgerNotFoundError:
    return LedgerNotFoundError(
        f"There is no ledger at {address}. Check the address, or start a new ledger with "
        "Ledger.create(...)."
    )
