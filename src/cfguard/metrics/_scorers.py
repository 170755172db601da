"""Scorers for GridSearchCV and cross_validate. Greater is better, so gaps are negated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metadata_routing import MetadataRequest

from cfguard._commitments.column_map import ColumnMap
from cfguard._commitments.honoring import GroupBy, grouped
from cfguard._ledger import as_ledger
from cfguard._ledger.opening import LedgerLike
from cfguard._models.model import Model
from cfguard._models.nesting import wrapper_in
from cfguard._stats.advice_cost import mean_costs
from cfguard._stats.rates import confusion_counts, gap, rates_of
from cfguard._tables.groups import Bands, Groups, read_groups
from cfguard._tables.weights import read_weights
from cfguard._times import When
from cfguard._types import Classifier, Label, PerRow, SensitiveFeatures, Table
from cfguard.metrics._follow_through import follow_through
from cfguard.metrics._honor import honor_report


class _Scorer:
    """Takes `sample_weight` in a search, with metadata routing on or off."""

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        if getattr(self, "sensitive_features", ...) is None:
            request.score.add_request(param="sensitive_features", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        # With routing off, a search asks this of every entry of a scoring dict.
        return True


@dataclass(frozen=True, eq=False)
class _HonorScorer(_Scorer):
    ledger: LedgerLike | None
    worst_group: GroupBy | None
    bands: Bands | None
    weighted: bool
    region: bool
    as_of: When
    column_map: ColumnMap | None

    def __call__(
        self,
        estimator: Classifier,
        X: Table | None = None,
        y: PerRow | None = None,
        sample_weight: PerRow | None = None,
    ) -> float:
        ledger = self.ledger or getattr(wrapper_in(estimator), "ledger", None)
        if ledger is None:
            raise ValueError(
                f"honor_scorer found no ledger in the {type(estimator).__name__}. "
                "Pass honor_scorer(ledger)."
            )
        report = honor_report(estimator, ledger, as_of=self.as_of, column_map=self.column_map)
        if not report.n_commitments:
            return 1.0
        outcomes = report.commitments.assign(weight=1.0)
        if self.weighted:
            chances = follow_through(ledger, as_of=report.as_of)
            outcomes["weight"] = outcomes["commitment_id"].map(chances)
        outcomes["kept"] = (
            outcomes["weight"] * outcomes["region_rate" if self.region else "honored"]
        )
        if self.worst_group is None:
            return float(outcomes["kept"].sum() / outcomes["weight"].sum())
        groups = grouped(outcomes, report.people, self.worst_group, self.bands)
        return float((groups["kept"].sum() / groups["weight"].sum()).min())


def honor_scorer(
    ledger: LedgerLike | None = None,
    *,
    worst_group: GroupBy | None = None,
    bands: Bands | None = None,
    weighted: bool = False,
    region: bool = False,
    as_of: When = None,
    column_map: ColumnMap | None = None,
) -> _HonorScorer:
    """Score a model by the share of open commitments that it honors, or 1 if there are none.

    The fold's rows play no part: every candidate faces the same commitments.

    Parameters
    ----------
    ledger : Ledger, path or URL
        By default, the ledger of the wrapper that is, or is inside, the scored estimator.
    worst_group : column or list of columns
        Score the group with the lowest rate.
    bands : dict of column to edges, optional
        Where to cut an amount into groups, as in ``{"age": [30, 50]}``. By default, at its
        quartiles.
    weighted : bool
        Weight each commitment by the chance that its holder follows the advice.
    region : bool
        Score likely returns across each region instead of the advised point.
    as_of, column_map
        As in `honor_report`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, Ledger, RecourseClassifier, honor_scorer
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> ledger = Ledger.create("commitments.db")
    >>> model = RecourseClassifier(
    ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
    ... ).fit(X, y)
    >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
    >>> honor_scorer()(model, X, y)
    1.0
    """
    opened = None if ledger is None else as_ledger(ledger)
    return _HonorScorer(opened, worst_group, bands, weighted, region, as_of, column_map)


@dataclass(frozen=True, eq=False)
class _GroupScorer(_Scorer):
    sensitive_features: SensitiveFeatures | None
    bands: Bands | None

    def __post_init__(self) -> None:
        # A search turns a scorer's error into NaN and still picks a winner, so refuse now.
        given = self.sensitive_features
        if isinstance(given, Mapping):
            parts = list(given.values())
        elif isinstance(given, list | tuple) and len(set(map(str, given))) == len(given):
            parts = list(given)
        else:
            parts = [given]
        for part in parts:
            is_indexed = isinstance(part, pd.Series | pd.DataFrame) and part.index.is_unique
            if not (is_indexed or pd.api.types.is_scalar(part)):
                raise TypeError(
                    f"sensitive_features is a {type(part).__name__} without a unique index, so a "
                    "fold's rows can't be found in it. Name a column of X, pass a Series on X's "
                    "index, or pass None and route sensitive_features as metadata."
                )

    def _groups(self, X: Any, routed: Any) -> Groups:
        given = self.sensitive_features
        if given is None and routed is None:
            raise ValueError(
                "With sensitive_features=None, turn metadata routing on and pass "
                "sensitive_features to the search's fit."
            )
        return read_groups(routed if given is None else _rows_of(given, X), X, self.bands)


def _fold_weights(sample_weight: Any, groups: Groups) -> np.ndarray:
    """A search has cut the weights to the fold, so they go by position, whatever their index."""
    by_position = None if sample_weight is None else np.asarray(sample_weight)
    return read_weights(by_position, pd.RangeIndex(len(groups.codes)))


def _rows_of(given: Any, X: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: _rows_of(part, X) for name, part in given.items()}
    if isinstance(given, list | tuple):
        return [_rows_of(part, X) for part in given]
    if not isinstance(given, pd.Series | pd.DataFrame):
        return given
    if not isinstance(X, pd.DataFrame) or not X.index.isin(given.index).all():
        raise ValueError(
            "sensitive_features is matched to rows by index, but X has no index or has labels that "
            "it lacks. Give both the same pandas index, or name a column of X."
        )
    return given.loc[X.index]


@dataclass(frozen=True, eq=False)
class _FairnessScorer(_GroupScorer):
    metric: str
    favorable_label: Label

    def __call__(
        self,
        estimator: Classifier,
        X: Table,
        y: PerRow,
        sample_weight: PerRow | None = None,
        sensitive_features: SensitiveFeatures | None = None,
    ) -> float:
        actual = np.asarray(y).ravel()
        model = Model.of(estimator, X)
        model.require_favorable(self.favorable_label, pd.unique(actual))
        groups = self._groups(X, sensitive_features)
        counts = confusion_counts(
            groups,
            actual == self.favorable_label,
            model.accepts(X, self.favorable_label),
            _fold_weights(sample_weight, groups),
        )
        return -float(gap(self.metric, counts))


def fairness_scorer(
    metric: str = "demographic_parity",
    *,
    sensitive_features: SensitiveFeatures | None,
    favorable_label: Label,
    bands: Bands | None = None,
) -> _FairnessScorer:
    """Score a model by minus its largest gap between groups. NaN if a group's rate is undefined.

    Parameters
    ----------
    metric : str
        A name in `cfguard.metrics.fairness.METRICS` or `RATES`, such as "equalized_odds".
    sensitive_features : column of X, list of columns, Series or DataFrame, or None
        A Series or DataFrame is matched to each fold by index. None takes them from metadata
        routing: ``search.fit(X, y, sensitive_features=values)``.
    favorable_label : class label
        The outcome that people want.
    bands : dict of attribute to edges
        Where to cut an amount such as age. By default, at each fold's quartiles.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import fairness_scorer
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> model = LogisticRegression().fit(X, y)
    >>> scorer = fairness_scorer(sensitive_features=pd.Series(list("aaaabb")), favorable_label=1)
    >>> scorer(model, X, y)  # a quarter of group a is approved, and all of group b
    -0.75
    """
    rates_of(metric)
    if favorable_label is None:
        raise ValueError("Set favorable_label to the outcome that people want. It is not guessed.")
    return _FairnessScorer(sensitive_features, bands, metric, favorable_label)


@dataclass(frozen=True, eq=False)
class _RecourseGapScorer(_GroupScorer):
    def __call__(
        self,
        estimator: Classifier,
        X: Table,
        y: PerRow | None = None,
        sample_weight: PerRow | None = None,
        sensitive_features: SensitiveFeatures | None = None,
    ) -> float:
        groups, advice = self._groups(X, sensitive_features), Model.of(estimator, X).explain(X)
        refused = (advice.status != "already_favorable").to_numpy()
        if not refused.any():
            return 0.0
        means = mean_costs(
            advice.cost, groups.codes, refused * _fold_weights(sample_weight, groups)
        )
        return -float(means.max() - means.min())


def recourse_gap_scorer(
    *, sensitive_features: SensitiveFeatures | None, bands: Bands | None = None
) -> _RecourseGapScorer:
    """Score a wrapper by minus the largest gap between groups in the mean cost of advice.

    Means are over each group's refused rows. A row that gets no advice counts at the fold's highest
    cost.

    Parameters
    ----------
    sensitive_features, bands
        As in `fairness_scorer`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import RecourseClassifier, recourse_gap_scorer
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> model = RecourseClassifier(LogisticRegression(), favorable_label=1).fit(X, y)
    >>> scorer = recourse_gap_scorer(sensitive_features=pd.Series(list("abbaab")))
    >>> scorer(model, X, y) < 0  # the refused of group a have further to go
    True
    """
    return _RecourseGapScorer(sensitive_features, bands)
