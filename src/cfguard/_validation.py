"""The one rule for each kind of option: shares, counts, numbers and flags."""

import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from cfguard._values import is_number


def as_share(value: Any, name: str, *, exclusive: bool = False) -> float:
    """Read a number from 0 to 1 or, if `exclusive`, strictly between them."""
    if is_number(value) and (0 < value < 1 if exclusive else 0 <= value <= 1):
        return float(value)
    span = "between 0 and 1" if exclusive else "from 0 to 1"
    raise ValueError(f"{name} must be a share {span}, such as 0.05 for 5%, not {value!r}.")


def as_count(value: Any, name: str, *, least: int = 1, most: float = math.inf) -> int:
    if is_number(value) and isinstance(value, Integral) and least <= int(value) <= most:
        return int(value)
    span = f"from {least}" if math.isinf(most) else f"from {least} to {most:,}"
    raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def as_number(value: Any, name: str) -> float:
    if not (isinstance(value, Real | Decimal | np.bool_) and math.isfinite(value)):
        raise ValueError(f"{name} is {value!r}. Give a finite number.")
    return float(value) + 0.0  # SQLite drops the sign of -0.0, which would change its hash
