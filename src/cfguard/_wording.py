"""Values, changes and lists in plain words that are safe to print."""

from collections.abc import Hashable, Iterable, Sequence
from datetime import date
from difflib import get_close_matches
from os.path import commonprefix
from string import ascii_letters, digits
from typing import Any

from cfguard._values import as_python, is_number


def describe_change(column: Hashable, before: Any, after: Any) -> str:
    """Say what to do, as in "raise savings from 1,200 to 3,000"."""
    name = printable(column) if isinstance(column, str) else f"column {column}"
    start, goal = describe_value(_readable(before, after)), describe_value(after)
    return f"{verb_for(before, after)} {name} from {start} to {goal}"


def verb_for(before: Any, after: Any) -> str:
    if is_number(before) and is_number(after):
        return "raise" if after > before else "lower"
    return "change"


def describe_value(value: Any) -> str:
    if as_python(value) is None:
        return "missing"
    if not is_number(value):
        return printable(as_python(value))
    # str() gives the shortest digits at the value's own precision, also for a float32.
    number = int(value) if float(value).is_integer() else float(str(value))
    return f"{number:,}"


def printable(text: Any) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    if (whole := str(text)).isprintable():
        return whole
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in whole)


def column_in_words(column: Hashable) -> str:
    """Name a column for an applicant, as in "card debt"."""
    return printable(column.replace("_", " ")) if isinstance(column, str) else f"column {column}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def day_in_words(day: date) -> str:
    return f"{day:%B} {day.day}, {day.year}"


def count(number: int, noun: str) -> str:
    """Count things, as in "1 row" and "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(lines: Sequence[str], most: int = 10) -> list[str]:
    """Cut a list of sentences short, with one more that counts the rest."""
    rest = len(lines) - most
    return [*lines[:most], f"And {rest:,} more."] if rest > 0 else list(lines)


def listing(words: Iterable[object], most: int = 8) -> str:
    """List words for a message, as in "a, b and 3 more"."""
    listed = list(words)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(str, listed[:most])) + rest


def shorten(values: Iterable[Any], most: int = 8) -> str:
    """List values for a message, each as Python writes it."""
    return listing((repr(as_python(value)) for value in values), most)


def did_you_mean(name: object, known: Iterable[object], otherwise: str) -> str:
    """Suggest the known name that is nearest to a misspelled one, or else say `otherwise`."""
    close = get_close_matches(str(name)[:100], [k for k in known if isinstance(k, str)], n=1)
    return f"Did you mean {close[0]!r}?" if close else otherwise


def _readable(before: Any, after: Any) -> Any:
    """Cut a computed value such as 112.6333333 short, unless that hides the change."""
    if not (isinstance(before, float) and is_number(after) and before != round(before, 4)):
        return before
    short = round(before, 2) if abs(before) >= 10 else float(f"{before:.3g}")
    return short if (short - after) * (before - after) > 0 else before


def stem_of(dummies: Sequence[Hashable]) -> str:
    """Return what the names of a category's dummies begin with, as in "housing_"."""
    names = [str(name) for name in dummies]
    return commonprefix(names).rstrip(ascii_letters + digits)  # noqa: RUF071 - names, not paths


def name_of_dummies(dummies: Sequence[Hashable]) -> str:
    """Name the category that dummies encode: by their stem, or else by listing them."""
    return stem_of(dummies).strip("_=:.- ") or ", ".join(map(str, dummies))
