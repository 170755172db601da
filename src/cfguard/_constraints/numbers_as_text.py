"""Text that spells numbers. It may be an amount or a code, and only the user knows which."""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

from cfguard._constraints.constraints import Constraints
from cfguard._constraints.spread import is_no_answer
from cfguard._errors import PersonalValueError
from cfguard._tables.schema import Schema
from cfguard._values import is_number

# One "#DIV/0!" makes a reader take a whole column as text. Beside the usual marks of a gap, up to
# this share of the distinct values may be such strays.
STRAY_SHARE = 0.05
_NUMBER = re.compile(
    r"""
    [-+\u2212($€£¥₹\s]*                                 # a sign or a currency
    (?: \d{1,3} (?:,\d\d)* (?:[,.'\u2019\s]\d{3})+      # 1,234 or 1.234 or 1 234 or 12,34,567
      | \d+ | (?=[.,]\d) )
    (?: [.,]\d+ )? (?: [eE][-+]?\d+ )?
    [-)%$€£¥₹\s]*
    """,
    re.VERBOSE,
)


def require_stated_meaning(schema: Schema, X: Any, constraints: Constraints | None) -> None:
    """Refuse a text column of numbers, unless the user has said that they are codes.

    Advice would treat each amount as a level: "change income from '1,200' to '950'".
    """
    categorical, ordinal, immutable = (
        getattr(constraints, option, ()) for option in ("categorical", "ordinal", "immutable")
    )
    names = [
        name
        for name, column in schema.columns.items()
        if column.kind == "category" and name not in categorical and name not in ordinal
    ]
    table = schema.select(X) if names else {}
    for name in names:
        values = table[name]
        is_category = isinstance(values.dtype, pd.CategoricalDtype)
        if is_category and values.dtype.ordered:
            continue
        numbers, others = _numbers_and_others(values)
        formatted = [text for text in numbers if not text.isdigit()]
        # Bare digits are how postal and branch codes look, so less is needed to settle those. A
        # dtype doesn't settle "1,234", since people cast all their text columns at once.
        if formatted or (numbers and not is_category and name not in immutable):
            raise _unclear(name, max(formatted or numbers, key=len), others)


def _numbers_and_others(values: pd.Series) -> tuple[list[str], list[str]]:
    """Split the distinct values of a text column of numbers. Any other column has neither."""
    distinct = values.dropna().unique().tolist()
    numbers, others, n_strays = [], [], 0
    for value in distinct:
        if is_number(value) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
            numbers.append(str(value))
            continue
        others.append(str(value))
        n_strays += not is_no_answer(value)
        if n_strays > STRAY_SHARE * len(distinct):
            return [], []
    return (numbers, others) if any(isinstance(value, str) for value in distinct) else ([], [])


def _unclear(name: Hashable, example: str, others: list[str]) -> PersonalValueError:
    return PersonalValueError(
        f"Column {name!r} holds numbers as text, such as {example!r}"
        + (f", beside {others[0]!r}, which is no number" if others else "")
        + ". If they are amounts, make the column numeric: give pd.read_csv thousands=, decimal= "
        "or na_values=, or remove any unit and call pd.to_numeric. If they are codes, such as "
        f"postal codes, say so with Constraints(categorical=[{name!r}])."
    )
