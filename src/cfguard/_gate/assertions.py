"""The assertions, as methods of a Gate and as plain functions."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from cfguard._commitments.column_map import ColumnMap
from cfguard._gate.checks import CheckResult
from cfguard._gate.commitments import measure_commitments
from cfguard._gate.consistency import Scorers, measure_consistency
from cfguard._gate.fairness import measure_fairness
from cfguard._gate.recourse import measure_recourse
from cfguard._gate.rubric import measure_rubric
from cfguard._gate.running import CheckRunner
from cfguard._ledger.opening import LedgerLike
from cfguard._times import When
from cfguard._types import Classifier, Label, PerRow, SensitiveFeatures, Table

if TYPE_CHECKING:
    from cfguard._audit.audit import AuditReport


class Gate(CheckRunner):
    """Assertions about a release. Each returns a `CheckResult`, or raises `GateFailure`.

    A check that can't be carried out, for whatever reason, fails. Every assertion takes `name`,
    which replaces the key that the check has in the baseline, in reports and in waivers.

    Parameters
    ----------
    baseline : path or mapping of entries, optional
        The last release, as `pytest --cfguard-update` wrote it. Without it, only absolute limits
        are enforced.
    strict : bool
        Fail where a comparison is inconclusive.
    waivers : iterable of Waiver
        Checks whose failure is excused for a time.
    show_values : bool
        Let messages show subject IDs, groups of under five rows, and values that errors quote.
    update : bool
        Accept regressions, and put the new baseline entry in each result. Nothing is written.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard.gate import Gate
    >>> X, y = [[i] for i in range(200)], [0] * 100 + [1] * 100
    >>> model = LogisticRegression().fit(X, y)
    >>> released = Gate({}, update=True).assert_consistent(model, X, y)
    >>> Gate({released.key: released.entry}).assert_consistent(model, X, y).verdict
    'pass'
    """

    def assert_commitments_honored(
        self,
        model: Classifier,
        ledger: LedgerLike,
        min_rate: float = 0.99,
        *,
        by: Hashable | list[Hashable] = None,
        min_group_rate: float | None = None,
        min_region_rate: float | None = None,
        as_of: When = None,
        column_map: ColumnMap | None = None,
        compare: bool = True,
        name: str | None = None,
    ) -> CheckResult:
        """Assert that the ledger is intact and that the model honors its open commitments.

        Parameters
        ----------
        model, ledger, as_of, column_map
            As for `honor_report`.
        min_rate : float
            The floor on the share honored at the advised point.
        by : column or list of columns, optional
            Also judge each of these groups by itself.
        min_group_rate : float, optional
            The floor for each group of `by`. By default, `min_rate`.
        min_region_rate : float, optional
            The floor for people who overshoot their advice or drift a little.
        compare : bool
            False skips the check that this is the ledger that the baseline saw.
        name : str, optional
            The key of the check in the baseline, in reports and in waivers, in place of the
            default.

        Examples
        --------
        >>> import pandas as pd
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard import Constraints, Ledger, RecourseClassifier
        >>> from cfguard.gate import assert_commitments_honored
        >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
        >>> ledger = Ledger.create("commitments.db")
        >>> model = RecourseClassifier(
        ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
        ... ).fit(X, y)
        >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
        >>> assert_commitments_honored(model, "commitments.db").verdict
        'pass'
        """
        __tracebackhide__ = True
        return self._run("commitments", measure_commitments, locals())

    def assert_fair(
        self,
        model: Classifier,
        X: Table,
        y: PerRow,
        *,
        sensitive_features: SensitiveFeatures,
        favorable_label: Label,
        metric: str = "demographic_parity",
        max_gap: float | None = None,
        tolerance: float = 0.03,
        tolerances: Mapping[str, float] | None = None,
        min_group_size: int = 1,
        group_quality: bool = True,
        sample_weight: PerRow | None = None,
        compare: bool = True,
        name: str | None = None,
    ) -> CheckResult:
        """Assert that the gap between groups is within a limit, and that no group is worse off.

        Parameters
        ----------
        model, X, y
            A fitted model, and a holdout that stays the same from release to release.
        sensitive_features : column, columns or one value per row
            Several attributes are judged by their intersections.
        favorable_label : class label
            The outcome that people want.
        metric : str
            Such as "demographic_parity", "equal_opportunity" or "equalized_odds".
        max_gap : float, optional
            The absolute limit on the largest difference between two groups.
        tolerance : float
            A gap may grow by this much, and a group may lose this share of approvals against the
            others. A refit moves them about as far; with much more training data, lower it.
        tolerances : dict, optional
            The same for a group's "error_rate", "auc" and "calibration".
        min_group_size : int
            Smaller groups are listed and not judged.
        group_quality : bool
            Also compare each group's approvals, error rates, AUC and calibration.
        sample_weight : one number per row, optional
            The weight of each row. By default, all count the same.
        compare : bool
            False enforces `max_gap` alone, and needs no baseline.
        name : str, optional
            The key of the check in the baseline, in reports and in waivers, in place of the
            default.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard.gate import assert_fair
        >>> X, y = [[i] for i in range(200)], [0] * 100 + [1] * 100
        >>> model = LogisticRegression().fit(X, y)
        >>> groups = {"sensitive_features": ["a", "b"] * 100, "favorable_label": 1}
        >>> assert_fair(model, X, y, **groups, max_gap=0.1).verdict
        'pass'
        """
        __tracebackhide__ = True
        return self._run("fairness", measure_fairness, locals())

    def assert_consistent(
        self,
        model: Classifier,
        X: Table,
        y: PerRow | None = None,
        *,
        favorable_label: Label = None,
        max_flip_rate: float = 0.15,
        min_accuracy: float | None = None,
        tolerance: float = 0.02,
        tolerances: Mapping[str, float] | None = None,
        scorers: Scorers | None = None,
        sample_weight: PerRow | None = None,
        name: str | None = None,
    ) -> CheckResult:
        """Assert that few decisions differ from the last release's, and that quality holds.

        It compares the approval rate, accuracy, each class's error rate, AUC and calibration.

        Parameters
        ----------
        model, X, y
            A fitted model and the holdout. Without `y`, only the decisions are compared.
        favorable_label : class label, optional
            The outcome that counts as an approval. More than two classes need it for AUC.
        max_flip_rate : float
            The limit on the share of rows whose decision differs from the baseline's.
        min_accuracy : float, optional
            The absolute floor on accuracy.
        tolerance : float
            A loss of accuracy of up to this much is no regression.
        tolerances : dict, optional
            The same for "approval_rate", "error_rate", "auc", "calibration" and each scorer.
        scorers : list of str, or dict of str to scorer, optional
            More figures to compare, as scikit-learn's `scoring` takes them. Higher is better.
        sample_weight : one number per row, optional
            The weight of each row. By default, all count the same.
        name : str, optional
            The key of the check in the baseline, in reports and in waivers, in place of the
            default.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard.gate import assert_consistent
        >>> X, y = [[i] for i in range(200)], [0] * 100 + [1] * 100
        >>> model = LogisticRegression().fit(X, y)
        >>> assert_consistent(model, X, y, favorable_label=1, min_accuracy=0.9).summary
        'approval rate 50.0%, accuracy 100.0%'
        """
        __tracebackhide__ = True
        return self._run("consistency", measure_consistency, locals())

    def assert_rubric(
        self,
        report: "AuditReport",
        *,
        rows: Sequence[str] | None = None,
        severity: str = "warning",
        compare: bool = True,
        name: str | None = None,
    ) -> CheckResult:
        """Assert that an audit covers the rubric, and has no new finding at `severity` or above.

        Parameters
        ----------
        report : AuditReport
            What `audit` returned for this release.
        rows : list of rubric rows, default all nine
            The rows that must have been assessed.
        severity : "info", "warning" or "error"
            The least severity of a new finding that fails the check.
        compare : bool
            False counts every finding as new, as a call without a baseline does.
        name : str, optional
            The key of the check in the baseline, in reports and in waivers, in place of the
            default.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard import audit
        >>> from cfguard.datasets import make_lending
        >>> from cfguard.gate import assert_rubric
        >>> X, y = make_lending(400)
        >>> model = LogisticRegression().fit(X[["late_payments"]], y)
        >>> options = {"sensitive_features": "sex", "favorable_label": 1}
        >>> report = audit(model, X, y, **options, checks=["imbalanced_data"])
        >>> assert_rubric(report, rows=["imbalanced_data"], severity="error").verdict
        'pass'
        """
        __tracebackhide__ = True
        return self._run("rubric", measure_rubric, locals())

    def assert_recourse(
        self,
        model: Classifier,
        X: Table,
        *,
        sensitive_features: SensitiveFeatures = None,
        min_availability: float = 0.95,
        max_cost_gap: float | None = None,
        tolerances: Mapping[str, float] | None = None,
        sample_weight: PerRow | None = None,
        compare: bool = True,
        name: str | None = None,
    ) -> CheckResult:
        """Assert that refused rows get advice, at a similar cost in every group and as before.

        Parameters
        ----------
        model : fitted RecourseClassifier or CommitmentClassifier
            The model whose advice is judged.
        X : table
            The holdout. Advice is sought for the rows that the model refuses.
        sensitive_features : column, columns or one value per row, optional
            The groups to compare. Without them, only the overall figures are judged.
        min_availability : float
            The floor on the share of refused rows that get advice, overall and in each group.
        max_cost_gap : float, optional
            The limit on the difference between two groups' mean cost of advice.
        tolerances : dict, optional
            How far "availability" may fall, and by what share the mean "cost" may rise.
        sample_weight : one number per row, optional
            The weight of each row. By default, all count the same.
        compare : bool
            False enforces the limits alone, and needs no baseline.
        name : str, optional
            The key of the check in the baseline, in reports and in waivers, in place of the
            default.

        Examples
        --------
        >>> import pandas as pd
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard import RecourseClassifier
        >>> from cfguard.gate import assert_recourse
        >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
        >>> model = RecourseClassifier(LogisticRegression(), favorable_label=1).fit(X, y)
        >>> assert_recourse(model, X, min_availability=0.9).verdict
        'pass'
        """
        __tracebackhide__ = True
        return self._run("recourse", measure_recourse, locals())


# By the name that each check has in the settings.
ASSERTIONS: dict[str, Callable[..., CheckResult]] = {
    "commitments": Gate.assert_commitments_honored,
    "fairness": Gate.assert_fair,
    "consistency": Gate.assert_consistent,
    "rubric": Gate.assert_rubric,
    "recourse": Gate.assert_recourse,
}

_WITHOUT_BASELINE = Gate()
assert_commitments_honored = _WITHOUT_BASELINE.assert_commitments_honored
assert_fair = _WITHOUT_BASELINE.assert_fair
assert_consistent = _WITHOUT_BASELINE.assert_consistent
assert_rubric = _WITHOUT_BASELINE.assert_rubric
assert_recourse = _WITHOUT_BASELINE.assert_recourse
