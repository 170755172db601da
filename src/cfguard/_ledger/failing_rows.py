"""Finding the rows of a batch that a model can't decide, so that an error can name them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from cfguard._errors import PersonalValueError
from cfguard._tables.schema import Schema
from cfguard._wording import shorten

_MOST_NAMED = 20


@contextmanager
def naming_failing_rows(
    predict: Callable[[pd.DataFrame], Any], rows: pd.DataFrame, schema: Schema
) -> Iterator[None]:
    """If the block fails because `predict` fails on some of `rows`, say which, and why."""
    try:
        yield
    except Exception as error:
        found = list(islice(_failing(predict, rows, np.arange(len(rows))), _MOST_NAMED + 1))
        named = rows.iloc[found[:_MOST_NAMED]]
        unseen = _unseen_levels(named, schema)
        fails_on_all = len(found) == len(rows) or found == list(range(_MOST_NAMED + 1))
        if not found or (fails_on_all and not unseen):
            raise
        labels = shorten(named.index, _MOST_NAMED) + (" and more" * (len(found) > _MOST_NAMED))
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise PersonalValueError(
            f"The model fails on the row{'s' * (len(found) > 1)} {labels} of X's index: {cause}. "
            f"{unseen}Nothing was recorded. Correct or review those rows, and decide the others "
            "without them."
        ) from error


def _failing(
    predict: Callable[[pd.DataFrame], Any], rows: pd.DataFrame, positions: np.ndarray
) -> Iterator[int]:
    """Yield, in order, the positions on which `predict` fails. Halving finds few among many."""
    for half in filter(len, np.array_split(positions, 2)):
        try:
            predict(rows.iloc[half])
        except Exception:
            yield from half.tolist() if len(half) == 1 else _failing(predict, rows, half)


def _unseen_levels(rows: pd.DataFrame, schema: Schema) -> str:
    sentences = []
    for name, column in schema.columns.items():
        if column.kind == "category" and column.levels is not None:
            values = rows[name].dropna()
            if len(unseen := values[~values.isin(column.levels)].unique()):
                sentences.append(f"Column {name!r} has {shorten(unseen)}, unseen at fit. ")
    return "".join(sentences)
