"""The checks of the fairness rubric, and what it takes to write another."""

from cfguard._audit.alternative import Alternative
from cfguard._audit.checks import CHECKS
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import RUBRIC_ROWS, Check, Dots, Exhibit, Finding, Lines, NotAssessed
from cfguard._audit.reasons import Explanation

__all__ = [
    "CHECKS",
    "RUBRIC_ROWS",
    "Alternative",
    "AuditContext",
    "Check",
    "Dots",
    "Exhibit",
    "Explanation",
    "Finding",
    "Lines",
    "NotAssessed",
]
