"""Subject IDs, spelled one way however they arrive."""

import math
import re
from collections import Counter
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
# Each of a person's rows is compared with each of their commitments.
MAX_ROWS_PER_SUBJECT = 100
_MISSING_AS_TEXT = {"", "nan", "None", "<NA>"}
_FLOAT_AS_TEXT = re.compile(r"-?[0-9]+\.0")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-?)(?:[0-9a-fA-F]{4}\1){3}[0-9a-fA-F]{12}")


@dataclass(frozen=True)
class Subjects:
    keys: np.ndarray  # of str, as they are stored: each person in one spelling
    given: np.ndarray  # of str, as each row spelled them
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
        stored = _in_one_spelling(keys)
        _require_few_rows_each(stored)
        return cls(np.array(stored, dtype=object), np.array(keys, dtype=object), whole)

    def take(self, rows: np.ndarray) -> "Subjects":
        return Subjects(self.keys[rows], self.given[rows], self.whole)

    def pair_with(self, stored: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions in `stored` and in these subjects of each pair of equal IDs."""
        rows: dict[str, list[int]] = {}
        for row, key in enumerate(self.keys):
            rows.setdefault(identity(key), []).append(row)
        people = map(identity, stored)
        pairs = [(old, row) for old, person in enumerate(people) for row in rows.get(person, ())]
        old, new = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return old, new


def subject_keys(subject_ids: Any) -> list[str]:
    """Read one ID, or several."""
    if isinstance(subject_ids, pd.DataFrame):  # iterating would yield the names of its columns
        raise TypeError("subject_id is a table. Give one ID, or the column of IDs.")
    several = isinstance(subject_ids, Iterable) and not isinstance(subject_ids, str | bytes)
    return [_key(value, "subject_id") for value in (subject_ids if several else [subject_ids])]


def is_uuid(key: str) -> bool:
    return len(key) in (32, 36) and _UUID.fullmatch(key) is not None


def identity(key: str) -> str:
    """Return what all spellings of one ID share. A UUID may differ in case and in hyphens."""
    return key.replace("-", "").lower() if is_uuid(key) else key


def spellings(keys: Iterable[str]) -> set[str]:
    """List the ways in which a ledger may hold these IDs, so that its index can find them."""
    found = set(keys)
    for key in list(filter(is_uuid, found)):
        for form in (identity(key), str(UUID(key))):
            found.update((form, form.upper()))
    return found


def _in_one_spelling(keys: list[str]) -> list[str]:
    """Keep the user's own spelling of a UUID, unless it is none that `spellings` would list."""
    first: dict[str, str] = {}
    return [
        first.setdefault(identity(key), key if key.isupper() else key.lower())
        if is_uuid(key)
        else key
        for key in keys
    ]


def _require_few_rows_each(keys: list[str]) -> None:
    for key, rows in Counter(keys).most_common(1):
        if rows > MAX_ROWS_PER_SUBJECT:
            raise PersonalValueError(
                f"subject_ids has {key!r} in {rows:,} rows, but one call takes at most "
                f"{MAX_ROWS_PER_SUBJECT} rows of one person. If it stands for an unknown ID, give "
                "each person their own. Otherwise split the call."
            )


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
