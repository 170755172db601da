"""What a check is, and what it hands back."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import KW_ONLY, dataclass
from math import nan
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

    from cfguard._audit.context import AuditContext

RUBRIC_ROWS = (
    "imbalanced_data",
    "influential_variables",
    "preprocessing",
    "sensitive_attributes",
    "model_specific",
    "accuracy_equity",
    "target_audience",
    "presentation",
    "variety",
)
SEVERITIES = ("info", "warning", "error")
AUDIENCES = ("engineer", "compliance", "applicant")


class NotAssessed(Exception):
    """Raised by a check that can't run. The message says why, and what would let it."""


@dataclass(frozen=True)
class Finding:
    """One thing that a check found. `value` is its evidence, between `low` and `high`.

    `people` estimates how many of the audited people it harms, by which problems are ranked.
    """

    severity: str
    message: str
    _: KW_ONLY
    action: str = ""
    attribute: str | None = None
    feature: Hashable = None
    group: str | None = None
    value: float = nan
    low: float = nan
    high: float = nan
    people: float = nan

    def __post_init__(self) -> None:
        _require_among("severity", self.severity, SEVERITIES)


@dataclass(frozen=True)
class Dots:
    """A plot of a table's `value` column, with `low` and `high` as intervals where it has them.

    `label` is the column that names each dot, and `panel` one that splits the plot. `reference` is
    a line to draw: a number, or a column that holds one for each panel.
    """

    label: str
    panel: str | None = None
    reference: float | str | None = None


@dataclass(frozen=True)
class Lines:
    """A plot of the column `y` against `x`, with a line for each value of `series`.

    The series named in `unjoined` are drawn as points only.
    """

    x: str
    y: str
    series: str
    panel: str | None = None
    diagonal: bool = False
    unjoined: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A table of evidence, and how to show it. With `percent`, its floats are shares of 1."""

    name: str
    title: str
    table: "pd.DataFrame"
    plot: Dots | Lines | None = None
    percent: bool = False


@dataclass(frozen=True)
class Check:
    """One check of one rubric row.

    Parameters
    ----------
    name : str
    rubric_row : str
    run : function
        Takes an `AuditContext`, and yields or returns `Finding`s and `Exhibit`s. It raises
        `NotAssessed` if it can't run.
    method : str
        How it works, for the compliance view.
    kind : str
        The kind of explanation that it gives, such as "global" or "local". Scores `variety`.
    audiences : tuple of "engineer", "compliance" and "applicant"
        Whom it serves. Scores `target_audience`.
    covers_row : bool
        False if this check alone is too little to call its row covered.
    statistical : bool
        Whether chance alone could make it warn. Such checks share the audit's rate of false alarms.
    """

    name: str
    rubric_row: str
    run: Callable[["AuditContext"], Iterable[Finding | Exhibit] | None]
    _: KW_ONLY
    method: str = ""
    kind: str | None = None
    audiences: tuple[str, ...] = ("engineer",)
    covers_row: bool = True
    statistical: bool = True

    def __post_init__(self) -> None:
        _require_among("rubric_row", self.rubric_row, RUBRIC_ROWS)
        for audience in self.audiences:
            _require_among("Each of audiences", audience, AUDIENCES)


@dataclass(frozen=True)
class Result:
    """What came of one check."""

    check: Check
    status: Literal["ran", "not assessed", "failed"]
    reason: str = ""
    findings: tuple[Finding, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()


def _require_among(what: str, value: str, known: tuple[str, ...]) -> None:
    if value not in known:
        raise ValueError(f"{what} must be one of {', '.join(known)}, not {value!r}.")
