"""Which rows to add to the training data, and how heavily, for any model to honor commitments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from cfguard._commitments.rows import CommitmentRows, draws_each
from cfguard._models.added_rows import Added
from cfguard._models.model import Model
from cfguard._models.scores import turning_point
from cfguard._retraining.budget import AccuracyBudget

TRIAL_DRAWS = 2000
POINT_SHARE = 0.65  # of a commitment's weight; the rest is spread over its region
COUNTERWEIGHT = 0.35  # the least; see `Added`

# Shortfalls and margins are in standard deviations of the model's score on real rows.
STRENGTH_GROWTH = (1.5, 6.0)  # the least and the most, for a commitment that stays broken

# Where broken commitments crowd the refused rows, a leaf that accepts them accepts real rows too,
# so the first step pushes harder on both sides. Each pair runs from sparse to crowded.
CROWDING = (0.2, 0.35)  # broken commitments per row that the plain fit rightly refuses
FIRST_COUNTERWEIGHT = (COUNTERWEIGHT, 1.3)
FIRST_STRENGTH = (2.2, 2.8)  # weight added per unit of shortfall

# Bold steps save refits and careful ones save accuracy. Each pair runs from bold to careful.
ACCURACY_LOST = (0.0, 0.012)
MARGIN = (0.35, 0.1)  # how far past the boundary to aim
LEAST_STEP = (0.4, 0.1)  # as a share of the weight added so far
LARGEST_STEP = (3.0, 0.3)

# A single tree changes all over at each refit, and breaks points that it held. One that grows until
# its leaves are pure fits a row of any weight, so every point gets one too light to move a split.
TOKEN_WEIGHT = 1e-6
UNLIMITED_GROWTH = {
    "max_depth": None,
    "max_leaf_nodes": None,
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0,
    "min_impurity_decrease": 0,
    "ccp_alpha": 0,
}


@dataclass(frozen=True)
class Trial:
    """A model's verdicts on every advised point, and then on fresh draws from the regions."""

    rows: pd.DataFrame
    owners: np.ndarray
    honored: np.ndarray
    n_points: int

    @classmethod
    def of(cls, model: Model, owed: CommitmentRows, rng: np.random.Generator) -> "Trial":
        everyone = np.arange(len(owed))
        drawn = np.repeat(everyone, draws_each(len(owed), TRIAL_DRAWS))
        rows = pd.concat([owed.points, owed.draw(drawn, rng)], ignore_index=True)
        owners = np.concatenate([everyone, drawn])
        return cls(rows, owners, owed.honored(model, rows, owners), len(owed))

    def points(self) -> "Trial":
        n = self.n_points
        return Trial(self.rows.iloc[:n], self.owners[:n], self.honored[:n], n)

    @property
    def rate(self) -> float:
        return float(self.honored[: self.n_points].mean())

    @property
    def region_rate(self) -> float:
        return float(self.honored[self.n_points :].mean())


class Reweighting:
    """Adds weight where a model falls short, in proportion to the shortfall.

    Each commitment has a strength, which grows as far as its last weight failed to move the model.
    So a yielding model gets small weights, and a stubborn one gets enough in few refits.

    A heavy counterweight is set once, at the first step. If it grew along with the commitments'
    weight, they could never win a leaf that they share with refused rows.
    """

    def __init__(
        self, owed: CommitmentRows, plain: Model, budget: AccuracyBudget, crowding: float
    ) -> None:
        self._owed, n = owed, len(owed)
        self._boundary, self._unit = np.empty(n), np.empty(n)
        for label in set(owed.labels):
            scores = plain.scores(budget.sample.X, label)
            scale = _score_scale(scores, budget.plain_decisions == label)
            self._boundary[owed.labels == label], self._unit[owed.labels == label] = scale
        first = float(np.interp(crowding, CROWDING, FIRST_COUNTERWEIGHT))
        # A linear model can't bend around the commitments, so a counterweight only costs refits.
        self._counterweights = (0.0, 0.0) if plain.refits_linearly else (first, COUNTERWEIGHT)
        self._strength = np.full(n, np.interp(crowding, CROWDING, FIRST_STRENGTH))
        self._last_need = np.zeros(n)
        self._total = self._first_total = 0.0
        self._point_weights = np.full(n, TOKEN_WEIGHT if _is_grown_tree(plain) else 0.0)
        self._draws: list[tuple[pd.DataFrame, np.ndarray, np.ndarray]] = []

    def increase(self, model: Model, trial: Trial, accuracy_loss: float) -> Added:
        """Add weight for what `trial` found short, and return all the rows added so far."""
        owed, n, owners = self._owed, trial.n_points, trial.owners
        scores = owed.certainty(model, trial.rows, owners)
        depth = (self._boundary[owners] - scores) / self._unit[owners]
        # Scores only guide. Whatever `predict` refuses lies on the wrong side.
        depth = np.where(trial.honored, np.minimum(depth, 0), np.maximum(depth, 0))
        shares = np.full(len(owners), (1 - POINT_SHARE) * n / (len(owners) - n))
        shares[:n] = POINT_SHARE
        self._strengthen(
            need=np.bincount(owners, shares * np.maximum(depth + MARGIN[0], 0)),
            broken=np.bincount(owners, ~trial.honored) > 0,
        )

        margin, least, largest = (
            np.interp(accuracy_loss, ACCURACY_LOST, ends)
            for ends in (MARGIN, LEAST_STEP, LARGEST_STEP)
        )
        shortfall = np.maximum(depth + np.where(trial.honored, margin, MARGIN[0]), 0)
        weights = shares * shortfall * self._strength[owners]
        if self._total:
            weights *= (
                np.clip(weights.sum() / self._total, least, largest) * self._total / weights.sum()
            )
        self._total += weights.sum()
        self._first_total = self._first_total or self._total
        self._point_weights += weights[:n]
        short = n + np.flatnonzero(weights[n:])
        self._draws.append((trial.rows.iloc[short], owners[short], weights[short]))
        return self._added(model)

    def _strengthen(self, need: np.ndarray, broken: np.ndarray) -> None:
        stubborn = broken & (self._last_need > 0)
        gained = np.maximum(1 - need[stubborn] / self._last_need[stubborn], 1e-3)
        self._strength[stubborn] *= np.clip(1 / gained, *STRENGTH_GROWTH)
        self._last_need = need

    def _added(self, model: Model) -> Added:
        owed, pressed = self._owed, np.flatnonzero(self._point_weights)
        points = (owed.points.iloc[pressed], pressed, self._point_weights[pressed])
        rows, owners, weights = zip(points, *self._draws, strict=True)
        X = model.present(pd.concat(rows, ignore_index=True))
        labels = owed.labels[np.concatenate(owners)]
        first, least = self._counterweights
        counterweight = max(first * (self._first_total / self._total), least)
        return Added(X, labels, np.concatenate(weights), counterweight=counterweight)


def crowding_of(owed: CommitmentRows, plain: Model, trial: Trial, budget: AccuracyBudget) -> float:
    """Commitments that the plain fit breaks per real row that it rightly refuses, or 0 if few."""
    y = budget.sample.labels
    refused = (budget.plain_decisions == y) & ~pd.Series(y).isin(set(owed.labels)).to_numpy()
    crowding = (1 - trial.rate) * len(owed) / max(float(refused.mean()) * budget.n_rows, 1)
    return crowding if crowding > CROWDING[0] and not plain.refits_linearly else 0.0


def _is_grown_tree(plain: Model) -> bool:
    tree = plain.inner_parts.classifier
    return isinstance(tree, DecisionTreeClassifier) and all(
        getattr(tree, name) == value for name, value in UNLIMITED_GROWTH.items()
    )


def _score_scale(scores: np.ndarray, accepted: np.ndarray) -> tuple[float, float]:
    """The score at which real rows begin to be accepted, and the spread of their scores."""
    is_probability = scores.min() >= 0 and scores.max() <= 1
    unit = max(float(scores.std()), 0.1 if is_probability else 1e-9)
    return turning_point(scores, accepted, 0.5 if is_probability else 0.0), unit
