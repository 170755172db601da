"""The words in which applicants read about columns, values and reasons."""

import math
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, time
from decimal import Decimal
from typing import Any, Literal, TypeAlias, get_args

from cfguard._values import FrozenDict, as_python, is_number
from cfguard._wording import (
    column_in_words,
    describe_value,
    did_you_mean,
    name_of_dummies,
    printable,
    stem_of,
    verb_for,
)

# What is amiss with a value: an amount that is too low or too high, a gap, a code, or else other.
Kind: TypeAlias = Literal["low", "high", "missing", "special", "other"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ByKind: TypeAlias = str | Mapping[Kind, str]

_FIELD = re.compile(r"\{(?::(?P<comma>,?)(?:(?:\.(?P<digits>\d\d?))?(?P<type>[f%])|d|(?<=,)))?\}")


@dataclass(frozen=True, kw_only=True, repr=False)
class Wording:
    """What applicants read: names, units and reason codes, for every text that cfguard writes.

    Give it to the classifier, and it serves `reasons`, `notices`, `Advice.to_text` and the audit's
    applicant view. `letter` takes it too.

    Parameters
    ----------
    labels : dict of column or group to words
        By default, the name with spaces for underscores.
    units : dict of column to text
        A word that follows the number, such as "years", or a pattern such as "${}", "${:,.2f}" or
        "{:.0%}". A target or a limit gets more decimals than that where it needs them to be exact.
    levels : dict of column to dict of value to words
        Names for the levels of a category, for special codes, and under None for a missing value.
    groups : dict of name to list of columns
        Columns that count as one reason.
    codes : dict of column or group to text
        Your own reason codes. In place of one code, give a dict by the reason's kind: "low",
        "high", "missing", "special" or "other", which also stands for the kinds that are left out.
    reasons : dict of column or group to text
        Your own sentences, in which ``{}`` stands for the applicant's value. They go by kind as
        `codes` do, but a missing value or a special code only gets one that names its kind.
    outcome : str
        Completes the sentences "We will ..." and "We are unable to ...".
    closing : str
        Ends each notice: whom to contact, and what the law has you say.

    Examples
    --------
    >>> from cfguard import Wording
    >>> wording = Wording(labels={"util": "credit in use"}, units={"util": "{:.0%}"})
    >>> wording.change("util", 0.7312, 0.305)
    'lower credit in use from 73% to 30.5%'
    >>> wording.label("util"), wording.label("card_debt")
    ('credit in use', 'card debt')
    >>> wording.exactly("util", 0.7312), wording.roughly("util", 0.7312)
    ('73.12%', '73%')
    """

    labels: Mapping[Hashable, str] = field(default_factory=dict)
    units: Mapping[Hashable, str] = field(default_factory=dict)
    levels: Mapping[Hashable, Mapping[Any, str]] = field(default_factory=dict)
    groups: Mapping[str, Sequence[Hashable]] = field(default_factory=dict)
    codes: Mapping[Hashable, ByKind] = field(default_factory=dict)
    reasons: Mapping[Hashable, ByKind] = field(default_factory=dict)
    outcome: str = "approve your application"
    closing: str = ""

    def __post_init__(self) -> None:
        for option, read in _READERS.items():
            given = getattr(self, option)
            if not isinstance(given, Mapping | None):
                raise TypeError(f"{option} is {given!r}. Give a dict by column.")
            items = {name: read(v, f"{option}[{name!r}]") for name, v in (given or {}).items()}
            object.__setattr__(self, option, FrozenDict(items))
        _text(self.outcome, "outcome")
        _text(self.closing, "closing")
        grouped = [column for columns in self.groups.values() for column in columns]
        for column in (column for column in grouped if grouped.count(column) > 1):
            raise ValueError(f"groups lists {column!r} twice. A column can be in one group only.")

    def __getstate__(self) -> dict[str, Any]:
        # skops writes the keys of a dict as text, which None and False don't survive.
        return {**vars(self), "levels": [(c, list(v.items())) for c, v in self.levels.items()]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        levels = {column: FrozenDict(dict(names)) for column, names in state["levels"]}
        vars(self).update(state, levels=FrozenDict(levels))

    def __repr__(self) -> str:
        given = (f.name for f in fields(self) if getattr(self, f.name) not in (f.default, {}))
        return f"Wording({', '.join(f'{name}={getattr(self, name)!r}' for name in given)})"

    def label(self, name: Hashable) -> str:
        """Return the words for a column or a group.

        Parameters
        ----------
        name : column or group
            Its name in X, or in `groups`.
        """
        return printable(self.labels[name]) if name in self.labels else column_in_words(name)

    def exactly(self, column: Hashable, value: Any) -> str:
        """Return the words for a value, with every digit that it has, as a target needs them.

        Parameters
        ----------
        column : column
            The column whose `units` and `levels` apply.
        value : object
            An amount, a level, a date or a missing value.
        """
        if (name := self._name_of(column, value)) is not None:
            return name
        if as_python(value) is None:
            return "not given"
        if isinstance(as_python(value), bool):
            return "yes" if value else "no"
        if isinstance(value, datetime) and value.time() == time.min:
            value = value.date()
        unit = self.units.get(column, "{}")
        pattern = unit if "{" in unit else f"{{}} {unit}"
        return _FIELD.sub(lambda form: _filled(form, value), printable(pattern))

    def roughly(self, column: Hashable, value: Any, target: Any = None) -> str:
        """Return the words for a person's own value, rounded to be easy to read.

        Parameters
        ----------
        column : column
            The column whose `units` and `levels` apply.
        value : object
            The person's value. Only an amount is rounded.
        target : number, optional
            The advised value. Enough decimals are kept to tell the two apart.
        """
        if not _is_amount(value) or self._name_of(column, value) is not None:
            return self.exactly(column, value)
        exact, chosen = _decimal(value), self._decimals(column)
        usual = 2 if abs(exact) >= 10 else 3 - exact.adjusted()
        room = abs(_decimal(target) - exact) / 2 if _is_amount(target) else Decimal("inf")
        for decimals in range(usual if chosen is None else chosen, _decimals_in(exact)):
            rough = Decimal(f"{exact:.{decimals}f}")
            # A rounded value must not read as none at all, or as a code.
            if rough and abs(rough - exact) < room and self._name_of(column, rough) is None:
                words = self.exactly(column, rough.normalize())
                return f"about {words}" if chosen is None else words
        return self.exactly(column, value)

    def change(self, column: Hashable, before: Any, after: Any) -> str:
        """Say what to do, as in "raise savings from $1,200 to $3,000".

        Parameters
        ----------
        column : column
            The column to change.
        before, after : object
            The person's value, which may be rounded, and the advised one, which never is.
        """
        start, goal = self.roughly(column, before, after), self.exactly(column, after)
        return f"{verb_for(before, after)} {self.label(column)} from {start} to {goal}"

    def _switch(self, dummies: Sequence[Hashable], old: Hashable, new: Hashable) -> str:
        """Say which of a category's dummies to leave, and which to take."""
        start, goal = self._dummy(old, dummies), self._dummy(new, dummies)
        return f"change {self.label(name_of_dummies(dummies))} from {start} to {goal}"

    def _dummy(self, column: Hashable | None, dummies: Sequence[Hashable]) -> str:
        """Return the words for the level that one of a category's dummies stands for, or none."""
        if column is None:
            return "other"
        if column in self.labels:
            return self.label(column)
        return column_in_words(str(column).removeprefix(stem_of(dummies)))

    def _special(self, column: Hashable, code: Any) -> str:
        """Return the words for a code that stands in a column of amounts."""
        return self._name_of(column, code) or f"no amount on record, only the code {float(code):g}"

    def _decimals(self, column: Hashable) -> int | None:
        """Return how many decimals of a value the column's pattern shows, if it says."""
        form = _FIELD.search(self.units.get(column, ""))
        return _decimals(form) if form else None

    def _name_of(self, column: Hashable, value: Any) -> str | None:
        if column not in self.levels or not isinstance(value, Hashable):
            return None
        name = self.levels[column].get(as_python(value))
        return None if name is None else printable(name)


def as_wording(wording: Wording | None) -> Wording:
    if not isinstance(wording, Wording | None):
        raise TypeError(f"wording must be a Wording object, not {wording!r}.")
    return wording or Wording()


def require_known(
    wording: Wording, columns: Collection[Hashable], reasons: Collection[Hashable]
) -> None:
    """Refuse a name that the model has no use for, since its wording would silently be lost."""
    known = {"labels": {*columns, *reasons}, "units": columns, "levels": columns}
    for option, names in (known | {"codes": reasons, "reasons": reasons}).items():
        for name in (name for name in getattr(wording, option) if name not in names):
            hint = did_you_mean(name, names, "Remove it.")
            raise ValueError(
                f"Wording({option}=...) names {name!r}, which is part of a group. Name the group."
                if name in columns
                else f"Wording({option}=...) names {name!r}, which X doesn't have. {hint}"
            )


def _is_amount(value: Any) -> bool:
    return (is_number(value) or isinstance(value, Decimal)) and math.isfinite(value)


def _decimal(value: Any) -> Decimal:
    # str() gives the shortest digits at the value's own precision, also for a float32.
    return Decimal(str(value))


def _decimals_in(number: Decimal) -> int:
    return len(f"{number:f}".partition(".")[2].rstrip("0"))


def _decimals(form: re.Match[str]) -> int | None:
    """Return how many decimals of the value a field asks for, or None if it leaves that open."""
    if form["digits"] is None:
        return 0 if form[0].endswith("d}") else None
    return int(form["digits"]) + 2 * (form["type"] == "%")


def _filled(form: re.Match[str], value: Any) -> str:
    """Write a value as a field says, but with more decimals wherever fewer would round it."""
    if not _is_amount(value):
        return describe_value(value)
    number, comma = _decimal(value), "," if form["comma"] is None else form["comma"]
    if form[0] == "{}" and isinstance(value, Decimal):
        return f"{value:,f}"
    decimals = max(_decimals(form) or 0, _decimals_in(number))
    if form["type"] == "%":
        return f"{number:z{comma}.{max(decimals - 2, 0)}%}"
    return f"{number:z{comma}.{decimals}f}"


def _text(text: Any, where: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{where} is {text!r}. Give text.")
    return text


def _unit(unit: Any, where: str) -> str:
    if not isinstance(unit, str) or "{" in _FIELD.sub("", unit):
        raise ValueError(
            f"{where} is {unit!r}. Give a word such as 'years', or a pattern such as '${{}}', "
            "'${:,.2f}' or '{:.0%}'."
        )
    return unit


def _levels(names: Any, where: str) -> FrozenDict:
    if not isinstance(names, Mapping):
        raise TypeError(f"{where} is {names!r}. Give a dict of value to words.")
    return FrozenDict({as_python(v): _text(name, f"{where}[{v!r}]") for v, name in names.items()})


def _columns(columns: Any, where: str) -> tuple[Hashable, ...]:
    if isinstance(columns, str) or not isinstance(columns, Collection) or not len(columns):
        raise TypeError(f"{where} is {columns!r}. Give a list of columns.")
    return tuple(columns)


def _by_kind(given: Any, where: str) -> str | FrozenDict:
    if not isinstance(given, Mapping):
        return _text(given, where)
    for kind in (kind for kind in given if kind not in KINDS):
        raise ValueError(f"{where} has the key {kind!r}. The kinds are {', '.join(KINDS)}.")
    return FrozenDict({kind: _text(text, f"{where}[{kind!r}]") for kind, text in given.items()})


_READERS = {
    "labels": _text,
    "units": _unit,
    "levels": _levels,
    "groups": _columns,
    "codes": _by_kind,
    "reasons": _by_kind,
}
