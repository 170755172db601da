"""The tables of formats 1 and 2, which docs/ledger-format.md describes.

Every row belongs to an event, whose hash covers it. Personal columns are covered through a salted
seal instead, so that they can be erased without breaking the chain.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

FORMAT_VERSION = 2
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

metadata = sa.MetaData()
# Only a key of type INTEGER is the table's own row ID in SQLite.
_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def micros(moment: datetime) -> int:
    """Times are stored as microseconds since 1970, in UTC."""
    return (moment - EPOCH) // timedelta(microseconds=1)


def _public(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, **{"nullable": False, **options})


def _personal(name: str, kind: Any = sa.Text, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, info={"personal": True, "json": kind is _Json}, **options)


class _Json(sa.Text):
    """Text that holds JSON. It is hashed as stored, so the database must not reformat it."""


def _rows(name: str, *columns: sa.Column[Any]) -> sa.Table:
    sealed = any(column.info.get("personal") for column in columns)
    return sa.Table(
        f"cfguard_{name}",
        metadata,
        sa.Column("id", _Id, primary_key=True, autoincrement=False),
        _public("event", sa.BigInteger),
        *columns,
        *([_personal("salt"), _public("seal", sa.Text)] if sealed else []),
    )


version = sa.Table("cfguard_format", metadata, _public("version", sa.Integer))

events = sa.Table(
    "cfguard_events",
    metadata,
    sa.Column("id", _Id, primary_key=True, autoincrement=False),
    _public("kind", sa.Text),
    _public("recorded_at", sa.BigInteger),
    _public("contents", _Json, info={"json": True}),
    _public("hash", sa.Text),
)

documents = _rows(
    "documents",
    _public("digest", sa.Text, unique=True),
    _public("body", _Json, info={"json": True}),
)

commitments = _rows(
    "commitments",
    _public("layout", sa.BigInteger),
    _public("terms", sa.BigInteger),
    _public("model", sa.BigInteger),
    _public("issued_at", sa.BigInteger),
    _public("expires_at", sa.BigInteger, nullable=True),
    _public("ticket", sa.Double),
    _personal("subject", index=True),
    _personal("refused", _Json),
    _personal("advised", _Json),
    _personal("attributes", _Json),
    _personal("cost", sa.Double),
    _personal("durability", sa.Double),
)

returns = _rows(
    "returns",
    _public("commitment", sa.BigInteger, index=True),
    _public("at", sa.BigInteger),
    _public("model", sa.BigInteger),
    _public("reason", sa.Text),
    _public("paper_case", sa.Integer),
    _public("made_changes", sa.Integer),
    _public("met", sa.Integer),
    _personal("presented", _Json),
    _personal("model_decision", _Json),
)

closures = _rows(
    "closures",
    _public("commitment", sa.BigInteger, index=True),
    _public("at", sa.BigInteger),
    _public("status", sa.Text),
    _personal("note", _Json),
)

readings = _rows(
    "readings",
    _public("indicator", sa.Text),
    _public("at", sa.BigInteger),
    _public("value", sa.Double),
    _public("source", _Json, info={"json": True}),
)
sa.Index("ix_cfguard_readings_latest", readings.c.indicator, readings.c.at, readings.c.id)

rankings = _rows(
    "rankings",
    _public("commitment", sa.BigInteger, index=True),
    _public("at", sa.BigInteger),
    _public("model", sa.BigInteger),
    _public("ticket", sa.Double),
    _personal("certainty", sa.Double),
)

CHAINED = (documents, commitments, returns, closures, readings, rankings)


def personal_columns(table: sa.Table) -> list[str]:
    return [column.name for column in table.c if column.info.get("personal")]


def public_columns(table: sa.Table) -> list[str]:
    return [column.name for column in table.c if not column.info.get("personal")]


PERSONAL = tuple(filter(personal_columns, CHAINED))
