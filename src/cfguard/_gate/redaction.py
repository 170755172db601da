"""Keep applicants' values out of messages, and so out of CI logs."""

import re
import traceback
from collections.abc import Collection
from pathlib import Path

_CFGUARD = Path(__file__).parents[1]
# Of cfguard's own modules, these quote a cell of X that they can't convert.
_QUOTING = {_CFGUARD / "_tables" / "casting.py"}
_VALUE = re.compile(r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*"|\d(?:[\d.,:/-]*\d)?(?:e[+-]?\d+)?(?!D))""")
_LONGEST = 2000
_SMALLEST_NAMED_GROUP = 5


def name_group(label: object, size: int, show_values: bool) -> str:
    """Name a group, unless it is so small that its label is one person's value."""
    if show_values or size >= _SMALLEST_NAMED_GROUP:
        return repr(label)
    return "a tiny group (--cfguard-show-values names it)"


def describe_error(
    error: BaseException, *, columns: Collection[str] = (), show_values: bool = False
) -> list[str]:
    """Return an error's message, line by line, and where it was raised.

    In errors from other code, such as "could not convert string to float: 'Jane Doe'", only the
    first line is kept, and in it numbers and any quoted text but `columns` are hidden.
    """
    frames = traceback.extract_tb(error.__traceback__)
    origin = Path(frames[-1].filename)
    ours = origin.is_relative_to(_CFGUARD)
    message = shown = str(error).strip()[:_LONGEST]
    if not show_values and (not ours or origin in _QUOTING) and _may_quote_data(error):
        first_line = message.partition("\n")[0]
        shown = _VALUE.sub(lambda hit: hit[0] if hit[0][1:-1] in columns else "***", first_line)
    lines = f"{type(error).__name__}: {shown}".strip().splitlines()
    if not ours:
        lines.append(f"Raised in {frames[-1].name}, at {origin}:{frames[-1].lineno}.")
    if shown != message:
        lines.append("Values are hidden. Add --cfguard-show-values to see them.")
    return lines


def _may_quote_data(error: BaseException) -> bool:
    return not isinstance(error, AttributeError | ImportError | NameError | OSError | SyntaxError)
