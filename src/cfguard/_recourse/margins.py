"""How far any model is from accepting a row: above 0 where it accepts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cfguard._models.model import Model
from cfguard._models.parts import TIE, Cutoff
from cfguard._recourse.outlook import Outlook
from cfguard._recourse.probes import verdicts_on_probes
from cfguard._tables.columns import Columns, columns_of, frame_of

Margin = Callable[[pd.DataFrame], np.ndarray]


@dataclass(frozen=True)
class ModelMargin:
    """A model's lead for the favorable class over the best other one.

    The score alone costs one call. Where it can't be trusted to match `predict`, a `strict`
    margin takes its sign from `predict`, and only its size from the score.
    """

    model: Model
    favorable_label: Any
    method: str | None
    cutoff: Cutoff | None = None
    strict: bool = False

    @classmethod
    def of(cls, model: Model, favorable_label: Any, probes: pd.DataFrame) -> "ModelMargin":
        if not model.score_methods:
            return cls(model, favorable_label, None, strict=True)
        readings = [
            cls(model, favorable_label, cutoff.method, cutoff)
            for cutoff in model.parts.cutoffs(model.classes, favorable_label)
        ] or [cls(model, favorable_label, method) for method in reversed(model.score_methods)]
        accepted = verdicts_on_probes(model, probes, favorable_label)
        for reading in readings:
            if accepted is not None and ((reading(probes) > 0) == accepted).all():
                return reading
        return readings[0].made_strict()

    def made_strict(self) -> "ModelMargin":
        return replace(self, strict=True)

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        lead = np.zeros(len(rows))
        if self.method is not None:
            lead = self.model.margins(rows, self.favorable_label, self.method, self.cutoff)
        if not self.strict:
            return lead
        # Monotone in the score, whichever side of 0 `predict` really turns at.
        size = np.logaddexp(0, -lead) + TIE
        return np.where(self.model.accepts(rows, self.favorable_label), 1 / (1 + size), -size)


@dataclass(frozen=True)
class JointMargin:
    """Above 0 only where all its parts are. Below, their shortfalls add up.

    With an `outlook`, its forecasts from the `anchor`'s margin are two further parts.
    """

    anchor: Margin
    others: Sequence[Margin]
    outlook: Outlook | None = None

    def __call__(self, rows: pd.DataFrame, demands: np.ndarray) -> np.ndarray:
        margins = np.column_stack([part(rows) for part in (self.anchor, *self.others)])
        if self.outlook is not None:
            forecasts = self.outlook.forecasts(margins[:, 0], columns_of(rows))
            margins = np.hstack([margins / self.outlook.retrain.error, forecasts - demands])
        lowest = margins.min(axis=1)
        return np.where(lowest > 0, lowest, np.minimum(margins, 0).sum(axis=1))

    def forecasts(self, rows: Columns) -> np.ndarray:
        assert self.outlook is not None
        return self.outlook.forecasts(self.anchor(frame_of(rows)), rows)
