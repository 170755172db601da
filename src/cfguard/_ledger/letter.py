"""The applicant's letter: a commitment in plain words."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cfguard._commitments.coverage import LARGEST
from cfguard._commitments.regions import Regions
from cfguard._commitments.selection import ByCertainty, Lottery, Selection
from cfguard._commitments.terms import Condition
from cfguard._ledger import as_ledger
from cfguard._ledger.opening import LedgerLike
from cfguard._templates import environment
from cfguard._times import When
from cfguard._values import as_python
from cfguard._wording import column_in_words, describe_value, printable

if TYPE_CHECKING:
    from jinja2 import Environment


def letter(
    ledger: LedgerLike,
    commitment_id: int,
    *,
    format: Literal["text", "html"] = "text",
    outcome: str = "approve your application",
    labels: Mapping[Hashable, str] | None = None,
    units: Mapping[Hashable, str] | None = None,
    template: str | PathLike[str] | None = None,
    as_of: When = None,
) -> str:
    """Write the letter for one commitment, from what the ledger holds.

    Parameters
    ----------
    ledger : Ledger, path or URL
    commitment_id : int
    format : {"text", "html"}
    outcome : str
        Completes the sentence "We will ...".
    labels : dict of column to words
    units : dict of column to text
        Either a word that follows the number, such as "years", or a pattern such as "${}".
    template : path or None
        A Jinja template in UTF-8, in place of the built-in one. In HTML, every value is escaped.
    as_of : time, default now
    """
    if format not in ("text", "html"):
        raise ValueError(f"format is {format!r}. Give 'text' or 'html'.")
    _require_wording(labels, units)
    commitment = as_ledger(ledger).commitment(commitment_id, as_of)
    if commitment.region is None:
        raise ValueError(f"Commitment {commitment_id} was erased, so it has no letter.")
    words, terms = _Words(commitment.region, labels or {}, units or {}), commitment.terms

    def percent(rate: float) -> str | None:
        return (
            f"{100 * min(rate, commitment.most_promised):.10g}%"
            if rate and commitment.most_promised
            else None
        )

    values = {
        "commitment": commitment,
        "subject_id": printable(commitment.subject_id),
        "issued": _moment(commitment.issued_at),
        "expires": commitment.expires_at and _moment(commitment.expires_at),
        "outcome": outcome,
        "changes": list(words.changes()),
        "keep": list(words.keep()),
        "limits": list(words.keep(only_firm=True)),
        "others": words.others,
        "exclusive": commitment.region.coverages[0].exclusive,
        "unconditional": not terms.conditions and min(terms.rate, commitment.most_promised) == 1,
        "rate": percent(terms.rate),
        "rate_now": percent(commitment.promised_rate),
        "conditions": [{"when": _when(c), "rate": percent(c.rate)} for c in terms.conditions],
        "selection": _rule(terms.selection),
    }
    jinja = environment().overlay(autoescape=format == "html")
    if template is None:
        built_in = "letter.html" if format == "html" else "letter.txt"
        return jinja.get_template(built_in).render(values)
    return _render_own(jinja, Path(template), values)


def _require_wording(labels: Any, units: Any) -> None:
    for option, given in (("labels", labels), ("units", units)):
        if not isinstance(given, Mapping | None):
            raise TypeError(f"{option} is {given!r}. Give a dict of column to text.")
    for name, unit in (units or {}).items():
        # A format such as {:.0f} would round a target, and so state another commitment.
        if not isinstance(unit, str) or "{" in unit.replace("{}", ""):
            raise ValueError(
                f"units[{name!r}] is {unit!r}. Give a word such as 'years', or a pattern with a "
                "bare {} for the number, such as '${}'."
            )


def _render_own(jinja: "Environment", path: Path, values: Mapping[str, Any]) -> str:
    from jinja2 import TemplateSyntaxError, UndefinedError

    try:
        text = jinja.from_string(path.read_text(encoding="utf-8-sig")).render(values)
    except OSError as error:
        error.add_note("template= takes the path of a Jinja file, not its text.")
        raise
    except UnicodeDecodeError:
        raise ValueError(f"The template {path} is not in UTF-8. Save it as such.") from None
    except TemplateSyntaxError as error:
        raise ValueError(f"Line {error.lineno} of the template {path}: {error.message}") from None
    except UndefinedError as error:
        raise ValueError(
            f"In the template {path}, {error.message}. It can use {', '.join(values)}."
        ) from None
    if not text.strip():
        raise ValueError(
            f"The template {path} gives an empty letter. Write the letter's text in it, or leave "
            "out template= for the built-in one."
        )
    return text


@dataclass(frozen=True)
class _Words:
    """Puts the region of one commitment into words."""

    region: Regions
    labels: Mapping[Hashable, str]
    units: Mapping[Hashable, str]

    def changes(self) -> Iterator[str]:
        for name in self.region.tolerance:
            if not self.region.asked[name].iloc[0]:
                continue
            old, new = self.region.before[name].iloc[0], self.region.after[name].iloc[0]
            column = self.region.columns[name]
            way = np.sign(column.new[0] - column.old[0])
            start, goal = self._roughly(name, old, new), self._value(name, new)
            if isinstance(as_python(new), bool) or np.isnan(way):
                yield f"Change {self._label(name)} from {start} to {goal}"
            else:
                verb = "Raise" if way > 0 else "Lower"
                yield f"{verb} {self._label(name)} from {start} to {self._goal(name, way)}"

    def _goal(self, name: Hashable, way: int) -> str:
        """State the advised value, and how far it may be passed where that has an end."""
        tolerance, new = self.region.tolerance[name], self.region.after[name].iloc[0]
        goal, position = self._value(name, new), float(self.region.columns[name].new[0])
        at_least, up_to = ("at least", "up to") if way > 0 else ("at most", "down to")
        far = self._interval(name)[int(way > 0)]
        if tolerance.order is not None:
            last = len(tolerance.order) - 1
            if not 0 < far < last:  # the order's own end needs no mention
                return f"{at_least} {goal}"
            limit = tolerance.order[int(far)]
        elif way < 0 and position == 0 and (far == 0 or math.isinf(far)):
            return goal
        elif abs(far) >= LARGEST or (way < 0 and far == 0):  # nor does 0, for an amount
            return f"{at_least} {goal}"
        else:
            limit = -way * _round_inward(-way * far, -way * position, tolerance.unit > 0)
        if far == position or limit == new:
            return goal
        return f"{at_least} {goal} ({up_to} {self._value(name, limit)})"

    def _roughly(self, name: Hashable, old: Any, new: Any) -> str:
        """Shorten a starting value such as 206.9666667. Only targets and limits must be exact."""
        if self.region.tolerance[name].numeric and isinstance(old, float | np.floating):
            exact = float(str(old))
            rough = round(exact, 2) if abs(exact) >= 10 else float(f"{exact:.4g}")
            if 0 < abs(rough - exact) < abs(float(new) - exact) / 2:
                return f"about {self._value(name, rough)}"
        return self._value(name, old)

    @property
    def others(self) -> str | None:
        """How the details without a firm limit are judged, if there are any."""
        loose = [self.region.tolerance[name] for name in self._unasked()]
        loose = [tolerance for tolerance in loose if not tolerance.firm]
        return None if not loose else "points" if any(t.points for t in loose) else "drift"

    def keep(self, *, only_firm: bool = False) -> Iterator[str]:
        for name in self._unasked():
            if self.region.tolerance[name].firm or not only_firm:
                yield f"{self._label(name)}: {self._allowed(name)}"

    def _unasked(self) -> Iterator[Hashable]:
        """Yield the columns that the person must keep an eye on. A ratio follows from those."""
        ratios = {ratio.column for ratio in self.region.coverages[0].ratios}
        for name, tolerance in self.region.tolerance.items():
            is_free = math.isinf(tolerance.amount) or name in ratios
            if not (self.region.asked[name].iloc[0] or is_free):
                yield name

    def _allowed(self, name: Hashable) -> str:
        tolerance, value = self.region.tolerance[name], self.region.after[name].iloc[0]
        if as_python(value) is None:
            return "not given, as now"
        low, high = self._interval(name) if tolerance.scaled else (0, 0)
        if tolerance.order is not None and low < high:
            ranked = enumerate(tolerance.order)
            levels = [v for rank, v in ranked if low <= rank <= high and v not in tolerance.special]
            return " or ".join(self._value(name, level) for level in levels)
        if 0 < high - low < math.inf:
            low = _round_inward(
                max(low, 0) if value >= 0 else low, float(value), tolerance.unit > 0
            )
            high = -_round_inward(-high, -float(value), tolerance.unit > 0)
        if low < high:
            return f"from {self._value(name, low)} to {self._value(name, high)}"
        return self._value(name, value)

    def _interval(self, name: Hashable) -> tuple[float, float]:
        low, high = self.region.interval(name)
        return float(low[0]), float(high[0])

    def _label(self, name: Hashable) -> str:
        return printable(self.labels.get(name, column_in_words(name)))

    def _value(self, name: Hashable, value: Any) -> str:
        if isinstance(as_python(value), bool):
            return "yes" if value else "no"
        if isinstance(value, datetime) and value.time() == time.min:
            value = value.date()
        shown = f"{value:,f}" if isinstance(value, Decimal) else describe_value(value)
        unit = self.units.get(name, "{}")
        return unit.replace("{}", shown) if "{}" in unit else f"{shown} {unit}"


def _round_inward(low: float, value: float, whole: bool) -> float:
    """Round a lower limit up toward `value`, so that all that the letter allows does count."""
    if low >= value:
        return value
    digits = 0 if whole else 2 - math.floor(math.log10(value - low))
    rounded = round(low, digits)
    return min(value, rounded if rounded >= low else round(rounded + 10.0**-digits, digits))


def _moment(at: datetime) -> str:
    return f"{at:%B} {at.day}, {at.year}, {at:%H:%M} UTC"


def _when(condition: Condition) -> str:
    limits = (("above", condition.above), ("below", condition.below))
    sides = [f"{side} {describe_value(limit)}" for side, limit in limits if limit is not None]
    name = condition.description or column_in_words(condition.indicator)
    return f"{printable(name)} is {' or '.join(sides)}"


def _rule(rule: Selection) -> str:
    if isinstance(rule, ByCertainty):
        words = "by how certain our model is of each at the time, the most certain first"
        if rule.threshold is None:
            return words
        return (
            f"{words}, and always those of which it is at least {100 * rule.threshold:g}% certain"
        )
    within = (
        "" if isinstance(rule, Lottery) else " among people who were given the same kind of advice"
    )
    return f"by lottery{within}"
