"""The baseline file: what the last release decided, with no personal data."""

import base64
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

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
from cfguard._stats.folds import FOLD_COUNTS

FORMAT = "cfguard-baseline"
VERSION = 2
MAX_MEGABYTES = 64
MAX_CLASSES = 1000
LEVEL_WIDTH = 5
# The baseline keeps no figure about fewer rows than this.
FEWEST_KEPT = 10

# By the key of each group, base64 of a row of little-endian float32.
Numbers = dict[str, str]


class Decisions(TypedDict):
    """One class per row. `bits` is base64 of the rows' positions in `classes`, a plane a bit."""

    classes: list[Any]
    bits: str


class Release(TypedDict):
    """Which model a check saw, and on which day."""

    date: str
    model: NotRequired[str]
    fingerprint: NotRequired[str]


class Entry(TypedDict):
    """What one check remembers of a release. One of format 1 has no `release`."""

    metrics: dict[str, float]
    release: NotRequired[Release]
    holdout: NotRequired[dict[str, Any]]
    decisions: NotRequired[Decisions]
    folds: NotRequired[dict[str, Numbers]]  # by figure
    # An earlier release that later ones are held to as well, so that small steps can't add up.
    anchor: NotRequired[Decisions]
    anchor_folds: NotRequired[dict[str, Numbers]]
    levels: NotRequired[dict[str, Numbers]]
    ledger_head: NotRequired[str]
    covered: NotRequired[list[str]]
    findings: NotRequired[dict[str, str]]


def _values(allows: Any, wanted: str) -> Field:
    return Field(lambda table: isinstance(table, dict) and all(map(allows, table.values())), wanted)


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _tables_of_numbers(*widths: int) -> Field:
    def is_row(text: Any) -> bool:
        try:
            row = unpack_numbers(text)
        except (TypeError, ValueError):
            return False
        return len(row) in widths and bool(np.isfinite(row).all())

    wanted = f"tables of {' or '.join(map(str, widths))} numbers in base64"
    return _values(_values(is_row, "").allows, wanted)


_FILE = {
    "format": one_of([FORMAT]).needed,
    "version": Field(lambda value: type(value) is int and value >= 1, "1 or 2").needed,
    "entries": TABLE.needed,
}
_ANY_ENTRY = {
    "metrics": _values(_is_finite, "a table of numbers").needed,
    "release": TABLE,
}
_RELEASE = {"date": TEXT.needed, "model": TEXT, "fingerprint": TEXT}
# A value with its variance, or with its parts.
_FOLDED = _tables_of_numbers(2, *(1 + n for n in FOLD_COUNTS))
_MEASURED = {
    "holdout": TABLE.needed,
    "decisions": TABLE,
    "folds": _FOLDED,
    "anchor": TABLE,
    "anchor_folds": _FOLDED,
    "levels": _tables_of_numbers(LEVEL_WIDTH),
}
_AUDITED = {
    "covered": list_of(is_text, "a list of rubric rows").needed,
    "findings": _values(one_of(SEVERITIES).allows, "a table of severities").needed,
}
_COMMITTED = {
    "ledger_head": Field(
        lambda value: isinstance(value, str) and bool(re.fullmatch(r"\d+:\w+", value)),
        "what Ledger.head() returned",
    ).needed
}
# Each kind of entry, by the field that only it has.
_KINDS = {"covered": _AUDITED, "ledger_head": _COMMITTED, "holdout": _MEASURED}
_HOLDOUT = {
    "rows": COUNT.needed,
    "hash": TEXT.needed,
    "parts": _values(is_text, "a table of hashes").needed,
}
_DECISIONS = {
    "classes": list_of(lambda v: isinstance(v, str | int | float), "a list of labels").needed,
    "bits": TEXT.needed,
}


def pack_numbers(row: np.ndarray) -> str:
    return base64.b64encode(row.astype("<f4").tobytes()).decode()


def unpack_numbers(text: str) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # damage may have left a signaling NaN
        return np.frombuffer(base64.b64decode(text, validate=True), dtype="<f4").astype(float)


def kind_of(entry: Entry) -> tuple[bool, ...]:
    """Return what two entries share if they are from the same kind of check."""
    return tuple(field in entry for field in (*_KINDS, "decisions"))


def is_format_1(entries: Mapping[str, Entry]) -> bool:
    """Whether release 0.1 could have left these. With only commitments to check, it left none."""
    return not any("release" in entry for entry in entries.values())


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
        own = (_KINDS[mark] for mark in _KINDS if isinstance(entry, dict) and mark in entry)
        read_table(entry, _ANY_ENTRY | next(own, _MEASURED), where)
        if "release" in entry:
            read_table(entry["release"], _RELEASE, where)
        if "holdout" not in entry:
            continue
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
