"""The classifier that retrains so that its open commitments still hold."""

import warnings
from collections.abc import Hashable
from typing import Any, Literal, Self, get_args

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
from cfguard._models.model import Model
from cfguard._models.thawing import has_frozen_part
from cfguard._recourse.engine import Durability
from cfguard._retraining.report import BrokenCommitmentsWarning, RetrainReport
from cfguard._retraining.retraining import Budget, Goal, Retraining, Strategy, require_as_judged
from cfguard._retraining.strategies import BUILT_IN, augment
from cfguard._retraining.summary import report_on
from cfguard._seeds import RandomState, as_seed
from cfguard._tables.frames import as_frame
from cfguard._tables.schema import Schema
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
    column_map : ColumnMap or None
        How to apply commitments that were issued before columns were renamed or added.
    random_state : int, Generator, RandomState or None
        As in `RecourseClassifier`.
    strategy : "adaptive", "augment" or callable
        "adaptive" makes the least change to the plain fit's decisions under which the commitments
        hold. "augment" is Ferrario and Loi's method: one fit, with each advised point added once,
        and no target or budget. To write your own, see `cfguard.retraining.Retraining`.
    target_honor_rate : float
        The share of commitments to honor at the advised point. For likely returns across each
        commitment's region, the target is one percentage point lower.
    max_decision_change : float or None
        The most that keeping promises may newly approve, and the most that it may newly refuse, as
        shares of new applicants and against the plain fit. None for no limit.
    max_accuracy_loss : float or None
        A second limit: the most accuracy to give up against the plain fit.
    max_refits : int
        The most models to try after the plain fit.
    rebalance : bool
        Where rows are added, weight up the other classes so that the class shares stay the same.

    Attributes
    ----------
    estimator_ : classifier
        Makes every prediction. It is an ordinary model of the wrapped kind, which needs no cfguard.
    plain_estimator_ : classifier
        The fit on the same data without commitments. Its probabilities are undistorted, and so the
        ones to price by.
    retrain_report_ : RetrainReport
        What the last `fit` kept, and what that cost.

    Warns
    -----
    BrokenCommitmentsWarning
        If a budget stops `fit` short of its target. The best model within it is kept, and `decide`
        keeps the other promises.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import CommitmentClassifier, Constraints, Ledger
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])

    In newer data it takes more savings to repay. A plain fit would break both promises:

    >>> model = model.set_params(max_decision_change=0.5).fit(X, [0] * 60 + [1] * 40)
    >>> model.plain_estimator_.predict(advice.counterfactuals).tolist()
    [0, 0]
    >>> model.predict(advice.counterfactuals).tolist()
    [1, 1]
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
        strategy: Literal["adaptive", "augment"] | Strategy = "adaptive",
        target_honor_rate: float = 0.99,
        max_decision_change: float | None = 0.02,
        max_accuracy_loss: float | None = None,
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
        self.max_decision_change = max_decision_change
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
        holdout: tuple[Table, PerRow] | None = None,
        **params: Any,
    ) -> Self:
        """Fit on X and y so that the commitments in force hold.

        The ledger is only read. If `fit` raises, the model stays as it was.

        Parameters
        ----------
        X : table
            The training rows, in people's own units.
        y : one label per row
            Their outcomes.
        sample_weight : one number per row, optional
            The weight of each row. By default, all count the same.
        as_of : time, default now
            Keep the commitments that are in force at this time.
        holdout : (table, one label per row), optional
            Recent rows that are not in X, and their outcomes, on which to measure the budgets and
            the report.
        **params
            Passed to the wrapped estimator's `fit`, such as `eval_set`.
        """
        strategy, goal, seed = self._strategy(), self._goal(), as_seed(self.random_state)
        training = self._checked_training(X, y, sample_weight, as_of, params)
        owed = None if self.ledger is None else as_ledger(self.ledger).in_force(as_of)
        schema = self._checked_schema(X)
        if owed:
            self._require_table_to_suit(owed, X, schema)  # before a fit that may take long
        model = plain = self._fit_plain(training, schema)
        if owed:
            rows = self._rows_of(owed, list(plain.require_schema().columns)).for_model(plain)
            self._require_promises_to_suit(plain, rows, training.labels)
            with plain.explaining_what_is_missing():
                run = Retraining(plain, training, rows, goal, holdout, seed)
                model, report = self._retrain(run, strategy)
        else:
            state = () if owed is None else (owed.as_of, owed.head)
            report = RetrainReport(_name_of(strategy), "no commitments", *state)
        # Advice that only the retrained model accepts would push its boundary out in every round.
        self._settle(model, model if strategy is augment else plain, training, seed)
        self.plain_estimator_ = plain.estimator
        self.retrain_report_ = report
        return self

    def _require_table_to_suit(self, owed: Commitments, X: Any, schema: Schema | None) -> None:
        if marks := transform_marks(X):
            raise ValueError(
                f"Open commitments are in people's own units, but X looks transformed: {marks}. "
                "Wrap the whole Pipeline: CommitmentClassifier(make_pipeline(scaler, classifier))."
            )
        columns = list(schema.columns if schema else as_frame(X))  # which says why there is none
        if not has_frozen_part(self.estimator):  # or else it may read only some of the columns
            self._rows_of(owed, columns)

    def _rows_of(self, owed: Commitments, columns: list[Hashable]) -> CommitmentRows:
        rows = CommitmentRows(owed, columns, as_column_map(self.column_map))
        rows.require_columns()
        return rows

    def _require_promises_to_suit(self, plain: Model, rows: CommitmentRows, y: np.ndarray) -> None:
        plain.require_arguments((), "Retraining for commitments")
        promised = [cohort.favorable_label for cohort in rows.commitments.cohorts]
        wanted = self.favorable_label
        if wanted is not None and wanted not in promised and len(pd.unique(y)) == 2:
            raise ValueError(
                f"favorable_label is {wanted!r}, but the ledger's open commitments promise "
                f"{promised[0]!r}, so new advice would lead the opposite way. Correct "
                "favorable_label, or give this model a ledger of its own."
            )

    def _retrain(self, run: Retraining, strategy: Strategy) -> tuple[Model, RetrainReport]:
        chosen = strategy(run)
        if chosen is not None and chosen not in run.attempts:
            raise TypeError(
                f"A strategy returns None or one of its attempts, not a {type(chosen).__name__}. "
                "Hand each model to retraining.attempt()."
            )
        kept = chosen or run.best
        if strategy not in BUILT_IN.values():
            require_as_judged(run, run.attempts[0])
            require_as_judged(run, kept)
        stopped_by = "strategy" if chosen else run.stopped_by
        immutable = getattr(self.constraints, "immutable", ())
        report = report_on(run, kept, _name_of(strategy), stopped_by, immutable)
        breaks_points = kept.rate < run.goal.honor_rate
        if not chosen and (breaks_points or stopped_by in get_args(Budget)):
            warnings.warn(self._shortfall(report), BrokenCommitmentsWarning, stacklevel=4)
        return run.plain.holding(kept.estimator), report

    def _shortfall(self, report: RetrainReport) -> str:
        cause = report.stopped_by
        broken = f"breaks {len(report.broken):,} of" if len(report.broken) else "honors all"
        return (
            f"The retrained model {broken} {report.n_commitments:,} open commitments, "
            f"and refuses {1 - report.region_rate:.1%} of likely returns, because "
            f"{cause}={report.strategy if cause == 'strategy' else getattr(self, cause)} stopped "
            f"it short of target_honor_rate={self.target_honor_rate}. decide() still keeps those "
            "promises. retrain_report_.budgets shows what keeping them in the model would take."
        )

    def _strategy(self) -> Strategy:
        strategy = BUILT_IN.get(self.strategy) if isinstance(self.strategy, str) else self.strategy
        if not callable(strategy):
            raise ValueError(
                f"strategy must be 'adaptive', 'augment' or a callable, not {self.strategy!r}."
            )
        return strategy

    def _goal(self) -> Goal:
        def limit(name: Budget) -> float | None:
            return None if getattr(self, name) is None else as_share(getattr(self, name), name)

        return Goal(
            as_share(self.target_honor_rate, "target_honor_rate"),
            limit("max_decision_change"),
            limit("max_accuracy_loss"),
            as_count(self.max_refits, "max_refits", least=0),
            as_flag(self.rebalance, "rebalance"),
        )


def _name_of(strategy: Strategy) -> str:
    return getattr(strategy, "__name__", type(strategy).__name__)
