"""Subject IDs, spelled one way however they arrive."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from cfguard._errors import PersonalValueError
from cfguard._tables.frames import per_row
from cfguard._values import as_python

SubjectId = str | int | UUID
SubjectIds = SubjectId | Iterable[SubjectId]

MAX_ID_LENGTH = 256
_MISSING_AS_TEXT = {"", "nan", "None", "<NA>"}
_FLOAT_AS_TEXT = re.compile(r"-?[0-9]+\.0")


@dataclass(frozen=True)
class Subjects:
    keys: np.ndarray  # of str
    whole: bool  # all were given as whole numbers, and are shown as such

    @classmethod
    def read(cls, subject_ids: Any, index: pd.Index) -> "Subjects":
        """Read one ID for each row of a table."""
        if isinstance(subject_ids, str):
            raise TypeError(
                f"subject_ids must hold one value per row of X, not {subject_ids!r}. Pass a "
                f"column, as in X[{subject_ids!r}], or a list, as in [{subject_ids!r}]."
            )
        if isinstance(subject_ids, list | tuple):
            # Left to pandas, one float among large integers would round them all.
            subject_ids = np.fromiter(subject_ids, dtype=object, count=len(subject_ids))
        values = per_row(subject_ids, index, "subject_ids")
        if values.dtype.kind == "f" and (lossy := values[np.spacing(values.abs()) > 1]).size:
            raise _imprecise(lossy.iloc[0])
        given = values.tolist()
        keys = [_key(value, f"subject_ids[{row}]") for row, value in enumerate(given)]
        whole = all(not isinstance(v, str | UUID) and abs(int(v)) < 2**63 for v in given)
        return cls(np.array(keys, dtype=object), whole)

    def take(self, rows: np.ndarray) -> "Subjects":
        return Subjects(self.keys[rows], self.whole)

    def pair_with(self, stored: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions in `stored` and in these subjects of each pair of equal IDs."""
        rows: dict[str, list[int]] = {}
        for row, key in enumerate(self.keys):
            rows.setdefault(key, []).append(row)
        pairs = [(old, row) for old, key in enumerate(stored) for row in rows.get(key, ())]
        old, new = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return old, new


def subject_keys(subject_ids: Any) -> list[str]:
    """Read one ID, or several."""
    if isinstance(subject_ids, pd.DataFrame):  # iterating would yield the names of its columns
        raise TypeError("subject_id is a table. Give one ID, or the column of IDs.")
    several = isinstance(subject_ids, Iterable) and not isinstance(subject_ids, str | bytes)
    return [_key(value, "subject_id") for value in (subject_ids if several else [subject_ids])]


def _key(value: Any, name: str) -> str:
    if type(value) is int and abs(value) < 2**63:
        return str(value)
    value = as_python(value)
    if value is None or (isinstance(value, str) and value.strip() in _MISSING_AS_TEXT):
        raise ValueError(f"{name} is missing. A commitment is found by its ID, so give each one.")
    if isinstance(value, float) and 2**53 <= abs(value) < np.inf:
        raise _imprecise(value)
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise PersonalValueError(f"{name} is {value!r}. An ID is text, a whole number or a UUID.")
    key = str(value).strip()
    if len(key) > MAX_ID_LENGTH or not key.isprintable():
        raise PersonalValueError(
            f"{name} is {key[:40]!r}. An ID is one line of up to {MAX_ID_LENGTH} characters."
        )
    return key[:-2] if key.endswith(".0") and _FLOAT_AS_TEXT.fullmatch(key) else key


def _imprecise(value: Any) -> ValueError:
    return PersonalValueError(
        f"The subject ID {as_python(value)!r} is a float too large to be exact, so it may have "
        "lost digits. Read the IDs as integers or as text."
    )
