"""The one rule by which cfguard reads a time."""

from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd

When = datetime | date | str | np.datetime64 | None


def as_time(value: Any = None, name: str = "as_of") -> datetime:
    """Read a time as a datetime in UTC. None is now.

    A time without a zone is in UTC, a date is its first moment, and text must be ISO 8601.

    Examples
    --------
    >>> as_time("2025-03-01T12:00+02:00").isoformat()
    '2025-03-01T10:00:00+00:00'
    """
    if value is None:
        return datetime.now(UTC)
    try:
        if isinstance(value, str):
            stamp = pd.Timestamp(datetime.fromisoformat(value.strip()))
        else:
            stamp = pd.Timestamp(value) if isinstance(value, date | np.datetime64) else pd.NaT
        if stamp is not pd.NaT and stamp.year < 9000:  # leaves room for any expiry
            moment = stamp.to_pydatetime(warn=False)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(
        f"{name} is {value!r}, which is not a time. Give a datetime, a date, or ISO 8601 text "
        "such as '2025-03-01' or '2025-03-01T12:00+01:00'."
    )
