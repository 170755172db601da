"""The region that a commitment covers: what counts as having followed the advice."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cfguard._values import as_floats, same_values

OVERSHOOT = 0.25
_ROUNDING = 2.0**-22  # twice the precision of a float32


@dataclass(frozen=True)
class Tolerance:
    """How one column is judged when a person comes back.

    A change that was asked for is met by reaching or passing the advised value. Any other value
    may drift by `amount`, and by no more than `share` of itself. Categories may not drift at all,
    unless `amount` is infinite, which frees a column of any kind.
    """

    numeric: bool
    amount: float = 0.0
    share: float | None = None
    whole: bool = False
    order: tuple[Any, ...] | None = None  # ordinal levels, lowest first; amount counts levels
    follows: bool = False  # moves as a consequence of other changes, so nobody is asked to
    direction: int = 0  # 1 or -1: the way that life moves it, where `share` doesn't apply

    def positions(self, values: pd.Series) -> np.ndarray:
        """Place values on this column's scale: themselves, or their rank. NaN where neither."""
        if self.order is None:
            return as_floats(values)
        ranks = pd.Index(self.order).get_indexer(values.astype(object))
        return np.where(ranks < 0, np.nan, ranks)

    def drift(self, positions: np.ndarray) -> np.ndarray:
        drift = np.full(len(positions), self.amount)
        if self.share is not None:
            drift = np.minimum(drift, self.share * np.abs(positions))
            return np.round(drift) if self.whole else drift
        return drift

    def allowance(self, positions: np.ndarray, side: int) -> np.ndarray:
        """How far each value may move down (-1) or up (1) and still count."""
        drift = self.drift(positions)
        if side == self.direction:
            drift[:] = max(1, np.round(self.amount)) if self.whole else self.amount
        if self.whole or not self.numeric:
            return drift
        # In binary, 0.7 + 0.1 falls short of 0.8, which must count all the same.
        size = np.maximum(np.abs(positions), drift)
        return drift + np.where(np.isfinite(size), np.minimum(_ROUNDING * size, drift / 1000), 0)

    @property
    def scaled(self) -> bool:
        return self.numeric or self.order is not None


@dataclass(frozen=True)
class Regions:
    """One region per row: the person as refused, the advised point, and the tolerances."""

    before: pd.DataFrame
    after: pd.DataFrame
    tolerance: Mapping[Hashable, Tolerance]

    def __len__(self) -> int:
        return len(self.after)

    def take(self, rows: np.ndarray) -> "Regions":
        before, after = (f.iloc[rows].reset_index(drop=True) for f in (self.before, self.after))
        return Regions(before, after, self.tolerance)

    @cached_property
    def asked(self) -> pd.DataFrame:
        """Whether each person was asked to change each column."""
        return pd.DataFrame(
            {
                name: ~same_values(self.before[name], self.after[name]) & (not tolerance.follows)
                for name, tolerance in self.tolerance.items()
            }
        )

    def interval(self, name: Hashable) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and highest position that counts, for a numeric or ordinal column."""
        tolerance, asked = self.tolerance[name], self.asked[name].to_numpy()
        old, new = tolerance.positions(self.before[name]), tolerance.positions(self.after[name])
        down, up = tolerance.allowance(new, -1), tolerance.allowance(new, 1)
        low = np.where(asked, np.where(new < old, -np.inf, new), np.minimum(old, new) - down)
        high = np.where(asked, np.where(new > old, np.inf, new), np.maximum(old, new) + up)
        return low, high

    def inside(self, returned: pd.DataFrame) -> pd.DataFrame:
        """Whether each value of `returned` counts, row for row and column by column."""
        columns = {}
        for name, tolerance in self.tolerance.items():
            counts = same_values(self.after[name], returned[name])
            if tolerance.scaled and not counts.all():
                low, high = self.interval(name)
                positions = tolerance.positions(returned[name])
                counts = counts | ((positions >= low) & (positions <= high))
            if np.isinf(tolerance.amount):
                counts = counts | ~self.asked[name].to_numpy()
            columns[name] = counts
        return pd.DataFrame(columns)

    def sample(self, rng: np.random.Generator) -> pd.DataFrame:
        """Draw a likely return per region: asked amounts overshot by up to 25%, others drifted."""
        drawn = self.after.copy()
        for name, tolerance in self.tolerance.items():
            if not tolerance.numeric or tolerance.order is not None:
                continue
            old, new = as_floats(self.before[name]), as_floats(self.after[name])
            luck = rng.random(len(new))
            drift = np.nan_to_num(tolerance.drift(new), posinf=0.0)
            shift = np.where(
                self.asked[name], (new - old) * OVERSHOOT * luck, drift * (2 * luck - 1)
            )
            if tolerance.whole:
                shift = np.trunc(shift + 0.5 * np.sign(shift) * (drift == np.round(drift)))
            # Nobody overshoots from a positive amount to a negative one.
            drawn[name] = np.where(
                np.minimum(old, new) >= 0, np.maximum(new + shift, 0), new + shift
            )
        return drawn
