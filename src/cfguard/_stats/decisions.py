"""A model's decisions against the plain fit's on the same people, in a lender's terms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from cfguard._tables.groups import Groups
from cfguard._types import Label


@dataclass(frozen=True)
class Decisions:
    """Each array has one entry per person."""

    favorable_label: Label
    outcomes: np.ndarray
    weights: np.ndarray
    plain: np.ndarray
    own: np.ndarray

    def shares(self) -> dict[str, float]:
        """Who is approved and who flips, the bad rate among the approved, and accuracy."""
        marks = self._marks()
        return {name: self._mean(marked) for name, marked in marks.items()} | {
            "bad_rate": self._mean(self.outcomes != self.favorable_label, marks["approval_rate"]),
            "accuracy": self._mean(self.own == self.outcomes),
        }

    def figures(self, scores: np.ndarray, are_probabilities: bool) -> dict[str, float]:
        """The shares, and how well the favorable label's scores rank people and tell their risk."""
        is_bad = self.outcomes != self.favorable_label
        risks = 1 - scores if are_probabilities else np.full(len(scores), np.nan)
        has_both = is_bad.any() and not is_bad.all()
        return self.shares() | {
            "predicted_bad_rate": self._mean(risks, self.own == self.favorable_label),
            "auc": roc_auc_score(~is_bad, scores, sample_weight=self.weights)
            if has_both
            else np.nan,
            "brier_score": self._mean((risks - is_bad) ** 2),
        }

    def by(self, groups: Groups) -> pd.DataFrame:
        marks = {"approval_rate_before": self.plain == self.favorable_label} | self._marks()
        sums = pd.DataFrame(marks).mul(self.weights, axis=0).groupby(groups.codes).sum()
        shares = sums.div(np.bincount(groups.codes, self.weights), axis=0)
        return pd.DataFrame({"group": groups.labels, "n": groups.sizes}).join(shares)

    def _marks(self) -> dict[str, np.ndarray]:
        before, after = self.plain == self.favorable_label, self.own == self.favorable_label
        return {
            "approval_rate": after,
            "newly_approved": after & ~before,
            "newly_refused": before & ~after,
        }

    def _mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> float:
        weights = self.weights * among
        return float(np.average(values, weights=weights)) if weights.any() else np.nan
