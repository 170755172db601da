"""Hashing a table's rows by their content, whatever the dtypes and the order of the columns.

Released gate baselines hold these hashes, so not a bit of them may change.
"""

import zlib
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard._values import as_floats, holds_numbers

# Numbers take the lower 32 bits, so text and missing values are marked above them.
_TEXT, _MISSING = 1 << 32, 1 << 33


def row_hashes(frame: pd.DataFrame, *, exact: bool = False) -> np.ndarray:
    """Hash each row. Unless `exact`, a cast to float32 or a trip through CSV is no change."""
    rows = np.zeros(len(frame), dtype=np.uint64)
    for name, values in frame.items():
        rows += mix(_cells(values, exact) ^ np.uint64(_checksum(name) << 32))
    return mix(rows)


def _cells(values: pd.Series, exact: bool) -> np.ndarray:
    if holds_numbers(values):
        return _numbers(as_floats(values), exact)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # It holds lists or dicts.
        codes, distinct = pd.factorize(values.astype(str))
    if types.infer_dtype(levels := np.asarray(distinct)) in ("date", "datetime", "datetime64"):
        moments = pd.to_datetime(levels, utc=True).as_unit("us")
        cells = moments.tz_localize(None).to_numpy().view(np.uint64)
    else:
        listed = distinct.tolist()
        cells = np.array([_TEXT | _checksum(level) for level in listed], dtype=np.uint64)
        numeric = [i for i, level in enumerate(listed) if isinstance(level, Number | np.bool_)]
        cells[numeric] = _numbers(np.array([listed[i] for i in numeric], dtype=float), exact)
    return np.append(cells, np.uint64(_MISSING))[codes]


def _numbers(numbers: np.ndarray, exact: bool) -> np.ndarray:
    width = 8 if exact else 4
    with np.errstate(over="ignore"):  # Adding 0 turns -0 into 0.
        cells = (numbers.astype(f"f{width}") + np.float32(0)).view(f"u{width}").astype(np.uint64)
    cells[np.isnan(numbers)] = _MISSING
    return cells


def _checksum(value: Any) -> int:
    return zlib.crc32(str(value).encode(errors="surrogatepass"))


def mix(x: np.ndarray) -> np.ndarray:
    """Scramble bits as SplitMix64 does. Stored hashes must not depend on a library's version."""
    x = x ^ (x >> np.uint64(30))
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x
