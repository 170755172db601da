"""pytest's entry point. It loads on every run of every project, so it imports only pytest.

It must also load under an old pytest. The package's hook wrappers say `hookwrapper=True`, because
pluggy 1.0 doesn't know `wrapper=True`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cfguard._gate.assertions import Gate

_IS_SUPPORTED = hasattr(pytest, "version_tuple")  # new in pytest 7
_TOO_OLD = f"cfguard's gate needs pytest 7 or later, and this is {pytest.__version__}. Upgrade it."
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
    if _IS_SUPPORTED:
        config.pluginmanager.import_plugin("pytest_cfguard.hooks")
    elif option.cfguard:
        raise pytest.UsageError(_TOO_OLD)
    if option.cfguard and not option.help:
        from pytest_cfguard.collection import Collection
        from pytest_cfguard.run_judge import RunJudge

        collection = Collection(config)
        config.pluginmanager.register(collection)
        # xdist's workers only run checks. Their controller alone judges and writes.
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(RunJudge(config, collection))


@pytest.fixture
def cfguard_gate(request: pytest.FixtureRequest) -> Gate:
    """Assertions about a release: commitments, fairness, consistency, rubric and recourse."""
    if not _IS_SUPPORTED:
        pytest.fail(_TOO_OLD, pytrace=False)
    from pytest_cfguard.item_gate import ItemGate

    request.node.add_marker("cfguard")
    return ItemGate(request.node)
