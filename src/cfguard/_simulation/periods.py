"""Cutting a dated table, or synthetic applicants, into consecutive periods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._tables.frames import (
    Container,
    as_frame,
    container_of,
    per_row,
    require_columns,
    to_container,
)
from cfguard._values import as_python
from cfguard.datasets import make_lending

LENDING_FIRST, LENDING_LATER = 4000, 1500  # applicants in the first period and in each later one


@dataclass(frozen=True)
class Periods:
    """Rows in time order. Period i is rows `edges[i]` up to `edges[i + 1]`."""

    X: pd.DataFrame
    y: np.ndarray
    edges: np.ndarray
    starts: list[Any]
    container: Container

    def rows(self, first: int, stop: int) -> tuple[Any, np.ndarray]:
        """The rows of the periods from `first` up to `stop`, in the user's own container."""
        span = slice(self.edges[first], self.edges[stop])
        return to_container(self.X.iloc[span], self.container), self.y[span]


def dated_periods(X: Any, y: Any, dates: Any, n_rounds: int) -> Periods:
    """Give the earliest third of the rows to the first fit, and share the rest among the rounds.

    Rows of one date stay together, so coarse dates can make for fewer rounds.
    """
    frame = as_frame(X)
    if y is None or dates is None:
        raise ValueError(
            "With X, pass y and dates: the name of a column of X, or one date per row. "
            "If the rows are in time order already, pass dates=range(len(X))."
        )
    if pd.api.types.is_scalar(dates):
        require_columns([dates], frame.columns, "dates")
        frame, dates = frame.drop(columns=dates), frame[dates]
    when, labels = _in_time(per_row(dates, frame.index, "dates")), per_row(y, frame.index, "y")
    order = np.argsort(when.to_numpy(), kind="stable")
    when = when.iloc[order]
    changes = np.flatnonzero(when.to_numpy()[1:] != when.to_numpy()[:-1]) + 1
    if len(changes) < 2:
        raise ValueError("dates has fewer than three distinct values, too few to retrain between.")
    wanted = np.linspace(len(frame) / 3, len(frame), n_rounds + 2)[:-1]
    cuts = np.unique([changes[np.abs(changes - cut).argmin()] for cut in wanted])
    cuts = cuts if len(cuts) > 1 else changes[-2:]
    return Periods(
        frame.iloc[order].reset_index(drop=True),
        labels.to_numpy()[order],
        np.array([0, *cuts, len(frame)]),
        when.iloc[[0, *cuts]].tolist(),
        container_of(X),
    )


def _in_time(dates: pd.Series) -> pd.Series:
    """Text such as 3/1/2020 is ambiguous and sorts wrongly, so only ISO dates are read."""
    read = dates
    if pd.api.types.infer_dtype(dates.astype(object)) == "string":
        read = pd.to_datetime(dates.astype(object), format="ISO8601", errors="coerce")
    if read.isna().any():
        raise ValueError(
            f"dates holds {as_python(dates[read.isna()].iloc[0])!r}. Give every row a date, "
            "a number, or text such as '2024-03-01'."
        )
    return read


def lending_periods(n_rounds: int, rng: np.random.Generator) -> Periods:
    """Applicants of `make_lending` who drift throughout, with a downturn from halfway on."""
    sizes = [LENDING_FIRST, *[LENDING_LATER] * (n_rounds + 1)]
    tables, outcomes = zip(
        *(
            make_lending(
                size,
                drift=period / (n_rounds + 1),
                downturn=0.15 if period > n_rounds / 2 else 0.0,
                random_state=rng,
            )
            for period, size in enumerate(sizes)
        ),
        strict=True,
    )
    X, y = pd.concat(tables, ignore_index=True), np.concatenate(outcomes)
    return Periods(X, y, np.cumsum([0, *sizes]), list(range(len(sizes))), "pandas")
