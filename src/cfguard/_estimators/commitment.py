"""The classifier that retrains so that its open commitments still hold."""

import warnings
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from cfguard._applicant_wording import Wording
from cfguard._commitments.cohorts import Commitments
from cfguard._commitments.column_map import ColumnMap, as_column_map
from cfguard._commitments.rows import CommitmentRows
from cfguard._commitments.terms import Terms
from cfguard._constraints.constraints import Constraints
from cfguard._estimators.recourse import RecourseClassifier
from cfguard._ledger import as_ledger
from cfguard._ledger.opening import LedgerLike
from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._recourse.engine import Durability
from cfguard._retraining.budget import AccuracyBudget
from cfguard._retraining.report import BrokenCommitmentsWarning, RetrainReport, report_on
from cfguard._retraining.strategies import Goal, Retraining
from cfguard._seeds import RandomState, as_seed
from cfguard._tables.frames import as_frame
from cfguard._tables.schema import Schema, schema_of
from cfguard._tables.transform_marks import transform_marks
from cfguard._times import When
from cfguard._types import Estimator, Label, PerRow, Table
from cfguard._validation import as_count, as_flag, as_share
from cfguard._workers import staying_on_this_worker


class CommitmentClassifier(RecourseClassifier):
    """A `RecourseClassifier` whose `fit` keeps the ledger's open commitments.

    With no open commitment, it predicts exactly as the wrapped estimator does.

    Parameters
    ----------
    estimator, favorable_label, threshold, constraints, ledger, terms, durability, wording, n_jobs
        As in `RecourseClassifier`.
    random_state : int, Generator, RandomState or None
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
    plain_estimator_ : the fit on the same data without commitments
    retrain_report_ : RetrainReport

    Warns
    -----
    BrokenCommitmentsWarning
        If a budget stops `fit` short of `target_honor_rate`. The best fit within it is kept.
    """

    def __init__(
        self,
        estimator: Estimator,
        *,
        favorable_label: Label = None,
        threshold: float | None = None,
        constraints: Constraints | None = None,
        ledger: LedgerLike | None = None,
        terms: Terms | None = None,
        durability: Durability = "auto",
        column_map: ColumnMap | None = None,
        wording: Wording | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        strategy: Literal["adaptive", "augment"] = "adaptive",
        target_honor_rate: float = 0.99,
        max_accuracy_loss: float | None = 0.02,
        max_refits: int = 8,
        rebalance: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            favorable_label=favorable_label,
            threshold=threshold,
            constraints=constraints,
            ledger=ledger,
            terms=terms,
            durability=durability,
            column_map=column_map,
            wording=wording,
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
        X: Table,
        y: PerRow,
        sample_weight: PerRow | None = None,
        *,
        as_of: When = None,
        **params: Any,
    ) -> Self:
        """Fit on X and y so that the commitments in force at `as_of` (default: now) hold.

        The ledger is only read. If `fit` raises, the model stays as it was.
        """
        goal, seed = self._goal(), as_seed(self.random_state)
        training = self._checked_training(X, y, sample_weight, as_of, params)
        owed = None if self.ledger is None else as_ledger(self.ledger).in_force(as_of)
        schema = schema_of(X)
        rows = self._rows_of(owed, X, schema) if owed else None
        model = plain = self._fit_plain(training, schema)
        if rows:
            with plain.explaining_what_is_missing():
                model, report = self._retrain(plain, training, rows, goal, seed)
        else:
            state = () if owed is None else (owed.as_of, owed.head)
            report = RetrainReport(self.strategy, "no commitments", *state)
        # Advice that only the retrained model accepts would push its boundary out in every round.
        self._settle(model, plain if self.strategy == "adaptive" else model, training, seed)
        self.plain_estimator_ = plain.estimator
        self.retrain_report_ = report
        return self

    def _rows_of(self, owed: Commitments, X: Any, schema: Schema | None) -> CommitmentRows:
        if marks := transform_marks(X):
            raise ValueError(
                f"Open commitments are in people's own units, but X looks transformed: {marks}. "
                "Wrap the whole Pipeline: CommitmentClassifier(make_pipeline(scaler, classifier))."
            )
        columns = list(schema.columns if schema else as_frame(X))  # which says why there is none
        rows = CommitmentRows(owed, columns, as_column_map(self.column_map))
        rows.require_columns()
        return rows

    def _require_the_promised_label(self, owed: Commitments, y: np.ndarray) -> None:
        promised = [cohort.favorable_label for cohort in owed.cohorts]
        wanted = self.favorable_label
        if wanted is not None and wanted not in promised and len(pd.unique(y)) == 2:
            raise ValueError(
                f"favorable_label is {wanted!r}, but the ledger's open commitments promise "
                f"{promised[0]!r}, so new advice would lead the opposite way. Correct "
                "favorable_label, or give this model a ledger of its own."
            )

    def _retrain(
        self, plain: Model, training: Training, rows: CommitmentRows, goal: Goal, seed: int
    ) -> tuple[Model, RetrainReport]:
        plain.require_arguments((), "Retraining for commitments")
        rows.require_labels(plain)
        self._require_the_promised_label(rows.commitments, training.labels)
        budget = AccuracyBudget(plain, training, seed)
        run = Retraining(plain, training, rows, budget, goal, np.random.default_rng(seed))
        stopped_by = run.augment() if self.strategy == "augment" else run.adapt()
        immutable = getattr(self.constraints, "immutable", ())
        report = report_on(
            run,
            strategy=self.strategy,
            stopped_by=stopped_by,
            y=training.labels,
            immutable=immutable,
        )
        if self.strategy == "adaptive" and report.rate < goal.honor_rate:
            limit = report.stopped_by
            warnings.warn(
                f"The retrained model breaks {len(report.broken):,} of {report.n_commitments:,} "
                f"open commitments, because {limit}={getattr(self, limit)} stopped it short of "
                f"target_honor_rate={goal.honor_rate}. See retrain_report_.broken. Raise {limit}, "
                "or let decide() keep those promises.",
                BrokenCommitmentsWarning,
                stacklevel=4,
            )
        return run.model, report

    def _goal(self) -> Goal:
        if self.strategy not in ("adaptive", "augment"):
            raise ValueError(f"strategy must be 'adaptive' or 'augment', not {self.strategy!r}.")
        loss = self.max_accuracy_loss
        return Goal(
            as_share(self.target_honor_rate, "target_honor_rate"),
            None if loss is None else as_share(loss, "max_accuracy_loss"),
            as_count(self.max_refits, "max_refits", least=0),
            as_flag(self.rebalance, "rebalance"),
        )
