"""Assertions that fail a build when commitments or fairness regress."""

from cfguard._gate.assertions import (
    Gate,
    assert_commitments_honored,
    assert_consistent,
    assert_fair,
    assert_recourse,
    assert_rubric,
)
from cfguard._gate.candidate import Candidate
from cfguard._gate.checks import CheckResult, GateFailure, Waiver
from cfguard._gate.fields import GateFileError

__all__ = [
    "Candidate",
    "CheckResult",
    "Gate",
    "GateFailure",
    "GateFileError",
    "Waiver",
    "assert_commitments_honored",
    "assert_consistent",
    "assert_fair",
    "assert_recourse",
    "assert_rubric",
]
