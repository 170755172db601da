"""The [tool.cfguard] table of pyproject.toml."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from inspect import signature
from pathlib import Path
from typing import Any

from cfguard._audit.findings import RUBRIC_ROWS, SEVERITIES
from cfguard._gate.assertions import ASSERTIONS
from cfguard._gate.checks import Waiver
from cfguard._gate.fields import (
    COUNT,
    FLAG,
    SHARE,
    TABLE,
    TEXT,
    Field,
    GateFileError,
    is_text,
    list_of,
    one_of,
    parse_file,
    read_table,
)
from cfguard._gate.figures import TOLERANCES, read_tolerances
from cfguard._gate.quality import read_scorers
from cfguard._stats.rates import rates_of
from cfguard._types import Label
from cfguard._values import is_number

FILE_NAME = "pyproject.toml"
MAX_MEGABYTES = 1
MAX_CHECKS = 1000


@dataclass(frozen=True)
class PlannedCheck:
    """One check that the settings ask for, with the keywords of its assertion."""

    name: str
    kind: str
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Settings:
    """What [tool.cfguard] says. Without `candidate` it plans no checks."""

    folder: Path
    baseline: Path
    waivers: tuple[Waiver, ...]
    candidate: str | None
    ledger: str | None
    favorable_label: Label
    checks: tuple[PlannedCheck, ...]


def _one_or_more(allows: Callable[[Any], bool], wanted: str) -> Field:
    return Field(lambda value: value != [] and all(map(allows, _listed(value))), wanted)


_COLUMNS = _one_or_more(is_text, "a column name or a list of them")
# What each option may hold. A check's table takes those that its assertion has.
_OPTIONS = {
    "by": _COLUMNS,
    "compare": FLAG,
    "group_quality": FLAG,
    "max_cost_gap": Field(lambda value: is_number(value) and value >= 0, "0 or more"),
    "max_flip_rate": SHARE,
    "max_gap": SHARE,
    "metric": _one_or_more(is_text, "the name of a metric or a list of them"),
    "min_accuracy": SHARE,
    "min_availability": SHARE,
    "min_group_rate": SHARE,
    "min_group_size": COUNT,
    "min_rate": SHARE,
    "min_region_rate": SHARE,
    "rows": list_of(one_of(RUBRIC_ROWS).allows, f"a list from {', '.join(RUBRIC_ROWS)}"),
    "scorers": _one_or_more(is_text, "the name of a scikit-learn scorer or a list of them"),
    "sensitive_features": _one_or_more(_COLUMNS.allows, _COLUMNS.wanted),
    "severity": one_of(SEVERITIES),
    "tolerance": SHARE,
    "tolerances": Field(TABLE.allows, "a table, as in {auc = 0.02}"),
}
_CHECKS = {
    kind: {name: _OPTIONS[name] for name in signature(assertion).parameters if name in _OPTIONS}
    for kind, assertion in ASSERTIONS.items()
}
# These run unless they are set to false, so that leaving out a table can't leave out a check.
_ON_BY_DEFAULT = ("commitments", "fairness", "consistency")
_SWITCH = Field(lambda value: isinstance(value, dict | bool), "a table, true or false")
_TABLES = _one_or_more(TABLE.allows, "tables")
_FOR_ANY_TEST = {
    "baseline": Field(lambda value: is_text(value) and "\0" not in value, "a path in quotes"),
    "waivers": list_of(TABLE.allows, "a list of tables, each headed [[tool.cfguard.waivers]]"),
}
_TOP = {
    "candidate": Field(
        lambda value: isinstance(value, str) and bool(re.fullmatch(r"[^\0]+:\w+", value)),
        'a function, as in "package.module:function" or "path/file.py:function"',
    ),
    "ledger": TEXT,
    "favorable_label": Field(lambda value: isinstance(value, str | int | float), "a class label"),
    "sensitive_features": _OPTIONS["sensitive_features"],
    **_FOR_ANY_TEST,
    **dict.fromkeys(_CHECKS, _SWITCH),
    "fairness": Field(lambda v: _SWITCH.allows(v) or _TABLES.allows(v), _SWITCH.wanted),
}
_WAIVER = {
    "check": TEXT.needed,
    "reason": TEXT.needed,
    "expires": Field(lambda v: type(v) is date, "a date without quotes, as in 2030-06-30").needed,
}


def read_settings(folder: Path) -> Settings:
    """Read the settings of the project in `folder`, or the defaults where it has none."""
    path = folder / FILE_NAME
    where = f"[tool.cfguard] in {path}"
    table = read_table(_own_table(path), _TOP, where)
    if "candidate" not in table and (idle := [key for key in table if key not in _FOR_ANY_TEST]):
        raise GateFileError(
            f"{where} sets {idle[0]} but no candidate, so nothing would use it. Add "
            'candidate = "module:function", naming a function that returns the model and data.'
        )
    waivers = [
        read_table(waiver, _WAIVER, f"Waiver {number} of {where}")
        for number, waiver in enumerate(table.get("waivers", []), 1)
    ]
    return Settings(
        folder=folder,
        baseline=folder / table.get("baseline", "cfguard-baseline.json"),
        waivers=tuple(Waiver(w["check"], w["reason"], w["expires"]) for w in waivers),
        candidate=table.get("candidate"),
        ledger=table.get("ledger"),
        favorable_label=table.get("favorable_label"),
        checks=_plan(table, path) if "candidate" in table else (),
    )


def has_checks(folder: Path) -> bool:
    """Whether the project in `folder` plans checks, or may mean to in settings with a mistake."""
    try:
        return bool(read_settings(folder).checks)
    except GateFileError:
        return b"cfguard" in (folder / FILE_NAME).read_bytes()


def _own_table(path: Path) -> Any:
    """Return [tool.cfguard], and refuse headings that look like a slip for it or its tables."""
    content = parse_file(path, tomllib.loads, MAX_MEGABYTES) or {}
    tools = content["tool"] if isinstance(content.get("tool"), dict) else {}
    headings = ["cfguard"] if "cfguard" in content else []
    headings += [f"tool.{name}" for name in tools if name != "cfguard" and _resembles(name)]
    if isinstance(content.get("tools"), dict) and "cfguard" in content["tools"]:
        headings.append("tools.cfguard")
    if headings:
        raise GateFileError(f"{path} has [{headings[0]}]. Did you mean [tool.cfguard]?")
    # Limits under a heading that nothing reads would be limits that nothing enforces.
    for prefix, parent in (("", content), ("tool.", tools)):
        for kind, fields in _CHECKS.items():
            if (
                "cfguard" in tools
                and isinstance(parent.get(kind), dict)
                and parent[kind].keys() & fields.keys()
            ):
                raise GateFileError(
                    f"{path} has [{prefix}{kind}]. Did you mean [tool.cfguard.{kind}]?"
                )
    return tools.get("cfguard", {})


def _resembles(name: str) -> bool:
    return bool(get_close_matches(name.lower(), ["cfguard"], cutoff=0.8))


def _plan(top: Mapping[str, Any], path: Path) -> tuple[PlannedCheck, ...]:
    planned: dict[str, PlannedCheck] = {}
    for kind, fields in _CHECKS.items():
        given = top.get(kind, kind in _ON_BY_DEFAULT)
        where = f"[tool.cfguard.{kind}] in {path}"
        for table in [] if given is False else _listed(given):
            options = read_table({} if table is True else table, fields, where)
            _check_figures(kind, options, where)
            for check in _expand(kind, options, top, where):
                if planned.setdefault(check.name, check) is not check:
                    raise GateFileError(f"{where} asks for {check.name} twice. Keep one.")
                if len(planned) > MAX_CHECKS:
                    raise GateFileError(f"{where} asks for over {MAX_CHECKS:,} checks, the limit.")
    return tuple(planned.values())


def _check_figures(kind: str, options: Mapping[str, Any], where: str) -> None:
    """Refuse unknown scorers and tolerances now, before a model is loaded."""
    given = options.get("tolerances", {})
    try:
        read_scorers(options.get("scorers"))
        # Any other name may be that of a scorer which the candidate brings.
        own = dict.fromkeys(given, 0.0) if kind == "consistency" else {}
        read_tolerances(given, TOLERANCES.get(kind, {}) | own)
    except ValueError as error:
        raise GateFileError(f"{where}: {error}") from None


def _expand(
    kind: str, options: Mapping[str, Any], top: Mapping[str, Any], where: str
) -> Iterator[PlannedCheck]:
    """Make one check for each sensitive feature and metric. An inner list is an intersection."""
    features = _listed(options.get("sensitive_features", top.get("sensitive_features", [])))
    if kind in ("fairness", "rubric") and (not features or "favorable_label" not in top):
        raise GateFileError(
            f"{where} needs {'favorable_label' if features else 'sensitive_features'}. Set it in "
            f"[tool.cfguard], or switch the check off there with {kind} = false."
        )
    if kind == "rubric":
        columns = list(dict.fromkeys(name for feature in features for name in _listed(feature)))
        yield PlannedCheck(kind, kind, {**options, "sensitive_features": columns})
    elif kind in ("fairness", "recourse") and features:
        variants = _metrics(options, where) if kind == "fairness" else [{}]
        for columns in map(_listed, features):
            for variant in variants:
                metric = f"-{variant['metric']}" if variant else ""
                name = f"{kind}[{' & '.join(columns)}{metric}]"
                yield PlannedCheck(
                    name, kind, {**options, **variant, "sensitive_features": columns}
                )
    else:
        yield PlannedCheck(kind, kind, options)


def _metrics(options: Mapping[str, Any], where: str) -> list[dict[str, Any]]:
    metrics = _listed(options.get("metric", "demographic_parity"))
    try:
        for metric in metrics:
            rates_of(metric)
    except ValueError as error:
        raise GateFileError(f"{where}: {error}") from None
    # The groups' own figures are the same under every metric, so the first check has them.
    return [{"metric": m} | ({"group_quality": False} if i else {}) for i, m in enumerate(metrics)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
