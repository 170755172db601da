"""Put a test's checks on its report, and keep people's values out of it."""

import linecache
from dataclasses import asdict
from pathlib import Path

import pytest

from cfguard._gate.checks import CheckResult, GateFailure, waiver_for
from cfguard._gate.redaction import describe_error
from cfguard._wording import printable
from pytest_cfguard.project import Project, id_of


def amend(report: pytest.TestReport, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    project, option = Project.of(item.config), item.config.option
    checks = project.unreported.pop(item, [])
    error = call.excinfo.value if call.excinfo else None
    failed = [check for check in checks if check.verdict == "fail"]

    if report.failed and isinstance(error, GateFailure):
        _fail(report, failed if error.check in failed else [*failed, error.check])
        if error.check not in checks:
            checks.append(
                CheckResult(id_of(item), "fail", error.check.summary, error.check.details)
            )
    elif report.failed:
        checks.append(_other_failure(report, item, call))
    elif option.cfguard and failed:
        _fail(report, failed, "The test caught or expected this. Only a waiver excuses it.")
    elif option.cfguard and report.skipped and not option.cfguard_update:
        checks.append(skipped := judge_skip(id_of(item), project))
        if skipped.verdict == "fail":
            _fail(report, [skipped])

    for check in checks:
        name = printable(f"cfguard.{check.key.rpartition('::')[2]}")
        figures = {"verdict": check.verdict, **check.figures}
        properties = [(f"{name}.{figure}", value) for figure, value in figures.items()]
        # Later phases copy the item's list, and JUnit XML takes that of the last.
        item.user_properties += properties
        report.user_properties += properties
    if option.cfguard:
        # Plain values, so that xdist can send them to its controller.
        vars(report)["cfguard"] = {
            "test": id_of(item),
            "has_fixture": "cfguard_gate" in getattr(item, "fixturenames", ()),
            "checks": [asdict(check) for check in checks],
        }


def judge_skip(test: str, project: Project) -> CheckResult:
    """A skipped test would let anything through, so it needs a waiver like a failed one."""
    waiver = waiver_for(test, project.settings.waivers)
    excused = waiver is not None and not waiver.expired
    details = [str(waiver)] if waiver else ["Make it run, or add a waiver with this test's ID."]
    summary = "this part of the gate was skipped, or is expected to fail"
    return CheckResult(test, "waived" if excused else "fail", summary, details)


def _other_failure(
    report: pytest.TestReport, item: pytest.Item, call: pytest.CallInfo[None]
) -> CheckResult:
    phase = "" if call.when == "call" else f" in its {call.when}"
    check = CheckResult(id_of(item), "fail", f"the test failed{phase}")
    if call.excinfo is None or call.excinfo.errisinstance(pytest.FixtureLookupError):
        return check
    show_values = item.config.option.cfguard_show_values
    check.details.extend(describe_error(call.excinfo.value, show_values=show_values))
    if not show_values:
        # pytest's own traceback prints each frame's arguments, and with -l its variables.
        root = item.config.rootpath
        frames = [
            f"{path.relative_to(root)}:{entry.lineno + 1}: in {entry.name}\n"
            f"    {linecache.getline(str(path), entry.lineno + 1).strip()}"
            for entry in call.excinfo.traceback
            if isinstance(path := entry.path, Path)
            and path.is_relative_to(root)
            and "site-packages" not in path.parts
        ]
        _fail(report, [check], *frames)
    return check


def _fail(report: pytest.TestReport, checks: list[CheckResult], *more: str) -> None:
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)
    report.longrepr = "\n".join([*map(str, checks), *more])
