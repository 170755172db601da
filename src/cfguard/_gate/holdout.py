"""Recognize a holdout by its content, and pack the decisions on it.

Rows are put in the order of their hashes. So neither dtypes nor the order of rows or columns
matter, and a bit of the baseline can't be tied to a person without that whole holdout.
"""

import base64
import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard._gate.baseline import Decisions, bit_planes
from cfguard._gate.fields import GateFileError

# Numbers take the lower 32 bits, so text and gaps are marked above them.
_TEXT, _GAP = 1 << 32, 1 << 33


@dataclass(frozen=True)
class Holdout:
    """`identity` goes into the baseline; `order` lists the rows as the baseline stores them."""

    identity: dict[str, Any]
    order: np.ndarray

    @classmethod
    def of(cls, parts: Mapping[str, pd.DataFrame]) -> "Holdout":
        hashes = {name: _row_hashes(frame) for name, frame in parts.items()}
        joint = np.zeros(len(parts["X"]), dtype=np.uint64)
        for rows in hashes.values():
            joint = _mix(joint + rows)
        order = np.argsort(joint, kind="stable")
        identity = {
            "rows": len(joint),
            "hash": hashlib.sha256(joint[order].astype("<u8").tobytes()).hexdigest(),
            # Only to say which part has changed.
            "parts": {name: f"{int(rows.sum()):016x}" for name, rows in hashes.items()},
        }
        return cls(identity, order)

    def pack(self, codes: np.ndarray, classes: list[Any]) -> Decisions:
        ordered = codes[self.order].astype(np.uint16)
        planes = [np.packbits((ordered >> bit) & 1) for bit in range(bit_planes(len(classes)))]
        return {
            "classes": classes,
            "bits": base64.b64encode(np.concatenate(planes).tobytes()).decode(),
        }

    def unpack(self, decisions: Decisions, classes: list[Any]) -> np.ndarray:
        """Return each row's position in `classes`, or -1 for a class that isn't among them."""
        stored = decisions["classes"]
        packed = np.frombuffer(base64.b64decode(decisions["bits"]), dtype=np.uint8)
        codes = np.zeros(len(self.order), dtype=np.intp)
        for bit, plane in enumerate(packed.reshape(bit_planes(len(stored)), -1)):
            codes[self.order] += np.unpackbits(plane, count=len(codes)).astype(np.intp) << bit
        if codes.max() >= len(stored):
            raise GateFileError("The baseline's entry is damaged. Restore it from version control.")
        return np.array([classes.index(c) if c in classes else -1 for c in stored])[codes]


def describe_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Say how two holdouts differ, if they do."""
    if old["rows"] != new["rows"]:
        return f"it had {old['rows']:,} rows and now has {new['rows']:,}"
    if old["hash"] == new["hash"]:
        return None
    names = {"y": "y (or favorable_label)"}
    parts = [p for p in old["parts"] | new["parts"] if old["parts"].get(p) != new["parts"].get(p)]
    if not parts:
        return "X, y and the groups no longer line up row by row as they did"
    return f"{' and '.join(names.get(part, part) for part in parts)} changed"


def _row_hashes(frame: pd.DataFrame) -> np.ndarray:
    rows = np.zeros(len(frame), dtype=np.uint64)
    for name, values in frame.items():
        rows += _mix(_cells(values) ^ np.uint64(_checksum(name) << 32))
    return _mix(rows)


def _cells(values: pd.Series) -> np.ndarray:
    if types.is_numeric_dtype(values):
        return _numbers(values.to_numpy(dtype=float, na_value=np.nan))
    codes, distinct = pd.factorize(values)
    if types.infer_dtype(levels := np.asarray(distinct)) in ("date", "datetime", "datetime64"):
        moments = pd.to_datetime(levels, utc=True).as_unit("us")
        cells = moments.tz_localize(None).to_numpy().view(np.uint64)
    else:
        listed = distinct.tolist()
        cells = np.array([_TEXT | _checksum(level) for level in listed], dtype=np.uint64)
        numeric = [i for i, level in enumerate(listed) if isinstance(level, Number | np.bool_)]
        cells[numeric] = _numbers(np.array([listed[i] for i in numeric], dtype=float))
    return np.append(cells, np.uint64(_GAP))[codes]


def _numbers(numbers: np.ndarray) -> np.ndarray:
    # At single precision, float32 and a trip through CSV are no change. Adding 0 turns -0 into 0.
    with np.errstate(over="ignore"):
        cells = (numbers.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
    cells[np.isnan(numbers)] = _GAP
    return cells


def _checksum(value: Any) -> int:
    return zlib.crc32(str(value).encode(errors="surrogatepass"))


def _mix(x: np.ndarray) -> np.ndarray:
    """Scramble bits as SplitMix64 does. Stored hashes must not depend on a library's version."""
    x = x ^ (x >> np.uint64(30))
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x
