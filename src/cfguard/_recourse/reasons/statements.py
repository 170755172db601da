"""Ranked reasons as a frame, with each one's code and its words for the applicant."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from cfguard._applicant_wording import ByKind, Kind, Wording
from cfguard._constraints.rules import Rules
from cfguard._constraints.spread import is_no_answer
from cfguard._recourse.reasons.factors import Factor
from cfguard._recourse.reasons.ranking import Ranked
from cfguard._tables.columns import Columns
from cfguard._values import as_objects, as_python
from cfguard._wording import capitalized, printable

_BY_WAY: dict[int, Kind] = {1: "low", -1: "high", 0: "other"}


@dataclass(frozen=True)
class Statements:
    rules: Rules
    wording: Wording
    of_refusal: bool = True  # or else they count for the person, and name no fault

    def frame(
        self, ranked: Ranked, factors: Sequence[Factor], people: Columns, index: pd.Index
    ) -> pd.DataFrame:
        feature, value, kind, code, text = np.empty((5, len(ranked.person)), dtype=object)
        for j in np.unique(ranked.factor):
            rows, factor = np.flatnonzero(ranked.factor == j), factors[j]
            own = (_scalars(people[name].take(ranked.person[rows])) for name in factor.columns)
            state = lru_cache(maxsize=4096)(partial(self._state, factor))  # most values repeat
            for row, way, *values in zip(rows, ranked.way[rows].tolist(), *own, strict=True):
                feature[row] = factor.name
                value[row], kind[row], code[row], text[row] = state(way, *values)
        columns = {
            "rank": ranked.rank,
            "feature": feature,
            "value": value,
            "kind": kind,
            "code": code,
            "text": text,
            "weight": ranked.weight,
            "decisive": ranked.decisive,
        }
        # As Series, so that pandas infers no other dtype for the objects of one batch.
        frame = pd.DataFrame({name: pd.Series(v, dtype=v.dtype) for name, v in columns.items()})
        return frame.set_axis(index[ranked.person])

    def _state(self, factor: Factor, way: int, *values: Any) -> tuple[Any, Kind, str | None, str]:
        own = dict(zip(factor.columns, values, strict=True))
        kinds = {self._kind(name, value) for name, value in own.items()}
        kind = _BY_WAY[way * self.of_refusal] if "other" in kinds else max(kinds)
        if factor.columns == (factor.name,):
            value, words = as_python(values[0]), self._words(factor.name, values[0])
        elif set(factor.columns) == set(self.rules.groups.get(factor.columns[0], ())):
            value, words = self._level(own)
        else:
            value = {name: as_python(each) for name, each in own.items()}
            listed = [n for n in self.wording.groups.get(str(factor.name), ()) if n in own]
            in_order = dict.fromkeys([*listed, *own])
            details = (f"{self.wording.label(n)}: {self._words(n, own[n])}" for n in in_order)
            words = "; ".join(details)

        code = _pick(self.wording.codes.get(factor.name), kind, is_general=True)
        # "Income too low" would be untrue of an income that nobody knows.
        is_known = kind not in ("missing", "special")
        sentence = _pick(self.wording.reasons.get(factor.name), kind, is_general=is_known)
        if sentence is None or not self.of_refusal:
            label = capitalized(self.wording.label(factor.name))
            text = f"{label} ({words})" if isinstance(value, dict) else f"{label}: {words}"
            return value, kind, code, text + f" (too {kind})" * (kind in ("low", "high"))
        if is_known and len(kinds) > 1 and "{}" not in sentence:  # a group with a gap or a code
            sentence += " ({})"
        return value, kind, code, printable(sentence).replace("{}", words)

    def _kind(self, column: Hashable, value: Any) -> Kind:
        if as_python(value) is None or is_no_answer(value):
            return "missing"
        is_code = self.rules.is_amount(column) and float(value) in self.rules.special(column)
        return "special" if is_code else "other"

    def _words(self, column: Hashable, value: Any) -> str:
        kind = self._kind(column, value)
        if kind == "special":
            return self.wording._special(column, value)
        if kind == "missing" and as_python(value) not in self.wording.levels.get(column, ()):
            return self.wording.exactly(column, None)
        is_amount = self.rules.is_amount(column)
        return (self.wording.roughly if is_amount else self.wording.exactly)(column, value)

    def _level(self, dummies: Mapping[Hashable, Any]) -> tuple[Hashable, str]:
        """Return the dummy that is set, and its words."""
        name = next((name for name, value in dummies.items() if as_python(value)), None)
        return name, self.wording._dummy(name, list(dummies))


def _scalars(values: Any) -> Any:
    # A float32 stays one, so that it is written with its own few digits.
    return values if values.dtype == np.float32 else as_objects(pd.Series(values))


def _pick(given: ByKind | None, kind: Kind, *, is_general: bool) -> str | None:
    """Return the user's text for this kind of reason or, if that may serve, their general one."""
    by_kind: Mapping[Any, Any] = given if isinstance(given, Mapping) else {"other": given}
    return by_kind.get(kind, by_kind.get("other") if is_general else None)
