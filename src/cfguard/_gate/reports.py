"""The outcome of a whole run of the gate, as text, JSON, Markdown and HTML."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from cfguard._files import strict_json
from cfguard._gate.checks import CheckResult
from cfguard._templates import render
from cfguard._wording import count, printable

_ORDER = ["fail", "inconclusive", "accepted", "waived", "empty", "pass"]


@dataclass(frozen=True)
class RunOutcome:
    """Every report is written from this one value, so that they agree with the exit code."""

    checks: list[CheckResult]
    problems: list[str]  # what fails the run apart from its checks
    omissions: list[str]  # what was left unchecked
    notes: list[str]
    exit_code: int

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        if self.exit_code:
            return "fail"
        doubtful = self.omissions or any(check.verdict == "inconclusive" for check in self.checks)
        return "inconclusive" if doubtful else "pass"

    @property
    def headline(self) -> str:
        word = {"pass": "passed", "fail": "FAILED", "inconclusive": "inconclusive"}[self.verdict]
        tally = Counter(check.verdict for check in self.worst_first)
        parts = ", ".join(f"{number:,} {verdict}" for verdict, number in tally.items())
        return f"Gate {word}: {count(len(self.checks), 'check')}" + (parts and f" ({parts})")

    @property
    def worst_first(self) -> list[CheckResult]:
        return sorted(self.checks, key=lambda check: (_ORDER.index(check.verdict), check.key))

    @property
    def remarks(self) -> list[str]:
        return [printable(line) for line in self.problems + self.omissions + self.notes]


def to_json(outcome: RunOutcome) -> str:
    content = {
        "version": 1,
        "verdict": outcome.verdict,
        "exit_code": outcome.exit_code,
        "problems": outcome.problems,
        "gaps": outcome.omissions,
        "notes": outcome.notes,
        "checks": [
            {
                "key": check.key,
                "verdict": check.verdict,
                "summary": check.summary,
                "details": check.details,
                "figures": check.figures,
            }
            for check in outcome.worst_first
        ],
    }
    return strict_json(content, indent=2) + "\n"


def to_markdown(outcome: RunOutcome) -> str:
    checks = outcome.worst_first
    lines = [f"## {outcome.headline}", ""]
    lines += [f"{_literal(remark)}\n" for remark in outcome.remarks]
    lines += ["| Verdict | Check | Result |", "|---|---|---|"]
    lines += [f"| {c.verdict} | {_literal(c.key)} | {_literal(c.summary)} |" for c in checks]
    for check in checks:
        if check.details:
            lines += ["", f"### {_literal(check.key)}", ""]
            lines += [f"- {_literal(detail)}" for detail in check.details]
    return "\n".join(lines) + "\n"


def to_html(outcome: RunOutcome) -> str:
    return render("gate.html", outcome=outcome)


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$@]", r"\\\g<0>", printable(text))


WRITERS: dict[str, Callable[[RunOutcome], str]] = {
    ".html": to_html,
    ".json": to_json,
    ".md": to_markdown,
}
