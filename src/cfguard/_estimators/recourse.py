"""The classifier that explains, issues, tracks and decides."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from cfguard import _ledger
from cfguard._applicant_wording import Wording, as_wording
from cfguard._commitments.column_map import ColumnMap, as_column_map
from cfguard._commitments.matching import rows_for
from cfguard._commitments.terms import Terms, as_terms
from cfguard._constraints.constraints import Constraints
from cfguard._constraints.numbers_as_text import require_stated_meaning
from cfguard._constraints.overview import overview
from cfguard._estimators.notices import Refusals
from cfguard._estimators.wrapper import Wrapper
from cfguard._ledger import as_ledger, without_password
from cfguard._ledger.failing_rows import naming_failing_rows
from cfguard._ledger.opening import LedgerLike
from cfguard._ledger.requests import AdviceBatch, Applications, groups_frame, impersonal_levels
from cfguard._ledger.subjects import Subjects
from cfguard._models.fitting import Training
from cfguard._models.model import Model, in_fitted_order
from cfguard._models.repeatability import require_repeatable
from cfguard._recourse.advice import Advice
from cfguard._recourse.adviser import Adviser
from cfguard._recourse.engine import Durability
from cfguard._recourse.reasons.factors import named_columns
from cfguard._recourse.reasons.reasoner import Reasoner
from cfguard._recourse.reasons.reference import Reference
from cfguard._seeds import RandomState, as_seed
from cfguard._tables.frames import as_frame, per_row
from cfguard._tables.schema import Schema, schema_of
from cfguard._tables.transform_marks import transform_marks
from cfguard._templates.letters import writer
from cfguard._times import When, as_time
from cfguard._types import Estimator, Label, PerRow, SensitiveFeatures, Table
from cfguard._validation import as_count, as_share
from cfguard._values import as_python
from cfguard._workers import staying_on_this_worker

if TYPE_CHECKING:
    from cfguard._ledger import Ledger


class RecourseClassifier(Wrapper):
    """Tell refused people what to change, record that as commitments, and keep them in `decide`.

    Unless it has a `threshold`, it fits and predicts exactly as the wrapped estimator does.
    `CommitmentClassifier` also retrains so that the model itself agrees with the commitments.

    Parameters
    ----------
    estimator : classifier
        With its whole preprocessing, so that advice is in people's own units. Put a model that is
        already fitted in a `FrozenEstimator`.
    favorable_label : class label or None
        The outcome that people want. `explain` and `issue` need it, and never guess it.
    threshold : float or None
        The least probability of the favorable outcome that is accepted, such as 0.92. With None,
        the wrapped estimator's own `predict` decides.
    constraints : Constraints or None
        What a person can change, and at what cost. `issue` needs it.
    ledger : Ledger, path, URL or None
        An existing ledger, which `issue` and `decide` need. `predict` never opens it.
    terms : Terms or None
        What `issue` promises. By default, the favorable outcome unconditionally for 365 days.
    durability : "auto", float or None
        "auto" aims at advice that nine in ten ordinary retrains accept, and gives a row that has
        none the most durable there is. A number is a strict floor on that chance. Both cost `fit`
        a refit or two, which "auto" spares a frozen model. None gives the cheapest advice.
    column_map : ColumnMap or None
        How to apply commitments that were issued before columns were renamed or added.
    wording : Wording or None
        Labels, units, groups and reason codes, for all that applicants read.
    n_jobs : int or None
        Workers for the search. The advice doesn't depend on it.
    random_state : int, Generator, RandomState or None
        Seeds cfguard's own draws, not the wrapped estimator's. None is the same as 0.

    Attributes
    ----------
    fingerprint_ : str
        A hash of `estimator_` and `threshold`, recorded with each commitment and each return.
    levers_ : DataFrame
        By column: its `role` in advice, which way is `better`, the `scale` of change that costs 1,
        the `step`, `low` and `high` of new values, `special` codes, and the `levels` to advise.
    cfguard_version_ : str
        The version that fitted it. Loading it under another gives a `VersionMismatchWarning`.
    estimator_ : classifier
        The fitted copy of `estimator`, which makes every prediction.
    classes_ : array
        The class labels.
    schema_ : object
        The columns, dtypes and ranges seen at fit.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, Ledger, RecourseClassifier
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> ledger = Ledger.create("commitments.db")
    >>> model = RecourseClassifier(
    ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
    ... ).fit(X, y)
    >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
    >>> model.predict(X).tolist()
    [0, 0, 0, 1, 1, 1]
    >>> model.predict_proba(X).shape, model.predict_log_proba(X).shape
    ((6, 2), (6, 2))
    >>> (model.decision_function(X) > 0).tolist()
    [False, False, False, True, True, True]
    >>> model.explain(X.iloc[[0, 5]]).status.tolist()
    ['found', 'already_favorable']

    The two people who were advised come back, and only one has made the change:

    >>> back = pd.DataFrame({"savings": [50, 15]})
    >>> model.decide(back, subject_ids=["ann", "bo"])["reason"].tolist()
    ['honored', 'changes_not_made']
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
    ) -> None:
        self.estimator = estimator
        self.favorable_label = favorable_label
        self.threshold = threshold
        self.constraints = constraints
        self.ledger = ledger
        self.terms = terms
        self.durability = durability
        self.column_map = column_map
        self.wording = wording
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __setattr__(self, name: str, value: Any) -> None:
        # A URL's password would otherwise show in every repr and pickle of the model.
        super().__setattr__(name, without_password(value) if name == "ledger" else value)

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
        """Fit the wrapped estimator as it is, and learn what advice may ask of each column.

        Parameters
        ----------
        X : table
            The training rows, in people's own units.
        y : one label per row
            Their outcomes.
        sample_weight : one number per row, optional
            The weight of each row. By default, all count the same.
        as_of : time, optional
            Has no effect here. It is accepted so that the same call fits a `CommitmentClassifier`.
        **params
            Passed to the wrapped estimator's `fit`, such as `eval_set`.
        """
        training = self._checked_training(X, y, sample_weight, as_of, params)
        if self.ledger is not None:
            as_ledger(self.ledger).head()  # a wrong address fails now, not after a long fit
        model = self._fit_plain(training, self._checked_schema(X))
        self._settle(model, model, training, as_seed(self.random_state))
        return self

    def _checked_training(
        self, X: Any, y: Any, sample_weight: Any, as_of: When, params: dict[str, Any]
    ) -> Training:
        as_time(as_of)
        self._durability()
        as_wording(self.wording)
        return self._training(X, y, sample_weight, params)

    def _checked_schema(self, X: Any) -> Schema | None:
        schema = schema_of(X)
        if schema is not None and self.favorable_label is not None:  # or else it only predicts
            is_frozen = isinstance(self.estimator, FrozenEstimator)
            used = in_fitted_order(schema, self.estimator) if is_frozen else schema
            require_stated_meaning(used, X, self.constraints)
        return schema

    def _durability(self) -> Durability:
        if self.durability is None or self.durability == "auto":
            return self.durability
        return as_share(self.durability, "durability", exclusive=True)

    def _term_days(self, as_of: When) -> float:
        """How long a commitment made now would last, where that limits the advice."""
        if not getattr(self.constraints, "max_move", None):
            return math.inf
        now = as_time(as_of)
        expiry = as_terms(self.terms).expiry(now)
        return math.inf if expiry is None else (expiry - now).days

    def _settle(self, model: Model, plain: Model, training: Training, seed: int) -> None:
        """Start to predict with `model`, and to give advice that `plain` accepts as well."""
        adviser = Adviser.learn(
            model,
            plain,
            training,
            favorable_label=self.favorable_label,
            constraints=self.constraints,
            durability=self._durability(),
            seed=seed,
        )
        reasoner = None
        if adviser.learned is not None:
            rules = adviser.rules(model, self.favorable_label, self.constraints, math.inf)
            named_columns(rules, as_wording(self.wording))  # a misspelled column fails now
            table = rules.schema.select(training.X)[training.weights != 0]
            reasoner = Reasoner(Reference.learn(rules, table))
        marks = transform_marks(training.X)
        levels = impersonal_levels(model.schema.select(training.X)) if model.schema else {}
        # A relative path must lead to the same ledger after a change of folder or process.
        pinned = None if self.ledger is None else as_ledger(self.ledger)
        self._adopt(model)
        self._adviser = adviser
        self._reasoner = reasoner
        self._transform_marks = marks
        self._levels = levels
        self._ledger_at_fit = (self.ledger, pinned)

    @property
    def levers_(self) -> pd.DataFrame:
        """What was learned or given about each column, and so what advice may ask of it."""
        model = self._model()
        if self.favorable_label is None or model.schema is None:
            raise AttributeError("levers_ needs a favorable_label, and a table at fit.")
        label = model.label(self.favorable_label)
        return overview(self._adviser.rules(model, label, self.constraints, math.inf))

    def explain(
        self,
        X: Table,
        *,
        n_options: int = 1,
        bounds: Mapping[Hashable, tuple[float | PerRow | None, float | PerRow | None]]
        | None = None,
        progress: bool | None = None,
    ) -> Advice:
        """Find advice for each refused row of X. Nothing is recorded.

        Parameters
        ----------
        X : table
            The applicants. Rows that the model accepts get the status "already_favorable".
        n_options : int
            How many alternatives to look for. They are in `Advice.options`.
        bounds : dict of column to (low, high)
            Further limits for these applicants. Each side is None, a number, or one per row.
        progress : bool or None
            Whether to show a progress bar. By default, long runs show one on a terminal.

        Returns
        -------
        Advice
            A status for each row of X, and the changes where some were found.
        """
        return self._advise(X, n_options, bounds, progress, as_of=None)

    def _advise(
        self, X: Any, n_options: int, bounds: Any, progress: bool | None, as_of: When
    ) -> Advice:
        model = self._model()
        advice = self._adviser.advise(
            model,
            X,
            favorable_label=self.favorable_label,
            constraints=self.constraints,
            durability=self._durability(),
            term_days=self._term_days(as_of),
            n_options=n_options,
            bounds=bounds,
            n_jobs=self.n_jobs,
            progress=progress,
        )
        return advice._given_by(self.fingerprint_, self.wording)

    def reasons(self, X: Table, n: int = 4, *, wording: Wording | None = None) -> pd.DataFrame:
        """Give the principal reasons for each refusal among the rows of X.

        Parameters
        ----------
        X : table
            The applicants. Those whom the model accepts get no reasons.
        n : int
            The most reasons for one person.
        wording : Wording or None
            In place of the model's own, such as for another language.

        Returns
        -------
        DataFrame with a row per reason, under the person's index label
            `rank` from 1, the `feature` (a column or a group) and the person's `value`, its `kind`
            ("low", "high", "missing", "special" or "other"), your `code` for it, and its `text`.
            `weight` is how much it lowers the score, compared with other applicants' values.
            It is `decisive` if an ordinary value there would alone get the person accepted.

        Examples
        --------
        >>> import pandas as pd
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard import RecourseClassifier
        >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
        >>> model = RecourseClassifier(LogisticRegression(), favorable_label=1).fit(X, y)
        >>> model.reasons(X.iloc[[1, 5]])["text"].to_dict()
        {1: 'Savings: 10 (too low)'}
        """
        model, n = self._model(), as_count(n, "n")
        label, schema = model.label(self.favorable_label), model.require_schema()
        rules = self._adviser.rules(model, label, self.constraints, math.inf)
        assert self._reasoner is not None
        return self._reasoner.reasons(
            model, label, rules, as_wording(wording or self.wording), schema.conform(X), n
        )

    def issue(
        self,
        X: Table,
        *,
        subject_ids: PerRow,
        option: int | PerRow = 0,
        bounds: Mapping[Hashable, tuple[float | PerRow | None, float | PerRow | None]]
        | None = None,
        sensitive_features: SensitiveFeatures = None,
        as_of: When = None,
        progress: bool | None = None,
    ) -> Advice:
        """Give the advice of `explain`, and record it as commitments in one transaction.

        Advice that a person already holds as an open commitment keeps its ID and its expiry. Any
        other advice is a new commitment, and leaves that person's earlier ones open.

        Parameters
        ----------
        X : table
            The applicants. Only those who get advice get a commitment.
        subject_ids : one ID per row
            Text, whole numbers or UUIDs. 7, 7.0 and "7" are the same person.
        option : int, or one per row
            Which alternative of ``explain(X, n_options=...)`` to promise. 0 is the cheapest.
        bounds, progress
            As in `explain`.
        sensitive_features : columns of X, or values per row
            Groups to record for reports, if the model doesn't see them.
        as_of : time, default now
            The time of issue, from which the expiry counts.

        Returns
        -------
        Advice
            As from `explain`, with `commitment_ids` and `subject_ids`.
        """
        ledger, terms = self._open_ledger("issue"), as_terms(self.terms)
        self._require_promisable()
        issued = None if as_of is None else as_time(as_of)
        terms.expiry(as_time(issued))
        index = as_frame(X).index
        subjects = Subjects.read(subject_ids, index)
        groups = groups_frame(sensitive_features, X)
        advice = self._advise(X, _options_needed(option), bounds, progress, issued)
        advice = advice.choose(option)
        model, found = self._model(), np.flatnonzero(advice.found)
        schema = model.require_schema()
        samples = advice.regions.after.head(500), schema.conform(advice.applicants.head(500))
        require_repeatable(model, pd.concat(samples))
        batch = AdviceBatch(
            regions=advice.regions,
            subjects=subjects.take(found),
            groups=groups.iloc[found],
            cost=advice.cost.to_numpy()[found],
            durability=advice.durability.to_numpy()[found],
            favorable_label=as_python(self.favorable_label),
            terms=terms,
            model=self._identity(),
            container=schema.container,
            levels=self._levels,
        )
        ids = pd.Series(pd.NA, index=index, dtype="Int64", name="commitment_id")
        ids.iloc[found] = _ledger.issue(ledger, batch, issued, "issued")
        return replace(
            advice, commitment_ids=ids, subject_ids=per_row(subject_ids, index, "subject_ids")
        )

    def notices(
        self,
        applicants: Advice | Table,
        *,
        subject_ids: PerRow | None = None,
        n: int = 4,
        format: Literal["text", "html"] = "text",
        wording: Wording | None = None,
        template: str | PathLike[str] | None = None,
        as_of: When = None,
    ) -> pd.Series:
        """Write a notice for each refused person, with or without advice. Nothing is recorded.

        Parameters
        ----------
        applicants : Advice or table
            From `issue`, each notice has the reasons and any commitment. From `explain`, it has
            the reasons and any advice, which promises nothing. From a table, only the reasons.
        subject_ids : one ID per row, or None
            To address people by, unless the advice is from `issue` and has its own.
        n, wording
            As in `reasons`.
        format : {"text", "html"}
            Plain text, or a self-contained page.
        template : path or None
            A Jinja template in UTF-8, in place of the built-in one. In HTML, values are escaped.
        as_of : time, default now
            The date of the notices.

        Returns
        -------
        Series
            The text of each notice, under the refused person's index label.

        Examples
        --------
        >>> import pandas as pd
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard import RecourseClassifier
        >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
        >>> model = RecourseClassifier(LogisticRegression(), favorable_label=1).fit(X, y)
        >>> "1. Savings: 10 (too low)" in model.notices(X)[1]
        True
        """
        model, write = self._model(), writer("notice", format, template)
        advice = applicants if isinstance(applicants, Advice) else None
        if advice is not None and advice.fingerprint != self.fingerprint_:
            raise ValueError(
                "The advice is from another fit or threshold, so this model's reasons would not be "
                "those for the refusals. Write the notices with the model that gave the advice."
            )
        if advice is not None and advice.subject_ids is not None:
            subject_ids = advice.subject_ids
        rows = model.require_schema().select(applicants if advice is None else advice.applicants)
        subjects = None if subject_ids is None else Subjects.read(subject_ids, rows.index)
        reasons = self.reasons(rows.reset_index(drop=True), n, wording=wording)
        refused = np.flatnonzero(~model.accepts(rows, self.favorable_label) if len(rows) else [])
        return Refusals(rows.index, refused, reasons, subjects, advice).notices(
            write, as_wording(wording or self.wording), partial(self._open_ledger, "notices"), as_of
        )

    def decide(self, X: Table, *, subject_ids: PerRow, as_of: When = None) -> pd.DataFrame:
        """Decide as the model does, but give the promised outcome to whoever is due it, once.

        Returns are recorded in the ledger, all or none. A redemption ends the person's other
        commitments. The same row for the same person within 24 hours of it is a retry, and gets
        the same answer.

        Parameters
        ----------
        X : table
            The applications as they are today, from new and returning people alike.
        subject_ids : one ID per row
            As in `issue`. One call takes up to 100 rows of one person.
        as_of : time, default now
            The time of the applications. A commitment that was redeemed or withdrawn has ended,
            however early this is.

        Returns
        -------
        DataFrame on X's index
            `decision`, `model_decision`, `reason`, `detail` (the columns behind that reason),
            `commitment_id`, `case` (of the eight in Ferrario and Loi), and `retry` (the row
            repeats a recorded return, so don't act on it again). The reason is "honored" or
            "override" where a commitment is redeemed. Otherwise the model decides, and it is
            "no_commitment", "changes_not_made", "drifted", "unverified", "not_owed", "expired",
            "withdrawn" or "already_redeemed".
        """
        ledger, model = self._open_ledger("decide"), self._model()
        model.require_arguments((), "decide")
        schema = model.require_schema()
        rows, given = schema.select(X), as_frame(X)
        subjects, presented = Subjects.read(subject_ids, rows.index), schema.conform(rows)
        with naming_failing_rows(self.predict, presented, schema):
            predictions = self.predict(X) if len(rows) else self.classes_[:0]
        if given.shape[1] > rows.shape[1]:
            rows = pd.concat([rows, given.drop(columns=rows.columns)], axis=1)
        applications = Applications(
            rows=rows,
            subjects=subjects,
            predictions=np.asarray(predictions).ravel(),
            presented=presented,
            column_map=as_column_map(self.column_map),
            classes=[as_python(label) for label in self.classes_],
            favorable_label=as_python(self.favorable_label),
            model=self._identity(),
        )
        return _ledger.decide(ledger, applications, as_of)

    def rank_commitments(self, *, as_of: When = None) -> None:
        """Record how certain this model is of each open commitment that `ByCertainty` governs.

        From then on, that ranking says who is owed whenever only a share is.

        Parameters
        ----------
        as_of : time, default now
            Rank the commitments that are open at this time, and date the ranking so.

        Examples
        --------
        >>> import pandas as pd
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard import ByCertainty, Constraints, Ledger, RecourseClassifier, Terms
        >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
        >>> ledger = Ledger.create("commitments.db")
        >>> model = RecourseClassifier(
        ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
        ... ).fit(X, y)
        >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
        >>> terms = Terms(rate=0.5, selection=ByCertainty())
        >>> advice = model.set_params(terms=terms).issue(X[:2], subject_ids=["cy", "di"])
        >>> model.rank_commitments()
        >>> ledger.commitments(subject_id=["cy", "di"])["owed"].tolist()
        [True, False]
        """
        ledger = self._open_ledger("rank_commitments")
        if held := ledger.in_force(as_of, owed_only=False):
            model, rows = rows_for(self, held)
            scores = rows.certainty(model, rows.points, np.arange(len(held)))
            _ledger.rank(ledger, pd.Series(scores, index=held.ids), self._identity(), as_of)

    def _open_ledger(self, method: str) -> "Ledger":
        self._model()
        if self.ledger is None:
            raise ValueError(
                f"{method} needs a ledger. Pass ledger=Ledger.create('commitments.db', "
                "exist_ok=True) to the classifier."
            )
        given, pinned = self._ledger_at_fit
        ledger = as_ledger(pinned if pinned and self.ledger == given else self.ledger)
        ledger.head()  # a ledger that has gone fails now, not after a long search
        return ledger

    def _require_promisable(self) -> None:
        if self.constraints is None:
            raise ValueError(
                "issue needs constraints, or it could promise a loan for growing younger. Pass "
                "constraints=Constraints(immutable=[...]), or Constraints() if anything may change."
            )
        if self._transform_marks:
            raise ValueError(
                "A promise must be in people's own units, but the model was fitted on transformed "
                f"values: {self._transform_marks}. Wrap the whole Pipeline: "
                f"{type(self).__name__}(make_pipeline(scaler, classifier))."
            )

    def _identity(self) -> dict[str, Any]:
        return {"fingerprint": self.fingerprint_, "name": type(self.estimator_).__name__}


def _options_needed(option: Any) -> int:
    choices = np.asarray(option)
    if choices.size and (choices.dtype.kind not in "iu" or choices.min() < 0):
        raise ValueError(f"option is {option!r}. Give a whole number from 0, or one for each row.")
    return int(choices.max(initial=0)) + 1
