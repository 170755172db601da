"""Applying commitments to a model whose columns have changed since they were issued."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import pandas as pd

from cfguard._values import FrozenDict


@dataclass(frozen=True, kw_only=True)
class ColumnMap:
    """How the columns of older commitments correspond to those of today's model.

    A column that was dropped needs no entry. Commitments that already have a column keep their own
    value, so one map serves old and new commitments alike.

    Parameters
    ----------
    renamed : dict of old name to new name
        Columns that hold the same values under another name.
    added : dict of column to value or function
        What to assume for people who were advised before the column existed. A function gets
        their rows, indexed by subject ID, and returns one value per row.

    Examples
    --------
    >>> from cfguard import ColumnMap
    >>> ColumnMap(renamed={"income": "salary"}, added={"bureau_score": 650})
    ColumnMap(renamed={'income': 'salary'}, added={'bureau_score': 650})
    """

    renamed: Mapping[Hashable, Hashable] = field(default_factory=dict)
    added: Mapping[Hashable, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for option in ("renamed", "added"):
            given = getattr(self, option)
            if not isinstance(given, Mapping):
                raise TypeError(f"{option} must be a dict keyed by column, not {given!r}.")
            object.__setattr__(self, option, FrozenDict(given))


def as_column_map(column_map: object) -> ColumnMap:
    if column_map is None:
        return ColumnMap()
    if not isinstance(column_map, ColumnMap):
        raise TypeError(
            f"column_map must be a ColumnMap, not {column_map!r}. "
            "Write ColumnMap(renamed={'old': 'new'}, added={'column': value})."
        )
    return column_map


def current_names(
    stored: Sequence[Hashable], columns: Sequence[Hashable], column_map: ColumnMap
) -> dict[Hashable, Hashable]:
    """Map each stored column that the model still has to its name among `columns`.

    Raises if the model has a column that is neither stored nor in `column_map`.
    """
    if _is_positional(stored) or _is_positional(columns):
        if set(stored) == set(columns):  # a frame's numbered columns, perhaps in another order
            return {name: name for name in stored}
        if len(stored) == len(columns):
            return dict(zip(stored, columns, strict=True))
        if not (column_map.renamed or column_map.added):
            raise ValueError(
                f"The open commitments have {len(stored)} columns and the model has "
                f"{len(columns)}. Without names on both sides it is unclear which ones changed. "
                "Pass column_map=ColumnMap(renamed={old: new}, added={new: value}), where an "
                "array's columns are named by position."
            )
    sources = {name: name for name in stored if name in columns}
    for old in stored:
        new, seen = old, {old}
        # A column may have been renamed more than once.
        while new in column_map.renamed and (new == old or new not in columns):
            new = column_map.renamed[new]
            if new in seen:
                break
            seen.add(new)
        if new != old and new in columns and (new not in sources or _is_positional(stored)):
            sources = {name: source for name, source in sources.items() if source != old}
            sources[new] = old
    for name in columns:
        if name not in sources and name not in column_map.added:
            raise ValueError(
                _unmapped(name, [old for old in stored if old not in sources.values()])
            )
    return {old: new for new, old in sources.items()}


def align_rows(
    rows: pd.DataFrame, subject_ids: pd.Series, columns: Sequence[Hashable], column_map: ColumnMap
) -> pd.DataFrame:
    """Restate stored rows in the model's columns, in the model's order."""
    names = current_names(list(rows.columns), columns, column_map)
    aligned = rows[list(names)].set_axis(list(names.values()), axis=1)
    for name in columns:
        if name not in aligned:
            value = column_map.added[name]
            if callable(value):
                people = rows.rename(columns=names).set_axis(pd.Index(subject_ids))
                value = pd.Series(value(people)).array
                if len(value) != len(rows):
                    raise ValueError(
                        f"The function for the added column {name!r} returned {len(value)} values "
                        f"for {len(rows)} rows. Return one value per row."
                    )
            aligned = aligned.copy(deep=False)
            aligned[name] = value
    return aligned[list(columns)]


def _is_positional(names: Sequence[Hashable]) -> bool:
    return list(names) == list(range(len(names)))


def _unmapped(name: Hashable, dropped: list[Hashable]) -> str:
    texts = [old for old in dropped if isinstance(old, str)]
    guess = (get_close_matches(str(name), texts, n=1, cutoff=0) or dropped or ["old name"])[0]
    return (
        f"The model has the column {name!r}, which open commitments lack. If it was renamed, pass "
        f"column_map=ColumnMap(renamed={{{guess!r}: {name!r}}}). If it is new, say what to assume "
        f"for those people: column_map=ColumnMap(added={{{name!r}: value_or_function}})."
    )
