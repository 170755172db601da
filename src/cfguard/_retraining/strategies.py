"""The two ways to retrain: the paper's one augmented fit, and adaptive weights within a budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np

from cfguard._commitments.rows import CommitmentRows
from cfguard._models.added_rows import Added
from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._models.refitting import Refit, prepare_refit
from cfguard._retraining.budget import AccuracyBudget, PairedDecisions
from cfguard._retraining.logistic import LogisticReweighting
from cfguard._retraining.reweighting import Reweighting, Trial, crowding_of

# Regions have edges that few people reach, so their rate may trail the points' by this much.
REGION_SLACK = 0.015
MAX_SOLVED_REFITS = 3
MAX_STEPS_BACK = 4

Stop = Literal[
    "no commitments",
    "target met",
    "frozen model",
    "one augmented fit",
    "max_accuracy_loss",
    "max_refits",
]


@dataclass(frozen=True)
class Goal:
    honor_rate: float
    max_accuracy_loss: float | None
    max_refits: int
    rebalance: bool


@dataclass(frozen=True)
class Attempt:
    """How one fit did. The plain fit has no added weight."""

    added_weight: float
    rate: float
    region_rate: float
    comparison: PairedDecisions
    affordable: bool
    shortfall: tuple[float, float]  # from the goal: at the points, which come first, and in regions


class Retraining:
    """A series of fits, the plain one first. It holds on to the best within the accuracy budget."""

    def __init__(
        self,
        plain: Model,
        training: Training,
        owed: CommitmentRows,
        budget: AccuracyBudget,
        goal: Goal,
        rng: np.random.Generator,
    ) -> None:
        self.plain, self.owed, self.budget, self.goal = plain, owed, budget, goal
        self._training, self._rng = training, rng
        self.attempts: list[Attempt] = []
        self.kept = 0
        self.model: Model = plain
        self.added: Added | None = None
        self._judge(plain, None)
        self._plain_trial = self._latest_trial

    def augment(self) -> Stop:
        """Add each advised point once, at the weight of a real row, and keep that fit."""
        if self._refit is None:
            return "frozen model"
        points, labels = self.plain.present(self.owed.points), self.owed.labels
        added = Added(points, labels, np.ones(len(labels)), self.goal.rebalance)
        self.model, self.added, self.kept = self._fit(added), added, 1
        self._judge(self.model, added, binding=False)
        return "one augmented fit"

    def adapt(self) -> Stop:
        """Add weight where commitments fall short and refit, until they hold or a budget ends."""
        if self._is_done():
            return "target met"
        if self._refit is None:
            return "frozen model"
        crowding = crowding_of(self.owed, self.plain, self._plain_trial, self.budget)
        too_heavy = self._follow(chain(self._solved(), self._pressed(crowding)), self._is_done)
        if too_heavy and crowding and self._approves_fewer():
            # The heavy counterweight spent the budget, and promises come before approvals.
            too_heavy = self._follow(self._pressed(crowding=0.0), self._is_done)
        if too_heavy is None:
            return "target met" if self._is_done() else "max_refits"
        # The budget can't buy it all, and advised points come before their regions.
        too_heavy = self._follow(self._solved(points_only=True), self._holds_points) or too_heavy
        self._step_back(too_heavy)
        return "target met" if self._is_done() else "max_accuracy_loss"

    def _follow(self, proposals: Iterator[Added], enough: Callable[[], bool]) -> Added | None:
        """Fit proposals until `enough`. Return the one that overran the accuracy budget, if any."""
        while self._has_refits_left() and not enough() and (added := next(proposals, None)):
            if not self._try(added).affordable:
                return added
        return None

    def _solved(self, points_only: bool = False) -> Iterator[Added]:
        if self.goal.rebalance or not LogisticReweighting.suits(self.plain, len(self.owed)):
            return
        # Less than half of what the goal allows, since other draws will judge the result.
        spare = 0.4 * (1 - self.goal.honor_rate + REGION_SLACK)
        solver = LogisticReweighting(
            self.owed, self.plain, self.budget, spare, self.goal.max_accuracy_loss
        )
        model, trial = self.plain, self._plain_trial
        for _ in range(MAX_SOLVED_REFITS):
            if not (added := solver.solve(model, trial.points() if points_only else trial)):
                return
            yield added
            model, trial = self._latest_model, self._latest_trial

    def _pressed(self, crowding: float) -> Iterator[Added]:
        reweighting = Reweighting(self.owed, self.plain, self.budget, crowding)
        yield reweighting.increase(self.plain, self._plain_trial, 0.0)
        while True:
            loss = self.attempts[-1].comparison.loss
            yield reweighting.increase(self._latest_model, self._latest_trial, loss)

    def _step_back(self, too_heavy: Added) -> None:
        """Bisect for the largest share of the weights that the accuracy budget allows."""
        share = self.attempts[self.kept].added_weight / too_heavy.weights.sum()
        low, high = (share if share < 1 else 0.0), 1.0
        for _ in range(MAX_STEPS_BACK):
            if self._has_refits_left() and not self._holds_points():
                share = (low + high) / 2
                low, high = (
                    (share, high) if self._try(too_heavy.scaled(share)).affordable else (low, share)
                )

    def _try(self, added: Added) -> Attempt:
        added = replace(added, rebalance=self.goal.rebalance)
        model = self._fit(added)
        attempt = self._judge(model, added)
        if attempt.affordable and attempt.shortfall < self.attempts[self.kept].shortfall:
            self.model, self.added, self.kept = model, added, len(self.attempts) - 1
        return attempt

    def _fit(self, added: Added) -> Model:
        assert self._refit is not None
        return self.plain.holding(self._refit(added))

    def _judge(self, model: Model, added: Added | None, binding: bool = True) -> Attempt:
        trial = Trial.of(model, self.owed, self._rng)
        limit = self.goal.max_accuracy_loss if binding else None
        comparison = self.budget.on_training_rows(model, limit)
        if added:
            comparison = self.budget.confirm(comparison, added, limit)
        target = self.goal.honor_rate
        attempt = Attempt(
            float(added.weights.sum()) if added else 0.0,
            trial.rate,
            trial.region_rate,
            comparison,
            comparison.within(limit),
            (max(target - trial.rate, 0), max(target - REGION_SLACK - trial.region_rate, 0)),
        )
        self.attempts.append(attempt)
        self._latest_model, self._latest_trial = model, trial
        return attempt

    def _is_done(self) -> bool:
        return not any(self.attempts[self.kept].shortfall)

    def _holds_points(self) -> bool:
        return not self.attempts[self.kept].shortfall[0]

    def _approves_fewer(self) -> bool:
        """Whether the latest fit approves fewer real rows than the plain one."""
        latest, promised = self.attempts[-1].comparison, list(set(self.owed.labels))
        approved = latest.share(np.isin(latest.retrained, promised))
        return approved < latest.share(np.isin(latest.plain, promised))

    def _has_refits_left(self) -> bool:
        return len(self.attempts) <= self.goal.max_refits

    @cached_property
    def _refit(self) -> Refit | None:
        refit = prepare_refit(self.plain.estimator, self._training)
        rate = self.attempts[0].rate
        if refit is None and rate < self.goal.honor_rate:
            raise ValueError(
                f"The wrapped model honors {rate:.1%} of the open commitments, but it is frozen or "
                "prefit, so retraining can't change it. Wrap the unfrozen estimator, or use "
                "RecourseClassifier, whose decide() keeps promises without retraining."
            )
        return refit
