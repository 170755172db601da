"""The rubric check: the audit covers its rows, and finds nothing new."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cfguard._audit.findings import RUBRIC_ROWS, SEVERITIES
from cfguard._gate.baseline import Entry
from cfguard._gate.evidence import Comparison, Evidence, Remembered
from cfguard._gate.figures import Figure
from cfguard._wording import count, first_few

_IDENTITY = ["rubric_row", "check", "attribute", "feature", "group"]
_rank = SEVERITIES.index


def measure_rubric(
    report: Any, *, rows: Sequence[str] | None, severity: str, from_scratch: bool
) -> Evidence:
    """With `from_scratch` there is no baseline, so every finding is new."""
    required = list(RUBRIC_ROWS if rows is None else [rows] if isinstance(rows, str) else rows)
    if unknown := [row for row in required if row not in RUBRIC_ROWS]:
        raise ValueError(f"{unknown[0]!r} is no rubric row. They are {', '.join(RUBRIC_ROWS)}.")
    if severity not in SEVERITIES:
        raise ValueError(f"severity must be one of {', '.join(SEVERITIES)}, not {severity!r}.")
    if not hasattr(report, "rubric"):
        raise TypeError(f"report must be the result of audit(...), not a {type(report).__name__}.")
    rubric = report.rubric
    covered = [row for row in RUBRIC_ROWS if rubric.loc[row, "covered"]]
    broken = [
        f"The row {row} was not assessed: {rubric.loc[row, 'reason']}"
        for row in required
        if row not in covered
    ]

    audited = _Audited.of(report, covered, severity)
    found = audited.findings
    figures: dict[str, float] = {"rows_covered": len(covered), "findings": len(found)}
    return Evidence(
        title="Audit",
        summary=f"{len(covered)} of {len(RUBRIC_ROWS)} rows covered, "
        f"{count(len(found), 'finding')} at {severity} or above",
        figures=figures,
        broken=broken + (audited.news({}) if from_scratch else []),
        remembered=audited,
        shown=[
            Figure("rows_covered", "Rubric rows assessed", unit="count"),
            Figure("findings", f"Findings at {severity} or above", unit="count"),
        ],
    )


@dataclass(frozen=True)
class _Audited(Remembered):
    """The rows that an audit covered, and its findings at `severity` or above."""

    covered: list[str]
    severity: str
    findings: dict[str, str]  # the severity of each, by its identity
    sentences: dict[str, str]  # by the same keys

    @classmethod
    def of(cls, report: Any, covered: list[str], severity: str) -> "_Audited":
        found, sentences = {}, {}
        # Of several findings with one identity, the gravest comes last and stays.
        for each in sorted(report.findings.to_dict("records"), key=lambda f: _rank(f["severity"])):
            if _rank(each["severity"]) >= _rank(severity):
                key = " / ".join(each[p] if isinstance(each[p], str) else "-" for p in _IDENTITY)
                found[key] = each["severity"]
                sentences[key] = f"New {found[key]} in {each['rubric_row']}: {each['message']}"
        return cls(covered, severity, dict(sorted(found.items())), sentences)

    def news(self, known: dict[str, str]) -> list[str]:
        """Word the findings that are not `known`, or were milder, the gravest first."""
        ranks = {key: _rank(level) for key, level in self.findings.items()}
        keys = [key for key in ranks if key not in known or ranks[key] > _rank(known[key])]
        return first_few([self.sentences[key] for key in sorted(keys, key=lambda k: -ranks[k])])

    def entry(self, metrics: dict[str, float]) -> Entry:
        return Entry(metrics=metrics, covered=self.covered, findings=self.findings)

    def compare(self, last: Entry, error_rate: float) -> Comparison:
        lost = [
            f"The row {row} was covered, and no longer is."
            for row in last["covered"]
            if row not in self.covered
        ]
        gone = [
            f"No longer found: {key}."
            for key, level in last["findings"].items()
            if key not in self.findings and _rank(level) >= _rank(self.severity)
        ]
        return Comparison(
            regressions=lost + self.news(last["findings"]),
            improvements=first_few(gone),
            summary=f"was {len(last['findings'])}",
        )
