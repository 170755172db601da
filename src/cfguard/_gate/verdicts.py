"""From what was measured to a verdict, under the baseline, the options and the waivers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from cfguard._gate.baseline import Entry
from cfguard._gate.checks import CheckResult, Verdict, Waiver, waiver_for
from cfguard._gate.evidence import Comparison, Evidence
from cfguard._gate.holdout import describe_change

_UPDATE = "`pytest --cfguard-update`"


@dataclass(frozen=True)
class Policy:
    """How checks are judged. Without `entries`, only absolute limits are."""

    entries: Mapping[str, Entry] | None
    update: bool
    strict: bool
    waivers: tuple[Waiver, ...]

    def judge(self, key: str, evidence: Evidence) -> CheckResult:
        check = CheckResult(key, "pass", evidence.summary, figures=_finite(evidence.figures))
        comparison, entry = Comparison(), None
        if self.entries is not None and evidence.entry and evidence.compare:
            last = self.entries.get(key)
            obstacle = _obstacle(last, evidence.entry)
            if last is not None and obstacle is None:
                comparison = evidence.compare(last)
            elif self.update:
                unseen = [] if last is None else [f"Not compared: {obstacle}."]
                comparison = Comparison(unseen, summary="" if unseen else "new in the baseline")
            elif last is not None or not evidence.broken:
                # No waiver applies: it would excuse something that nobody has seen.
                details = [*evidence.broken, f"Not compared: {obstacle}.", _remedy(last)]
                return replace(check, verdict="fail", details=details)
            entry = _next_entry(evidence.entry, comparison)

        verdict, details = self._rule(key, evidence, comparison)
        return replace(
            check,
            verdict=verdict,
            summary="; ".join(filter(None, [evidence.summary, comparison.summary])),
            details=details,
            figures=_finite(evidence.figures | comparison.figures),
            # What is waived stays out of the baseline, or the waiver would never expire.
            entry=entry if self.update and verdict not in ("fail", "waived") else None,
        )

    def _rule(
        self, key: str, evidence: Evidence, comparison: Comparison
    ) -> tuple[Verdict, list[str]]:
        faults = evidence.broken + comparison.regressions
        doubts = [] if faults or self.update else comparison.doubts
        details = faults + doubts + evidence.notes
        waiver = waiver_for(key, self.waivers)
        if faults or (doubts and self.strict):
            if waiver and not waiver.expired:
                return "waived", [*details, str(waiver)]
            if self.update and not evidence.broken:
                return "accepted", details
            if doubts:
                details.append("Inconclusive fails under --cfguard-strict. Use a larger holdout.")
            elif not evidence.broken:
                details.append(f"Next: fix the model or, if this is intended, run {_UPDATE}.")
            return "fail", details + ([str(waiver)] if waiver else [])
        details += [f"Worse, but within the tolerance: {line}" for line in comparison.tolerated]
        details += [f"Improved: {line}" for line in comparison.improvements]
        if comparison.improvements and not self.update:
            details.append(f"Run {_UPDATE} to hold later releases to this.")
        if waiver and not doubts and self.entries is not None:
            details.append("It passes without its waiver, which can be removed.")
        return "empty" if evidence.empty else "inconclusive" if doubts else "pass", details


def _obstacle(last: Entry | None, new: Entry) -> str | None:
    """Say why two entries can't be compared, if they can't."""
    if last is None:
        return "the baseline has no entry for this check"
    if ("holdout" in last) != ("holdout" in new):
        return "the baseline's entry is from another kind of check"
    if "holdout" in new and (change := describe_change(last["holdout"], new["holdout"])):
        return f"the holdout is not the baseline's ({change})"
    return None


def _remedy(last: Entry | None) -> str:
    first = "" if last is None else "restore the holdout, or "
    return f"Next: {first}run {_UPDATE} on the released model, and commit the baseline."


def _next_entry(entry: Entry, comparison: Comparison) -> Entry:
    kept = entry.copy()
    kept["metrics"] = {name: round(value, 6) for name, value in _finite(entry["metrics"]).items()}
    if comparison.anchor is not None:
        kept["anchor"] = comparison.anchor
    return kept


def _finite(figures: Mapping[str, float]) -> dict[str, float]:
    """Keep what strict JSON can hold, as Python's own numbers."""
    return {
        name: value if type(value) is int else float(value)
        for name, value in figures.items()
        if math.isfinite(value)
    }
