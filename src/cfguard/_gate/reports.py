"""The outcome of a whole run of the gate, as text, JSON, Markdown and HTML."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from cfguard._files import strict_json
from cfguard._gate.baseline import Release
from cfguard._gate.checks import IMPROVED, CheckResult
from cfguard._templates import render
from cfguard._version import __version__
from cfguard._wording import count, listing, printable

_ORDER = ["fail", "inconclusive", "accepted", "waived", "empty", "pass"]
_LEGEND = (
    "A change is after minus before. A figure is worse if it did more harm than its tolerance "
    "allows and chance doesn't explain that, and unclear if chance might. Groups are compared "
    "with each other on approvals and on the fairness metric, and with their own past on the "
    "rest. A good case is a row whose true outcome is the favorable one. The anchor is an "
    "earlier release that later ones are held to as well."
)


@dataclass(frozen=True)
class RunOutcome:
    """Every report is written from this one value, so that they agree with the exit code."""

    checks: list[CheckResult]
    problems: list[str]  # what fails the run apart from its checks
    omissions: list[str]  # what was left unchecked
    notes: list[str]
    exit_code: int
    baseline: str  # its path within the project
    time: datetime

    @property
    def facts(self) -> dict[str, str]:
        """When the gate ran, on which models, and what it compared them with."""
        now = _models(check.release for check in self.checks)
        earlier = [check.baseline_release for check in self.checks if check.baseline_release]
        dates = sorted({release["date"] for release in earlier})
        facts = {
            "Date": f"{self.time:%Y-%m-%d %H:%M} UTC",
            "Model": now,
            "Baseline": self.baseline + (f", updated on {listing(dates)}" if dates else ""),
            "Baseline's model": _models(earlier),
            "cfguard": __version__,
        }
        return {name: printable(fact) for name, fact in facts.items() if fact}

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


def without_false_praise(checks: list[CheckResult]) -> list[CheckResult]:
    """Drop every "Improved" if anything got worse, or may have, in any check."""
    if all(check.verdict in ("pass", "empty") and not check.slipped for check in checks):
        return checks
    return [
        replace(check, details=[line for line in check.details if not line.startswith(IMPROVED)])
        for check in checks
    ]


def _models(releases: Iterable[Release | None]) -> str:
    named = (release for release in releases if release and "model" in release)
    return listing(sorted({f"{r['model']}, fingerprint {r.get('fingerprint')}" for r in named}))


def to_json(outcome: RunOutcome) -> str:
    content = {
        "version": 1,
        "verdict": outcome.verdict,
        "exit_code": outcome.exit_code,
        "time": outcome.time.isoformat(timespec="seconds"),
        "baseline": outcome.baseline,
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
                "title": check.title,
                "changes": check.changes,
                "release": check.release,
                "baseline_release": check.baseline_release,
            }
            for check in outcome.worst_first
        ],
    }
    return strict_json(content, indent=2) + "\n"


def to_markdown(outcome: RunOutcome) -> str:
    checks = outcome.worst_first
    lines = [f"## {outcome.headline}", ""]
    lines += [f"- **{name}:** {_literal(fact)}" for name, fact in outcome.facts.items()]
    lines += [f"\n{_literal(remark)}" for remark in outcome.remarks]
    lines += ["", "| Verdict | Check | Result |", "|---|---|---|"]
    lines += [_cells(check.verdict, check.title or check.key, check.summary) for check in checks]
    for check in checks:
        lines += ["", f"### {_literal(check.title or check.key)}", ""]
        lines += [f"{check.verdict.capitalize()}: {_literal(check.key)}"]
        if check.details:
            lines += ["", *(f"- {_literal(detail)}" for detail in check.details)]
        if check.changes:
            lines += ["", "| Figure | Group | Before | After | Change | Reading |"]
            lines += ["|---|---|--:|--:|--:|---|"]
            lines += [
                _cells(row["figure"], row["group"], *row["shown"], row["standing"])
                for row in check.changes
            ]
    return "\n".join([*lines, "", _LEGEND]) + "\n"


def _cells(*texts: str) -> str:
    return f"| {' | '.join(map(_literal, texts))} |"


def to_html(outcome: RunOutcome) -> str:
    return render("gate.html", outcome=outcome, legend=_LEGEND)


def _literal(text: str) -> str:
    """Escape Markdown's marks, and what would make a link of a bare address."""
    return re.sub(r"[\\`*_\[\]<>|&~#$@]|:(?=//)|(?<=(?i:www))\.", r"\\\g<0>", printable(text))


WRITERS: dict[str, Callable[[RunOutcome], str]] = {
    ".html": to_html,
    ".json": to_json,
    ".md": to_markdown,
}
