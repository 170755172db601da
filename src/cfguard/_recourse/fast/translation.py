"""Restates models as leads over rival classes, computed from one matrix of features.

A row is accepted where every lead is above 0. A second model that must agree adds more leads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfguard._models.model import Model
from cfguard._models.parts import Cutoff
from cfguard._models.preprocessing import is_monotone
from cfguard._models.readers import TOLERANCE, Reading, Untranslatable, read
from cfguard._recourse.probes import verdicts_on_probes
from cfguard._recourse.problem import Problem
from cfguard._tables.columns import Columns, frame_of
from cfguard._tables.labels import favorable_index


@dataclass(frozen=True)
class Part:
    """One model: `leads = scores @ rivals + constant`."""

    model: Model
    reading: Reading
    rivals: np.ndarray
    probe_leads: np.ndarray
    n_features: int


@dataclass(frozen=True)
class Translation:
    parts: tuple[Part, ...]
    probes: Problem

    @classmethod
    def of(cls, models: Sequence[Model], favorable_label: Any, probes: Problem) -> "Translation":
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
        return all(is_monotone(part.model.parts.steps) for part in self.parts)

    def features(self, rows: Columns) -> np.ndarray:
        """Preprocess rows for each model, side by side."""
        frame = frame_of(rows)
        matrices = [part.reading.matrix(part.model.transform(frame)) for part in self.parts]
        return matrices[0] if len(matrices) == 1 else np.hstack(matrices)

    def calibrate(self, leads_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the constant that `leads_of(features)` lacks, if that is all that it lacks."""
        real = np.hstack([part.probe_leads for part in self.parts])
        lacking = real - leads_of(self.features(self.probes.columns))
        constant = np.median(lacking, axis=0)
        if not np.abs(lacking - constant).max() <= TOLERANCE * max(1, np.abs(real).max()):
            raise Untranslatable
        return np.asarray(constant)


def _translate(model: Model, favorable_label: Any, probes: Problem) -> Part:
    reading, frame = read(model.parts.classifier), frame_of(probes.columns)
    accepted = verdicts_on_probes(model, frame, favorable_label)
    if accepted is None or model.classes is None:
        raise Untranslatable("it fails on made-up rows")
    transformed = model.transform(frame)
    scores = reading.scores(transformed)
    favorable = favorable_index(model.classes, favorable_label)
    cutoffs: Sequence[Cutoff | None] = model.parts.cutoffs(model.classes, favorable_label)
    for cutoff in cutoffs or [None]:
        rivals, constant = reading.leads(transformed, len(model.classes), favorable, cutoff)
        leads = scores @ rivals + constant
        if ((leads > 0).all(axis=1) == accepted).all():
            return Part(model, reading, rivals, leads, reading.matrix(transformed).shape[1])
    raise Untranslatable("its decisions don't follow from its scores")
