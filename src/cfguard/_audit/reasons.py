"""One applicant's decision, its principal reasons, and what they could do about it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._applicant_wording import Wording, as_wording
from cfguard._audit import local
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import NotAssessed
from cfguard._audit.predictor import Variant
from cfguard._audit.way_out import advise
from cfguard._constraints.kinds import Kinds
from cfguard._constraints.learned import Learned
from cfguard._constraints.rules import Rules
from cfguard._estimators.recourse import RecourseClassifier
from cfguard._models.nesting import deciding_wrapper
from cfguard._recourse.reasons.factors import factors_of, named_columns
from cfguard._recourse.reasons.reasoner import reasons_frame
from cfguard._recourse.reasons.reference import Reference
from cfguard._recourse.reasons.statements import Statements
from cfguard._recourse.reasons.swaps import Ask, Swaps
from cfguard._seeds import seeded
from cfguard._tables.schema import Schema

MOST_REASONS = 4
N_RUNS = 3
# A model that decides at random is asked this often about each row.
N_DRAWS = 256


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why one applicant got their decision. It holds nobody else's values.

    Attributes
    ----------
    reasons : DataFrame
        Up to four rows, in the order of `RecourseClassifier.reasons`: `feature`, the applicant's
        `value`, and LIME's `weight`, by which it moves their score from 0 to 1 toward the decision.
    fidelity, stability : float
        From 0 to 1: how well LIME predicts the model near this applicant, and how much of its
        weight is the same in independent runs.
    advice : str or None
        What to change, if the applicant was refused and the model gives advice.
    statements : tuple of str
        Each reason in words.
    approved : bool
        Whether the model gives them the favorable outcome.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import audit
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> model = LogisticRegression().fit(X, y)
    >>> options = {"sensitive_features": list("ababab"), "favorable_label": 1}
    >>> explanation = audit(model, X, y, **options, checks=["class_balance"]).explain(1)
    >>> explanation.approved, explanation.statements
    (False, ('Savings: 10 (too low)',))
    """

    approved: bool
    reasons: pd.DataFrame
    fidelity: float
    stability: float
    advice: str | None
    statements: tuple[str, ...]


def explain_applicant(
    context: AuditContext, applicant: Any, wording: Wording | None
) -> Explanation:
    person, approved = _find(context, applicant)
    wrapper = _wrapper_of(context)
    wording = as_wording(wording or getattr(wrapper, "wording", None))
    schema = wrapper.schema_ if wrapper else Schema.learn(context.X)
    encoded = context.predictor.model.encoded_columns()
    kinds = Kinds.resolve(schema, wrapper.constraints if wrapper else None, encoded)
    if wrapper is None or approved:
        reasons = _reasons(context, kinds, wording, person, approved)
    else:  # the very reasons of this person's notice
        with seeded(context.predictor.seed):
            reasons = wrapper.reasons(person, MOST_REASONS, wording=wording)

    (runs,) = local.neighborhoods(context, person, n_runs=N_RUNS, n_neighbors=128, n_donors=64)
    weights = [local.lime_weights(run) for run in runs]
    toward = (pd.concat(weights, axis=1).mean(axis=1) * (1 if approved else -1)).to_dict()
    named = named_columns(kinds, wording)
    lime = [sum(toward.get(column, 0.0) for column in named[name]) for name in reasons["feature"]]
    return Explanation(
        approved,
        reasons[["feature", "value"]].reset_index(drop=True).assign(weight=np.array(lime, float)),
        local.fidelity(weights[0], runs[1]),
        min(local.stability(weights[i - 1], weights[i]) for i in range(N_RUNS)),
        None if approved else _advice(context, person, wording),
        tuple(reasons["text"]),
    )


def _wrapper_of(context: AuditContext) -> RecourseClassifier | None:
    """Return the wrapper that decides from the columns of X, if it can give reasons."""
    wrapper, steps = deciding_wrapper(context.model)
    if not isinstance(wrapper, RecourseClassifier) or steps or context.predictor.is_random:
        return None
    return None if wrapper.favorable_label is None or context.predictor.group_columns else wrapper


def _reasons(
    context: AuditContext, kinds: Kinds, wording: Wording, person: pd.DataFrame, approved: bool
) -> pd.DataFrame:
    """Rank what counts toward the decision, against the values of the audited rows."""
    rules = Rules.of(kinds, Learned.without_labels(kinds, context.X))
    reference, predictor = Reference.learn(rules, context.X), context.predictor
    named, sensitive = named_columns(rules, wording), context.sensitive_columns

    def on_average(call: Ask, rows: pd.DataFrame) -> np.ndarray:
        if not predictor.is_random:
            return call(rows)
        repeats: list[Variant] = [(np.full(N_DRAWS, row), {}) for row in range(len(rows))]
        return np.array([each.mean() for each in predictor.on_variants(call, rows, repeats)])

    swaps = Swaps(
        reference,
        factors_of(rules, reference, named, sensitive),
        lambda rows: on_average(predictor.leads, rows) * (-1 if approved else 1),
        lambda rows: (on_average(predictor.accepts, rows) > 0.5) != approved,
    )
    statements = Statements(rules, wording, of_refusal=not approved)
    return reasons_frame((swaps, swaps.effects), statements, person, MOST_REASONS)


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


def _advice(context: AuditContext, person: pd.DataFrame, wording: Wording) -> str | None:
    try:
        advice = advise(context, person)
    except NotAssessed:
        return None
    return str(advice.to_text(wording=wording).iloc[0]) if advice.found[0] else None
