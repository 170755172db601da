"""How far any model is from accepting a row: above 0 where it accepts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from cfguard.features.outcomes import accepts, favorable_index
from cfguard.features.schema import Schema
from cfguard.recourse.anatomy import Anatomy
from cfguard.recourse.probes import verdicts_on_probes
from cfguard.recourse.probing import Margin

# Breaks a tie between classes the way that argmax does.
TIE = 1e-9


@dataclass(frozen=True)
class ModelMargin:
    """A model's lead for the favorable class over the best other one.

    The score alone costs one call. Where it can't be trusted to match `predict`, a `strict`
    margin takes its sign from `predict`, and only its size from the score.
    """

    model: Any
    schema: Schema
    favorable_label: Any
    method: str | None
    cutoff: float = 0.0
    strict: bool = False

    @classmethod
    def of(
        cls, model: Any, schema: Schema, favorable_label: Any, probes: pd.DataFrame
    ) -> "ModelMargin":
        methods = [m for m in ("decision_function", "predict_proba") if hasattr(model, m)]
        if not (methods and hasattr(model, "classes_")):
            return cls(model, schema, favorable_label, None, strict=True)
        readings = [
            cls(model, schema, favorable_label, "predict_proba", float(_log_odds(cutoff)))
            if on_proba
            else cls(model, schema, favorable_label, "decision_function", cutoff)
            for on_proba, cutoff in Anatomy.of(model).cutoffs()
        ] or [cls(model, schema, favorable_label, method) for method in methods]
        accepted = verdicts_on_probes(model, schema.to_model(probes), favorable_label)
        for reading in readings:
            if accepted is not None and ((reading(probes) > 0) == accepted).all():
                return reading
        return readings[0].made_strict()

    def made_strict(self) -> "ModelMargin":
        return replace(self, strict=True)

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        lead = np.zeros(len(rows)) if self.method is None else self._lead(rows, self.method)
        if not self.strict:
            return lead
        # Monotone in the score, whichever side of 0 `predict` really turns at.
        size = np.logaddexp(0, -lead) + TIE
        accepted = accepts(self.model, self.schema.to_model(rows), self.favorable_label)
        return np.where(accepted, 1 / (1 + size), -size)

    def _lead(self, rows: pd.DataFrame, method: str) -> np.ndarray:
        scores = np.asarray(getattr(self.model, method)(self.schema.to_model(rows)), dtype=float)
        favorable = favorable_index(self.model.classes_, self.favorable_label)
        if scores.ndim == 2 and scores.shape[1] > 2:
            scores = _log(scores) if method == "predict_proba" else scores
            scores = scores - TIE * np.arange(scores.shape[1])
            return np.asarray(
                scores[:, favorable] - np.delete(scores, favorable, axis=1).max(axis=1)
            )
        if method == "predict_proba":
            second = _log(scores[:, -1]) - _log(scores[:, 0])
        else:
            second = scores if scores.ndim == 1 else scores[:, -1] - scores[:, 0]
        return np.asarray((second - self.cutoff - TIE) * (1 if favorable else -1))


@dataclass(frozen=True)
class JointMargin:
    """Above 0 only where all its parts are. Below, their shortfalls add up."""

    parts: Sequence[Margin]

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        margins = np.array([part(rows) for part in self.parts])
        lowest = margins.min(axis=0)
        return np.where(lowest > 0, lowest, np.minimum(margins, 0).sum(axis=0))


def _log(probabilities: np.ndarray) -> np.ndarray:
    # An exact 0 counts as just below the least that 1 - p can show.
    return np.log(np.where(probabilities > 0, probabilities, 1e-17))


def _log_odds(probability: float) -> Any:
    return logit(np.clip(probability, 1e-12, 1 - 1e-12))
