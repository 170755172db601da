"""The consistency check: few decisions flip against the last release, and accuracy holds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cfguard._gate.baseline import Decisions, Entry
from cfguard._gate.evidence import Comparison, Evidence, above, below, require_shares, with_anchor
from cfguard._gate.holdout import Holdout
from cfguard._gate.paired import TestedChanges
from cfguard._gate.predictions import Predictions, constancy
from cfguard._stats.paired import paired_counts, shift_variance
from cfguard._types import Classifier, Label, PerRow, Table


def measure_consistency(
    model: Classifier,
    X: Table,
    y: PerRow | None,
    *,
    favorable_label: Label,
    max_flip_rate: float,
    min_accuracy: float | None,
    tolerance: float,
) -> Evidence:
    require_shares(max_flip_rate=max_flip_rate, min_accuracy=min_accuracy, tolerance=tolerance)
    if y is None and min_accuracy is not None:
        raise ValueError("min_accuracy needs the true outcomes. Pass y.")
    predictions = Predictions.of(model, X, y)
    classes, decided, actual = predictions.classes, predictions.decided, predictions.actual
    broken, figures = constancy(decided, actual), {}
    parts, summary = {"X": predictions.frame}, f"{len(decided):,} decisions"
    if actual is not None:
        figures["accuracy"] = accuracy = float((decided == actual).mean())
        broken += below("Accuracy", accuracy, "min_accuracy", min_accuracy)
        parts["y"] = pd.DataFrame({"y": pd.Categorical.from_codes(actual, classes)})
        summary = f"accuracy {accuracy:.3f}"
    favorable = None if favorable_label is None else predictions.position(favorable_label)
    holdout = Holdout.of(parts)
    decisions = holdout.pack(decided, classes)

    def judge(earlier: Decisions) -> Comparison:
        old = holdout.unpack(earlier, classes)
        return _compare_accuracy(old == actual, decided == actual, tolerance)

    def compare(last: Entry) -> Comparison:
        paired = Comparison() if actual is None else with_anchor(last, decisions, judge)
        old = holdout.unpack(last["decisions"], classes)
        flips = int((old != decided).sum())
        share, what = flips / len(old), f"{flips:,} of {len(old):,} decisions flipped"
        over = above(f"{what}. Their share", share, "max_flip_rate", max_flip_rate)
        if over and favorable is not None:
            was, now = old == favorable, decided == favorable
            over.append(
                f"{(was & ~now).sum():,} lose the favorable outcome, "
                f"and {(now & ~was).sum():,} gain it."
            )
        return replace(
            paired,
            regressions=over + paired.regressions,
            summary=", ".join(filter(None, [paired.summary, f"{what} ({share:.1%})"])),
            figures=paired.figures | {"flips": flips, "flip_rate": share},
        )

    return Evidence(
        summary=summary,
        figures=figures,
        broken=broken,
        limited=min_accuracy is not None,
        entry=Entry(metrics=figures, holdout=holdout.identity, decisions=decisions),
        compare=compare,
    )


def _compare_accuracy(old: np.ndarray, new: np.ndarray, tolerance: float) -> Comparison:
    """Compare two releases by which rows each got right."""
    was, now = old.mean(), new.mean()
    known = Comparison(summary=f"was {was:.3f}", figures={"baseline_accuracy": was})
    if np.array_equal(old, new):
        return known
    everyone = np.zeros(len(old), dtype=np.intp)
    variance = shift_variance("selection_rate", paired_counts(everyone, everyone, old, new))
    loss = TestedChanges(np.array([was - now]), np.sqrt(variance), np.ones(1), tolerance)
    line = (
        f"Accuracy went from {was:.3f} to {now:.3f}: a loss of {was - now:+z.3f}, "
        f"{loss.interval(0)}."
    )
    doubt = f"{line} The smallest loss that this holdout can detect is {loss.detectable[0]:.3f}."
    return replace(
        known,
        regressions=[line] if loss.worse[0] else [],
        doubts=[doubt] if loss.undecided[0] else [],
        improvements=[f"Accuracy rose from {was:.3f} to {now:.3f}."] if loss.better[0] else [],
        tolerated=[line] if loss.tolerated[0] else [],
        figures=known.figures | loss.figures(0),
    )
