"""Restates models as leads over rival classes, computed from one matrix of features.

A row is accepted where every lead is above 0. A second model that must agree adds more leads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from cfguard.features.outcomes import favorable_index
from cfguard.recourse.anatomy import Anatomy
from cfguard.recourse.fast.readers import Reading, Untranslatable, read
from cfguard.recourse.levers import Columns, frame_of
from cfguard.recourse.margins import TIE
from cfguard.recourse.probes import verdicts_on_probes
from cfguard.recourse.problem import Problem

# XGBoost adds up its trees in float32.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Part:
    """One model: `leads = scores @ rivals + constant`."""

    anatomy: Anatomy
    reading: Reading
    rivals: np.ndarray
    probe_leads: np.ndarray
    n_features: int


@dataclass(frozen=True)
class Translation:
    parts: tuple[Part, ...]
    probes: Problem

    @classmethod
    def of(cls, models: Sequence[Any], favorable_label: Any, probes: Problem) -> "Translation":
        parts = tuple(_translate(model, favorable_label, probes) for model in models)
        if len({part.reading.weights is None for part in parts}) > 1:
            raise Untranslatable
        return cls(parts, probes)

    @property
    def is_linear(self) -> bool:
        return self.parts[0].reading.weights is not None

    @property
    def is_monotone(self) -> bool:
        """Whether the preprocessing is understood well enough to prove advice impossible."""
        return all(part.anatomy.is_monotone for part in self.parts)

    def features(self, rows: Columns) -> np.ndarray:
        """Preprocess rows for each model, side by side."""
        frame, to_model = frame_of(rows), self.probes.rules.schema.to_model
        matrices = [
            part.reading.matrix(part.anatomy.transform(to_model(frame))) for part in self.parts
        ]
        return matrices[0] if len(matrices) == 1 else np.hstack(matrices)

    def calibrate(self, leads_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the constant that `leads_of(features)` lacks, if that is all that it lacks."""
        real = np.hstack([part.probe_leads for part in self.parts])
        lacking = real - leads_of(self.features(self.probes.columns))
        constant = np.median(lacking, axis=0)
        if not np.abs(lacking - constant).max() <= TOLERANCE * max(1, np.abs(real).max()):
            raise Untranslatable
        return np.asarray(constant)


def _translate(model: Any, favorable_label: Any, probes: Problem) -> Part:
    anatomy = Anatomy.of(model)
    reading = read(anatomy.classifier)
    frame, to_model = frame_of(probes.columns), probes.rules.schema.to_model
    accepted = verdicts_on_probes(model, to_model(frame), favorable_label)
    if accepted is None:
        raise Untranslatable
    transformed = anatomy.transform(to_model(frame))
    scores, n_classes = reading.scores(transformed), len(model.classes_)
    favorable = favorable_index(model.classes_, favorable_label)
    if n_classes < 2 or scores.shape[1] not in ((1, 2) if n_classes == 2 else (n_classes,)):
        raise Untranslatable
    others = np.delete(np.arange(n_classes), favorable)
    # A single column scores the second class against a first that stays at 0.
    identity = np.eye(n_classes)[-scores.shape[1] :]
    rivals = identity[:, [favorable]] - identity[:, others]
    ties = np.where(favorable < others, TIE, -TIE)
    sign = 1 if favorable else -1
    constants: list[Any] = [
        sign * (TIE - _in_scores(reading, transformed, on_proba, cutoff))
        for on_proba, cutoff in anatomy.cutoffs()
    ]
    for constant in constants or [ties]:
        leads = scores @ rivals + constant
        if ((leads > 0).all(axis=1) == accepted).all():
            return Part(anatomy, reading, rivals, leads, reading.matrix(transformed).shape[1])
    raise Untranslatable


def _in_scores(reading: Reading, transformed: Any, on_proba: bool, cutoff: float) -> float:
    """Convert a threshold on the second class into the lead that it asks of that class."""
    if not on_proba:
        return cutoff
    if reading.score_method == "predict_proba":
        return 2 * cutoff - 1
    probabilities = reading.classifier.predict_proba(transformed)[:, 1]
    if not (
        0 < cutoff < 1
        and np.allclose(expit(reading.scores(transformed)[:, 0]), probabilities, atol=TOLERANCE)
    ):
        raise Untranslatable
    return float(logit(cutoff))
