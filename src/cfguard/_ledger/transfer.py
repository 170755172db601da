"""Lossless export to JSON Lines, and restoring a ledger from it."""

import json
import math
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

import sqlalchemy as sa

from cfguard._files import writing_whole
from cfguard._ledger import chain, codec, tables
from cfguard._ledger.errors import LedgerError
from cfguard._ledger.formats import require_known_version, set_version, stored_version

MAX_LINE_BYTES = 64 * 2**20
_OPENING = b'{"cfguard_ledger":'
_TABLES = {table.name: table for table in (tables.events, *tables.CHAINED)}


def export(connection: sa.Connection, path: Path) -> str:
    """Write every row to a file that only its owner can read, whole or not at all."""
    if path.exists() and not _is_replaceable(path):
        raise FileExistsError(f"{path} exists and is not an earlier export. Choose another path.")
    head, version = chain.head(connection), stored_version(connection)
    try:
        with writing_whole(path, private=True) as file:
            file.write(codec.dumps({"cfguard_ledger": version, "head": head}) + "\n")
            for table in _TABLES.values():
                file.writelines(_lines(connection, table))
    except OSError as error:
        raise LedgerError(f"Can't write the export {path}: {error.strerror}.") from None
    return head


def _is_replaceable(path: Path) -> bool:
    """Whether a file is empty or an export, so that a slip can't overwrite the ledger itself."""
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(_OPENING)) in (b"", _OPENING)


def _lines(connection: sa.Connection, table: sa.Table) -> Iterator[str]:
    plain = [column.name for column in table.c if not column.info.get("json")]
    nested = [column.name for column in table.c if column.info.get("json")]
    for row in chain.stream(connection, table, plain + nested):
        line = codec.dumps({"table": table.name, **dict(zip(plain, row, strict=False))})
        texts = zip(nested, row[len(plain) :], strict=True)
        yield line[:-1] + "".join([f',"{name}":{text or "null"}' for name, text in texts]) + "}\n"


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Check that a file is an export of a known format, and return its first line."""
    header = _parse(file.readline(1000), file.name, 1)
    require_known_version(header.get("cfguard_ledger"), file.name)
    return header


def restore(connection: sa.Connection, file: BinaryIO, header: dict[str, Any]) -> None:
    """Fill an empty ledger with the rest of an export, and verify it."""
    for table, rows in groupby(_rows(file), itemgetter(0)):
        while chunk := [row for _, row in islice(rows, 10_000)]:
            connection.execute(table.insert(), chunk)
    set_version(connection, header["cfguard_ledger"])
    chain.verify(connection, str(header.get("head")))


def _rows(file: BinaryIO) -> Iterator[tuple[sa.Table, dict[str, Any]]]:
    lines = iter(lambda: file.readline(MAX_LINE_BYTES), b"")
    rules = {
        name: [(c.name, c.info.get("json"), c.nullable, c.type.python_type) for c in table.c]
        for name, table in _TABLES.items()
    }
    for number, line in enumerate(lines, start=2):
        if line.isspace():
            continue
        row = _parse(line, file.name, number)
        table = _TABLES.get(str(row.pop("table", None)))
        if table is None or row.keys() != set(table.c.keys()):
            raise LedgerError(f"Line {number} of {file.name} is not a row of any ledger table.")
        for name, is_json, nullable, kind in rules[table.name]:
            if row[name] is None and nullable:
                continue
            if is_json:
                row[name] = json.dumps(row[name], separators=(",", ":"))
            elif not _fits(row[name], kind):
                raise LedgerError(f"Line {number} of {file.name} has an invalid {name!r}.")
        yield table, row


def _fits(value: Any, kind: Any) -> bool:
    if type(value) is not kind:
        return False
    if kind is str:
        return bool(value.isprintable())
    return bool(abs(value) < 2**63) if kind is int else math.isfinite(value)


def _parse(line: bytes, name: Any, number: int) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise LedgerError(
            f"Line {number} of {name} is not a JSON object of up to {MAX_LINE_BYTES // 2**20} MB. "
            "Give the unchanged file that `cfguard ledger export` wrote."
        )
    return row
