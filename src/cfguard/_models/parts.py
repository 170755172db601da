"""A fitted model taken apart: its preprocessing, its classifier and its cut-off."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.model_selection import FixedThresholdClassifier

from cfguard._models.nesting import THRESHOLDERS, OwnWrapper, layers, transformers_of
from cfguard._tables.labels import favorable_index

# Breaks a tie the way that `predict` does.
TIE = 1e-9


class Cutoff(NamedTuple):
    """The score of the favorable class from which a model accepts."""

    on_probability: bool  # or else on the decision function
    value: float
    inclusive: bool = True

    @property
    def method(self) -> str:
        return "predict_proba" if self.on_probability else "decision_function"

    def least_lead(self, as_log_odds: bool) -> float:
        """Return the lead over all other classes together that a row has to exceed."""
        least = self.value
        if self.on_probability:
            least = logit(np.clip(least, 1e-12, 1 - 1e-12)) if as_log_odds else 2 * least - 1
        return float(least - (TIE if self.inclusive else -TIE))

    def mirrored(self) -> "Cutoff":
        """The same rule of a two-class model, stated for the other class."""
        return Cutoff(self.on_probability, self.on_probability - self.value, not self.inclusive)


class Threshold(NamedTuple):
    """A wrapper's `threshold`, and the label whose probability it applies to."""

    label: Any
    probability: float


@dataclass(frozen=True)
class ModelParts:
    steps: tuple[Any, ...]
    classifier: Any
    thresholder: Any  # the outermost layer or `Threshold` that moves the cut-off, or None

    @classmethod
    def of(
        cls, fitted: Any, threshold: Threshold | None = None, *, through_calibration: bool = False
    ) -> "ModelParts":
        nested = list(layers(fitted, through_calibration=through_calibration))
        steps = tuple(step for layer in nested for step in transformers_of(layer))
        thresholders = (each for each in map(_thresholder, nested) if each is not None)
        return cls(steps, nested[-1], threshold or next(thresholders, None))

    def transform(self, presented: Any) -> Any:
        """Run the preprocessing on rows that are already as the model takes them."""
        for step in self.steps:
            presented = step.transform(presented)
        return presented

    def cutoffs(self, classes: Any, favorable_label: Any) -> list[Cutoff]:
        """List where the favorable class may begin. Empty if the likeliest class wins.

        A tuned threshold doesn't show which class it was tuned for, so both readings are listed.
        """
        rule, favorable = self.thresholder, favorable_index(classes, favorable_label)
        if rule is None:
            return []
        if isinstance(rule, Threshold):
            cutoff, meant = Cutoff(True, rule.probability), [favorable_index(classes, rule.label)]
        else:
            on_probability = rule.response_method != "decision_function" and hasattr(
                rule, "predict_proba"
            )
            is_fixed = isinstance(rule, FixedThresholdClassifier)
            value = rule.threshold if is_fixed else rule.best_threshold_
            cutoff = Cutoff(on_probability, on_probability / 2 if value == "auto" else float(value))
            meant = [1, 0]
            if is_fixed:
                meant = [1 if rule.pos_label is None else favorable_index(classes, rule.pos_label)]
        return [cutoff if each == favorable else cutoff.mirrored() for each in meant]


def _thresholder(layer: Any) -> Any:
    if isinstance(layer, OwnWrapper) and layer.threshold is not None:
        return Threshold(layer.favorable_label, layer.threshold)
    return layer if isinstance(layer, THRESHOLDERS) else None
