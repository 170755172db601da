"""How far a person can move a column, as `Constraints(max_move=...)` says it."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfguard._values import is_number

_DAYS = {"day": 1, "week": 7, "month": 365 / 12, "year": 365}
_TEXT = re.compile(rf"\s*(\d*\.?\d+)\s*(%?)\s*(?:(?:/|per)\s*({'|'.join(_DAYS)}))?\s*")


@dataclass(frozen=True)
class MoveLimit:
    size: float
    is_share: bool = False  # of the person's own value
    per_days: float | None = None  # the time that a move of this size takes

    @classmethod
    def read(cls, given: Any, where: str) -> "MoveLimit":
        if is_number(given) and given > 0:
            return cls(float(given))
        parts = _TEXT.fullmatch(given) if isinstance(given, str) else None
        if parts is None or not float(parts[1]):
            raise ValueError(
                f"{where} is {given!r}. Give an amount above 0 such as 5000, a share such as "
                "'20%', or a pace such as '1/year', '200/month' or '5%/year'."
            )
        return cls(float(parts[1]) / (100 if parts[2] else 1), bool(parts[2]), _DAYS.get(parts[3]))

    def reach(self, values: np.ndarray, term_days: float) -> np.ndarray:
        """Return how far each value can move within a commitment's term."""
        size = self.size * (term_days / self.per_days if self.per_days else 1)
        is_relative = self.is_share and np.isfinite(size)
        return size * np.abs(values) if is_relative else np.full(len(values), size)
