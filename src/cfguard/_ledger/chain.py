"""The hash chain: appending an event, and checking all of them."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from cfguard._ledger import codec, tables
from cfguard._ledger.errors import TamperedError
from cfguard._times import as_time

_SALT_DIGITS = 32
# Altered rows may hold anything, and must give a wrong hash instead of a crash.
_canonical = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=repr).encode

# Statements are built once, since building one takes longer than running it.
_EVENTS, _DOCUMENTS = tables.events.c, tables.documents.c
_LAST_EVENT = sa.select(_EVENTS.id, _EVENTS.hash).order_by(_EVENTS.id.desc()).limit(1)
_DOCUMENT_ID = sa.select(_DOCUMENTS.id).where(_DOCUMENTS.digest == sa.bindparam("digest"))
_insert_into = cache(sa.insert)


@cache
def _last_id_of(table: sa.Table) -> Any:
    return sa.select(sa.func.max(table.c.id))


def _hash(value: Any) -> str:
    return hashlib.sha256(_canonical(value).encode()).hexdigest()


def _lines(rows: Iterable[Sequence[Any]]) -> bytes:
    return "".join([f"{_canonical(row)}\n" for row in rows]).encode()


def _last_event(connection: sa.Connection) -> tuple[int, str]:
    last = connection.execute(_LAST_EVENT).first()
    return (last[0], last[1]) if last else (0, "")


def head(connection: sa.Connection) -> str:
    return "{}:{}".format(*_last_event(connection))


class Event:
    """Writes the rows of one event, inside a transaction of the only writer."""

    def __init__(self, connection: sa.Connection, kind: str) -> None:
        self._connection, self._kind = connection, kind
        last, self._previous = _last_event(connection)
        self._id = last + 1
        self._digests: dict[str, Any] = defaultdict(hashlib.sha256)

    def next_id(self, table: sa.Table) -> int:
        return (self._connection.scalar(_last_id_of(table)) or 0) + 1

    def add(self, table: sa.Table, **given: Any) -> None:
        """Append rows. Each column is a list, or one value for all rows."""
        count = min((len(v) for v in given.values() if isinstance(v, list)), default=1)
        if not count:
            return
        first = self.next_id(table)
        columns: dict[str, list[Any]] = {
            name: value if isinstance(value, list) else [value] * count
            for name, value in {**given, "event": self._id}.items()
        }
        columns["id"] = list(range(first, first + count))

        def rows(names: Iterable[str]) -> Iterable[tuple[Any, ...]]:
            return zip(*(columns[name] for name in names), strict=True)

        if personal := tables.personal_columns(table):
            columns["salt"] = re.findall(
                f".{{{_SALT_DIGITS}}}", os.urandom(count * _SALT_DIGITS // 2).hex()
            )
            columns["seal"] = [_hash(row) for row in rows(personal)]
        self._digests[table.name].update(_lines(rows(tables.public_columns(table))))
        self._connection.execute(
            _insert_into(table), list(map(dict, map(zip, repeat(list(columns)), rows(columns))))
        )

    def document(self, content: Mapping[str, Any]) -> int:
        """Return the number of a document, and store it if it is new."""
        table, body = tables.documents, codec.dumps(content)
        digest = hashlib.sha256(body.encode()).hexdigest()
        number = self._connection.scalar(_DOCUMENT_ID, {"digest": digest})
        if number is None:
            number = self.next_id(table)
            self.add(table, digest=digest, body=body)
        return number

    def close(self) -> None:
        """Chain the event to the one before it. An event without rows leaves no trace."""
        if not self._digests:
            return
        contents = {name: digest.hexdigest() for name, digest in sorted(self._digests.items())}
        row = {
            "id": self._id,
            "kind": self._kind,
            "recorded_at": tables.micros(as_time()),
            "contents": codec.dumps(contents),
        }
        row["hash"] = _hash([self._previous, *row.values()])
        self._connection.execute(_insert_into(tables.events), row)


def verify(connection: sa.Connection, known_head: str | None = None) -> str:
    """Raise TamperedError unless every row is as it was written. Return the head."""
    wanted = None if known_head is None else _parse_head(known_head)
    if connection.dialect.name == "sqlite":
        # Lookups go through indexes, which the hashes don't cover.
        verdict = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()
        if verdict != "ok":
            raise TamperedError(f"The ledger's file is corrupt: {' '.join(str(verdict).split())}.")
    closures = tables.closures
    erasures = sa.select(closures.c.commitment).where(closures.c.status == "erased")
    erased = set(connection.scalars(erasures))
    digests = {table.name: _digest_rows(connection, table, erased) for table in tables.CHAINED}
    count, previous = 0, ""
    for number, kind, recorded_at, contents, stored in stream(connection, tables.events):
        count += 1
        if number != count:
            raise TamperedError(f"Event {count} was removed: the next one is {number}.")
        if stored != _hash([previous, number, kind, recorded_at, contents]):
            raise TamperedError(f"Event {number} was edited or moved: its hash doesn't match.")
        found = {name: rows.pop(number) for name, rows in sorted(digests.items()) if number in rows}
        if codec.dumps(found) != contents:
            raise TamperedError(f"Rows of event {number} ({kind!r}) were edited, added or removed.")
        if wanted and wanted[0] == number and wanted[1] != stored:
            raise TamperedError(
                f"Event {number} doesn't match the given head: history was rewritten, or the head "
                "is another ledger's."
            )
        previous = stored
    for name, rows in digests.items():
        for number in rows:
            raise TamperedError(f"{name} has rows of event {number}, which is not in the chain.")
    if count < (wanted[0] if wanted else 1):
        raise TamperedError(f"The ledger was truncated: it ends early, at event {count}.")
    return f"{count}:{previous}"


def stream(connection: sa.Connection, table: sa.Table, names: Sequence[str] = ()) -> Iterable[Any]:
    """Yield a table's rows in order, without holding them all."""
    query = (
        sa.select(*([table.c[name] for name in names] or table.c))
        .order_by(table.c.id)
        .limit(20_000)
    )
    rows = connection.execute(query).all()
    while rows:
        yield from rows
        rows = connection.execute(query.where(table.c.id > rows[-1].id)).all()


def _digest_rows(connection: sa.Connection, table: sa.Table, erased: set[int]) -> dict[int, str]:
    """Check each row's seal, and return the digest of each event's rows."""
    public, personal = tables.public_columns(table), tables.personal_columns(table)
    owner = public.index("commitment") if "commitment" in public else 0
    blank = (None,) * len(personal)
    digests: dict[int, str] = {}
    everything = stream(connection, table, public + personal)
    for number, rows in groupby(everything, itemgetter(1)):
        digest = hashlib.sha256()
        for row in rows:
            shown, hidden = row[: len(public)], row[len(public) :]
            if personal and not (
                hidden == blank if row[owner] in erased else _hash(hidden) == shown[-1]
            ):
                raise TamperedError(f"Row {row[0]} of {table.name} was edited (event {number}).")
            digest.update(_lines([shown]))
        if number in digests:
            raise TamperedError(f"Rows of event {number} in {table.name} were moved or added.")
        digests[number] = digest.hexdigest()
    return digests


def _parse_head(text: Any) -> tuple[int, str]:
    match = re.fullmatch(r"([1-9][0-9]{0,17}):([0-9a-f]{64})", str(text).strip())
    if not match:
        raise ValueError(
            f"head is {text!r}. Give what Ledger.head() returned, such as '12:9f3a...'."
        )
    return int(match[1]), match[2]
