"""Compare a check's figures with the last release and with the anchor, and move the anchor on.

The *anchor* is an earlier release that later ones are held to as well, so that steps that are each
too small to see still fail once they add up. Each figure has one for each group, and `anchors`
says when it moves.

The anchor's *level* of each figure is kept as a number, so that it outlives the holdout. Its
decisions and folds are kept too, as long as the holdout lasts, to tell how far chance reaches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cfguard._gate.anchors import moved_anchors
from cfguard._gate.baseline import LEVEL_WIDTH, Entry, Numbers
from cfguard._gate.changes import Shift, tested
from cfguard._gate.evidence import Comparison, Remembered
from cfguard._gate.figure_rows import first_rows
from cfguard._gate.findings import across_holdouts, findings
from cfguard._gate.gauges import Gauge, Snapshot
from cfguard._gate.holdout import Holdout, may_be_same_people
from cfguard._stats.chance import Chance
from cfguard._wording import count, listing

_OTHER_MODEL = (
    "The model is not the baseline's either, so its changes can't be told from the holdout's. To "
    "compare the two on the same people, restore the baseline and update on the released model."
)
_OTHER_COLUMNS = (
    "The model, the outcomes and the groups are as before, so these seem to be the same people "
    "with other values. Check how X is loaded."
)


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
        has_snapshot = "anchor" in last or "anchor_folds" in last
        # By gauge, the change since the last release and the change since the anchor.
        shifts, drifts, unknown = {}, {}, []
        for gauge in self.gauges:
            if (earlier := gauge.earlier(recent)) is None:
                unknown += [gauge] if np.isfinite(gauge.values).any() else []
                continue
            shifts[gauge] = Shift(gauge, *earlier)
            values, chance = (has_snapshot and gauge.earlier(anchor)) or earlier
            levels = Levels.read(gauge, last)
            values = np.where(np.isnan(levels.anchor), values, levels.anchor)
            drifts[gauge] = Shift(gauge, values, chance.widened(np.nan_to_num(levels.carried)))
        # Where the anchor is the last release, one test serves for both.
        apart = [
            drift
            for gauge, drift in drifts.items()
            if not np.allclose(drift.before, shifts[gauge].before, rtol=1e-6, equal_nan=True)
        ]
        tests = tested([*shifts.values(), *apart], error_rate)
        found = findings(tests[: len(shifts)], tests[len(shifts) :])
        latest = {each.shift.gauge: each for each in tests[: len(shifts)]}
        since_anchor = latest | {each.shift.gauge: each for each in tests[len(shifts) :]}
        moves = {g: moved_anchors(latest[g], since_anchor[g], error_rate) for g in shifts}
        lost, dropped = self._absent(last)
        return replace(
            found,
            regressions=lost + found.regressions,
            notes=dropped + found.notes,
            rows=found.rows + [row for gauge in unknown for row in first_rows(gauge)],
            additions=[gauge.figure.phrase for gauge in unknown]
            + ([] if "levels" in last else ["an anchor that outlives the holdout"]),
            anchor=self._next_anchor(last, drifts, moves),
        )

    def carry(self, last: Entry, error_rate: float, *, same_model: bool) -> Comparison:
        """Take the anchor over from an entry on another holdout. It accepts no drift on the way.

        With the same model on other people, whatever differs is due to them, and the anchor shifts
        by that. Otherwise it stays as it was measured, and is compared as an independent sample.
        """
        same_people = may_be_same_people(last["holdout"], self.holdout.identity)
        carried, steps, drifts = {}, [], []
        for gauge in self.gauges:
            old, nothing = Levels.read(gauge, last), np.zeros(len(gauge.values))
            unpaired = old.variance + gauge.variances
            if same_model and not same_people:
                anchor, extra = old.anchor + gauge.values - old.latest, old.drift_variance
                variance = gauge.variances + extra
            else:
                # A column that the model doesn't read changes nothing, and costs no precision.
                is_same = same_model & np.isclose(gauge.values, old.latest, rtol=1e-6)
                anchor, variance = old.anchor, old.variance
                extra = np.where(is_same, old.drift_variance, unpaired)
            carried[gauge] = Levels(anchor, variance, extra, gauge.values, extra)
            steps.append(Shift(gauge, old.latest, Chance(unpaired, nothing)))
            drifts.append(Shift(gauge, anchor, Chance(extra, nothing)))
        moved = across_holdouts(tested(steps, error_rate))
        found = findings([], tested(drifts, error_rate))
        lost, dropped = self._absent(last)
        notes = [*lost, *dropped, *self._vanished(last)]
        if "levels" not in last:
            notes.append("An entry of format 1 loses its anchor here.")
        elif not same_model:
            notes.append(_OTHER_MODEL)
        elif same_people and moved.notes:
            notes.append(_OTHER_COLUMNS)
        stays = "The anchor stays, so runs fail until one more update accepts this."
        return Comparison(
            regressions=found.regressions + [stays] * bool(found.regressions),
            notes=notes + (moved.notes or found.notes),
            rows=moved.rows + found.rows,
            anchor={"levels": self._packed(carried)},
        )

    def _absent(self, last: Entry) -> tuple[list[str], list[str]]:
        """Word the baseline's figures that the model can't give, and those no longer asked for."""
        absent = sorted(last.get("folds", {}).keys() - {g.figure.name for g in self.gauges})
        return [self.lacking[name] for name in absent if name in self.lacking], [
            f"No longer compared: the baseline has {name!r}, which this check doesn't measure now."
            for name in absent
            if name not in self.lacking
        ]

    def _vanished(self, last: Entry) -> list[str]:
        """Say if the baseline has groups that this holdout lacks. It doesn't know their names."""
        grouped = [gauge for gauge in self.gauges if gauge.whom.labels is not None]
        known = {key for g in grouped for key in last.get("levels", {}).get(g.figure.name, {})}
        labels = {key: g.whom.label(i) for g in grouped for i, key in enumerate(g.whom.keys)}
        if not (gone := known - labels.keys()):
            return []
        said = f"The anchor is lost for {count(len(gone), 'group')} that vanished or was renamed."
        new = [label for key, label in labels.items() if key not in known]
        return [said + (f" Starting without one: {listing(new)}." if new else "")]

    def _next_anchor(
        self,
        last: Entry,
        drifts: Mapping[Gauge, Shift],
        moves: Mapping[Gauge, tuple[np.ndarray, np.ndarray]],
    ) -> dict[str, Any]:
        """Return the anchor's fields for the next entry. Its snapshot ends if any group moves."""
        moving, levels = any(is_new.any() for _, is_new in moves.values()), {}
        for gauge, drift in drifts.items():
            old, (moved, is_new) = Levels.read(gauge, last), moves[gauge]
            variance = np.where(is_new, 0, drift.chance.variance)
            levels[gauge] = Levels(
                anchor=np.where(is_new, moved, drift.before),
                variance=np.where(is_new | np.isnan(old.variance), gauge.variances, old.variance),
                carried=variance if moving else np.nan_to_num(old.carried),
                latest=gauge.values,
                drift_variance=variance,
            )
        return {"levels": self._packed(levels)} | ({} if moving else self._anchor_snapshot(last))

    def _anchor_snapshot(self, last: Entry) -> dict[str, Any]:
        """Return the anchor's decisions and folds, where they differ from this release's."""
        anchor, now = _anchor_of(last), self.entry({})
        fields: dict[str, Any] = {}
        if anchor.get("decisions") != now.get("decisions"):
            fields["anchor"] = anchor["decisions"]
        for name, kept in now.get("folds", {}).items():
            # A group that the anchor lacks starts from this release, as its level does.
            earlier = dict(sorted((kept | anchor["folds"].get(name, {})).items()))
            if earlier != kept:
                fields.setdefault("anchor_folds", {})[name] = earlier
        return fields

    def _packed(self, levels: Mapping[Gauge, Levels]) -> dict[str, Numbers]:
        return {g.figure.name: levels.get(g, Levels.fresh(g)).packed(g) for g in self.gauges}


def _anchor_of(entry: Entry) -> Entry:
    """Return the entry with the anchor's decisions and folds in place of the last release's."""
    anchor = entry.copy()
    anchor["folds"] = entry.get("folds", {}) | entry.get("anchor_folds", {})
    if "anchor" in entry:
        anchor["decisions"] = entry["anchor"]
    return anchor
