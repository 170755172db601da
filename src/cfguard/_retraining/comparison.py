"""A model's decisions against the plain fit's on the same people, in a lender's terms."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from cfguard._models.model import Model
from cfguard._retraining.applicants import Applicants
from cfguard._types import Label


@dataclass(frozen=True)
class Comparison:
    applicants: Applicants
    favorable_label: Label
    plain: np.ndarray  # a decision for each applicant
    decisions: np.ndarray

    def marks(self) -> dict[str, np.ndarray]:
        """Mark the applicants who count towards each share."""
        before, after = self.plain == self.favorable_label, self.decisions == self.favorable_label
        return {
            "approval_rate": after,
            "newly_approved": after & ~before,
            "newly_refused": before & ~after,
            "accuracy": self.decisions == self.applicants.labels,
        }

    def shares(self) -> dict[str, float]:
        """Those shares, and that of bad outcomes among the approved."""
        marks, is_bad = self.marks(), self.applicants.labels != self.favorable_label
        shares = {name: self._mean(marked) for name, marked in marks.items()}
        return shares | {"bad_rate": self._mean(is_bad, marks["approval_rate"])}

    def figures(self, model: Model) -> dict[str, float]:
        """The shares, with how well the model that decided ranks people and knows their risk."""
        people, label = self.applicants, self.favorable_label
        is_good, scores = people.labels == label, model.scores(people.X, label)
        risks = 1 - scores if model.has_probabilities else np.full(len(scores), np.nan)
        auc = np.nan
        if is_good.any() and not is_good.all():
            auc = roc_auc_score(is_good, scores, sample_weight=people.weights)
        return self.shares() | {
            "predicted_bad_rate": self._mean(risks, self.decisions == label),
            "auc": auc,
            "brier_score": self._mean((risks - ~is_good) ** 2),
        }

    def decision_change(self) -> float:
        """The larger of the two shares that flip, and one standard error for unseen applicants."""
        shares = self.shares()
        larger = max(shares["newly_approved"], shares["newly_refused"])
        return larger + float(np.sqrt(larger * (1 - larger) / self.applicants.n_real))

    def _mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> float:
        weights = self.applicants.weights * among
        return float(np.average(values, weights=weights)) if weights.any() else np.nan
