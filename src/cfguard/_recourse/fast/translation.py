"""Restates models as leads over rival classes, computed from one matrix of features.

A row is accepted where every lead is above 0. A second model that must agree adds more leads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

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
    constant: np.ndarray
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
            raise Untranslatable("its fits are of different kinds")
        return cls(parts, probes)

    @property
    def is_linear(self) -> bool:
        return self.parts[0].reading.weights is not None

    @property
    def is_monotone(self) -> bool:
        """Whether the preprocessing is understood well enough to prove advice impossible."""
        return all(is_monotone(p.model.parts.steps) and not p.reading.combining for p in self.parts)

    def mixing_error(self) -> Untranslatable:
        """Return the error for a feature that depends on a lever and on another column."""
        reason = "it computes a feature from several columns, of which one can change"
        how = next((part.reading.combining for part in self.parts if part.reading.combining), None)
        return Untranslatable(f"{reason}: {how}" if how else reason)

    @property
    def n_features(self) -> int:
        return sum(part.n_features for part in self.parts)

    @property
    def weights(self) -> np.ndarray:
        """What each feature adds to each lead, for linear models."""
        return linalg.block_diag(*(part.reading.weights @ part.rivals for part in self.parts))

    @property
    def zero_is_missing(self) -> bool:
        return any(p.reading.zero_is_missing or p.reading.absent_is_missing for p in self.parts)

    def can_prove(self, problem: Problem, leads: np.ndarray) -> np.ndarray:
        """Whether a proof counts, given the leads that it assumed for each person's own row."""
        if not (self.is_monotone and len(problem)):
            return np.zeros(len(problem), dtype=bool)
        real = self.leads(problem.columns)
        return np.isclose(leads, real, rtol=TOLERANCE, atol=TOLERANCE).all(axis=1)

    def leads(self, rows: Columns) -> np.ndarray:
        """Ask the models themselves for these rows' leads."""
        frame = frame_of(rows)
        return np.hstack(
            [p.reading.scores(p.model.transform(frame)) @ p.rivals + p.constant for p in self.parts]
        )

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
            raise Untranslatable("its scores are not the sum of its trees or coefficients")
        return np.asarray(constant)


def _translate(model: Model, favorable_label: Any, probes: Problem) -> Part:
    frame = frame_of(probes.columns)
    accepted = verdicts_on_probes(model, frame, favorable_label)
    if accepted is None or model.classes is None:
        raise Untranslatable("it fails on made-up rows")
    transformed = model.transform(frame)
    reading = read(model.parts.classifier, transformed)
    scores = reading.scores(transformed)
    favorable = favorable_index(model.classes, favorable_label)
    cutoffs: Sequence[Cutoff | None] = model.parts.cutoffs(model.classes, favorable_label)
    for cutoff in cutoffs or [None]:
        rivals, constant = reading.leads(transformed, len(model.classes), favorable, cutoff)
        leads = scores @ rivals + constant
        if ((leads > 0).all(axis=1) == accepted).all():
            return Part(
                model, reading, rivals, constant, leads, reading.matrix(transformed).shape[1]
            )
    raise Untranslatable("its decisions don't follow from its scores")
