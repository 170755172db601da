"""The quality of counterfactuals, whichever tool made them."""

import numpy as np
import pandas as pd

from cfguard._constraints.changes import Changes
from cfguard._constraints.constraints import Constraints
from cfguard._constraints.kinds import Kinds
from cfguard._constraints.learned import Learned
from cfguard._constraints.nearness import Neighborhood, sample_rows
from cfguard._constraints.rules import Rules
from cfguard._errors import PersonalValueError
from cfguard._models.model import Model
from cfguard._tables.columns import columns_of
from cfguard._tables.encoding import Encoding
from cfguard._tables.labels import favorable_index, read_labels
from cfguard._tables.schema import Schema
from cfguard._types import Classifier, Label, PerRow, Table
from cfguard._values import as_floats
from cfguard._wording import shorten


def recourse_quality(
    model: Classifier,
    X: Table,
    counterfactuals: Table,
    *,
    X_train: Table,
    favorable_label: Label,
    y_train: PerRow | None = None,
    constraints: Constraints | None = None,
    independent_model: Classifier | None = None,
) -> pd.DataFrame:
    """Judge counterfactuals by the same measures as cfguard's own advice.

    Parameters
    ----------
    model : fitted classifier
        The model that the counterfactuals are meant to pass.
    X : table
        The people as they were refused.
    counterfactuals : table
        Any number per person, each under that person's index label.
    X_train : table
        The training data, for dtypes, ranges and plausibility.
    favorable_label : class label
        The outcome that people want.
    y_train : one label per row, or None
        The training outcomes, for the trend and for the default `independent_model`.
    constraints : Constraints or None
        The rules whose violations are counted, and the weights of the cost.
    independent_model : fitted classifier with probabilities, or None
        A second opinion, best fitted on other rows. By default, small boosted trees on `X_train`.

    Returns
    -------
    DataFrame
        A row per counterfactual. `valid` says whether `predict` accepts it; `cost` and `n_changes`
        measure its size; `plausibility` is the share of real rows that lie at least as far from
        their five nearest neighbors; `n_violations` counts the broken constraints, and `violations`
        names them. `n_against_trend` counts the changes that go the way that the data shows to be
        worse, and needs `y_train`. `independent_gain` is the rise in the independent model's
        probability of the favorable outcome. Both are NaN without what they need.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import recourse_quality
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> model = LogisticRegression().fit(X, y)
    >>> told = pd.DataFrame({"savings": [40, 20]})
    >>> quality = recourse_quality(model, X[:2], told, X_train=X, favorable_label=1)
    >>> quality["valid"].tolist()
    [True, False]
    """
    judged = Model.of(model, X_train)
    judged.require_favorable(favorable_label)
    schema = Schema.learn(X_train)
    kinds = Kinds.resolve(schema, constraints, judged.encoded_columns())
    train = schema.conform(X_train)
    learned, favorable = Learned.without_labels(kinds, train), None
    if y_train is not None:
        labels = read_labels(y_train, train.index, "y_train")
        favorable_index(labels.unique(), favorable_label)
        favorable = (labels == favorable_label).to_numpy(bool)
        learned, _ = Learned.from_labels(kinds, train, favorable, np.ones(len(train)))
    rules = Rules.of(kinds, learned).unrestricted()
    after = schema.conform(counterfactuals)
    if after.empty:
        raise ValueError("counterfactuals has no rows, so there is nothing to judge.")
    before = _owners(schema.conform(X), after.index)
    changes = Changes(rules, columns_of(before), columns_of(after))
    violations: list[list[str]] = [[] for _ in range(len(after))]
    for rule, broken in changes.violations():
        for row in np.flatnonzero(broken):
            violations[row].append(rule)
    real = Neighborhood(sample_rows(train), rules)
    gain = np.full(len(after), np.nan)
    if independent_model is not None:
        second = Model.of(independent_model, X_train)
        if not second.has_probabilities:
            raise TypeError("independent_model needs predict_proba, for a gain in probability.")
        gain = second.scores(after, favorable_label) - second.scores(before, favorable_label)
    elif favorable is not None:
        gain = _gain_by_boosting(rules, train, favorable, before, after)
    measures = {
        "valid": judged.accepts(after, favorable_label),
        "cost": changes.cost(),
        "n_changes": changes.count(),
        "plausibility": real.plausibility(after),
        "n_violations": list(map(len, violations)),
        "violations": list(map("; ".join, violations)),
        "n_against_trend": np.nan if favorable is None else changes.against_trend(),
        "independent_gain": gain,
    }
    return pd.DataFrame(measures, index=after.index)


def _gain_by_boosting(
    rules: Rules,
    train: pd.DataFrame,
    favorable: np.ndarray,
    before: pd.DataFrame,
    after: pd.DataFrame,
) -> np.ndarray:
    """Fit trees with leaves too large to share a model's noise, on each column's own numbers."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    encodings = {
        name: Encoding.learn(train[name], is_amount=False, most_levels=30)
        for name, column in rules.schema.columns.items()
        if column.kind == "category"
    }
    numbers = [
        name for name, c in rules.schema.columns.items() if c.kind == "number" and c.levels != ()
    ]

    def encoded(rows: pd.DataFrame) -> np.ndarray:
        levels = (encode(rows[name]) for name, encode in encodings.items())
        return np.column_stack([*(as_floats(rows[name]) for name in numbers), *levels])

    leaf = int(np.clip(len(train) // 100, 5, 200))
    trees = HistGradientBoostingClassifier(max_depth=3, min_samples_leaf=leaf, random_state=0)
    trees.fit(encoded(train), favorable)
    was, now = (trees.predict_proba(encoded(rows))[:, 1] for rows in (before, after))
    return np.asarray(now - was)


def _owners(people: pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    if people.index.equals(labels):
        return people
    if not people.index.is_unique:
        raise ValueError(
            "X has repeated index labels, so it is unclear whom each counterfactual is for. Give "
            "X a unique index, or pass one row of X per counterfactual."
        )
    if len(strangers := labels.difference(people.index)):
        raise PersonalValueError(
            f"counterfactuals has the index labels {shorten(strangers)}, which X lacks. Give each "
            "counterfactual the label of its row in X."
        )
    return people.loc[labels]
