"""The settings, the baseline and the checks made so far, as one pytest process knows them."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import pytest

from cfguard._gate.baseline import Entry, read_baseline
from cfguard._gate.checks import CheckResult
from cfguard._gate.fields import GateFileError
from cfguard._gate.settings import FILE_NAME, Settings, read_settings

_KEY = pytest.StashKey["Project"]()


class Project:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.unreported: defaultdict[pytest.Item, list[CheckResult]] = defaultdict(list)

    @classmethod
    def of(cls, config: pytest.Config) -> "Project":
        return config.stash.setdefault(_KEY, cls(config))

    @cached_property
    def settings(self) -> Settings:
        """Read the nearest pyproject.toml, which a pytest.ini in tests/ leaves above the root."""
        root = self.config.rootpath
        settings = read_settings(_project_folder(root) or root)
        if not settings.checks:
            self._require_no_other_gate(settings.folder)
        return settings

    def _require_no_other_gate(self, used: Path) -> None:
        """A root above the project, as in a monorepo, must not make its checks vanish."""
        start = self.config.invocation_params.dir
        folders = {_project_folder((start / a.split("::")[0]).resolve()) for a in self.config.args}
        for folder in folders:
            if folder and folder != used.resolve() and read_settings(folder).checks:
                raise GateFileError(
                    f"pytest's root is {self.config.rootpath}, so it would miss the checks in "
                    f"{folder / FILE_NAME}. Add --rootdir={folder}."
                )

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return read_baseline(self.settings.baseline)


def _project_folder(path: Path) -> Path | None:
    return next((up for up in (path, *path.parents) if (up / FILE_NAME).is_file()), None)


def id_of(item: pytest.Item) -> str:
    """Return a test's node ID, without the "@group" that xdist's loadgroup mode appends."""
    return item.nodeid if item.parent is None else f"{item.parent.nodeid}::{item.name}"


def owner_of(key: str) -> str:
    """Return the ID of the test that makes the check with this key."""
    test, separator, _ = key.rpartition("::")
    return test if separator else f"{FILE_NAME}::{key}"


def escape_name(name: str) -> str:
    """Keep a check's name clear of what a key uses to end the test's ID and to number repeats."""
    return str(name).replace(":", "%3A").replace("#", "%23")
