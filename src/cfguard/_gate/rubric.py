"""The rubric check: the audit covers its rows, and finds nothing new."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cfguard._audit.findings import RUBRIC_ROWS, SEVERITIES
from cfguard._gate.baseline import Entry
from cfguard._gate.evidence import Comparison, Evidence, Remembered
from cfguard._gate.figures import Figure
from cfguard._wording import count, first_few

_IDENTITY = ["rubric_row", "check", "attribute", "feature", "group"]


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
    rubric, rank = report.rubric, SEVERITIES.index
    covered = [row for row in RUBRIC_ROWS if rubric.loc[row, "covered"]]
    broken = [
        f"The row {row} was not assessed: {rubric.loc[row, 'reason']}"
        for row in required
        if row not in covered
    ]

    found: dict[str, str] = {}
    sentences = {}
    for finding in sorted(report.findings.to_dict("records"), key=lambda f: rank(f["severity"])):
        if rank(finding["severity"]) >= rank(severity):
            key = " / ".join(finding[p] if isinstance(finding[p], str) else "-" for p in _IDENTITY)
            found[key] = finding["severity"]
            sentences[key] = f"New {found[key]} in {finding['rubric_row']}: {finding['message']}"
    found = dict(sorted(found.items()))

    def news(known: dict[str, str]) -> list[str]:
        keys = [key for key in found if key not in known or rank(found[key]) > rank(known[key])]
        return first_few([sentences[key] for key in sorted(keys, key=lambda k: -rank(found[k]))])

    def compare(last: Entry) -> Comparison:
        lost = [
            f"The row {row} was covered, and no longer is."
            for row in last["covered"]
            if row not in covered
        ]
        gone = [
            f"No longer found: {key}."
            for key, level in last["findings"].items()
            if key not in found and rank(level) >= rank(severity)
        ]
        return Comparison(
            regressions=lost + news(last["findings"]),
            improvements=first_few(gone),
            summary=f"was {len(last['findings'])}",
        )

    figures: dict[str, float] = {"rows_covered": len(covered), "findings": len(found)}
    return Evidence(
        title="Audit",
        summary=f"{len(covered)} of {len(RUBRIC_ROWS)} rows covered, "
        f"{count(len(found), 'finding')} at {severity} or above",
        figures=figures,
        broken=broken + (news({}) if from_scratch else []),
        remembered=_Audited(covered, found, compare),
        shown=[
            Figure("rows_covered", "Rubric rows assessed", unit="count"),
            Figure("findings", f"Findings at {severity} or above", unit="count"),
        ],
    )


@dataclass(frozen=True)
class _Audited(Remembered):
    covered: list[str]
    findings: dict[str, str]
    differences: Callable[[Entry], Comparison]

    def entry(self, metrics: dict[str, float]) -> Entry:
        return Entry(metrics=metrics, covered=self.covered, findings=self.findings)

    def compare(self, last: Entry, error_rate: float) -> Comparison:
        return self.differences(last)
