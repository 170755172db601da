"""Where real people are in a column, found so that outliers and special codes don't move it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

# The scale is the span of the middle 90%, but no more than this many interquartile ranges. That is
# what a lognormal amount has, so only a heavier tail is cut.
MOST_QUARTILE_RANGES = 3.5
# The range runs from the 1st to the 99th percentile, within this many scales of the quartiles.
FENCE = 3
STEPS_PER_SCALE = 30
# Codes are a few repeated values, set apart by several times the spacing of the values beside them.
MOST_CODES, FEWEST_REPEATS, ISOLATION = 5, 3, 5
# They look made up, as 98, 999.9 and 7777 do, or lie this many times the others' span away.
_MADE_UP = re.compile(r"9|9[6-9]|99+\d|77+|88+")
FAR_AWAY = 20
RARE_SHARE = 0.01
_NO_ANSWER = {
    "", "?", "-", "missing", "n/a", "na", "nan", "null", "undefined", "unknown", "unspecified",
    "not stated", "not specified", "not available", "no answer", "refused",
}  # fmt: skip
_LEFTOVERS = {"other", "others"}


@dataclass(frozen=True)
class Spread:
    """An amount's usual size of change, its round step, and the range where real people are."""

    scale: float = 1.0
    step: float = 1.0
    low: float = math.nan
    high: float = math.nan
    least: float = math.nan  # of all that are not codes
    most: float = math.nan
    special: tuple[float, ...] = ()
    unit: int = 0  # the whole number that divides all values, if there is one

    @classmethod
    def learn(cls, numbers: np.ndarray, special: Sequence[float] | None) -> "Spread":
        values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        codes = tuple(_find_codes(values, counts) if special is None else special)
        real = ~np.isin(values, codes)
        values, counts = values[real], counts[real]
        if not len(values):
            return cls(special=codes)
        low, near_low, lower, upper, near_high, high = quantiles(
            values, counts, [0.01, 0.05, 0.25, 0.75, 0.95, 0.99]
        ).tolist()
        scale = min(near_high - near_low, MOST_QUARTILE_RANGES * (upper - lower) or math.inf)
        if not scale:  # nearly everyone has one value, so see how far the others are from it
            others = values != lower
            typical = (
                quantiles(values[others], counts[others], [0.5]) if others.any() else lower + 1
            )
            scale = abs(float(np.squeeze(typical)) - lower)
        low, high = max(low, lower - FENCE * scale), min(high, upper + FENCE * scale)
        extremes = float(values[0]), float(values[-1])
        unit = _unit(values)
        return cls(
            scale, round_step(scale / STEPS_PER_SCALE, unit), low, high, *extremes, codes, unit
        )

    @property
    def real_range(self) -> tuple[float, float]:
        """All that was seen, short of far outliers, rounded outward to whole steps."""
        low = max(self.least, self.low - FENCE * self.scale)
        high = min(self.most, self.high + FENCE * self.scale)
        steps = np.floor(low / self.step + 1e-9), np.ceil(high / self.step - 1e-9)
        low, high = (_without_noise(each * self.step) for each in steps)
        return low, high

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """Round to a tenth of a step, which tells of no one person."""
        size = round_step(self.step / 10, self.unit)
        return np.array([_without_noise(each * size) for each in np.round(numbers / size)])


def _without_noise(number: float) -> float:
    return float(f"{number:.15g}") + 0.0


def quantiles(values: np.ndarray, counts: np.ndarray, shares: Any) -> np.ndarray:
    """Return quantiles of rising values that occur `counts` times. Each is one of the values."""
    return np.asarray(np.quantile(values, shares, weights=counts, method="inverted_cdf"))


def common_levels(values: pd.Series) -> tuple[Any, ...]:
    """Return the levels that enough people have, and that say something about them."""
    shares = values.value_counts(normalize=True, sort=False)
    # Of hundreds of levels, even a usual one has less than 1%.
    common = shares[shares >= min(RARE_SHARE, 0.25 / max(len(shares), 1))]
    return tuple(level for level in common.index.tolist() if not is_vague(level))


def is_no_answer(level: Any) -> bool:
    """Whether a level stands for a missing value."""
    return _plain(level) in _NO_ANSWER


def is_vague(level: Any) -> bool:
    """Whether a level names nothing that a person could aim for."""
    return is_no_answer(level) or _plain(level) in _LEFTOVERS


def _plain(level: Any) -> str | None:
    return level.replace("_", " ").strip(" ()<>").lower() if isinstance(level, str) else None


def round_step(most: float, unit: int) -> float:
    """Return 1, 2 or 5 times a power of ten, as a multiple of the `unit` if there is one."""
    most = max(most, 1e-300)  # a tinier one could round to 0
    power = math.floor(math.log10(most))
    step = max(
        size for digit in (1, 2, 5) if (size := float(f"{digit}e{power}")) <= most * 1.000001
    )
    return float(unit * max(1, round(step / unit))) if unit else step


def _unit(values: np.ndarray) -> int:
    if not ((values == np.round(values)).all() and np.abs(values).max() < 2**53):
        return 0
    return max(int(np.gcd.reduce(values.astype(np.int64))), 1)


def _find_codes(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """Find the codes among the isolated values at either end."""
    at_bottom, negatives = _isolated(values, counts), int((values < 0).sum())
    # Bureaus mark "no record" by a small negative number, also in a column of large amounts.
    if at_bottom < negatives <= min(MOST_CODES, len(values) - MOST_CODES - 1):
        apart = values[negatives] - values[negatives - 1] > 2 * np.diff(values[negatives:]).min()
        if apart and counts[:negatives].mean() >= FEWEST_REPEATS:
            at_bottom = negatives
    low = _codes_among(values, counts, at_bottom)
    values, counts = (each[~np.isin(values, low)][::-1] for each in (values, counts))
    return sorted(low + _codes_among(values, counts, _isolated(-values, counts)))


def _codes_among(values: np.ndarray, counts: np.ndarray, n_isolated: int) -> list[float]:
    """Tell which of the first values are codes, since isolation alone won't do.

    A term of 360 months among car loans is real, and so is any 0.
    """
    others, codes = values[n_isolated:], []
    for value, count in zip(values[:n_isolated].tolist(), counts, strict=False):
        is_far = abs(value - others[0]) > FAR_AWAY * np.ptp(others) and count >= FEWEST_REPEATS
        is_digit = value in range(1, 10) and value < others[0]  # as "no score" below real scores
        stands_out = (is_far or is_digit) and len(others) > MOST_CODES
        if value and (stands_out or value in range(-9, 0) or _looks_made_up(value)):
            codes.append(value)
    return codes


def is_usual_code(value: float) -> bool:
    return value in range(-9, 10) or _looks_made_up(value)


def _looks_made_up(value: float) -> bool:
    digits = format(abs(value), ".0f" if value.is_integer() else ".7g").replace(".", "")
    return _MADE_UP.fullmatch(digits) is not None


def _isolated(values: np.ndarray, counts: np.ndarray) -> int:
    """Count the lowest values that stand apart from the others."""
    spacing = np.diff(values[: 2 * MOST_CODES + 1])
    for size in range(min(MOST_CODES, len(values) - 2), 0, -1):
        is_apart = spacing[size - 1] >= ISOLATION * spacing[size : size + MOST_CODES].max()
        if is_apart and counts[:size].sum() >= FEWEST_REPEATS * size:
            lower, upper = quantiles(values[size:], counts[size:], [0.25, 0.75])
            if spacing[size - 1] >= (upper - lower) / 2:  # and not just a floor under dense values
                return size
    return 0
