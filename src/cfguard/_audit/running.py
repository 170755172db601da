"""Choosing the checks, sharing the rate of false alarms among them, and running each."""

import warnings
from collections.abc import Iterable, Sequence

from cfguard._audit.checks import CHECKS
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import (
    RUBRIC_ROWS,
    Check,
    Exhibit,
    Finding,
    NotAssessed,
    Result,
)
from cfguard._wording import did_you_mean

# The share of audits in which chance alone may raise a warning.
FALSE_ALARMS = 0.05

CheckChoice = str | Check | Iterable[str | Check]


def choose(checks: CheckChoice | None, extra_checks: CheckChoice) -> list[Check]:
    """Resolve the names of rows and of built-in checks. None stands for all built-in checks."""
    chosen: dict[str, Check] = {}
    for selection in (CHECKS if checks is None else checks, extra_checks):
        for item in [selection] if isinstance(selection, str | Check) else selection:
            for check in _resolve(item):
                if chosen.setdefault(check.name, check) is not check:
                    raise ValueError(f"Two checks are named {check.name!r}. Rename yours.")
    if not chosen:
        raise ValueError(
            "checks selects nothing to run. The last three rubric rows are scored from the checks "
            "of the others."
        )
    return list(chosen.values())


def alpha_of(checks: Sequence[Check]) -> float:
    """Split the audit's rate of false alarms evenly among the checks that can raise one."""
    return FALSE_ALARMS / max(sum(check.statistical for check in checks), 1)


def _resolve(item: str | Check) -> list[Check]:
    if isinstance(item, Check):
        return [item]
    if not isinstance(item, str):
        raise TypeError(f"{item!r} is not a check. Wrap it as Check(name, rubric_row, function).")
    found = [check for check in CHECKS if item in (check.name, check.rubric_row)]
    if not found and item not in RUBRIC_ROWS:
        names = [check.name for check in CHECKS]
        choices = f"The rows are {', '.join(RUBRIC_ROWS)}; the checks are {', '.join(names)}."
        hint = did_you_mean(item, [*RUBRIC_ROWS, *names], choices)
        raise ValueError(f"There is no check or rubric row named {item!r}. {hint}")
    return found


def run_check(check: Check, context: AuditContext) -> Result:
    """Run one check. One that breaks costs its row, but not the rest of the audit."""
    try:
        returned = check.run(context)
        items = [returned] if isinstance(returned, Finding | Exhibit) else list(returned or ())
        if odd := [item for item in items if not isinstance(item, Finding | Exhibit)]:
            raise TypeError(
                f"A check must give Findings and Exhibits, not {type(odd[0]).__name__}."
            )
    except NotAssessed as reason:
        return Result(check, "not assessed", str(reason))
    except Exception as error:
        # The error's text may quote someone's values, so it stays out of the report.
        warnings.warn(f"The check {check.name!r} failed: {error!r}", RuntimeWarning, stacklevel=2)
        reason_given = f"It failed with {type(error).__name__}."
        finding = Finding(
            "warning",
            f"The check {check.name} could not finish. {reason_given}",
            action="Fix the cause, which Python's warning quotes, and audit again.",
        )
        return Result(check, "failed", reason_given, (finding,))
    findings = tuple(item for item in items if isinstance(item, Finding))
    exhibits = tuple(item for item in items if isinstance(item, Exhibit) and len(item.table))
    return Result(check, "ran", "", findings, exhibits)
