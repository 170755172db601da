"""The Gate that one test gets."""

from collections import Counter

import pytest

from cfguard._gate.assertions import Gate
from cfguard._gate.checks import CheckResult
from pytest_cfguard.project import Project, escape_name, id_of


class ItemGate(Gate):
    """Follows pytest's options, names checks after their test, and keeps each for the report."""

    # A check without a limit is fine here: the next run with --cfguard compares it.
    _stands_alone = False

    def __init__(self, item: pytest.Item, *, qualified: bool = True) -> None:
        option, self._project = item.config.option, Project.of(item.config)
        super().__init__(
            self._project.entries if option.cfguard else None,
            strict=option.cfguard_strict,
            waivers=self._project.settings.waivers,
            show_values=option.cfguard_show_values,
            update=option.cfguard_update,
        )
        self._item = item
        self._prefix = f"{id_of(item)}::" if qualified else ""
        self._uses: Counter[str] = Counter()

    def _key(self, name: str) -> str:
        name = escape_name(name)
        self._uses[name] += 1
        return self._prefix + (name if self._uses[name] == 1 else f"{name}#{self._uses[name]}")

    def _record(self, check: CheckResult) -> None:
        self._project.unreported[self._item].append(check)
