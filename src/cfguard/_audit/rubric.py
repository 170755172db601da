"""Choosing checks, running them, and scoring the rubric from those that really ran."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict

import pandas as pd

from cfguard._audit.checks import CHECKS
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import (
    AUDIENCES,
    RUBRIC_ROWS,
    SEVERITIES,
    Check,
    Exhibit,
    Finding,
    NotAssessed,
    Result,
)
from cfguard._wording import count, did_you_mean

# The share of audits in which chance alone may raise a warning.
FALSE_ALARMS = 0.05
FEWEST_KINDS = 3
FINDING_COLUMNS = [
    *("rubric_row", "check", "severity", "attribute", "feature", "group"),
    *("message", "action", "value", "low", "high", "people"),
]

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


def judge_communication(results: Sequence[Result]) -> list[Result]:
    """Score the last three rows, which are about what the other checks gave their readers."""
    ran = [result for result in results if result.status == "ran"]
    served = {audience for result in ran for audience in result.check.audiences}
    kinds = sorted({result.check.kind for result in ran if result.check.kind})
    n_plots = sum(exhibit.plot is not None for result in ran for exhibit in result.exhibits)
    unserved = [audience for audience in AUDIENCES if audience not in served]
    idle = {r.check.name for r in ran for f in r.findings if f.severity != "info" and not f.action}
    unclear = f"Warnings of {', '.join(sorted(idle))} say nothing of what to do." if idle else ""
    return [
        _judged(
            "audiences",
            "target_audience",
            "Requires checks that serve the engineer, the compliance officer and the applicant.",
            f"No check that ran serves: {', '.join(unserved)}." if unserved else "",
        ),
        _judged(
            "plots_and_actions",
            "presentation",
            "Requires a plot, and an action for each warning. This audit has "
            f"{count(n_plots, 'plot')}.",
            unclear if n_plots else "No check that ran drew a plot.",
        ),
        _judged(
            "kinds",
            "variety",
            f"Requires {FEWEST_KINDS} kinds of explanation. This audit has: {', '.join(kinds)}.",
            f"The checks that ran give {len(kinds)} of {FEWEST_KINDS} kinds of explanation."
            if len(kinds) < FEWEST_KINDS
            else "",
        ),
    ]


def _judged(name: str, row: str, method: str, shortfall: str) -> Result:
    check = Check(name, row, lambda _: (), method=method)
    return Result(check, "not assessed" if shortfall else "ran", shortfall)


def findings_table(results: Sequence[Result]) -> pd.DataFrame:
    """List the findings, the worst first."""
    records = []
    for result in results:
        for finding in result.findings:
            # A finding about an attribute as a whole is about that attribute's column.
            feature = finding.attribute if finding.feature is None else str(finding.feature)
            names = {"rubric_row": result.check.rubric_row, "check": result.check.name}
            records.append(names | asdict(finding) | {"feature": feature})
    records.sort(
        key=lambda r: (-SEVERITIES.index(r["severity"]), RUBRIC_ROWS.index(r["rubric_row"]))
    )
    table = pd.DataFrame(records, columns=FINDING_COLUMNS, dtype=object)
    return table.astype(dict.fromkeys(["value", "low", "high", "people"], float))


def rubric_table(results: Sequence[Result]) -> pd.DataFrame:
    """Say of each row whether it is covered, by which checks, and what was not assessed."""
    records = []
    for row in RUBRIC_ROWS:
        own = [result for result in results if result.check.rubric_row == row]
        ran = [result.check for result in own if result.status == "ran"]
        covered = any(check.covers_row for check in ran) and all(r.status != "failed" for r in own)
        skipped: dict[str, list[str]] = {}
        for result in own:
            if result.status != "ran":
                skipped.setdefault(result.reason, []).append(result.check.name)
        reason = " ".join(f"{', '.join(names)}: {why}" for why, names in skipped.items())
        if not covered and not reason:
            reason = (
                "The checks selected are too few to cover it." if own else "No check was selected."
            )
        severities = [finding.severity for result in own for finding in result.findings]
        records.append(
            {
                "covered": covered,
                "status": "covered" if covered else "not assessed",
                "reason": reason,
                "checks": ", ".join(check.name for check in ran),
                "errors": severities.count("error"),
                "warnings": severities.count("warning"),
            }
        )
    return pd.DataFrame(records, index=pd.Index(RUBRIC_ROWS, name="rubric_row"))
