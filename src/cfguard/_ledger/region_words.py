"""The regions of commitments in words. Every value that the words allow does count."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfguard._applicant_wording import Wording
from cfguard._commitments.coverage import LARGEST, Coverage, Tolerance
from cfguard._commitments.regions import Regions
from cfguard._values import as_python
from cfguard._wording import capitalized


@dataclass(frozen=True)
class RegionWords:
    """Each method speaks of the region in one row."""

    regions: Regions
    wording: Wording

    def rule(self, row: int) -> Coverage:
        return self.regions.coverages[self.regions.which[row]]

    def changes(self, row: int) -> Iterator[str]:
        groups = {name: g.columns for g in self.rule(row).one_hot for name in g.columns}
        asked = [name for name, column in self.regions.columns.items() if column.asked[row]]
        for dummies in dict.fromkeys(groups[name] for name in asked if name in groups):
            yield self._switch(row, dummies)
        for name in (name for name in asked if name not in groups):
            column = self.regions.columns[name]
            old, new = self.regions.refused[name][row], self.regions.advised[name][row]
            way, label = np.sign(column.new[row] - column.old[row]), self.wording.label(name)
            start = self.wording.roughly(name, old, new)
            if isinstance(as_python(new), bool) or np.isnan(way):
                yield f"Change {label} from {start} to {self.wording.exactly(name, new)}"
            else:
                verb = "Raise" if way > 0 else "Lower"
                goal = self._goal(row, name, way) + self._except_codes(row, name)
                yield f"{verb} {label} from {start} to {goal}"

    def _switch(self, row: int, dummies: tuple[Hashable, ...]) -> str:
        old, new = (
            next((name for name in dummies if as_python(side[name][row])), None)
            for side in (self.regions.refused, self.regions.advised)
        )
        return capitalized(self.wording._switch(dummies, old, new))

    def _except_codes(self, row: int, name: Hashable) -> str:
        """Name the codes that lie among the values that count."""
        tolerance, (low, high) = self.rule(row).tolerance[name], self._interval(row, name)
        places = {v: tolerance.order.index(v) if tolerance.order else v for v in tolerance.special}
        codes = [self.wording.exactly(name, v) for v, at in places.items() if low <= at <= high]
        return f", other than {' or '.join(codes)}" if codes else ""

    def others(self, row: int) -> str | None:
        """How the details without a firm limit are judged, if there are any."""
        loose = [each for each in self._unasked(row).values() if not self._is_firm(row, each)]
        return None if not loose else "points" if any(t.points for t in loose) else "drift"

    def keep(self, row: int, *, only_firm: bool = False) -> Iterator[str]:
        for name, tolerance in self._unasked(row).items():
            if not only_firm or self._is_firm(row, tolerance):
                yield f"{self.wording.label(name)}: {self._allowed(row, name)}"

    def _is_firm(self, row: int, tolerance: Tolerance) -> bool:
        """Whether it is left out when the others are weighed together, as a date is."""
        is_left_out = self.rule(row).spendable > 0 and not (tolerance.points or tolerance.scaled)
        return tolerance.firm or is_left_out

    def _goal(self, row: int, name: Hashable, way: int) -> str:
        """State the advised value, and how far it may be passed where that has an end."""
        tolerance, new = self.rule(row).tolerance[name], self.regions.advised[name][row]
        goal, position = self.wording.exactly(name, new), float(self.regions.columns[name].new[row])
        at_least, up_to = ("at least", "up to") if way > 0 else ("at most", "down to")
        far = self._interval(row, name)[int(way > 0)]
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
            limit = -way * self._round_inward(row, name, -way * far, -way * position)
        if far == position or limit == new:
            return goal
        return f"{at_least} {goal} ({up_to} {self.wording.exactly(name, limit)})"

    def _unasked(self, row: int) -> Mapping[Hashable, Tolerance]:
        """The columns that the person must keep an eye on. A computed one follows from those."""
        rule, columns = self.rule(row), self.regions.columns
        return {
            name: tolerance
            for name, tolerance in rule.tolerance.items()
            if not (columns[name].asked[row] or math.isinf(tolerance.amount))
            and (tolerance.firm or not tolerance.follows)
        }

    def _allowed(self, row: int, name: Hashable) -> str:
        tolerance, value = self.rule(row).tolerance[name], self.regions.advised[name][row]

        def words(value: Any) -> str:
            return self.wording.exactly(name, value)

        if as_python(value) is None:
            return f"{words(None)}, as now"
        if tolerance.numeric and float(value) in tolerance.special:
            return f"{self.wording._special(name, value)}, as now"
        low, high = self._interval(row, name) if tolerance.scaled else (0, 0)
        if tolerance.order is not None and low < high:
            ranked = enumerate(tolerance.order)
            levels = [v for rank, v in ranked if low <= rank <= high and v not in tolerance.special]
            return " or ".join(map(words, levels))
        if 0 < high - low < math.inf:
            low = self._round_inward(row, name, max(low, 0) if value >= 0 else low, float(value))
            high = -self._round_inward(row, name, -high, -float(value))
        return (
            f"from {words(low)} to {words(high)}{self._except_codes(row, name)}"
            if low < high
            else words(value)
        )

    def _interval(self, row: int, name: Hashable) -> tuple[float, float]:
        low, high = self.regions.interval(name)
        return float(low[row]), float(high[row])

    def _round_inward(self, row: int, name: Hashable, low: float, value: float) -> float:
        """Round a lower limit up toward `value`: to the unit's decimals, if that leaves room."""
        if low >= value:
            return value
        is_whole = self.rule(row).tolerance[name].unit > 0
        fine = 0 if is_whole else 2 - math.floor(math.log10(value - low))
        chosen = self.wording._decimals(name)
        if chosen is not None and chosen < fine and (coarse := _round_up(low, chosen)) < value:
            return coarse
        return min(value, _round_up(low, fine))


def _round_up(number: float, decimals: int) -> float:
    rounded = round(number, decimals)
    return rounded if rounded >= number else round(rounded + 10.0**-decimals, decimals)
