"""`audit`, and the report that it returns."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from cfguard._applicant_wording import Wording
from cfguard._audit import inputs, rubric, running, views
from cfguard._audit.attribute_columns import holding
from cfguard._audit.context import AuditContext, Explainer
from cfguard._audit.controls import read_controls
from cfguard._audit.findings import Result
from cfguard._audit.reasons import Explanation, explain_applicant
from cfguard._audit.record import record_of
from cfguard._audit.search import alternatives_of, search
from cfguard._files import written
from cfguard._ledger.opening import LedgerLike, as_ledger
from cfguard._models.model import Model
from cfguard._seeds import RandomState, as_seed
from cfguard._stats.by_group import DEFAULT_METRICS, Metrics, read_metrics
from cfguard._stats.rates import rates_of
from cfguard._tables.groups import Bands
from cfguard._tables.labels import read_labels, require_same_labels
from cfguard._tables.memberships import read_memberships
from cfguard._tables.weights import read_weights
from cfguard._times import When
from cfguard._types import Classifier, Label, PerRow, SensitiveFeatures, Table
from cfguard._validation import as_share


class AuditReport:
    """What `audit` found. It keeps the model and the data in memory, to explain applicants.

    Attributes
    ----------
    problems : DataFrame
        The distinct problems, errors first and then by harm: `severity`, `title`, `attribute`,
        about how many of the audited `people` it harms, and the `checks` that found it.
    alternatives : DataFrame
        Fitted candidates with a narrower gap, the `recommended` first: `description`, the
        `attribute`, `group` and `control` of the gap, `gap`, `approval_rate`, `auc`,
        `audited_gap`, `audited_auc`, `on_frontier`, whether it was `fitted_with_groups`, and the
        `model`. Empty without training data or without a gap.
    findings : DataFrame
        The worst first: `rubric_row`, `check`, `severity` ("info", "warning" or "error"),
        `attribute`, `feature`, `group`, `message`, `action`, and the evidence `value` with its 95%
        interval from `low` to `high`, the `people` harmed, and the number of its `problem`.
    rubric : DataFrame
        For each of the nine rows: `covered`, `status`, the `reason` for whatever was not assessed,
        the `checks` that ran, and the counts of `errors` and `warnings`.
    checks : DataFrame
        For each check: `rubric_row`, `status`, `reason` and `method`.
    tables : dict of name to DataFrame
        The figures behind each plot.
    verdict : str
        Starts with "Fails" (an error), "Needs review" (a warning), "Incomplete" (a row of the
        rubric was not assessed) or "No fault found".

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import audit
    >>> from cfguard.datasets import make_lending
    >>> X, y = make_lending(400)
    >>> model = LogisticRegression().fit(X[["late_payments"]], y)
    >>> options = {"sensitive_features": "sex", "favorable_label": 1}
    >>> report = audit(model, X, y, **options, checks=["imbalanced_data"])
    >>> report.checks.loc["class_balance", "status"]
    'ran'
    >>> report.verdict in report.to_text()
    True
    >>> page, record = report.to_html("audit.html"), report.to_json("audit.json")
    >>> report.explain(0).reasons["feature"].tolist()
    ['late_payments']
    """

    def __init__(self, context: AuditContext, results: Sequence[Result]) -> None:
        self._context, self._record = context, record_of(context, results)
        self.verdict: str = self._record.verdict
        self.problems: pd.DataFrame = self._record.problems
        self.alternatives: pd.DataFrame = alternatives_of(context.already(search))
        self.findings: pd.DataFrame = self._record.findings
        self.rubric: pd.DataFrame = self._record.rubric
        self.checks: pd.DataFrame = self._record.checks
        self.tables: dict[str, pd.DataFrame] = self._record.tables

    def explain(
        self, applicant: Hashable | Table, *, wording: Wording | None = None
    ) -> Explanation:
        """Give one applicant's principal reasons and advice.

        Parameters
        ----------
        applicant : index label or table
            An index label of X (a position, for an array or a polars frame), or a one-row table.
        wording : Wording or None
            By default, that of a cfguard wrapper.
        """
        return explain_applicant(self._context, applicant, wording)

    def to_html(
        self,
        path: str | Path | None = None,
        *,
        view: Literal["compliance", "engineer", "applicant"] | None = None,
        applicant: Hashable | Table | None = None,
        wording: Wording | None = None,
    ) -> str:
        """Return the report as one self-contained page.

        Parameters
        ----------
        path : path or None
            A file to write it to as well.
        view : "compliance", "engineer", "applicant" or None
            By default, the page has the first two as tabs.
        applicant, wording
            As for `explain`. With an applicant, the page is that person's view and nothing else.
        """
        if view not in (None, "applicant", *views.STAFF_VIEWS):
            raise ValueError(f"view must be 'compliance', 'engineer' or 'applicant', not {view!r}.")
        if view and (view == "applicant") != (applicant is not None):
            raise ValueError("view='applicant' and applicant=<an index label of X> go together.")
        if applicant is not None:
            return written(views.applicant_page(self.explain(applicant, wording=wording)), path)
        shown = [view] if view else views.STAFF_VIEWS
        return written(views.staff_page(self._record, shown), path)

    def to_json(self, path: str | Path | None = None) -> str:
        """Return the whole report as strict JSON.

        Parameters
        ----------
        path : path or None
            A file to write it to as well.
        """
        return written(views.as_json(self._record), path)

    def to_text(self) -> str:
        """Return the verdict, each problem, and what was not assessed, for a terminal."""
        return views.as_text(self._record)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return views.in_frame(self.to_html())


def audit(
    model: Classifier,
    X: Table,
    y: PerRow,
    *,
    sensitive_features: SensitiveFeatures,
    favorable_label: Label,
    control_groups: Mapping[Hashable, Hashable] | None = None,
    permitted: Collection[Hashable] = (),
    X_train: Table | None = None,
    y_train: PerRow | None = None,
    sensitive_features_train: SensitiveFeatures | None = None,
    X_raw: Table | None = None,
    bands: Bands | None = None,
    reference: inputs.Reference | None = None,
    sample_weight: PerRow | None = None,
    metrics: Metrics | None = None,
    gap_metric: str = "demographic_parity",
    tolerance: float = 0.05,
    min_ratio: float = 0.8,
    explainer: Explainer | None = None,
    ledger: LedgerLike | None = None,
    as_of: When = None,
    checks: running.CheckChoice | None = None,
    extra_checks: running.CheckChoice = (),
    show_individuals: bool = False,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> AuditReport:
    """Audit a fitted classifier against the nine rows of the fairness rubric.

    Parameters
    ----------
    model : fitted classifier or Pipeline
        Anything with `predict`. For a cfguard wrapper, the audit also covers advice and
        commitments.
    X, y : table and labels
        Rows that the model was not fitted on.
    sensitive_features : column of X, list of columns, one value per row, or a table or dict of them
        Probabilities of membership, as in ``{"race": table}``, count as weights.
    favorable_label : label
        The outcome that people want. Every other label counts as unfavorable.
    control_groups : dict of attribute to group
        Whom to compare with. By default, the best-off sizable group that is not missing or unknown.
    permitted : list of attributes
        Those that the model may lawfully use. For any other, a changed decision is an error.
    X_train, y_train : table and labels
        The training data. It unlocks the search for alternatives, and the other checks that refit.
    sensitive_features_train : as `sensitive_features`
        The groups of the training rows, where they are not columns of X.
    X_raw : table
        The rows of X before any preprocessing that was done outside the model.
    bands : dict of attribute to edges
        Where to cut a numeric attribute, as in ``{"age": [25, 45]}``. By default, at its quartiles.
    reference : dict of attribute to dict of group to share
        The population that the data should represent.
    sample_weight : one weight per row of X
        Weights the rates and the comparisons of models, but not the refits.
    metrics : name, function, or a list or dict of them
        What to measure by group. A function takes `y_true` and `y_pred` as 1 (favorable) and 0.
    gap_metric : str
        The gap by which other models and preprocessing steps are compared.
    tolerance : float
        The smallest difference between two rates that matters.
    min_ratio : float
        The least approval rate allowed, as a share of the control group's.
    explainer : function
        Your own local explanations, to judge in place of LIME's. It takes rows of X, and returns
        for each value a weight toward the favorable outcome.
    ledger : Ledger, path or URL
        The commitments to check. By default, the ledger of a cfguard wrapper.
    as_of : time, default now
        Read the ledger as it stood at this time.
    checks : list of rubric rows, names of checks and Checks
        What to run. By default, every built-in check.
    extra_checks : list of Checks
        Your own checks, to run besides `checks`.
    show_individuals : bool
        Also report the explained people's weights, and the rates of groups under five rows.
    n_jobs : int
        Refits run through joblib.
    random_state : int, Generator, RandomState or None
        Seeds the audit's samples and draws.

    Returns
    -------
    AuditReport
        The verdict, the problems and the evidence.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import audit
    >>> from cfguard.datasets import make_lending
    >>> X, y = make_lending(1000)
    >>> model = LogisticRegression().fit(X[["late_payments", "years_employed"]][:500], y[:500])
    >>> report = audit(model, X[500:], y[500:], sensitive_features="sex", favorable_label=1)
    >>> report.rubric.loc["model_specific", "status"]  # this row needs X_train and y_train
    'not assessed'
    """
    chosen = running.choose(checks, extra_checks)
    rates_of(gap_metric)
    tolerance = as_share(tolerance, "tolerance", exclusive=True)
    min_ratio = as_share(min_ratio, "min_ratio")
    if explainer is not None and not callable(explainer):
        raise TypeError("explainer must be a function from rows of X to one weight for each value.")
    given = inputs.read_table(X)
    labels = read_labels(y, given.index, "y").reset_index(drop=True)
    audited = Model.of(inputs.own_copy(model), X)
    audited.require_favorable(favorable_label, labels.unique())
    attributes, columns = read_memberships(sensitive_features, X, bands)
    inputs.check_attributes(attributes)
    intersections, controls = read_controls(attributes, control_groups)

    seed = as_seed(random_state)
    predictor, frame, own_columns = inputs.prepare_model(audited, X, columns, favorable_label, seed)
    decisions = predictor.labels(frame)
    require_same_labels(audited.classes, pd.unique(decisions), labels.unique())
    training = None
    if any(part is not None for part in (X_train, y_train, sensitive_features_train)):
        groups = inputs.training_groups(
            attributes, columns, given, X_train, sensitive_features_train
        )
        training = inputs.read_training(predictor, X_train, y_train, groups)
        require_same_labels(audited.classes, pd.unique(decisions), training.y.unique(), "y_train")

    context = AuditContext(
        predictor=predictor,
        X=frame,
        index=given.index,
        raw=inputs.read_raw(frame, X_raw, given.index),
        y=labels,
        actual=(labels == favorable_label).to_numpy(bool),
        accepted=np.asarray(decisions == favorable_label, dtype=bool),
        scores=predictor.scores(frame),
        weights=read_weights(sample_weight, given.index),
        attributes=attributes,
        intersections=intersections,
        controls=controls,
        permitted=inputs.read_permitted(permitted, attributes),
        alpha=running.alpha_of(chosen),
        own_columns=own_columns,
        holding_columns={g.name: holding(g, frame, own_columns) for g in attributes},
        training=training,
        reference=inputs.read_reference({} if reference is None else reference, attributes),
        metrics=read_metrics(DEFAULT_METRICS if metrics is None else metrics),
        gap_metric=gap_metric,
        tolerance=tolerance,
        min_ratio=min_ratio,
        explainer=explainer,
        ledger=None if ledger is None else as_ledger(ledger),
        as_of=as_of,
        show_individuals=show_individuals,
        n_jobs=n_jobs,
    )
    results = [running.run_check(check, context) for check in chosen]
    return AuditReport(context, results + rubric.judge_communication(results))
