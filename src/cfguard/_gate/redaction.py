"""Keep applicants' values out of messages, and so out of CI logs."""

import dis
import re
import traceback
from collections.abc import Collection

from cfguard._errors import PersonalValueError
from cfguard._tables.groups import FEWEST_SHOWN

_VALUE = re.compile(
    r"""(?<!\w)(?:'(?:\\.|[^'\\\n])*'|"[^"\n]*"|\d(?:[\d.,:/-]*\d)?(?:e[+-]?\d+)?(?!D))"""
)
_ABOUT_CODE = (AttributeError, ImportError, NameError, OSError, SyntaxError)
_LONGEST = 2000


def name_group(label: object, size: int, show_values: bool) -> str:
    """Name a group, unless it is so small that its label is one person's value."""
    if show_values or size >= FEWEST_SHOWN:
        return repr(label)
    return "a tiny group (--cfguard-show-values names it)"


def describe_error(
    error: BaseException, *, columns: Collection[str] = (), show_values: bool = False
) -> list[str]:
    """Return an error's message, line by line, and where it was raised.

    Where it may quote a person's value, as in "could not convert string to float: 'Jane Doe'", only
    the first line is kept, and in it numbers and any quoted text but `columns` are hidden.
    """
    message = str(error).strip()
    shown = message if show_values else _redacted(error, columns)
    lines = f"{type(error).__name__}: {shown[:_LONGEST]}".strip().splitlines()
    if not _is_worded_by_cfguard(error):
        origin = traceback.extract_tb(error.__traceback__)[-1]
        lines.append(f"Raised in {origin.name}, at {origin.filename}:{origin.lineno}.")
    if shown != message:
        lines.append("Values are hidden. Add --cfguard-show-values to see them.")
    return lines


def _redacted(error: BaseException, columns: Collection[str]) -> str:
    message = str(error).strip()
    is_safe = isinstance(error, _ABOUT_CODE) or _is_worded_by_cfguard(error)
    if isinstance(error, PersonalValueError) or not is_safe:
        first_line = message.partition("\n")[0]
        return _VALUE.sub(lambda hit: hit[0] if hit[0][1:-1] in columns else "***", first_line)
    # A message may pass on that of the error which led to it.
    if (earlier := error.__context__) is not None:
        return message.replace(str(earlier).strip(), _redacted(earlier, columns))
    return message


def _is_worded_by_cfguard(error: BaseException) -> bool:
    """Whether a `raise` in cfguard made it, and not compiled code that cfguard called."""
    step = error.__traceback__
    while step and step.tb_next:
        step = step.tb_next
    if step is None or not step.tb_frame.f_globals.get("__name__", "").startswith("cfguard."):
        return False
    return dis.opname[step.tb_frame.f_code.co_code[step.tb_lasti]] == "RAISE_VARARGS"
