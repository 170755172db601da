"""Compare a check's figures with the last release and with the anchor, and move the anchor on.

The *anchor* is an earlier release that later ones are held to as well, so that steps that are each
too small to see still fail once they add up. A figure's anchor moves only when an update accepts
its regression, or when it is clearly better.

The anchor's *level* of each figure is kept as a number, so that it outlives the holdout. Its
decisions and folds are kept too, as long as the holdout lasts, to tell how far chance reaches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cfguard._gate.baseline import LEVEL_WIDTH, Entry, Numbers
from cfguard._gate.changes import Changes, Shift, tested
from cfguard._gate.evidence import Comparison, Remembered
from cfguard._gate.findings import findings, first_rows
from cfguard._gate.gauges import Gauge, Snapshot
from cfguard._gate.holdout import Holdout
from cfguard._stats.chance import Chance


class Levels(NamedTuple):
    """The anchor of one figure, with an element for each group. NaN is a group without one."""

    anchor: np.ndarray
    variance: np.ndarray  # of `anchor`, over holdouts
    carried: np.ndarray  # what comparing with `anchor` adds to the variance of its snapshot
    latest: np.ndarray  # the last release's value
    drift_variance: np.ndarray  # of `latest` minus `anchor`

    @classmethod
    def fresh(cls, gauge: Gauge) -> "Levels":
        """The levels where this release is the anchor."""
        nothing = np.zeros(len(gauge.values))
        return cls(gauge.values, gauge.variances, nothing, gauge.values, nothing)

    @classmethod
    def read(cls, gauge: Gauge, entry: Entry) -> "Levels":
        kept = entry.get("levels", {}).get(gauge.figure.name, {})
        return cls(*gauge.unpack(kept, LEVEL_WIDTH).T)

    def packed(self, gauge: Gauge) -> Numbers:
        """Write them. A group that has no anchor yet gets this release."""
        table, fresh = np.column_stack(self), np.column_stack(self.fresh(gauge))
        return gauge.pack(np.where(np.isfinite(table).all(axis=1, keepdims=True), table, fresh))


@dataclass(frozen=True)
class Watch(Remembered):
    """The figures of one check on one holdout."""

    holdout: Holdout
    gauges: Sequence[Gauge]
    decided: np.ndarray | None = None  # each row's position in `classes`
    classes: list[Any] = field(default_factory=list)
    # What to say if the baseline has a figure of this name, which this release can't give.
    lacking: Mapping[str, str] = field(default_factory=dict)

    def entry(self, metrics: dict[str, float]) -> Entry:
        entry = Entry(metrics=metrics, holdout=self.holdout.identity)
        if self.decided is not None:
            entry["decisions"] = self.holdout.pack(self.decided, self.classes)
        if folds := {g.figure.name: kept for g in self.gauges if (kept := g.kept())}:
            entry["folds"] = folds
        entry["levels"] = self._packed({})
        return entry

    def start(self) -> Comparison:
        return Comparison(rows=[row for gauge in self.gauges for row in first_rows(gauge)])

    def snapshot(self, entry: Entry) -> Snapshot:
        decisions = entry.get("decisions")
        decided = None if decisions is None else self.holdout.unpack(decisions, self.classes)
        return Snapshot(decided, entry.get("folds", {}))

    def compare(self, last: Entry, error_rate: float) -> Comparison:
        recent, anchor = self.snapshot(last), self.snapshot(_anchor_of(last))
        shifts, drifts, unknown = {}, {}, []
        for gauge in self.gauges:
            if (earlier := gauge.earlier(recent)) is None:
                unknown += [gauge] if np.isfinite(gauge.values).any() else []
                continue
            shifts[gauge] = Shift(gauge, *earlier)
            has_own = "anchor" in last or "anchor_folds" in last
            values, chance = (has_own and gauge.earlier(anchor)) or earlier
            levels = Levels.read(gauge, last)
            values = np.where(np.isnan(levels.anchor), values, levels.anchor)
            drifts[gauge] = Shift(gauge, values, chance.widened(np.nan_to_num(levels.carried)))
        apart = [
            drift
            for gauge, drift in drifts.items()
            if not np.allclose(drift.before, shifts[gauge].before, rtol=1e-6, equal_nan=True)
        ]
        tests = tested([*shifts.values(), *apart], error_rate)
        found = findings(tests[: len(shifts)], tests[len(shifts) :])
        absent = recent.folds.keys() - {gauge.figure.name for gauge in self.gauges}
        lost = [said for name, said in self.lacking.items() if name in absent]
        return replace(
            found,
            regressions=lost + found.regressions,
            rows=found.rows + [row for gauge in unknown for row in first_rows(gauge)],
            additions=[gauge.figure.phrase for gauge in unknown]
            + ([] if "levels" in last else ["an anchor that outlives the holdout"]),
            anchor=self._next_anchor(last, drifts, _moving(tests)),
        )

    def carry(self, last: Entry, error_rate: float, *, same_model: bool) -> Comparison:
        """Take the anchor over from an entry on another holdout. It never moves on the way.

        With the same model, whatever differs is due to the holdout, and the anchor shifts by that.
        With another, it stays as it was measured, and is compared as a sample of other people.
        """
        carried, drifts = {}, []
        for gauge in self.gauges:
            old = Levels.read(gauge, last)
            if same_model:
                anchor, extra = old.anchor + gauge.values - old.latest, old.drift_variance
                variance = gauge.variances + extra
            else:
                anchor, extra, variance = old.anchor, old.variance + gauge.variances, old.variance
            carried[gauge] = Levels(anchor, variance, extra, gauge.values, extra)
            drifts.append(Shift(gauge, anchor, Chance(extra, np.zeros(len(extra)))))
        found = findings([], tested(drifts, error_rate))
        stays = "The anchor stays, so runs fail until one more update accepts this."
        return Comparison(
            regressions=found.regressions + [stays] * bool(found.regressions),
            notes=[] if "levels" in last else ["An entry of format 1 loses its anchor here."],
            rows=self.start().rows + found.rows,
            anchor={"levels": self._packed(carried)},
        )

    def _next_anchor(
        self, last: Entry, drifts: Mapping[Gauge, Shift], moving: set[Gauge]
    ) -> dict[str, Any]:
        """Return the anchor's fields for the next entry. Its snapshot ends if any figure moves."""
        staying = {}
        for gauge in drifts.keys() - moving:
            old, variance = Levels.read(gauge, last), drifts[gauge].chance.variance
            staying[gauge] = Levels(
                anchor=drifts[gauge].before,
                variance=np.where(np.isnan(old.variance), gauge.variances, old.variance),
                carried=variance if moving else np.nan_to_num(old.carried),
                latest=gauge.values,
                drift_variance=variance,
            )
        fields: dict[str, Any] = {"levels": self._packed(staying)}
        anchor, now = _anchor_of(last), self.entry({})
        if not moving and anchor.get("decisions") != now.get("decisions"):
            fields["anchor"] = anchor["decisions"]
        folds = {
            name: anchor["folds"][name]
            for name, kept in now.get("folds", {}).items()
            if anchor["folds"].get(name, kept) != kept
        }
        return fields | ({"anchor_folds": folds} if folds and not moving else {})

    def _packed(self, levels: Mapping[Gauge, Levels]) -> dict[str, Numbers]:
        return {g.figure.name: levels.get(g, Levels.fresh(g)).packed(g) for g in self.gauges}


def _anchor_of(entry: Entry) -> Entry:
    """Return the entry with the anchor's decisions and folds in place of the last release's."""
    anchor = entry.copy()
    anchor["folds"] = entry.get("folds", {}) | entry.get("anchor_folds", {})
    if "anchor" in entry:
        anchor["decisions"] = entry["anchor"]
    return anchor


def _moving(tests: Sequence[Changes]) -> set[Gauge]:
    """Find the figures whose anchor an update moves. A figure's later test is the anchor's."""
    since_anchor = {each.shift.gauge: each for each in tests}
    return {each.shift.gauge for each in tests if each.worse.any()} | {
        gauge
        for gauge, each in since_anchor.items()
        if each.better.any() and not (each.tolerated | each.doubtful).any()
    }
