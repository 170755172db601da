"""Judge the whole run, then write the baseline, the reports and the summary."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pytest

from cfguard._gate.baseline import is_baseline, write_baseline
from cfguard._gate.checks import CheckResult
from cfguard._gate.fields import GateFileError
from cfguard._gate.reports import WRITERS, RunOutcome, without_false_praise
from cfguard._times import as_time
from cfguard._wording import count, listing
from pytest_cfguard.collection import Collection
from pytest_cfguard.project import Project, owner_of
from pytest_cfguard.results import judge_skip

_COLORS = {"pass": "green", "fail": "red"}
_WOULD_LOOK_FINE = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
_RUNS_NOTHING = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


class RunJudge:
    """Gathers the tests' reports. `checks` is by key, and the sets hold the IDs of gate tests."""

    def __init__(self, config: pytest.Config, collection: Collection) -> None:
        self.config, self.project = config, Project.of(config)
        self.census = collection.census
        self.checks: dict[str, CheckResult] = {}
        self.finished: set[str] = set()
        self.passed: set[str] = set()
        self.skipped: set[str] = set()
        self.with_fixture: set[str] = set()
        self.outcome: RunOutcome | None = None
        self.reports = [config.invocation_params.dir / p for p in config.option.cfguard_report]
        try:
            self._clear_reports()
            self.entries = self.project.entries
        except (GateFileError, OSError) as error:
            raise pytest.UsageError(str(error)) from None

    def _clear_reports(self) -> None:
        """Remove earlier reports, so that a run that dies can't leave one that says "passed"."""
        invocation = self.config.invocation_params
        for path in self.reports:
            # pytest chooses its root before it knows our options, and takes this for a test path.
            outside = not path.resolve().is_relative_to(invocation.dir.resolve())
            if "--cfguard-report" in invocation.args and outside and path.exists():
                raise GateFileError(f"Write --cfguard-report={path}, with the equals sign.")
            if path.suffix not in WRITERS:
                raise GateFileError(f"--cfguard-report={path} must end in {', '.join(WRITERS)}.")
            if path.is_file() and is_baseline(path):
                raise GateFileError(f"--cfguard-report={path} would overwrite a baseline.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
        if self.project.settings.baseline.resolve() in [path.resolve() for path in self.reports]:
            raise GateFileError("--cfguard-report names the baseline. Choose another path.")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.census = getattr(node, "workeroutput", {}).get("cfguard", self.census)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (sent := getattr(report, "cfguard", None)) is None:
            return
        for fields in sent["checks"]:
            check = CheckResult(**fields)
            # A plugin that reruns a test until it passes doesn't undo the failure.
            if self.checks.setdefault(check.key, check).verdict != "fail":
                self.checks[check.key] = check
        if sent["has_fixture"]:
            self.with_fixture.add(sent["test"])
        if report.skipped:
            self.skipped.add(sent["test"])
        if report.when == "call" or not report.passed:
            self.finished.add(sent["test"])
        if report.when == "call" and report.passed:
            self.passed.add(sent["test"])

    # First, so that JUnit XML and the terminal's last line count a failure of the whole gate.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        option = self.config.option
        if any(getattr(option, name, False) for name in _RUNS_NOTHING):
            return
        outcome = self._judge(exitstatus)
        try:
            if option.cfguard_update:
                outcome = replace(outcome, notes=[*outcome.notes, self._update(outcome)])
            self._write_reports(outcome)
        except (GateFileError, OSError) as error:
            problems = [*outcome.problems, f"A file could not be written: {error}"]
            outcome = replace(outcome, problems=problems, exit_code=outcome.exit_code or 1)
            with suppress(OSError):
                self._write_reports(outcome)
        if outcome.exit_code and not session.testsfailed and exitstatus in _WOULD_LOOK_FINE:
            self._log_failure(outcome)
        session.exitstatus, self.outcome = outcome.exit_code, outcome

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if (outcome := self.outcome) is None:
            return
        terminalreporter.section("cfguard")
        has_failures_section = self.config.option.tbstyle not in ("no", "line")
        for check in outcome.worst_first:
            shown_above = check.verdict == "fail" and check.key in self.checks
            text = check.headline if shown_above and has_failures_section else str(check)
            terminalreporter.line(text, **{_COLORS.get(check.verdict, "yellow"): True})
        for remark in outcome.remarks:
            terminalreporter.line(remark)
        color = _COLORS.get(outcome.verdict, "yellow")
        terminalreporter.line(outcome.headline, bold=True, **{color: True})

    def _judge(self, exitstatus: int) -> RunOutcome:
        option, checks = self.config.option, list(self.checks.values())
        if not option.cfguard_update:
            checks += [judge_skip(file, self.project) for file in self.census["skipped_files"]]
        failed = any(check.verdict == "fail" for check in checks)
        omissions = [] if option.cfguard_update else self._omissions()

        problems = []
        if exitstatus not in (*_WOULD_LOOK_FINE, pytest.ExitCode.TESTS_FAILED):
            problems.append("The run was interrupted, or pytest met an error.")
        elif exitstatus == pytest.ExitCode.TESTS_FAILED and not failed:
            problems.append("A test outside the gate's checks failed.")
        if unfinished := sorted(set(self.census["selected"]) - self.finished):
            problems.append(f"The run ended before {_list(unfinished, 'gate test')}.")
        elif not failed and not problems and not any(check.figures for check in checks):
            problems.append(
                "No check ran. Use the cfguard_gate fixture in a test, or set candidate in "
                "[tool.cfguard] of pyproject.toml; then run `pytest --cfguard-update` once, and "
                "`pytest --cfguard` from then on."
            )
        stale, _ = self._unvisited()
        silent = (self.with_fixture & self.passed) - self.checks.keys()
        silent -= {owner_of(key) for key in self.checks}
        if silent and not option.cfguard_update:
            problems.append(f"{_list(sorted(silent), 'test')} took cfguard_gate and made no check.")
        if stale and not option.cfguard_update:
            problems.append(
                f"The baseline has {_list(stale, 'check')} that no test makes any more. If that is "
                "intended, `pytest --cfguard-update` removes them."
            )
        if omissions and option.cfguard_strict:
            problems.append("Under --cfguard-strict, the whole gate must run.")
        exit_code = int(exitstatus) or int(bool(failed or problems))
        settings = self.project.settings
        return RunOutcome(
            without_false_praise(checks),
            problems,
            omissions,
            self._notes(checks),
            exit_code,
            baseline=os.path.relpath(settings.baseline, settings.folder),
            time=as_time(),
        )

    def _omissions(self) -> list[str]:
        left_out = set(self.census["deselected"])
        _, not_run = self._unvisited()
        left_out |= {owner_of(key) for key in not_run} - self.finished
        left_out -= set(self.census["selected"])
        skipped = self.census["skipped_files"]
        tests = sorted(test for test in left_out if test.partition("::")[0] not in skipped)
        return [f"This run left out {_list(tests, 'gate test')}."] if tests else []

    def _unvisited(self) -> tuple[list[str], list[str]]:
        """Split the entries that no check used: those surely stale, and those that didn't run."""
        ended = (self.passed - self.skipped) | set(self.census["vanished"])
        keys = sorted(self.entries.keys() - self.checks.keys())
        stale = [key for key in keys if owner_of(key) in ended]
        return stale, [key for key in keys if owner_of(key) not in ended]

    def _notes(self, checks: list[CheckResult]) -> list[str]:
        notes = []
        if additions := dict.fromkeys(each for check in checks for each in check.additions):
            notes.append(
                f"Not compared, since the baseline lacks them: {'; '.join(additions)}. "
                "`pytest --cfguard-update` on the released model adds them."
            )
        keys = {check.key for check in checks}
        if idle := sorted({w.check for w in self.project.settings.waivers} - keys):
            notes.append(f"No check of this run matches {_list(idle, 'waiver')}.")
        return notes

    def _update(self, outcome: RunOutcome) -> str:
        if outcome.exit_code:
            return "The baseline was not updated, because the run failed."
        path, (stale, kept) = self.project.settings.baseline, self._unvisited()
        new = {check.key: check.entry for check in outcome.checks if check.entry is not None}
        entries = {key: self.entries[key] for key in self.entries.keys() - stale} | new
        if entries == self.entries:
            return "The baseline needs no change."
        write_baseline(path, entries)
        done = f"Wrote {count(len(new), 'check')} to {path.name}."
        done += f" Kept {len(kept):,} that didn't run." if kept else ""
        done += f" Removed as stale: {_list(stale, 'check')}." if stale else ""
        return f"{done} Review the file and commit it."

    def _write_reports(self, outcome: RunOutcome) -> None:
        for path in self.reports:
            text = WRITERS[path.suffix](outcome)
            path.write_text(text, encoding="utf-8", errors="backslashreplace")

    def _log_failure(self, outcome: RunOutcome) -> None:
        failed = [str(check) for check in outcome.checks if check.verdict == "fail"]
        message = "\n".join(outcome.remarks + failed)
        for when in ("call", "teardown"):
            report = pytest.TestReport(
                nodeid="cfguard::gate",
                location=("cfguard", None, "gate"),
                keywords={},
                outcome="failed" if when == "call" else "passed",
                longrepr=message if when == "call" else None,
                when=when,
            )
            self.config.hook.pytest_runtest_logreport(report=report)


def _list(names: list[str], noun: str) -> str:
    return f"{count(len(names), noun)} ({listing(names, 5)})"
