"""Scoring the nine rows of the rubric from the checks that really ran."""

from collections.abc import Sequence

import pandas as pd

from cfguard._audit.findings import AUDIENCES, RUBRIC_ROWS, Check, Result
from cfguard._wording import count

FEWEST_KINDS = 3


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
