"""The settings, the baseline and the checks made so far, as one pytest process knows them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pytest

from cfguard._gate.baseline import Entry, read_baseline
from cfguard._gate.checks import CheckResult
from cfguard._gate.fields import GateFileError
from cfguard._gate.settings import FILE_NAME, Settings, has_checks, read_settings
from cfguard._wording import listing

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
        if len(self._gated) > 1 and self.config.option.cfguard:
            raise GateFileError(
                f"These paths belong to several gates ({listing(self._gated)}). "
                "Run pytest once for each."
            )
        return read_settings(self._folder)

    @cached_property
    def base(self) -> Path:
        """Where tests' IDs start from. A root above the project, as in a monorepo, is not it."""
        root = self.config.rootpath
        return self._folder if self._folder.is_relative_to(root) else root

    def local(self, node_id: str) -> str:
        """Return a node's ID as it would be if pytest's root were `base`."""
        return node_id.removeprefix(f"{self.base.relative_to(self.config.rootpath).as_posix()}/")

    @cached_property
    def _folder(self) -> Path:
        """The project that pytest was pointed at. With tests/pytest.ini, it is above the root."""
        root = self.config.rootpath
        return self._gated[0] if len(self._gated) == 1 else next(_projects(root), root)

    @cached_property
    def _gated(self) -> list[Path]:
        """The nearest projects with checks: of the paths given, else of here, else of testpaths."""
        start, root = self.config.invocation_params.dir, self.config.rootpath
        outermost = next(_projects(root), root)
        for paths in (self.config.option.file_or_dir or ["."], self.config.args):
            nearest = set()
            for path in paths:
                folders = _projects(Path(os.path.abspath(start / path.split("::")[0])))
                within = (folder for folder in folders if folder.is_relative_to(outermost))
                nearest.add(next(filter(has_checks, within), None))
            if gated := sorted(filter(None, nearest)):
                return gated
        return []

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return read_baseline(self.settings.baseline)


def _projects(path: Path) -> Iterator[Path]:
    """Yield the folders with a pyproject.toml, from this path upward."""
    return (up for up in (path, *path.parents) if os.path.isfile(up / FILE_NAME))


def id_of(item: pytest.Item) -> str:
    """Return a test's ID, without the "@group" that xdist's loadgroup mode appends."""
    node_id = item.nodeid if item.parent is None else f"{item.parent.nodeid}::{item.name}"
    return Project.of(item.config).local(node_id)


def owner_of(key: str) -> str:
    """Return the ID of the test that makes the check with this key."""
    test, separator, _ = key.rpartition("::")
    return test if separator else f"{FILE_NAME}::{key}"


def escape_name(name: str) -> str:
    """Keep a check's name clear of what a key uses to end the test's ID and to number repeats."""
    return str(name).replace(":", "%3A").replace("#", "%23")
