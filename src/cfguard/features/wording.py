"""Values and changes in plain words that are safe to print."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np

from cfguard.features.tables import plain


def describe_change(column: Hashable, before: Any, after: Any) -> str:
    """Say what to do, as in "raise savings from 1,200 to 3,000"."""
    name = printable(column) if isinstance(column, str) else f"column {column}"
    if _is_amount(before) and _is_amount(after):
        verb = "raise" if after > before else "lower"
    else:
        verb = "change"
    return f"{verb} {name} from {describe_value(before)} to {describe_value(after)}"


def describe_value(value: Any) -> str:
    if plain(value) is None:
        return "missing"
    if not _is_amount(value):
        return printable(plain(value))
    # str() gives the shortest digits at the value's own precision, also for a float32.
    number = int(value) if float(value).is_integer() else float(str(value))
    return f"{number:,}"


def printable(text: Any) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.bool_)
