"""The result of one check, and the waivers that can excuse it."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Literal, TypedDict

from cfguard._gate.baseline import Entry, Release
from cfguard._wording import printable

Verdict = Literal["pass", "fail", "inconclusive", "waived", "accepted", "empty"]
Standing = Literal[
    "worse",
    "moved too far",
    "pulled ahead",
    "unclear",
    "slightly worse",
    "better",
    "within tolerance",
    "within chance",
    "in step with the others",
    "too small",
    "new",
    "",
]
IMPROVED = "Improved: "


class FigureRow(TypedDict):
    """One figure before and after. `shown` has both, and after minus before, as text."""

    figure: str
    group: str
    rows: int | None
    before: float | None
    after: float
    shown: list[str]
    standing: Standing


@dataclass(frozen=True)
class CheckResult:
    """What one assertion found. Every field is plain JSON.

    Attributes
    ----------
    key : str
        Its name in the baseline, in reports and in waivers.
    verdict : str
        "pass", "fail", "inconclusive", "waived", "accepted" (an update took a regression or a new
        holdout into the baseline) or "empty" (no open commitment, or nobody refused).
    entry : dict or None
        What an update records in the baseline.
    title : str
        Its name in plain words.
    changes : list of dict
        Each `figure` and `group`, with its value `before` and `after`, and its `standing`.
    release, baseline_release : dict or None
        The `model`, `fingerprint` and `date` of what was checked, and of what it was compared with.
    additions : list of str
        What the baseline lacks, and an update would add.
    slipped : bool
        Whether any figure got worse by more than half its tolerance, by chance or not.
    summary : str
        The main figures, in one line.
    details : list of str
        Further lines, such as what broke a limit.
    figures : dict of str to number
        What was measured, by name.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard.gate import assert_consistent
    >>> X, y = [[i] for i in range(200)], [0] * 100 + [1] * 100
    >>> model = LogisticRegression().fit(X, y)
    >>> result = assert_consistent(model, X, y, favorable_label=1, min_accuracy=0.9)
    >>> result.key, result.verdict, result.figures["accuracy"]
    ('consistency', 'pass', 1.0)
    """

    key: str
    verdict: Verdict
    summary: str
    details: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    entry: Entry | None = field(default=None, repr=False)
    title: str = ""
    changes: list[FigureRow] = field(default_factory=list, repr=False)
    release: Release | None = field(default=None, repr=False)
    baseline_release: Release | None = field(default=None, repr=False)
    additions: list[str] = field(default_factory=list, repr=False)
    slipped: bool = field(default=False, repr=False)

    @property
    def headline(self) -> str:
        """The verdict, the key and the summary, in one line."""
        return printable(f"{self.verdict.upper()} {self.key}: {self.summary}")

    def __str__(self) -> str:
        return "\n    ".join([self.headline, *map(printable, self.details)])


class GateFailure(AssertionError):
    """A check failed.

    Parameters
    ----------
    check : CheckResult
        Its result, which is kept as the attribute `check`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard.gate import GateFailure, assert_consistent
    >>> X, y = [[i] for i in range(200)], [0] * 100 + [1] * 100
    >>> model = LogisticRegression().fit(X, y)
    >>> try:
    ...     assert_consistent(model, X, y[::-1], min_accuracy=0.9)
    ... except GateFailure as failure:
    ...     print(failure.check.verdict)
    fail
    """

    def __init__(self, check: CheckResult) -> None:
        super().__init__(check)
        self.check = check


@dataclass(frozen=True)
class Waiver:
    """Excuses a failing check for a time.

    Parameters
    ----------
    check : str
        The key of the check, as in `CheckResult.key`.
    reason : str
        Why it is excused. Reports show this.
    expires : date
        The last day on which the waiver holds, in UTC.

    Examples
    --------
    >>> from datetime import date
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard.gate import Gate, Waiver
    >>> X, y = [[i] for i in range(200)], [0] * 100 + [1] * 100
    >>> model = LogisticRegression().fit(X, y)
    >>> waiver = Waiver("consistency", "The labels are being reloaded", date(2999, 6, 30))
    >>> Gate(waivers=[waiver]).assert_consistent(model, X, y[::-1], min_accuracy=0.9).verdict
    'waived'
    """

    check: str
    reason: str
    expires: date

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str) or not self.reason.strip():
            raise ValueError(f"The waiver for {self.check!r} needs a reason.")
        if type(self.expires) is not date:
            raise ValueError(
                f"The waiver for {self.check!r} must expire on a datetime.date, "
                f"not {self.expires!r}."
            )

    @property
    def expired(self) -> bool:
        """Whether its last day has passed."""
        return datetime.now(UTC).date() > self.expires

    def __str__(self) -> str:
        if self.expired:
            return f"Its waiver expired on {self.expires} ({self.reason})."
        return f"Waived until {self.expires}: {self.reason}"


def waiver_for(key: str, waivers: tuple[Waiver, ...]) -> Waiver | None:
    return max((w for w in waivers if w.check == key), key=lambda w: w.expires, default=None)
