"""What the gate measures: each figure's name, its plain title, and which changes do harm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from cfguard._gate.checks import FigureRow, Standing
from cfguard._stats.rates import better_side
from cfguard._values import is_number
from cfguard._wording import did_you_mean

Harm = Literal["rise", "fall", "move", "gap", "loss"]

# About the most that a refit on a few thousand rows moves each figure. Groups move further.
TOLERANCES = {
    "consistency": {"approval_rate": 0.03, "error_rate": 0.05, "auc": 0.015, "calibration": 0.02},
    "fairness": {"error_rate": 0.06, "auc": 0.03, "calibration": 0.04},
    "recourse": {"availability": 0.05, "cost": 0.5},
}
SCORER_TOLERANCE = 0.02

# A good case is a row whose true outcome is the favorable one.
RATE_TITLES = {
    "selection_rate": "Approval rate",
    "accuracy": "Accuracy",
    "true_positive_rate": "Share of good cases approved",
    "false_negative_rate": "Share of good cases refused",
    "false_positive_rate": "Share of bad cases approved",
    "true_negative_rate": "Share of bad cases refused",
    "precision": "Share of good cases among approvals",
    "negative_predictive_value": "Share of bad cases among refusals",
}
ERROR_RATES = ("false_negative_rate", "false_positive_rate")
# Ends the name of a rate that groups are compared on, since their own past may be compared too.
BETWEEN_GROUPS = "_between_groups"


@dataclass(frozen=True)
class Figure:
    """One thing that is measured. `name` is its key in the baseline.

    Of its `harms`, "rise", "fall" and "move" are a group's own. "gap" is a wider gap between
    groups, and "loss" is a fall both of a group's own and against the others.
    """

    name: str
    title: str
    harms: tuple[Harm, ...] = ()
    tolerance: float = 0
    unit: Literal["share", "number", "cost", "count"] = "share"

    @property
    def is_between_groups(self) -> bool:
        return "gap" in self.harms or "loss" in self.harms

    @property
    def counts_refusals(self) -> bool:
        """Whether a group that falls behind on it has a higher value than before."""
        return better_side(self.name.removesuffix(BETWEEN_GROUPS)) < 0

    @property
    def phrase(self) -> str:
        """The title as it stands within a sentence."""
        return self.title if self.title.isupper() else self.title[0].lower() + self.title[1:]

    def show(self, value: float) -> str:
        return format(value, {"share": "z.1%", "count": ",.0f"}.get(self.unit, "z,.3f"))

    def show_change(self, change: float, sign: str = "+") -> str:
        if self.unit == "share":
            return f"{100 * change:{sign}z.1f} points"
        return f"{change:{sign}z,.{0 if self.unit == 'count' else 3}f}"

    def row(
        self,
        before: float,
        after: float,
        standing: Standing = "",
        *,
        group: str = "",
        rows: int | None = None,
    ) -> FigureRow:
        """Make a row of a report's table. `before` is NaN where the baseline lacks it."""
        known = math.isfinite(before)
        return FigureRow(
            figure=self.title,
            group=group,
            rows=rows,
            before=float(before) if known else None,
            after=float(after),
            shown=[
                self.show(before) if known else "",
                self.show(after),
                self.show_change(after - before) if known else "",
            ],
            standing=standing,
        )


def read_tolerances(
    given: Mapping[str, float] | None, defaults: Mapping[str, float]
) -> dict[str, float]:
    """Return the tolerance of each figure. One for a figure that isn't there would go unnoticed."""
    if not isinstance(given, Mapping | None):
        example = {next(iter(defaults)): 0.05}
        raise TypeError(f"tolerances must name its figures, as in {example}, not {given!r}.")
    for name, value in (given or {}).items():
        if name not in defaults:
            hint = did_you_mean(name, defaults, f"It takes {', '.join(defaults)}.")
            raise ValueError(f"tolerances names the unknown figure {name!r}. {hint}")
        if not (is_number(value) and 0 <= value <= 1):
            raise ValueError(
                f"The tolerance for {name} must be from 0 to 1, such as 0.05, not {value!r}."
            )
    return {**defaults, **(given or {})}
