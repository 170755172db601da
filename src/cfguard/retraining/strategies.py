"""The two ways to retrain: the paper's one augmented fit, and adaptive weights within a budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from cfguard.retraining.budget import Comparison, Referee
from cfguard.retraining.learner import Added
from cfguard.retraining.pressure import Pressure
from cfguard.retraining.promises import Promises
from cfguard.retraining.refitting import Refit

# Regions have edges that few people reach, so their rate may trail the points' by this much.
REGION_SLACK = 0.01
MAX_STEPS_BACK = 3
Stop = Literal[
    "no commitments", "target met", "one augmented fit", "max_accuracy_loss", "max_refits"
]


@dataclass(frozen=True)
class Goal:
    honor_rate: float
    max_accuracy_loss: float | None
    max_refits: int
    rebalance: bool

    def shortfall(self, attempt: "Attempt") -> tuple[float, float]:
        """How far an attempt is from the goal: at the points, which come first, and in regions."""
        return (
            max(self.honor_rate - attempt.rate, 0),
            max(self.honor_rate - REGION_SLACK - attempt.region_rate, 0),
        )


@dataclass(frozen=True)
class Attempt:
    """One fitted model. `added` is None for the plain fit."""

    model: Any
    added: Added | None
    rate: float
    region_rate: float
    comparison: Comparison


@dataclass(frozen=True)
class Result:
    attempts: list[Attempt]
    kept: int
    stop: Stop


def augment(
    plain: Any,
    get_refit: Callable[[], Refit | None],
    promises: Promises,
    referee: Referee,
    goal: Goal,
) -> Result:
    """Add each advised point once, at the weight of a real row."""
    first = _unprobed(plain, None, promises, referee)
    refit = _refit_unless_frozen(get_refit, first, goal)
    if refit is None:
        return Result([first], 0, "target met")
    X = promises.present(promises.points)
    added = Added(X, promises.labels, np.ones(len(promises)), goal.rebalance)
    return Result(
        [first, _unprobed(refit(added), added, promises, referee)], 1, "one augmented fit"
    )


def adapt(
    plain: Any,
    get_refit: Callable[[], Refit | None],
    promises: Promises,
    referee: Referee,
    goal: Goal,
    rng: np.random.Generator,
) -> Result:
    """Add weight where commitments fall short and refit, until they hold or a budget is spent."""
    pressure = Pressure(promises, plain, referee.sample.X, referee.plain_decisions, rng)
    probe = pressure.probe(plain)
    attempts = [
        Attempt(plain, None, probe.rate, probe.region_rate, referee.on_training_rows(plain))
    ]
    if not any(goal.shortfall(attempts[0])):
        return Result(attempts, 0, "target met")
    refit = _refit_unless_frozen(get_refit, attempts[0], goal)
    if refit is None:
        return Result(attempts, 0, "target met")

    def attempt(added: Added) -> Attempt:
        nonlocal probe
        model = refit(added)
        probe = pressure.probe(model)
        comparison = referee.confirm(referee.on_training_rows(model), added, goal.max_accuracy_loss)
        attempts.append(Attempt(model, added, probe.rate, probe.region_rate, comparison))
        # Only the best model so far is worth its memory.
        best = _best(attempts, goal)
        attempts[:] = [a if i == best else replace(a, model=None) for i, a in enumerate(attempts)]
        return attempts[-1]

    stop: Stop = "max_refits"
    while len(attempts) <= goal.max_refits:
        added = pressure.increase(probe, attempts[-1].comparison.loss, goal.rebalance)
        latest = attempt(added)
        if not latest.comparison.within(goal.max_accuracy_loss):
            stop = "max_accuracy_loss"
            _step_back(attempt, added, goal, steps=goal.max_refits + 1 - len(attempts))
            break
        if not any(goal.shortfall(latest)):
            break
    kept = _best(attempts, goal)
    return Result(attempts, kept, stop if any(goal.shortfall(attempts[kept])) else "target met")


def _step_back(
    attempt: Callable[[Added], Attempt], too_heavy: Added, goal: Goal, steps: int
) -> None:
    """Bisect for the largest share of the weights that the accuracy budget allows."""
    low, high = 0.0, 1.0
    for _ in range(min(steps, MAX_STEPS_BACK)):
        share = (low + high) / 2
        latest = attempt(too_heavy.scaled(share))
        if not latest.comparison.within(goal.max_accuracy_loss):
            high = share
        elif any(goal.shortfall(latest)):
            low = share
        else:
            return


def _best(attempts: list[Attempt], goal: Goal) -> int:
    affordable = [i for i, a in enumerate(attempts) if a.comparison.within(goal.max_accuracy_loss)]
    return min(affordable, key=lambda i: goal.shortfall(attempts[i]))


def _unprobed(model: Any, added: Added | None, promises: Promises, referee: Referee) -> Attempt:
    rate = promises.honored(model, promises.points, np.arange(len(promises))).mean()
    return Attempt(model, added, float(rate), np.nan, referee.on_training_rows(model))


def _refit_unless_frozen(
    get_refit: Callable[[], Refit | None], plain: Attempt, goal: Goal
) -> Refit | None:
    refit = get_refit()
    if refit is None and plain.rate < goal.honor_rate:
        raise ValueError(
            f"The wrapped model honors {plain.rate:.1%} of the open commitments, but it is frozen "
            "or prefit, so retraining can't change it. Wrap the unfrozen estimator, or use "
            "RecourseClassifier, whose decide() keeps promises without retraining."
        )
    return refit
