"""What the readers of the baseline and of the settings share: bounded input and checked tables."""

import reprlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cfguard._validation import as_count, as_flag, as_share
from cfguard._wording import did_you_mean


class GateFileError(ValueError):
    """The baseline or the settings can't be used. The message says where, and why.

    Examples
    --------
    >>> from pathlib import Path
    >>> from cfguard.gate import Gate, GateFileError
    >>> _ = Path("cfguard-baseline.json").write_text("not JSON")
    >>> try:
    ...     Gate("cfguard-baseline.json")
    ... except GateFileError:
    ...     print("Restore the baseline from version control.")
    Restore the baseline from version control.
    """


@dataclass(frozen=True)
class Field:
    """What one key may hold, as a test and in words."""

    allows: Callable[[Any], bool]
    wanted: str
    required: bool = False

    @property
    def needed(self) -> "Field":
        return Field(self.allows, self.wanted, required=True)


def is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def list_of(allows: Callable[[Any], bool], wanted: str) -> Field:
    return Field(lambda value: isinstance(value, list) and all(map(allows, value)), wanted)


def one_of(choices: Collection[str]) -> Field:
    wanted = f"one of {', '.join(map(repr, choices))}"
    return Field(lambda value: isinstance(value, str) and value in choices, wanted)


def by_rule(rule: Callable[[Any, str], object], wanted: str) -> Field:
    """Allow in a file what a rule of `_validation` allows in a call."""

    def allows(value: Any) -> bool:
        try:
            rule(value, "value")
        except ValueError:
            return False
        return True

    return Field(allows, wanted)


SHARE = by_rule(as_share, "a number from 0 to 1, such as 0.05 for 5%")
COUNT = by_rule(as_count, "a whole number from 1")
FLAG = by_rule(as_flag, "true or false")
TEXT = Field(is_text, "text in quotes")
TABLE = Field(lambda value: isinstance(value, dict), "a table")


def parse_file(path: Path, parse: Callable[[str], Any], max_megabytes: int) -> Any:
    """Parse a text file. One that is absent or blank gives None."""
    try:
        if path.stat().st_size > max_megabytes * 2**20:
            raise ValueError(f"it is larger than the limit of {max_megabytes} MB")
        text = path.read_text(encoding="utf-8-sig")
        return parse(text) if text.strip() else None
    except FileNotFoundError:
        return None
    except RecursionError:
        raise GateFileError(f"{path} can't be read: it is nested too deeply.") from None
    except (OSError, ValueError) as error:
        raise GateFileError(f"{path} can't be read: {error}.") from None


def read_table(table: Any, fields: Mapping[str, Field], where: str) -> dict[str, Any]:
    """Return `table` if it has every needed key, no unknown one, and only allowed values."""
    if not isinstance(table, dict):
        raise GateFileError(f"{where} must be a table, not {reprlib.repr(table)}.")
    for key, value in table.items():
        if key not in fields:
            hint = did_you_mean(key, fields, f"It takes {', '.join(fields)}.")
            raise GateFileError(f"{where} has the unknown key {key[:100]!r}. {hint}")
        if not fields[key].allows(value):
            raise GateFileError(
                f"{where} has {key} = {reprlib.repr(value)}, but it must be {fields[key].wanted}."
            )
    for key, field in fields.items():
        if field.required and key not in table:
            raise GateFileError(f"{where} lacks {key}, which must be {field.wanted}.")
    return table
