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
    """Raised by a check that can't run. The message says why, and what would let it.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Check, audit
    >>> from cfguard.auditing import NotAssessed
    >>> from cfguard.datasets import make_lending
    >>> def needs_postcodes(context):
    ...     raise NotAssessed("It needs a column of postcodes.")
    >>> X, y = make_lending(400)
    >>> model = LogisticRegression().fit(X[["late_payments"]], y)
    >>> options = {"sensitive_features": "sex", "favorable_label": 1}
    >>> check = Check("redlining", "sensitive_attributes", needs_postcodes)
    >>> audit(model, X, y, **options, checks=[check]).checks.loc["redlining", "status"]
    'not assessed'
    """


@dataclass(frozen=True)
class Finding:
    """One thing that a check found.

    Parameters
    ----------
    severity : "info", "warning" or "error"
        A warning makes the verdict "Needs review", and an error makes it "Fails".
    message : str
        What was found, in a sentence or two.
    action : str
        What to do about it.
    attribute, group : str, optional
        The sensitive attribute that it concerns, and the group.
    feature : column, optional
        The column that it concerns.
    value, low, high : float
        The evidence, and the ends of its 95% interval.
    people : float
        About how many of the audited people it harms. Problems are ranked by this.

    Examples
    --------
    >>> from cfguard import Finding
    >>> finding = Finding("warning", "debt dominates.", action="Look for a leak.", feature="debt")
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

    Parameters
    ----------
    label : str
        The column that names each dot.
    panel : str, optional
        A column that splits the plot into panels.
    reference : float or str, optional
        A line to draw: a number, or a column that holds one for each panel.

    Examples
    --------
    >>> import pandas as pd
    >>> from cfguard.auditing import Dots, Exhibit
    >>> table = pd.DataFrame({"term": ["income", "debt"], "value": [0.8, -1.2]})
    >>> exhibit = Exhibit("weights", "Weights", table, Dots("term", reference=0))
    """

    label: str
    panel: str | None = None
    reference: float | str | None = None


@dataclass(frozen=True)
class Lines:
    """A plot of one column of a table against another.

    Parameters
    ----------
    x, y : str
        The columns on the two axes.
    series : str
        The column whose values each get a line.
    panel : str, optional
        A column that splits the plot into panels.
    diagonal : bool
        Also draw the line on which `y` equals `x`.
    unjoined : tuple of str
        The series to draw as points only.

    Examples
    --------
    >>> import pandas as pd
    >>> from cfguard.auditing import Exhibit, Lines
    >>> table = pd.DataFrame({"stated": [0.2, 0.8], "real": [0.3, 0.7], "group": "female"})
    >>> plot = Lines("stated", "real", series="group", diagonal=True)
    >>> exhibit = Exhibit("reliability", "Reliability", table, plot, percent=True)
    """

    x: str
    y: str
    series: str
    panel: str | None = None
    diagonal: bool = False
    unjoined: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A table of evidence, and how to show it.

    Parameters
    ----------
    name : str
        Its key in `AuditReport.tables`.
    title : str
        Its heading on the page.
    table : DataFrame
        The figures.
    plot : Dots, Lines or None
        How to draw them.
    percent : bool
        Show the table's floats, which are shares of 1, as percentages.

    Examples
    --------
    >>> import pandas as pd
    >>> from cfguard.auditing import Dots, Exhibit
    >>> table = pd.DataFrame({"branch": ["north", "south"], "value": [0.61, 0.72]})
    >>> exhibit = Exhibit("branches", "Approvals by branch", table, Dots("branch"), percent=True)
    """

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
        Its name in the report.
    rubric_row : str
        The row that it belongs to, from `RUBRIC_ROWS`.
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

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Check, Finding, audit
    >>> from cfguard.datasets import make_lending
    >>> def enough_rows(context):
    ...     if len(context.X) < 1000:
    ...         yield Finding("warning", "The sample is small.", action="Audit more rows.")
    >>> X, y = make_lending(400)
    >>> model = LogisticRegression().fit(X[["late_payments"]], y)
    >>> options = {"sensitive_features": "sex", "favorable_label": 1}
    >>> check = Check("enough_rows", "imbalanced_data", enough_rows, statistical=False)
    >>> findings = audit(model, X, y, **options, checks=[check]).findings
    >>> findings.loc[findings["check"] == "enough_rows", "message"].tolist()
    ['The sample is small.']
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
