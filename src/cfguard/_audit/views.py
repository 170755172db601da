"""An audit as a web page, as text and as JSON."""

import textwrap
from collections.abc import Hashable, Sequence
from html import escape
from typing import Any

import pandas as pd

from cfguard._audit.contrasts import ALPHA
from cfguard._audit.figures import figure_of
from cfguard._audit.reasons import Explanation
from cfguard._audit.record import Record, problems
from cfguard._files import strict_json
from cfguard._templates import render
from cfguard._values import as_python
from cfguard._wording import count, listing, printable

STAFF_VIEWS = ("compliance", "engineer")
JSON_FORMAT = 1
# A page is cut down until it is smaller than this. The JSON and the tables keep every figure.
MOST_BYTES = 1_900_000
# Further warnings of one check about one attribute are folded away, so as not to bury the others.
MOST_ALIKE = 3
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
            alpha=ALPHA,
            rubric=_records(record.rubric.reset_index()),
            checks=_records(record.checks.reset_index()),
            findings=_records(record.findings.assign(folded=_folded(record.findings))),
            figures=figures,
        )
        if len(page.encode(errors="backslashreplace")) < MOST_BYTES:
            break
    return page


def _folded(findings: pd.DataFrame) -> pd.Series:
    rank = findings.groupby(["severity", "check", "attribute"], dropna=False).cumcount()
    return (findings["severity"] == "warning") & (rank >= MOST_ALIKE)


def applicant_page(explanation: Explanation) -> str:
    weights = explanation.reasons["weight"].clip(lower=0)
    widths = (100 * weights / weights.max()).fillna(0).round().astype(int)
    reasons = list(zip(explanation.statements, widths, strict=True))
    return render("audit_applicant.html", explanation=explanation, reasons=reasons)


def in_frame(page: str) -> str:
    """Embed a page in a notebook, whose own styles it must not touch."""
    style = "width:100%;height:760px;border:0"
    return (
        f'<iframe title="Fairness audit" sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'
    )


def as_text(record: Record) -> str:
    facts = record.facts
    about = f"{count(facts['rows'], 'row')}, by {listing(facts['sensitive_features'])}"
    lines = [_wrapped(f"Fairness audit of {facts['model']}, {about}"), record.verdict, ""]
    for row in record.rubric.itertuples():
        parts = [row.status, *problems(row.errors, row.warnings)]
        lines.append(f"  {row.Index:<23}{', '.join(parts)}")
        if not row.covered:
            lines.append(_wrapped(row.reason, 6))
    is_note, folded = record.findings["severity"] == "info", _folded(record.findings)
    for finding in record.findings[~is_note & ~folded].itertuples():
        lines += [
            "",
            f"{finding.severity.upper()} {finding.rubric_row} / {printable(finding.check)}",
        ]
        lines.append(_wrapped(finding.message, 2))
        if finding.action:
            lines.append(_wrapped(f"To do: {finding.action}", 2))
    left_out = {"More warnings like these": folded.sum(), "Notes": is_note.sum()}
    if rest := " ".join(f"{what}: {n}." for what, n in left_out.items() if n):
        lines += ["", f"{rest} See .findings or .to_html()."]
    return "\n".join(lines)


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
        "findings": _records(record.findings),
        "tables": {name: _records(table) for name, table in record.tables.items()},
    }
    return strict_json(document)


def _records(table: pd.DataFrame) -> list[dict[Hashable, Any]]:
    return [{name: as_python(v) for name, v in row.items()} for row in table.to_dict("records")]
