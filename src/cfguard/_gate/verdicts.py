"""From what was measured to a verdict, under the baseline, the options and the waivers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

from cfguard._gate.baseline import Entry, Release, is_format_1, kind_of
from cfguard._gate.changes import ERROR_RATE
from cfguard._gate.checks import IMPROVED, CheckResult, Verdict, Waiver, waiver_for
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

    def judge(self, key: str, evidence: Evidence, release: Release | None) -> CheckResult:
        """`release` is the model that was measured. It is needed where there is a baseline."""
        figures = _finite(evidence.figures)
        check = CheckResult(key, "pass", evidence.summary, [], figures, title=evidence.title)
        comparison, entry, last = evidence.remembered.start(), None, None
        if self.entries is not None and release is not None:
            last = self.entries.get(key)
            kept = {k: round(v, 6) for k, v in figures.items() if k not in evidence.of_few}
            entry = evidence.remembered.entry(kept)
            entry["release"] = release
            found = self._compare(evidence, last, entry)
            # With no entry yet, a broken limit is reported alone, since it bars the update too.
            fails_anyway = last is None and evidence.broken and not waiver_for(key, self.waivers)
            if found is None and not fails_anyway:
                # No waiver applies: it would excuse something that nobody has seen.
                details = [*evidence.broken, _not_compared(last, entry), _remedy(last)]
                return replace(check, verdict="fail", details=details, release=release)
            comparison = found or comparison
            if last is not None and kind_of(last) == kind_of(entry):
                earlier = {f"baseline_{k}": v for k, v in last["metrics"].items() if k in figures}
                figures = figures | earlier
            entry = _next_entry(cast(Entry, entry | comparison.anchor), last)

        verdict, details = self._rule(key, evidence, comparison)
        if not self.update or verdict == "fail" or (verdict == "waived" and _stays(last, entry)):
            entry = None
        figures = _finite(figures | comparison.figures)
        rows = [
            each.row(figures.get(f"baseline_{each.name}", math.nan), figures[each.name])
            for each in evidence.shown
            if each.name in figures
        ]
        return replace(
            check,
            verdict=verdict,
            summary="; ".join(filter(None, [evidence.summary, comparison.summary])),
            details=details,
            figures=figures,
            entry=entry,
            changes=rows + comparison.rows,
            release=release,
            baseline_release=None if last is None else last.get("release"),
            additions=[] if self.update else comparison.additions,
            slipped=comparison.slipped,
        )

    def _compare(self, evidence: Evidence, last: Entry | None, new: Entry) -> Comparison | None:
        """Compare with the baseline's entry. None means that nothing can stand in for that."""
        assert self.entries is not None
        remembered = evidence.remembered
        # The whole run shares one error rate. The baseline tells how many checks it has.
        error_rate = ERROR_RATE / max(1, sum("holdout" in each for each in self.entries.values()))
        if last is not None and _obstacle(last, new) is None:
            return remembered.compare(last, error_rate)
        if not self.update:
            is_excused = last is None and is_format_1(self.entries)
            return evidence.without_entry if is_excused else None
        if last is None:
            warnings = evidence.without_entry.doubts if evidence.without_entry else []
            return replace(remembered.start(), summary="new in the baseline", notes=warnings)
        carried = remembered.start()
        if kind_of(last) == kind_of(new):
            was, now = (each.get("release", {}).get("fingerprint") for each in (last, new))
            carried = remembered.carry(last, error_rate, same_model=was == now)
        return replace(carried, regressions=[_not_compared(last, new), *carried.regressions])

    def _rule(
        self, key: str, evidence: Evidence, comparison: Comparison
    ) -> tuple[Verdict, list[str]]:
        broken = evidence.broken + comparison.breaches
        faults = broken + comparison.regressions
        doubts = [] if faults or self.update else comparison.doubts
        details = faults + doubts + evidence.notes + comparison.notes
        waiver = waiver_for(key, self.waivers)
        if waiver and comparison.breaches:
            return "fail", [*details, "Its waiver doesn't excuse this."]
        if faults or (doubts and self.strict):
            if waiver and not waiver.expired:
                return "waived", [*details, str(waiver)]
            if self.update and not broken:
                return "accepted", details
            if doubts:
                details.append("Inconclusive fails under --cfguard-strict.")
            elif not broken:
                details.append(f"Next: fix the model or, if this is intended, run {_UPDATE}.")
            return "fail", details + ([str(waiver)] if waiver else [])
        details += [f"Worse, but within the tolerance: {line}" for line in comparison.tolerated]
        if comparison.improvements and not comparison.doubts:
            details += [IMPROVED + line for line in comparison.improvements]
            details[-1] += "" if self.update else f" Run {_UPDATE} to hold later releases to this."
        if waiver and not doubts and self.entries is not None:
            details.append("It passes without its waiver, which can be removed.")
        return "inconclusive" if doubts else "empty" if evidence.empty else "pass", details


def _obstacle(last: Entry | None, new: Entry) -> str | None:
    """Say why two entries can't be compared, if they can't."""
    if last is None:
        return "the baseline has no entry for this check"
    if kind_of(last) != kind_of(new):
        return "the baseline's entry is from another kind of check"
    if "holdout" in new and (change := describe_change(last["holdout"], new["holdout"])):
        return f"the holdout is not the baseline's ({change})"
    return None


def _stays(last: Entry | None, new: Entry | None) -> bool:
    """Whether an update leaves a waived check's entry, so that the fault shows again on expiry.

    An entry that can't be compared would fail for ever, and a ledger's head hides no fault.
    """
    return new is None or (_obstacle(last, new) is None and "ledger_head" not in new)


def _not_compared(last: Entry | None, new: Entry) -> str:
    return f"Not compared: {_obstacle(last, new)}."


def _remedy(last: Entry | None) -> str:
    first = "" if last is None else "restore the holdout, or "
    return f"Next: {first}run {_UPDATE} on the released model, and commit the baseline."


def _next_entry(entry: Entry, last: Entry | None) -> Entry:
    """Keep the last entry if only its date would change."""
    if last is None or "release" not in last:
        return entry
    redated = entry.copy()
    redated["release"] = entry["release"] | {"date": last["release"]["date"]}
    return last if redated == last else entry


def _finite(figures: Mapping[str, float]) -> dict[str, float]:
    """Keep what strict JSON can hold, as Python's own numbers."""
    return {
        name: value if type(value) is int else float(value)
        for name, value in figures.items()
        if math.isfinite(value)
    }
