"""What a strategy works with: the plain fit, the commitments, and a judge of its attempts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from cfguard._commitments.honoring import measure
from cfguard._commitments.rows import CommitmentRows
from cfguard._models.added_rows import Added
from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._models.refitting import Refit, prepare_refit
from cfguard._retraining.applicants import Applicants
from cfguard._stats.decisions import Decisions
from cfguard._tables.frames import per_row
from cfguard._types import Classifier, PerRow

# Regions have edges that few people reach, so their rate may trail the points' by this much.
REGION_SLACK = 0.01

Budget = Literal["max_decision_change", "max_accuracy_loss"]


@dataclass(frozen=True)
class Goal:
    honor_rate: float
    max_decision_change: float | None
    max_accuracy_loss: float | None
    max_refits: int
    rebalance: bool


@dataclass(frozen=True, eq=False)
class Attempt:
    """How one model did, by its own `predict`.

    Attributes
    ----------
    honored : array of bool
        Whether it accepts each commitment's advised point.
    rate, region_rate : float
        The share of the points that it accepts, and of likely returns.
    estimator : fitted classifier
        The model that was judged.
    decision_change : float
        The figure that `max_decision_change` limits: the larger of the shares newly approved and
        newly refused, plus one standard error, less any refit noise.
    overruns : "max_decision_change", "max_accuracy_loss" or None
        The budget that it exceeds.
    meets_target : bool
        Whether both rates reach their targets.
    outcomes : DataFrame
        For each commitment: `honored`, `region_rate` and `certainty`.
    decisions, added : object
        Its decisions beside the plain fit's, and any rows that its refit added. The report is made
        from them.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import CommitmentClassifier, Constraints, Ledger
    >>> from cfguard.retraining import Attempt
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])
    >>> def keep_the_plain_fit(retraining) -> Attempt:
    ...     plain = retraining.attempts[0]
    ...     print(plain.honored.tolist(), plain.meets_target)
    ...     return plain
    >>> model = model.set_params(strategy=keep_the_plain_fit).fit(X, [0] * 60 + [1] * 40)
    [False, False] False
    """

    estimator: Classifier = field(repr=False)
    honored: np.ndarray = field(repr=False)
    rate: float
    region_rate: float
    decision_change: float
    overruns: Budget | None
    meets_target: bool
    outcomes: pd.DataFrame = field(repr=False)
    decisions: Decisions = field(repr=False)
    added: Added | None = field(repr=False)


class Retraining:
    """One `fit` with open commitments, as its strategy sees it.

    A strategy is any callable that takes this object and hands models to `attempt`. `fit` keeps
    the best attempt within the budgets, unless the strategy returns the one to keep.

    Attributes
    ----------
    points : DataFrame
        The advised point of each commitment.
    labels : array
        The label promised with each.
    attempts : list of Attempt
        The plain fit comes first.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import CommitmentClassifier, Constraints, Ledger
    >>> from cfguard.retraining import Retraining
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])
    >>> def whole_regions(retraining: Retraining):
    ...     rows, owners = retraining.draw(20)
    ...     retraining.attempt(retraining.refit(rows, retraining.labels[owners], weights=10.0))
    >>> model = model.set_params(strategy=whole_regions, max_decision_change=None)
    >>> model.fit(X, [0] * 60 + [1] * 40).retrain_report_.rate
    1.0
    """

    def __init__(
        self,
        plain: Model,
        training: Training,
        owed: CommitmentRows,
        goal: Goal,
        holdout: Any,
        seed: int,
    ) -> None:
        self.plain, self.training, self.owed, self.goal = plain, training, owed, goal
        self.points, self.labels = owed.points.copy(), owed.labels.copy()
        self.rng = np.random.default_rng(seed)
        self.real = Applicants.sampled(plain, training, self.rng)
        self.applicants = people = (
            self.real.as_if_new(plain, self.rng)
            if holdout is None
            else Applicants.held_out(plain, holdout)
        )
        decided = plain.predict(people.X)
        self._unchanged = Decisions(
            owed.labels[-1], people.labels, people.weights, decided, decided
        )
        self._refits: list[tuple[Any, Added]] = []  # each model, and the rows added for it
        self.refit_noise: float | None = None
        self.attempts: list[Attempt] = []
        self.attempt(plain.estimator)

    @property
    def attempts_left(self) -> int:
        """How many more attempts `max_refits` allows."""
        return self.goal.max_refits + 1 - len(self.attempts)

    @property
    def best(self) -> Attempt:
        """The attempt within the budgets that comes nearest the target, points before regions."""
        target = self.goal.honor_rate

        def merit(each: Attempt) -> tuple[float, ...]:
            region_rate = min(each.region_rate, target - REGION_SLACK)
            return min(each.rate, target), region_rate, -each.decision_change

        return max((each for each in self.attempts if not each.overruns), key=merit)

    @property
    def stopped_by(self) -> str:
        """What kept `best` from being better."""
        if self.best.meets_target:
            return "target met"
        overrun = next((each.overruns for each in reversed(self.attempts) if each.overruns), None)
        return overrun or ("strategy" if self.attempts_left > 0 else "max_refits")

    def draw(self, n_each: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Draw likely returns from the region of every commitment.

        Parameters
        ----------
        n_each : int
            How many to draw for each commitment.

        Returns
        -------
        rows, owners : DataFrame, array
            The returns, and for each the position of its commitment in `points` and `labels`.
        """
        owners = np.arange(len(self.owed)).repeat(n_each)
        return self.owed.draw(owners, self.rng), owners

    def refit(
        self, rows: pd.DataFrame, labels: PerRow, weights: PerRow | float = 1.0
    ) -> Classifier:
        """Fit the classifier anew on the training data and these rows, and return it.

        Parameters
        ----------
        rows : DataFrame
            The rows to add, with the columns of `points`.
        labels : one label per row
            The outcome to teach for each.
        weights : float, or one per row
            A weight of 1 is that of a real row.
        """
        labels = per_row(labels, rows.index, "labels").to_numpy()
        weights = np.broadcast_to(np.asarray(weights, dtype=float), len(rows))
        if not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
            raise ValueError("refit needs rows with finite weights from 0, and not all of them 0.")
        added = Added(self.plain.present(rows), labels, weights, self.goal.rebalance)
        refitted = self._refit(added)
        self._refits.append((refitted, added))
        return refitted

    def attempt(self, estimator: Classifier) -> Attempt:
        """Judge a model, add it to `attempts`, and return its `Attempt`.

        Parameters
        ----------
        estimator : fitted classifier
            It must take the same table as the plain fit, and must not be changed afterwards.
        """
        model, goal = self.plain.holding(estimator), self.goal
        outcomes = measure(self.owed, model)
        rate, region_rate = outcomes[["honored", "region_rate"]].mean()
        added = next((rows for refitted, rows in self._refits if refitted is estimator), None)
        decisions = self._decisions(model) if self.attempts else self._unchanged
        shares = decisions.shares()
        change = max(shares["newly_approved"], shares["newly_refused"])
        # One standard error more, for applicants who are yet to come.
        change += math.sqrt(change * (1 - change) / self.applicants.n_real)
        loss = self._unchanged.shares()["accuracy"] - shares["accuracy"]
        if added:  # only a refit has noise, and that takes another refit to measure
            if self.refit_noise is None and _exceeds(change, goal.max_decision_change):
                self.refit_noise = self._measure_refit_noise()
            change = max(change - (self.refit_noise or 0), 0)
        overruns: Budget | None = None
        if _exceeds(change, goal.max_decision_change):
            overruns = "max_decision_change"
        elif _exceeds(loss, goal.max_accuracy_loss):
            overruns = "max_accuracy_loss"
        met = rate >= goal.honor_rate and region_rate >= goal.honor_rate - REGION_SLACK
        honored = outcomes["honored"].to_numpy()
        attempt = Attempt(
            estimator, honored, rate, region_rate, change, overruns, met, outcomes, decisions, added
        )
        self.attempts.append(attempt)
        return attempt

    def _decisions(self, model: Model) -> Decisions:
        return replace(self._unchanged, own=model.predict(self.applicants.X))

    def _measure_refit_noise(self) -> float:
        """Return the share of decisions that flip each way when a refit repeats one real row.

        More rows would move even a stable model on small data, and pass that off as noise.
        """
        row = self.rng.integers(len(self.real.labels), size=1)
        X, labels = self.plain.present(self.real.X.iloc[row]), self.real.labels[row]
        refitted = self._refit(Added(X, labels, np.ones(1)))
        shares = self._decisions(self.plain.holding(refitted)).shares()
        return (shares["newly_approved"] + shares["newly_refused"]) / 2

    @cached_property
    def _refit(self) -> Refit:
        if (refit := prepare_refit(self.plain.estimator, self.training)) is None:
            raise ValueError(
                f"The wrapped model honors {self.attempts[0].rate:.1%} of the open commitments, "
                "but it is frozen or prefit, so retraining can't change it. Wrap the unfrozen "
                "estimator, or use RecourseClassifier, whose decide() keeps promises without "
                "retraining."
            )
        return refit


Strategy: TypeAlias = Callable[[Retraining], Attempt | None]


def require_as_judged(run: Retraining, attempt: Attempt) -> None:
    """Refuse a model that changed after its attempt, whose figures would be another model's."""
    owed, model = run.owed, run.plain.holding(attempt.estimator)
    now = owed.certainty(model, owed.points, np.arange(len(owed)))
    if not np.allclose(now, attempt.outcomes["certainty"], equal_nan=True):
        raise ValueError(
            f"The strategy changed the model of attempts[{run.attempts.index(attempt)}] after it "
            "was judged, so neither its honor rate nor its budgets hold. Fit or edit a new copy "
            "for each attempt, as from sklearn.base.clone or copy.deepcopy."
        )


def _exceeds(value: float, limit: float | None) -> bool:
    return limit is not None and value > limit + 1e-12
