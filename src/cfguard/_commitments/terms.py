"""What is promised: until when, under which conditions, and at what rate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.selection import Lottery, Selection, ShareByKind
from cfguard._times import When, as_time
from cfguard._validation import as_number, as_share

_LONGEST = timedelta(days=36525)


@dataclass(frozen=True)
class Condition:
    """A circumstance in which less is promised: an indicator is beyond a threshold.

    Parameters
    ----------
    indicator : str
        The name under which `Ledger.record_indicator` records its readings.
    above, below : float or None
        The condition holds while the latest reading is strictly above `above` or below `below`.
    rate : float
        The share of commitments promised while it holds. The default is no guarantee.
    description : str or None
        The indicator in words, for the applicant's letter.

    Examples
    --------
    >>> from cfguard import Condition
    >>> slump = Condition("unemployment", above=8, rate=0.7)
    >>> slump.holds({"unemployment": 9.1}), slump.holds({})
    (True, False)
    """

    indicator: str
    _: KW_ONLY
    above: float | None = None
    below: float | None = None
    rate: float = 0.0
    description: str | None = None

    def __post_init__(self) -> None:
        require_indicator(self.indicator)
        where = f"Condition({self.indicator!r})"
        if self.above is None and self.below is None:
            raise ValueError(f"{where} has no threshold. Give above=, below= or both.")
        for side in ("above", "below"):
            if (value := getattr(self, side)) is not None:
                object.__setattr__(self, side, as_number(value, f"{side} in {where}"))
        if self.above is not None and self.below is not None and self.above < self.below:
            raise ValueError(
                f"{where} would always hold, since every reading is above {self.above:g} or below "
                f"{self.below:g}. Swap the two."
            )
        if not isinstance(self.description, str | None):
            raise TypeError(f"description in {where} is {self.description!r}. Give text.")
        object.__setattr__(self, "rate", as_share(self.rate, f"rate in {where}"))

    def holds(self, readings: Mapping[str, float]) -> bool:
        """Whether the condition holds. It doesn't while its indicator has no reading.

        Parameters
        ----------
        readings : dict of str to float
            The latest reading of each indicator, by its name.
        """
        value = readings.get(self.indicator, math.nan)
        too_high = self.above is not None and value > self.above
        return too_high or (self.below is not None and value < self.below)


@dataclass(frozen=True)
class Terms:
    """What is promised. Terms are stored with each commitment and never change afterward.

    Parameters
    ----------
    expires_in : timedelta or None
        How long a commitment lasts, up to and including its last moment. None is forever.
    expires_at : time or None
        A fixed expiry, which takes the place of `expires_in`.
    rate : float
        The share of commitments promised in normal times.
    conditions : list of Condition
        Circumstances in which less is promised. Where several hold, the lowest rate applies.
    selection : Lottery, ShareByKind or ByCertainty
        The rule that chooses who is owed while the rate is below 1.

    Examples
    --------
    >>> from cfguard import Condition, Terms
    >>> terms = Terms(rate=0.9, conditions=[Condition("unemployment", above=8, rate=0.7)])
    >>> terms.rate_under({"unemployment": 5.1}), terms.rate_under({"unemployment": 9.4})
    (0.9, 0.7)
    """

    expires_in: timedelta | None = timedelta(days=365)
    _: KW_ONLY
    expires_at: When = None
    rate: float = 1.0
    conditions: Sequence[Condition] = ()
    selection: Selection = Lottery()  # noqa: RUF009 - a frozen value

    def __post_init__(self) -> None:
        if self.expires_in is not None:
            object.__setattr__(self, "expires_in", _as_duration(self.expires_in))
        if self.expires_at is not None:
            object.__setattr__(self, "expires_at", as_time(self.expires_at, "expires_at"))
        object.__setattr__(self, "rate", as_share(self.rate, "rate"))
        given: Any = self.conditions
        listed = tuple(given) if isinstance(given, list | tuple) else (given,)
        object.__setattr__(self, "conditions", listed)
        for condition in self.conditions:
            if not isinstance(condition, Condition):
                raise TypeError(
                    f"conditions holds {condition!r}. Give a list such as "
                    "[Condition('unemployment', above=8, rate=0.7)]."
                )
            if condition.rate > self.rate:
                raise ValueError(
                    f"Condition({condition.indicator!r}) promises {condition.rate:g}, more than "
                    f"the normal rate of {self.rate:g}. A condition can only lower the rate."
                )
        if not isinstance(self.selection, Selection):
            raise TypeError(
                f"selection is {self.selection!r}. Use Lottery(), ShareByKind() or ByCertainty()."
            )

    @property
    def unconditional(self) -> bool:
        """Whether every commitment is owed until it expires."""
        capped = isinstance(self.selection, ShareByKind) and bool(self.selection.shares)
        return self.rate == 1 and not self.conditions and not capped

    def rate_under(self, readings: Mapping[str, float]) -> float:
        """Return the promised rate, given the latest reading of each indicator.

        Parameters
        ----------
        readings : dict of str to float
            The latest reading of each indicator, by its name.
        """
        return min([self.rate, *(c.rate for c in self.conditions if c.holds(readings))])

    def expiry(self, issued_at: datetime) -> datetime | None:
        """Return the last moment of a commitment made at `issued_at`, or None if it has none.

        Parameters
        ----------
        issued_at : datetime
            The time of issue, with a time zone.

        Examples
        --------
        >>> from datetime import timedelta
        >>> import pandas as pd
        >>> from cfguard import Terms
        >>> issued_at = pd.Timestamp("2025-01-10", tz="UTC")
        >>> print(Terms(expires_in=timedelta(days=30)).expiry(issued_at))
        2025-02-09 00:00:00+00:00
        """
        if self.expires_at is None:
            return None if self.expires_in is None else issued_at + self.expires_in
        if (end := as_time(self.expires_at)) <= issued_at:
            raise ValueError(
                f"The terms expire at {end:%Y-%m-%d %H:%M} UTC, so advice given at "
                f"{issued_at:%Y-%m-%d %H:%M} UTC would promise nothing. Set a later expires_at."
            )
        return end


def as_terms(terms: Any) -> Terms:
    if not isinstance(terms, Terms | None):
        raise TypeError(f"terms is {terms!r}. Give a Terms, such as Terms(timedelta(days=180)).")
    return terms or Terms()


def require_indicator(name: Any) -> None:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200):
        raise ValueError(
            f"The indicator is named {name!r}. Give one line of up to 200 characters, such as "
            "'unemployment'."
        )


def _as_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta | np.timedelta64) and not pd.isna(value):
        duration = value if type(value) is timedelta else pd.Timedelta(value).to_pytimedelta()
        if timedelta(0) < duration <= _LONGEST:
            return duration
    raise ValueError(
        f"expires_in is {value!r}. Give a positive duration of up to 100 years, such as "
        "timedelta(days=180), or None for no expiry."
    )
