"""pytest's entry point. It loads on every run of every project, so it imports only pytest."""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cfguard._gate.assertions import Gate

_FLAGS = {
    "--cfguard": "compare with the baseline, collect the checks in [tool.cfguard], and summarize",
    "--cfguard-update": "write this release into the baseline, unless the run fails",
    "--cfguard-strict": "fail if a comparison is inconclusive or part of the gate didn't run",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cfguard", "release gate for classifiers")
    for flag, purpose in _FLAGS.items():
        group.addoption(flag, action="store_true", help=purpose)
    group.addoption(
        "--cfguard-report",
        action="append",
        default=[],
        metavar="PATH",
        help="write the gate's outcome to a .html, .json or .md file (may be repeated)",
    )
    group.addoption(
        "--cfguard-show-values",
        action="store_true",
        help="show subject IDs, tiny groups, values in errors, and full tracebacks in gate tests",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cfguard: part of the release gate")
    option = config.option
    option.cfguard = bool(
        option.cfguard or option.cfguard_update or option.cfguard_strict or option.cfguard_report
    )
    if option.cfguard and not option.help:
        from pytest_cfguard.collection import Collection
        from pytest_cfguard.run_judge import RunJudge

        collection = Collection(config)
        config.pluginmanager.register(collection)
        # xdist's workers only run checks. Their controller alone judges and writes.
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(RunJudge(config, collection))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect [tool.cfguard] when pyproject.toml, or one of its checks, is asked for by name."""
    if file_path.name != "pyproject.toml" or not parent.session.isinitpath(file_path):
        return None
    from pytest_cfguard.collection import SettingsFile

    return SettingsFile.from_parent(parent, path=file_path)


def pytest_itemcollected(item: pytest.Item) -> None:
    if "cfguard_gate" in getattr(item, "fixturenames", ()):
        item.add_marker("cfguard")


@pytest.fixture
def cfguard_gate(request: pytest.FixtureRequest) -> "Gate":
    """Assertions about a release: commitments, fairness, consistency, rubric and recourse."""
    from pytest_cfguard.item_gate import ItemGate

    request.node.add_marker("cfguard")
    return ItemGate(request.node)


# Outermost, to see the report as xfail and other plugins have left it.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    from_gate = call.excinfo is not None and call.excinfo.typename == "GateFailure"
    if from_gate or item.get_closest_marker("cfguard"):
        from pytest_cfguard.results import amend

        amend(report, item, call)
    return report
