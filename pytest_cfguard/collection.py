"""Collect the checks of [tool.cfguard], and note which parts of the gate a run leaves out."""

import os
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from typing import Any, TypedDict

import pytest

from cfguard._gate.candidate import Candidate, load_candidate, run_planned
from cfguard._gate.fields import GateFileError
from cfguard._gate.settings import FILE_NAME, PlannedCheck
from pytest_cfguard.item_gate import ItemGate
from pytest_cfguard.project import Project, escape_name, id_of, owner_of


class SettingsFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            settings = Project.of(self.config).settings
        except GateFileError as error:
            raise self.CollectError(str(error)) from None
        if self.path.parent == settings.folder:
            for check in settings.checks:
                yield PlannedItem.from_parent(self, name=escape_name(check.name), check=check)

    @cached_property
    def candidate(self) -> Candidate | Exception:
        """Loading may train a model, so it is tried once, whether it works or not."""
        try:
            return load_candidate(Project.of(self.config).settings)
        except Exception as error:
            return error


class PlannedItem(pytest.Item):
    parent: SettingsFile

    def __init__(self, *, check: PlannedCheck, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.check = check
        self.add_marker("cfguard")

    def runtest(self) -> None:
        if isinstance(candidate := self.parent.candidate, Exception):
            raise candidate
        gate = ItemGate(self, qualified=False)
        run_planned(gate, self.check, candidate, Project.of(self.config).settings)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name


class Census(TypedDict):
    """What was collected. xdist's workers send it to their controller, which collects nothing."""

    selected: list[str]
    deselected: list[str]
    skipped_files: list[str]
    vanished: list[str]  # tests that the baseline knows and that surely no longer exist


class Collection:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.project = config, Project.of(config)
        self.census = Census(selected=[], deselected=[], skipped_files=[], vanished=[])
        self._tests: set[str] = set()
        self._outcomes: dict[str, str] = {}
        if hasattr(config, "workeroutput"):
            config.workeroutput["cfguard"] = self.census

    @cached_property
    def _planned(self) -> list[str]:
        return [owner_of(escape_name(check.name)) for check in self.project.settings.checks]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._tests.add(id_of(item))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        node = self.project.local(report.nodeid)
        self._outcomes[node] = report.outcome
        path = self.config.rootpath / report.nodeid
        # A skipped module has no tests to ask, so its text must tell.
        if report.skipped and path.is_file():
            text = path.read_bytes()
            if b"cfguard_gate" in text or b"mark.cfguard" in text:
                self.census["skipped_files"].append(node)

    # Outermost, so that -k and -m apply to the planned checks too.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        settings = self.project.settings
        if settings.checks and not any(isinstance(item, PlannedItem) for item in items):
            path = settings.folder / FILE_NAME
            file = SettingsFile.from_parent(session, path=path, nodeid=FILE_NAME)
            items.extend(session.genitems(file))
        everything = _gate_tests(items) + self._planned
        yield
        self.census["selected"] = _gate_tests(items)
        self.census["deselected"] = sorted(set(everything) - set(self.census["selected"]))

    def pytest_collection_finish(self) -> None:
        owners = {owner_of(key) for key in self.project.entries} - self._tests
        self.census["vanished"] = sorted(filter(self._has_vanished, owners))

    def _has_vanished(self, test: str) -> bool:
        file = test.partition("::")[0]
        if file == FILE_NAME:
            return test not in self._planned
        if not os.path.exists(self.project.base / file):
            return True
        narrowed = any("::" in arg for arg in self.config.args) or self.config.getoption("lf", None)
        within = {
            outcome for node, outcome in self._outcomes.items() if node.split("::")[0] == file
        }
        return within == {"passed"} and not narrowed


def _gate_tests(items: Sequence[pytest.Item]) -> list[str]:
    return [id_of(item) for item in items if item.get_closest_marker("cfguard")]
