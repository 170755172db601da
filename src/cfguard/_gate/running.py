"""Run one check: measure it, judge it, and turn any error into a failure."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from cfguard._gate.baseline import Entry, Release, read_baseline
from cfguard._gate.checks import CheckResult, GateFailure, Waiver
from cfguard._gate.evidence import Evidence
from cfguard._gate.redaction import describe_error
from cfguard._gate.verdicts import Policy
from cfguard._models.identity import identify
from cfguard._models.inputs import feature_names
from cfguard._times import as_time
from cfguard._types import Classifier


class CheckRunner:
    """What all assertions of a `Gate` share. `Gate` describes the parameters."""

    # Whether to refuse an assertion that has neither a limit nor a baseline, and so can't fail.
    _stands_alone = True

    def __init__(
        self,
        baseline: str | PathLike[str] | Mapping[str, Entry] | None = None,
        *,
        strict: bool = False,
        waivers: Iterable[Waiver] = (),
        show_values: bool = False,
        update: bool = False,
    ) -> None:
        if baseline is not None and not isinstance(baseline, Mapping):
            baseline = read_baseline(Path(baseline))
        self._policy = Policy(baseline, update, strict, tuple(waivers))
        self._show_values = show_values

    def _run(
        self, kind: str, measure: Callable[..., Evidence], arguments: Mapping[str, Any]
    ) -> CheckResult:
        """Measure and judge.

        `measure` gets what its signature names, of the assertion's `arguments` and the `context`.
        """
        __tracebackhide__ = True
        model, name = arguments.get("model"), arguments["name"]
        compare = arguments.get("compare", True)
        policy = self._policy if compare else replace(self._policy, entries=None)
        compared = policy.entries is not None
        from_scratch = not compare or (self._stands_alone and not compared)
        key_for = cache(self._key)
        context = {
            "show_values": self._show_values,
            "compared": compared,  # with a baseline, in this run
            "from_scratch": from_scratch,  # no run will ever compare it with one
            # The baseline's entry. Only a check without a subject knows its key before measuring.
            "last_entry": lambda: (policy.entries or {}).get(key_for(name or kind)),
        }
        given, key = context | dict(arguments), None
        try:
            evidence = measure(**{each: given[each] for each in signature(measure).parameters})
            key = key_for(name or (f"{kind}[{evidence.subject}]" if evidence.subject else kind))
            if from_scratch and not evidence.limited:
                raise ValueError(
                    "With no baseline to compare with, this check needs an absolute limit. Pass "
                    "max_gap or min_accuracy, or use Gate(baseline)."
                )
            check = policy.judge(key, evidence, _release(model) if compared else None)
        except Exception as error:
            lines = describe_error(error, columns=_columns(model), show_values=self._show_values)
            key = key or key_for(name or kind)
            check = CheckResult(key, "fail", "could not be checked", lines)
        self._record(check)
        if check.verdict == "fail":
            raise GateFailure(check) from None
        return check

    def _key(self, name: str) -> str:
        """Return a check's key. A subclass may number repeats, so each check asks only once."""
        return name

    def _record(self, check: CheckResult) -> None:
        """Let a subclass see each result, before a failure is raised."""


def _release(model: Classifier | None) -> Release:
    release = Release(date=f"{as_time():%Y-%m-%d}")
    if model is not None:
        name, fingerprint = identify(model)
        release["model"], release["fingerprint"] = name, fingerprint[:12]
    return release


def _columns(model: Any) -> list[str]:
    """Return the model's column names, which an error may quote."""
    with suppress(Exception):  # the error may be that there is no fitted model
        return [str(column) for column in feature_names(model, ()) or ()]
    return []
