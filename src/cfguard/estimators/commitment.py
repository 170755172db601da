"""The classifier that retrains so that its open commitments still hold."""

import warnings
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from cfguard.estimators.recourse import RecourseClassifier
from cfguard.features.alignment import ColumnMap, as_column_map
from cfguard.features.commitments import Commitments
from cfguard.features.constraints import Constraints
from cfguard.features.schema import Schema
from cfguard.features.terms import Terms
from cfguard.features.times import When, as_time
from cfguard.features.transform_marks import transform_marks
from cfguard.features.workers import staying_on_this_worker
from cfguard.ledger import as_ledger
from cfguard.retraining.budget import Referee
from cfguard.retraining.promises import Promises
from cfguard.retraining.refitting import prepare_refit
from cfguard.retraining.report import BrokenCommitmentsWarning, RetrainReport, report_on
from cfguard.retraining.strategies import Goal, Retraining


class CommitmentClassifier(RecourseClassifier):
    """A `RecourseClassifier` whose `fit` keeps the ledger's open commitments.

    With no open commitment, it predicts exactly as the wrapped estimator does.

    Parameters
    ----------
    estimator, favorable_label, constraints, ledger, terms, durability, n_jobs, random_state
        As in `RecourseClassifier`.
    column_map : ColumnMap or None
        How to apply commitments that were issued before columns were renamed or added.
    strategy : {"adaptive", "augment"}
        "adaptive" adds weight where commitments and their regions fall short, and refits until
        they hold. "augment" is Ferrario and Loi's method: one fit, with each advised point added
        once. It has no target and no budget.
    target_honor_rate : float
        The share of commitments to honor at the advised point. Regions aim at 1.5 points less.
    max_accuracy_loss : float or None
        The most accuracy to give up against the plain fit. It is measured on the training rows or,
        for a model that overfits them, on held-out folds, with one standard error's allowance.
    max_refits : int
    rebalance : bool
        Weight up the other classes, so that the added rows leave the class shares as they were.

    Attributes
    ----------
    estimator_ : the fitted classifier that makes every prediction
    retrain_report_ : RetrainReport

    Warns
    -----
    BrokenCommitmentsWarning
        If a budget stops `fit` short of `target_honor_rate`. The best fit within it is kept.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        favorable_label: Any = None,
        constraints: Constraints | None = None,
        ledger: Any = None,
        terms: Terms | None = None,
        durability: float | None = None,
        column_map: ColumnMap | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        strategy: Literal["adaptive", "augment"] = "adaptive",
        target_honor_rate: float = 0.99,
        max_accuracy_loss: float | None = 0.02,
        max_refits: int = 8,
        rebalance: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            favorable_label=favorable_label,
            constraints=constraints,
            ledger=ledger,
            terms=terms,
            durability=durability,
            column_map=column_map,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.strategy = strategy
        self.target_honor_rate = target_honor_rate
        self.max_accuracy_loss = max_accuracy_loss
        self.max_refits = max_refits
        self.rebalance = rebalance

    @staying_on_this_worker()
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        as_of: When = None,
        **params: Any,
    ) -> Self:
        """Fit on X and y so that the commitments in force at `as_of` (default: now) hold.

        The ledger is only read. If `fit` raises, the model stays as it was.
        """
        goal = self._goal()
        as_time(as_of)
        owed = None if self.ledger is None else as_ledger(self.ledger).in_force(as_of)
        promises = self._promises(owed, X) if owed else None
        fitted = plain = self._fit_plain(X, y, sample_weight, params)
        if promises:
            fit_params = self._fit_params(sample_weight, params)
            fitted, report = self._retrain(plain, X, y, fit_params, promises, goal)
        else:
            state = () if owed is None else (owed.as_of, owed.head)
            report = RetrainReport(self.strategy, "no commitments", *state)
        # Advice that only the retrained model accepts would push its boundary out in every round.
        anchor = plain if self.strategy == "adaptive" else fitted
        self._settle(fitted, anchor, X, y, sample_weight, params)
        self.retrain_report_ = report
        return self

    def _promises(self, owed: Commitments, X: Any) -> Promises:
        if marks := transform_marks(X):
            raise ValueError(
                f"Open commitments are in people's own units, but X looks transformed: {marks}. "
                "Wrap the whole Pipeline: CommitmentClassifier(make_pipeline(scaler, classifier))."
            )
        schema = Schema.learn(X)
        promises = Promises(
            owed,
            list(schema.columns),
            as_column_map(self.column_map),
            lambda rows: schema.to_model(schema.conform(rows)),
        )
        promises.require_columns()
        return promises

    def _require_the_promised_label(self, owed: Commitments, y: Any) -> None:
        promised = [cohort.favorable_label for cohort in owed.cohorts]
        wanted = self.favorable_label
        if wanted is not None and wanted not in promised and len(pd.unique(np.ravel(y))) == 2:
            raise ValueError(
                f"favorable_label is {wanted!r}, but the ledger's open commitments promise "
                f"{promised[0]!r}, so new advice would lead the opposite way. Correct "
                "favorable_label, or give this model a ledger of its own."
            )

    def _retrain(
        self, plain: Any, X: Any, y: Any, params: dict[str, Any], promises: Promises, goal: Goal
    ) -> tuple[Any, RetrainReport]:
        promises.require_labels(plain)
        self._require_the_promised_label(promises.commitments, y)
        seed = _seed(self.random_state)
        referee = Referee(plain, X, y, params, seed)
        prepare = partial(prepare_refit, plain, X, y, params)
        run = Retraining(plain, prepare, promises, referee, goal, np.random.default_rng(seed))
        stopped_by = run.augment() if self.strategy == "augment" else run.adapt()
        immutable = getattr(self.constraints, "immutable", ())
        report = report_on(
            run, strategy=self.strategy, stopped_by=stopped_by, y=y, immutable=immutable
        )
        if self.strategy == "adaptive" and report.rate < goal.honor_rate:
            budget = report.stopped_by
            warnings.warn(
                f"The retrained model breaks {len(report.broken):,} of {report.n_commitments:,} "
                f"open commitments, because {budget}={getattr(self, budget)} stopped it short of "
                f"target_honor_rate={goal.honor_rate}. See retrain_report_.broken. Raise {budget}, "
                "or let decide() keep those promises.",
                BrokenCommitmentsWarning,
                stacklevel=3,
            )
        return run.model, report

    def _goal(self) -> Goal:
        rate, loss, refits = self.target_honor_rate, self.max_accuracy_loss, self.max_refits
        rules = [
            ("strategy", self.strategy in ("adaptive", "augment"), "'adaptive' or 'augment'"),
            ("target_honor_rate", _is_share(rate), "a share from 0 to 1, such as 0.99"),
            ("max_accuracy_loss", loss is None or _is_share(loss), "None or a share such as 0.02"),
            ("max_refits", isinstance(refits, Integral) and refits >= 0, "a whole number from 0"),
            ("rebalance", isinstance(self.rebalance, bool | np.bool_), "True or False"),
        ]
        for name, holds, expected in rules:
            if not holds:
                raise ValueError(f"{name} must be {expected}, not {getattr(self, name)!r}.")
        return Goal(rate, loss, refits, self.rebalance)


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1


def _seed(random_state: Any) -> int:
    """Without a `random_state`, a fixed seed: equal data and commitments give an equal model."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(0 if random_state is None else random_state).randint(2**31 - 1))
