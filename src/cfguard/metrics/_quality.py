"""The quality of counterfactuals, whichever tool made them."""

import numpy as np
import pandas as pd

from cfguard._constraints.changes import Changes
from cfguard._constraints.constraints import Constraints
from cfguard._constraints.nearness import Neighborhood, sample_rows
from cfguard._constraints.rules import Rules
from cfguard._errors import PersonalValueError
from cfguard._models.model import Model
from cfguard._tables.columns import columns_of
from cfguard._tables.schema import Schema
from cfguard._types import Classifier, Label, Table
from cfguard._wording import shorten


def recourse_quality(
    model: Classifier,
    X: Table,
    counterfactuals: Table,
    *,
    X_train: Table,
    favorable_label: Label,
    constraints: Constraints | None = None,
) -> pd.DataFrame:
    """Judge counterfactuals by the same measures as cfguard's own advice.

    Parameters
    ----------
    model : fitted classifier
    X : table
        The people as they were refused.
    counterfactuals : table
        Any number per person, each under that person's index label.
    X_train : table
        The training data, for dtypes, ranges and plausibility.
    favorable_label : label
    constraints : Constraints or None

    Returns
    -------
    DataFrame
        A row per counterfactual. `valid` says whether `predict` accepts it; `cost` and `n_changes`
        measure its size; `plausibility` is the share of real rows that lie at least as far from
        their five nearest neighbors; `n_violations` counts the broken constraints, and `violations`
        names them.
    """
    judged = Model.of(model, X_train)
    judged.require_favorable(favorable_label)
    schema = Schema.learn(X_train)
    rules = Rules.resolve(schema, constraints, judged.encoded_columns())
    after = schema.conform(counterfactuals)
    if after.empty:
        raise ValueError("counterfactuals has no rows, so there is nothing to judge.")
    changes = Changes(rules, columns_of(_owners(schema.conform(X), after.index)), columns_of(after))
    violations: list[list[str]] = [[] for _ in range(len(after))]
    for rule, broken in changes.violations():
        for row in np.flatnonzero(broken):
            violations[row].append(rule)
    real = Neighborhood(sample_rows(schema.conform(X_train)), rules)
    measures = {
        "valid": judged.accepts(after, favorable_label),
        "cost": changes.cost(),
        "n_changes": changes.count(),
        "plausibility": real.plausibility(after),
        "n_violations": list(map(len, violations)),
        "violations": list(map("; ".join, violations)),
    }
    return pd.DataFrame(measures, index=after.index)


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
