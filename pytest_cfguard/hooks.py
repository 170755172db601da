"""The hooks of every run, with or without --cfguard. Only gate tests import the engine."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect [tool.cfguard] when pyproject.toml, or one of its checks, is asked for by name."""
    if file_path.name != "pyproject.toml" or not parent.session.isinitpath(file_path):
        return None
    from pytest_cfguard.collection import SettingsFile

    return SettingsFile.from_parent(parent, path=file_path)


def pytest_itemcollected(item: pytest.Item) -> None:
    if "cfguard_gate" in getattr(item, "fixturenames", ()):
        item.add_marker("cfguard")


# Outermost, to see the report as xfail and other plugins have left it.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    outcome = yield
    from_gate = call.excinfo is not None and call.excinfo.typename == "GateFailure"
    if from_gate or item.get_closest_marker("cfguard"):
        from pytest_cfguard.results import amend

        amend(outcome.get_result(), item, call)
