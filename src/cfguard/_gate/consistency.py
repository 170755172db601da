"""The consistency check: few decisions flip against the last release, and its quality holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from cfguard._gate.baseline import Entry
from cfguard._gate.evidence import Comparison, Evidence, above, below, require_shares
from cfguard._gate.figures import (
    ERROR_RATES,
    RATE_TITLES,
    SCORER_TOLERANCE,
    TOLERANCES,
    Figure,
    read_tolerances,
)
from cfguard._gate.gauges import Gauge, RateGauge, Whom
from cfguard._gate.holdout import Holdout
from cfguard._gate.predictions import Predictions, constancy
from cfguard._gate.quality import LACKING, read_scorers, score_gauges, scorer_gauge
from cfguard._gate.watch import Watch
from cfguard._stats.folds import FoldedRows
from cfguard._tables.groups import label_of
from cfguard._types import Classifier, Label, PerRow, Table

Scorers = str | Sequence[str] | Mapping[str, str | Callable[..., float]]


def measure_consistency(
    model: Classifier,
    X: Table,
    y: PerRow | None,
    *,
    favorable_label: Label,
    sample_weight: PerRow | None,
    max_flip_rate: float,
    min_accuracy: float | None,
    tolerance: float,
    tolerances: Mapping[str, float] | None,
    scorers: Scorers | None,
    compared: bool,
) -> Evidence:
    require_shares(max_flip_rate=max_flip_rate, min_accuracy=min_accuracy, tolerance=tolerance)
    own = read_scorers(scorers)
    defaults = TOLERANCES["consistency"] | dict.fromkeys(own, SCORER_TOLERANCE)
    allowed = read_tolerances(tolerances, defaults) | {"accuracy": tolerance}
    if y is None and (min_accuracy is not None or own):
        needy = "A scorer" if own else "min_accuracy"
        raise ValueError(f"{needy} needs the true outcomes. Pass y.")
    predictions = Predictions.of(model, X, y, sample_weight)
    classes, decided, actual = predictions.classes, predictions.decided, predictions.actual
    favorable = None if favorable_label is None else predictions.position(favorable_label)
    outcomes = None if actual is None else pd.Categorical.from_codes(actual, classes)
    holdout = Holdout.of(predictions.frame, outcomes, predictions.weights)

    # Of two classes, either tells how the model ranks and how often it says so.
    positive = 1 if favorable is None and len(classes) == 2 else favorable
    gauges = list(_rate_gauges(predictions, favorable, positive, allowed))
    notes, lacking = [], {}
    if compared and actual is not None and positive is not None:
        rows = FoldedRows(np.zeros_like(decided), holdout.folds, predictions.weights)
        gauges += score_gauges(predictions, positive, rows, Whom(["all"]), allowed)
        lacking = LACKING
    elif compared and len(classes) > 2 and favorable is None:
        notes.append("Set favorable_label to compare the approval rate, AUC and calibration too.")
    for name, scorer in own.items() if compared else ():
        gauges.append(scorer_gauge(name, scorer, allowed[name], predictions, holdout.folds))

    figures = {g.figure.name: g.values[0] for g in gauges if g.whom.labels is None}
    broken = constancy(decided, actual, predictions.weights)
    if actual is not None:
        broken += below("Accuracy", figures["accuracy"], "min_accuracy", min_accuracy)
    return Evidence(
        title="Decisions and their quality",
        summary=_summary(gauges) or f"{len(decided):,} decisions",
        figures=figures,
        broken=broken,
        remembered=_FlipWatch(
            holdout,
            gauges,
            decided,
            classes,
            lacking,
            weights=predictions.weights,
            favorable=favorable,
            max_flip_rate=max_flip_rate,
        ),
        notes=notes,
        limited=min_accuracy is not None,
    )


def _rate_gauges(
    predictions: Predictions,
    favorable: int | None,
    positive: int | None,
    allowed: Mapping[str, float],
) -> Iterator[Gauge]:
    """Yield the approval rate, the accuracy and the error rates, as far as the labels allow.

    Accuracy and a class's error rate are selection rates, of the rows decided rightly or wrongly.
    """
    labels, actual = [label_of(c) for c in predictions.classes], predictions.actual
    everyone = np.zeros_like(predictions.decided)
    gauge = partial(RateGauge, decided=predictions.decided, weights=predictions.weights)
    if positive is not None:
        said = RATE_TITLES["selection_rate"]
        if favorable is None:
            said = f"Share decided as {labels[positive]!r}"
        of_positive = partial(
            gauge,
            whom=Whom([labels[positive]]),
            codes=everyone,
            actual=everyone if actual is None else actual == positive,
            hits=lambda decided: decided == positive,
        )
        figure = Figure("approval_rate", said, ("move",), allowed["approval_rate"])
        yield of_positive(figure, rate_name="selection_rate")
    if actual is None:
        return
    yield gauge(
        Figure("accuracy", "Accuracy", ("fall",), allowed["accuracy"]),
        Whom(["all"]),
        "selection_rate",
        codes=everyone,
        actual=everyone,
        hits=lambda decided: decided == actual,
    )
    if favorable is not None and len(labels) == 2:
        for name in ERROR_RATES:
            figure = Figure(name, RATE_TITLES[name], ("rise",), allowed["error_rate"])
            yield of_positive(figure, rate_name=name)
    else:
        yield gauge(
            Figure("error_rate", "Error rate", ("rise",), allowed["error_rate"]),
            Whom(labels[: actual.max() + 1], [f"the class {label!r}" for label in labels]),
            "selection_rate",
            codes=actual,
            actual=everyone,
            hits=lambda decided: decided != actual,
            pooled=False,
        )


def _summary(gauges: Sequence[Gauge]) -> str:
    return ", ".join(
        f"{gauge.figure.phrase} {gauge.figure.show(gauge.values[0])}"
        for gauge in gauges
        if gauge.figure.name in ("approval_rate", "accuracy", "auc")
        and not np.isnan(gauge.values[0])
    )


@dataclass(frozen=True, kw_only=True)
class _FlipWatch(Watch):
    """Also limits the share of decisions that differ from the last release's."""

    weights: np.ndarray
    favorable: int | None
    max_flip_rate: float

    def compare(self, last: Entry, error_rate: float) -> Comparison:
        found, old = super().compare(last, error_rate), self.snapshot(last).decided
        assert old is not None
        flipped = old != self.decided
        flips, share = int(flipped.sum()), float(np.average(flipped, weights=self.weights))
        what = f"{flips:,} of {len(old):,} decisions flipped"
        over = above(f"{what}. Their share", share, "max_flip_rate", self.max_flip_rate)
        if over and self.favorable is not None:
            lost, gained = (flipped[each == self.favorable].sum() for each in (old, self.decided))
            over.append(f"{lost:,} lose the favorable outcome, and {gained:,} gain it.")
        return replace(
            found,
            regressions=found.regressions + over,
            summary=f"{what} ({share:.1%})",
            figures={"flips": flips, "flip_rate": share},
        )
