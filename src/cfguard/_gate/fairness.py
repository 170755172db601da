"""The fairness check: a limit on the gap, and no two groups further apart than they were."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cfguard._gate.baseline import Decisions, Entry
from cfguard._gate.evidence import Comparison, Evidence, above, require_shares, with_anchor
from cfguard._gate.holdout import Holdout
from cfguard._gate.paired import TestedChanges
from cfguard._gate.predictions import Predictions, constancy
from cfguard._gate.redaction import name_group
from cfguard._stats.paired import confusions, paired_counts, shift_variance
from cfguard._stats.rates import confusion_counts, gap, rate, rates_of, support
from cfguard._tables.groups import Groups, read_groups
from cfguard._types import Classifier, Label, PerRow, SensitiveFeatures, Table
from cfguard._wording import count, first_few

_UNFAVORABLE_FAVORABLE = [False, True]


def measure_fairness(
    model: Classifier,
    X: Table,
    y: PerRow | None,
    *,
    sensitive_features: SensitiveFeatures,
    favorable_label: Label,
    metric: str,
    max_gap: float | None,
    tolerance: float,
    min_group_size: int,
    show_values: bool,
) -> Evidence:
    require_shares(max_gap=max_gap, tolerance=tolerance)
    names = rates_of(metric)
    if "base_rate" in names:
        raise ValueError("base_rate doesn't depend on the model. Choose another metric.")
    groups = read_groups(sensitive_features, X)
    predictions = Predictions.of(model, X, y, sensitive_features)
    if predictions.actual is None:
        raise ValueError("y is None. Pass the true outcomes of the holdout.")
    favorable = predictions.position(favorable_label)
    actual, accepted = predictions.actual == favorable, predictions.decided == favorable

    judged = groups.sizes >= min_group_size
    if judged.sum() < 2:
        raise ValueError(
            f"A gap needs two groups of at least {count(min_group_size, 'row')}, but "
            f"{groups.name!r} has {judged.sum()}. Check sensitive_features and the holdout."
        )
    named = [
        (name_group(label, size, show_values), size)
        for label, size in zip(groups.labels, groups.sizes, strict=True)
    ]
    labels = [label for label, size in named if size >= min_group_size]
    counts = confusion_counts(groups, actual, accepted)[judged]
    width = float(gap(metric, counts))
    broken = constancy(accepted.astype(np.intp), actual)
    if not broken:
        _require_defined(names, counts, labels)
    if over := above(f"The {metric} gap by {groups.name}", width, "max_gap", max_gap):
        broken += [*over, *(_extremes(name, counts, labels) for name in names)]
    left_out = [
        f"Not judged: {label} has {count(size, 'row')}, under min_group_size={min_group_size}."
        for label, size in named
        if size < min_group_size
    ]

    limit = "no max_gap set" if max_gap is None else f"limit {max_gap}"
    figures = {"gap": width, "approval_rate": accepted.mean()}
    holdout = _holdout(predictions.frame, actual, groups)
    decisions = holdout.pack(accepted, _UNFAVORABLE_FAVORABLE)

    def judge(earlier: Decisions) -> Comparison:
        old = holdout.unpack(earlier, _UNFAVORABLE_FAVORABLE) == 1
        paired = paired_counts(groups.codes, actual, old, accepted)[judged]
        return _compare(metric, paired, labels, tolerance)

    return Evidence(
        summary=f"{metric} gap {width:.3f} ({limit})",
        figures=figures,
        broken=broken,
        notes=first_few(left_out),
        subject=f"{groups.name}-{metric}",
        limited=max_gap is not None,
        entry=Entry(metrics=figures, holdout=holdout.identity, decisions=decisions),
        compare=lambda last: with_anchor(last, decisions, judge),
    )


def _holdout(frame: pd.DataFrame, actual: np.ndarray, groups: Groups) -> Holdout:
    # A column of True and False names the same groups as one of 1 and 0.
    renamed = {"False": "0", "True": "1"}
    labels = [" & ".join(renamed.get(p, p) for p in g.split(" & ")) for g in groups.labels]
    members = pd.Categorical(labels).take(groups.codes)
    parts = {"y": pd.DataFrame({"y": actual}), "sensitive_features": pd.DataFrame({"g": members})}
    return Holdout.of({"X": frame, **parts})


def _require_defined(names: tuple[str, ...], counts: np.ndarray, labels: list[str]) -> None:
    for name in names:
        for i in np.flatnonzero(support(name, counts) == 0):
            raise ValueError(
                f"{name} is undefined (NaN) for {labels[i]}: none of its "
                f"{count(int(counts[i].sum()), 'row')} counts toward that rate. Use a larger "
                "holdout, merge the group with another, or set min_group_size."
            )


def _extremes(name: str, counts: np.ndarray, labels: list[str]) -> str:
    rates, sizes = rate(name, counts), support(name, counts)
    low, high = (
        f"{rates[i]:.3f} for {labels[i]} (n={sizes[i]:,.0f})"
        for i in (rates.argmin(), rates.argmax())
    )
    return f"{name} runs from {low} to {high}."


def _compare(metric: str, paired: np.ndarray, labels: list[str], tolerance: float) -> Comparison:
    was = float(gap(metric, confusions(paired)[0]))
    known = Comparison(summary=f"was {was:.3f}", figures={"baseline_gap": was})
    if not paired[..., [0, 1], [1, 0]].any():
        return replace(known, summary="no decision changed")
    names = rates_of(metric)
    each = [_compare_rate(name, paired, labels, tolerance, 1 / len(names)) for name in names]
    worst = max(each, key=lambda c: (bool(c.regressions), bool(c.doubts), c.figures["change"]))
    return replace(
        known,
        regressions=[line for c in each for line in c.regressions],
        doubts=[line for c in each for line in c.doubts],
        improvements=[line for c in each for line in c.improvements],
        tolerated=[line for c in each for line in c.tolerated],
        figures=known.figures | worst.figures,
    )


def _compare_rate(
    name: str, paired: np.ndarray, labels: list[str], tolerance: float, share: float
) -> Comparison:
    """Test every pair of groups, since a tiny group at either end would mask all the others."""
    counts = confusions(paired)
    old, new = (rate(name, each) for each in counts)
    sizes, variance = support(name, counts[1]), shift_variance(name, paired)
    a, b = np.triu_indices(len(labels), 1)
    before, after = abs(old[a] - old[b]), abs(new[a] - new[b])
    # Pairs of large groups get most of the error rate: tiny ones could make no use of it.
    weight = 1 / (1 / (sizes[a] + 1) + 1 / (sizes[b] + 1))
    changes = TestedChanges(
        after - before, np.sqrt(variance[a] + variance[b]), share * weight / weight.sum(), tolerance
    )

    def describe(i: int) -> str:
        moves = " and ".join(
            f"{labels[g]} ({old[g]:.3f} to {new[g]:.3f}, n={sizes[g]:,.0f})" for g in (a[i], b[i])
        )
        return (
            f"The gap in {name} between {moves} went from {before[i]:.3f} to {after[i]:.3f}: "
            f"{changes.change[i]:+z.3f}, {changes.interval(i)}."
        )

    def largest(chosen: np.ndarray) -> list[int]:
        return np.flatnonzero(chosen)[np.argsort(-weight[chosen], kind="stable")][:3].tolist()

    worse, undecided = largest(changes.worse), largest(changes.undecided)[:1]
    doubts = [
        f"{describe(i)} The smallest rise that this holdout can detect there is "
        f"{changes.detectable[i]:.3f}."
        for i in undecided
    ]
    if doubts and len(a) > 1:
        doubts.append(f"Undecided: {changes.undecided.sum():,} of {len(a):,} pairs of groups.")
    return Comparison(
        regressions=[describe(i) for i in worse],
        doubts=doubts,
        improvements=[describe(i) for i in largest(changes.better)[:1]],
        tolerated=[describe(i) for i in largest(changes.tolerated)[:1]],
        figures=changes.figures((worse or undecided or [int(weight.argmax())])[0]),
    )
