"""Writing files whole, and values as strict JSON."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from cfguard._values import as_python


@contextmanager
def writing_whole(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[TextIO]:
    """Yield a text file that takes the place of `path` once all of it is on disk, or never.

    A `private` file can be read by its owner only.
    """
    target = Path(path).resolve()
    with TemporaryDirectory(dir=target.parent, prefix=".cfguard-") as folder:
        draft = Path(folder, "draft")
        descriptor = os.open(draft, os.O_CREAT | os.O_WRONLY, 0o600 if private else 0o666)
        with open(descriptor, "w", encoding="utf-8", newline="\n") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def written(text: str, path: str | os.PathLike[str] | None) -> str:
    """Return a report's text. Given a path, also write it there."""
    if path is not None:
        Path(path).write_text(text, encoding="utf-8", errors="backslashreplace")
    return text


def strict_json(document: Any, *, indent: int | None = None) -> str:
    """Write JSON that any parser takes: null for NaN and infinity, text for dates and the like."""
    return json.dumps(_plain(document), allow_nan=False, indent=indent, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    value = as_python(value)
    return None if isinstance(value, float) and math.isinf(value) else value
