"""Writing to applicants, as text or HTML, from a built-in template or the user's own."""

from collections.abc import Callable, Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfguard._templates import environment

if TYPE_CHECKING:
    from jinja2 import Environment

Writer = Callable[[Mapping[str, Any]], str]
_SUFFIXES = {"text": "txt", "html": "html"}


def writer(kind: str, format: str, template: str | PathLike[str] | None) -> Writer:
    """Return what turns values into a "letter" or a "notice"."""
    if format not in tuple(_SUFFIXES):
        raise ValueError(f"format is {format!r}. Give 'text' or 'html'.")
    jinja = _environment_for(format)
    if template is None:
        return jinja.get_template(f"{kind}.{_SUFFIXES[format]}").render
    return _own(jinja, Path(template), kind)


@cache
def _environment_for(format: str) -> "Environment":
    return environment().overlay(autoescape=format == "html")


def _own(jinja: "Environment", path: Path, kind: str) -> Writer:
    from jinja2 import TemplateSyntaxError, UndefinedError

    try:
        template = jinja.from_string(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        error.add_note("template= takes the path of a Jinja file, not its text.")
        raise
    except UnicodeDecodeError:
        raise ValueError(f"The template {path} is not in UTF-8. Save it as such.") from None
    except TemplateSyntaxError as error:
        raise ValueError(f"Line {error.lineno} of the template {path}: {error.message}") from None

    def write(values: Mapping[str, Any]) -> str:
        try:
            text = template.render(values)
        except UndefinedError as error:
            raise ValueError(
                f"In the template {path}, {error.message}. It can use {', '.join(values)}."
            ) from None
        if not text.strip():
            raise ValueError(
                f"The template {path} gives an empty {kind}. Write the {kind}'s text in it, or "
                "leave out template= for the built-in one."
            )
        return text

    return write
