"""Describe an exception without the applicant's value that its message may quote."""

import re
import traceback
from collections.abc import Collection
from pathlib import Path

_CFGUARD = Path(__file__).parents[1]
# Of cfguard's own modules, these quote a cell of X that they can't convert.
_QUOTING = {_CFGUARD / "features" / "schema.py"}
_VALUE = re.compile(r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*"|\d[\d.,:/-]*\d(?:e[+-]?\d+)?)""")
_LONGEST = 2000


def describe_error(
    error: BaseException, *, columns: Collection[str] = (), show_values: bool = False
) -> list[str]:
    """Return an error's message, line by line, and where it was raised.

    In errors from other code, such as "could not convert string to float: 'Jane Doe'", numbers
    and quoted text are hidden, unless they name one of `columns`.
    """
    frames = traceback.extract_tb(error.__traceback__)
    origin = Path(frames[-1].filename)
    ours = origin.is_relative_to(_CFGUARD)
    message = shown = str(error)[:_LONGEST]
    if not show_values and (not ours or origin in _QUOTING) and _may_quote_data(error):
        shown = _VALUE.sub(lambda hit: hit[0] if hit[0][1:-1] in columns else "***", message)
    lines = f"{type(error).__name__}: {shown}".strip().splitlines()
    if not ours:
        lines.append(f"Raised in {frames[-1].name}, at {origin}:{frames[-1].lineno}.")
    if shown != message:
        lines.append("Values are hidden. Add --cfguard-show-values to see them.")
    return lines


def _may_quote_data(error: BaseException) -> bool:
    return not isinstance(error, AttributeError | ImportError | NameError | OSError | SyntaxError)
