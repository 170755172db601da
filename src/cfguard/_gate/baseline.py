"""The baseline file: what the last release decided, with no personal data."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from cfguard._audit.findings import SEVERITIES
from cfguard._files import strict_json, writing_whole
from cfguard._gate.fields import (
    COUNT,
    TABLE,
    TEXT,
    Field,
    GateFileError,
    is_text,
    list_of,
    one_of,
    parse_file,
    read_table,
)

FORMAT = "cfguard-baseline"
VERSION = 1
MAX_MEGABYTES = 64
MAX_CLASSES = 1000


class Decisions(TypedDict):
    """One class per row. `bits` is base64 of the rows' positions in `classes`, a plane a bit."""

    classes: list[Any]
    bits: str


class Entry(TypedDict):
    """What one check remembers of a release."""

    metrics: dict[str, float]
    holdout: NotRequired[dict[str, Any]]
    decisions: NotRequired[Decisions]
    # An earlier release that later ones are held to as well, so that small steps can't add up.
    anchor: NotRequired[Decisions]
    covered: NotRequired[list[str]]
    findings: NotRequired[dict[str, str]]


def _values(allows: Any, wanted: str) -> Field:
    return Field(lambda table: isinstance(table, dict) and all(map(allows, table.values())), wanted)


_FILE = {
    "format": one_of([FORMAT]).needed,
    "version": Field(lambda value: type(value) is int and value == VERSION, "1").needed,
    "entries": TABLE.needed,
}
_METRICS = _values(lambda value: type(value) in (int, float), "a table of numbers").needed
_DECIDED = {
    "metrics": _METRICS,
    "holdout": TABLE.needed,
    "decisions": TABLE.needed,
    "anchor": TABLE,
}
_AUDITED = {
    "metrics": _METRICS,
    "covered": list_of(is_text, "a list of rubric rows").needed,
    "findings": _values(one_of(SEVERITIES).allows, "a table of severities").needed,
}
_HOLDOUT = {
    "rows": COUNT.needed,
    "hash": TEXT.needed,
    "parts": _values(is_text, "a table of hashes").needed,
}
_DECISIONS = {
    "classes": list_of(lambda v: isinstance(v, str | int | float), "a list of labels").needed,
    "bits": TEXT.needed,
}


def bit_planes(n_classes: int) -> int:
    return max(1, (n_classes - 1).bit_length())


def is_baseline(path: Path) -> bool:
    with path.open("rb") as file:
        return f'"format": "{FORMAT}"'.encode() in file.read(100)


def read_baseline(path: Path) -> dict[str, Entry]:
    """Return the entries by key. A file that is absent or blank has none."""
    try:
        content = parse_file(path, json.loads, MAX_MEGABYTES)
        version = content.get("version") if isinstance(content, dict) else None
        if not (isinstance(version, int) and version > VERSION):
            return {} if content is None else _checked_entries(content, str(path))
    except GateFileError as error:
        raise GateFileError(
            f"{error} Restore the baseline from version control, or delete it and run "
            "`pytest --cfguard-update` on the released model."
        ) from None
    raise GateFileError(
        f"{path} has format version {version}, and this cfguard reads up to {VERSION}. "
        "Upgrade cfguard."
    )


def _checked_entries(content: Any, name: str) -> dict[str, Entry]:
    entries = read_table(content, _FILE, name)["entries"]
    for key, entry in entries.items():
        where = f"The entry {key[:200]!r} of {name}"
        if isinstance(entry, dict) and "covered" in entry:
            read_table(entry, _AUDITED, where)
            continue
        read_table(entry, _DECIDED, where)
        rows = read_table(entry["holdout"], _HOLDOUT, where)["rows"]
        for part in ("decisions", "anchor"):
            if part in entry and not _is_whole(read_table(entry[part], _DECISIONS, where), rows):
                raise GateFileError(f"{where} is damaged: its {part} field doesn't fit its rows.")
    return entries


def _is_whole(decisions: Mapping[str, Any], rows: int) -> bool:
    try:
        size = len(base64.b64decode(decisions["bits"], validate=True))
    except ValueError:
        return False
    n_classes = len(decisions["classes"])
    return 0 < n_classes <= MAX_CLASSES and size == bit_planes(n_classes) * ((rows + 7) // 8)


def write_baseline(path: Path, entries: Mapping[str, Entry]) -> None:
    """Replace the file in one step. Equal entries give equal bytes, in whatever order they came."""
    content = {"format": FORMAT, "version": VERSION, "entries": dict(sorted(entries.items()))}
    text = strict_json(content, indent=2) + "\n"
    if len(text) > MAX_MEGABYTES * 2**20:
        raise GateFileError(
            f"{path} would be larger than the limit of {MAX_MEGABYTES} MB. "
            "Use a smaller holdout, or fewer checks."
        )
    path.resolve().parent.mkdir(parents=True, exist_ok=True)
    with writing_whole(path) as file:
        file.write(text)
