"""One applicant's decision, its principal reasons, and what they could do about it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit import local
from cfguard._audit.checks.recourse import advise
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import NotAssessed
from cfguard._tables.schema import Schema
from cfguard._values import as_python
from cfguard._wording import column_in_words

MOST_REASONS = 4
# A reason carries at least this share of the explanation, in each independent run.
LEAST_SHARE = 0.03
N_RUNS = 3


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why one applicant got their decision. It holds nobody else's values.

    Attributes
    ----------
    approved : bool
    reasons : DataFrame
        Up to four rows, the weightiest first: `feature`, the applicant's `value`, and `weight`, by
        which that value moves their score from 0 to 1 toward the decision.
    fidelity, stability : float
        From 0 to 1: how well the explanation predicts the model near this applicant, and how much
        of it is the same in independent runs.
    advice : str or None
        What to change, if the applicant was refused and the model gives advice.
    """

    approved: bool
    reasons: pd.DataFrame
    fidelity: float
    stability: float
    advice: str | None


def explain_applicant(context: AuditContext, applicant: Any) -> Explanation:
    person, approved = _find(context, applicant)
    (runs,) = local.neighborhoods(context, person, n_runs=N_RUNS, n_neighbors=128, n_donors=64)
    weights = [local.lime_weights(run) for run in runs]
    toward = pd.concat(weights, axis=1) * (1 if approved else -1)
    steady = toward[(toward > LEAST_SHARE * toward.abs().sum()).all(axis=1)]
    top = steady.mean(axis=1).nlargest(MOST_REASONS)
    values = pd.Series([as_python(person[column].iloc[0]) for column in top.index], dtype=object)
    return Explanation(
        approved,
        pd.DataFrame({"feature": top.index, "value": values, "weight": top.to_numpy()}),
        local.fidelity(weights[0], runs[1]),
        min(local.stability(weights[i - 1], weights[i]) for i in range(N_RUNS)),
        None if approved else _advice(context, person),
    )


def _find(context: AuditContext, applicant: Any) -> tuple[pd.DataFrame, bool]:
    """Return the applicant as a row with the columns of X, and whether they are approved."""
    if len(getattr(applicant, "shape", ())) == 0:
        rows = context.index.get_indexer_for([applicant])
        if len(rows) != 1 or rows[0] < 0:
            raise ValueError(
                f"applicant={applicant!r} is the index label of {np.sum(rows >= 0)} rows of X. "
                "Pass the label of one row, or a one-row table such as X.iloc[[0]]."
            )
        return context.X.take(rows), bool(context.accepted[rows[0]])
    person = Schema.learn(context.X).conform(applicant)
    if len(person) != 1:
        raise ValueError(f"applicant has {len(person)} rows. Pass one, such as X.iloc[[0]].")
    return person, bool(context.predictor.accepts(person)[0])


def _advice(context: AuditContext, person: pd.DataFrame) -> str | None:
    try:
        advice = advise(context, person)
    except NotAssessed:
        return None
    return str(advice.to_text(name_column=column_in_words).iloc[0]) if advice.found[0] else None
