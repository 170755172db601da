"""The version of a ledger's format. Reading never changes it.

Format 2 only adds to format 1, so the migration rewrites no row and breaks no hash. It raises the
version with the first write that release 0.1 would misread, which then refuses the ledger.
"""

from typing import Any

import sqlalchemy as sa

from cfguard._ledger import tables
from cfguard._ledger.errors import LedgerError

_VERSION = sa.select(tables.version.c.version)


def stored_version(connection: sa.Connection) -> Any:
    return connection.scalar(_VERSION)


def set_version(connection: sa.Connection, version: int = tables.FORMAT_VERSION) -> None:
    if stored_version(connection) != version:
        connection.execute(tables.version.update().values(version=version))


def require_known_version(version: Any, source: Any) -> None:
    if isinstance(version, int) and version > tables.FORMAT_VERSION:
        raise LedgerError(
            f"{source} has ledger format {version}, which is newer than the format "
            f"{tables.FORMAT_VERSION} of this cfguard. Upgrade cfguard to open it."
        )
    if type(version) is not int or version < 1:
        raise LedgerError(f"{source} is not a cfguard ledger: it has no valid format version.")
