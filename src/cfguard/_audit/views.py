"""An audit as a web page, as text and as JSON."""

import textwrap
from collections.abc import Hashable, Sequence
from html import escape
from typing import Any

import pandas as pd

from cfguard._audit import local
from cfguard._audit.figures import figure_of
from cfguard._audit.outcomes import outcomes_by_group
from cfguard._audit.problems import in_order
from cfguard._audit.reasons import Explanation
from cfguard._audit.record import Record
from cfguard._files import strict_json
from cfguard._templates import render
from cfguard._values import as_python
from cfguard._wording import count, listing, printable

STAFF_VIEWS = ("compliance", "engineer")
JSON_FORMAT = 1
# A page is cut down until it is smaller than this. The JSON and the tables keep every figure.
MOST_BYTES = 1_900_000
# These rows grade the audit's own explanations, and say nothing of the model.
ABOUT_THE_TOOL = ("target_audience", "presentation", "variety")
ROWS = {
    "imbalanced_data": ("Imbalanced data", "Is each class and group fairly represented?"),
    "influential_variables": ("Influential variables", "What drives the decisions?"),
    "preprocessing": ("Preprocessing", "Does preparing the data harm a group?"),
    "sensitive_attributes": ("Sensitive attributes", "Are they used, directly or by proxy?"),
    "model_specific": ("Model-specific influences", "Would another model be fairer?"),
    "accuracy_equity": ("Accuracy equity", "Are approvals and errors spread evenly?"),
    "target_audience": ("Target audience", "Is each kind of reader served?"),
    "presentation": ("Presentation", "Is the evidence plotted, with what to do?"),
    "variety": ("Variety", "Are there several kinds of explanation?"),
}


def staff_page(record: Record, views: Sequence[str]) -> str:
    raised = record.findings[record.findings["severity"] != "info"]
    for most_rows in (120, 40, 10):
        figures = {
            check: [figure_of(e, raised[raised["check"] == check], most_rows) for e in exhibits]
            for check, exhibits in record.exhibits.items()
        }
        page = render(
            "audit.html",
            views=views,
            record=record,
            facts=record.facts,
            titles=ROWS,
            about_the_tool=ABOUT_THE_TOOL,
            problems=_problems(record),
            outcomes=outcomes_by_group(record),
            alternatives=_alternatives(record),
            rubric=_records(record.rubric.reset_index()),
            checks=_records(record.checks.reset_index()),
            findings=_records(record.findings),
            figures=figures,
        )
        if len(page.encode(errors="backslashreplace")) < MOST_BYTES:
            break
    return page


def _problems(record: Record) -> list[dict[Hashable, Any]]:
    """Return each problem with its `findings`, of which the first leads."""
    behind = record.findings.dropna(subset="problem").groupby("problem")
    return [
        problem | {"findings": _records(in_order(behind.get_group(problem["problem"])))}
        for problem in _records(record.problems.reset_index())
    ]


def _alternatives(record: Record) -> list[dict[Hashable, Any]]:
    """Return the candidates worth a reviewer's look: the contenders, and the one recommended."""
    if (tried := record.tables.get("alternatives")) is None or "is_contender" not in tried:
        return []
    shown = tried[tried["is_contender"] | tried["recommended"]]
    return _records(shown.sort_values(["attribute", "gap"], ascending=[True, False]))


def applicant_page(explanation: Explanation) -> str:
    weights = explanation.reasons["weight"].clip(lower=0)
    widths = (100 * weights / weights.max()).fillna(0).round().astype(int)
    reasons = list(zip(explanation.statements, widths, strict=True))
    is_incomplete = min(explanation.fidelity, explanation.stability) < local.FLOOR
    return render(
        "audit_applicant.html",
        explanation=explanation,
        reasons=reasons,
        is_incomplete=is_incomplete,
    )


def in_frame(page: str) -> str:
    """Embed a page in a notebook, whose own styles it must not touch."""
    style = "width:100%;height:760px;border:0"
    return (
        f'<iframe title="Fairness audit" sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'
    )


def as_text(record: Record) -> str:
    facts = record.facts
    about = f"{count(facts['rows'], 'row')}, by {listing(facts['sensitive_features'])}"
    lines = [_wrapped(f"Fairness audit of {facts['model']}, {about}"), record.verdict]
    for problem in _problems(record):
        lead, *others = problem["findings"]
        harm = (
            f" (harms about {problem['people']:,.0f} of these people)" if problem["people"] else ""
        )
        heading = f"{problem['problem']}. {problem['severity'].upper()}: {problem['title']}{harm}"
        lines += ["", _wrapped(heading), _wrapped(lead["message"], 3)]
        if lead["action"]:
            lines.append(_wrapped(f"To do: {lead['action']}", 3))
        if others:
            lines.append(_wrapped(f"Also found: {listing(_briefly(others), 12)}.", 3))
    lines.append("")
    for row in record.rubric[~record.rubric["covered"]].itertuples():
        lines.append(_wrapped(f"Not assessed: {row.Index}. {row.reason}"))
    lines.append("See .findings, .alternatives or .to_html() for the evidence and the notes.")
    return "\n".join(lines)


def _briefly(findings: Sequence[dict[Hashable, Any]]) -> list[str]:
    """Name each check, with the columns or else the groups that it names."""
    named: dict[str, dict[str, None]] = {}
    for each in findings:
        subject = each["group"] if each["feature"] == each["attribute"] else each["feature"]
        named.setdefault(each["check"], {}).update({subject: None} if subject else {})
    return [f"{check} ({listing(who, 3)})" if who else check for check, who in named.items()]


def _wrapped(text: str, indent: int = 0) -> str:
    wrapped = textwrap.fill(printable(text), 100 - indent, break_on_hyphens=False)
    return textwrap.indent(wrapped, " " * indent)


def as_json(record: Record) -> str:
    document = {
        "format": JSON_FORMAT,
        "verdict": record.verdict,
        "facts": record.facts,
        "sha256": record.hashes,
        "rubric": _records(record.rubric.reset_index()),
        "checks": _records(record.checks.reset_index()),
        "problems": _records(record.problems.reset_index()),
        "findings": _records(record.findings),
        "tables": {name: _records(table) for name, table in record.tables.items()},
    }
    return strict_json(document)


def _records(table: pd.DataFrame) -> list[dict[Hashable, Any]]:
    return [{name: as_python(v) for name, v in row.items()} for row in table.to_dict("records")]
