"""What stands between refused people and approval: the changes asked of them, or fixed columns."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import rounded
from cfguard._audit.findings import NotAssessed
from cfguard._audit.samples import largest
from cfguard._constraints.kinds import Kinds
from cfguard._estimators.recourse import RecourseClassifier
from cfguard._models.model import NoAdviceError
from cfguard._models.nesting import deciding_wrapper, wrapper_in
from cfguard._recourse.advice import Advice
from cfguard._seeds import seeded
from cfguard._wording import verb_for

N_DONORS = 16
SEVERAL, LIMITS = "several fixed columns", "the limits on change"
EVERYONE = "everyone"
# Actions are listed until they cover this share of the people with advice.
MOST_COVERED, MOST_ACTIONS = 0.8, 6


def advise(context: AuditContext, people: pd.DataFrame) -> Advice:
    predictor, wrapper = context.predictor, wrapper_in(context.model)
    if wrapper is not None and wrapper.favorable_label is None:
        raise NotAssessed("It needs advice: set the wrapper's favorable_label.")
    try:
        with seeded(predictor.seed):
            return predictor.model.explain(people[predictor.columns])
    except NoAdviceError:
        raise NotAssessed("It needs advice: wrap the model in a RecourseClassifier.") from None


def by_group(context: AuditContext, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a name, and each row's weight in it, for everyone and each group that may be shown."""
    weights = context.weights[rows]
    if len(rows) >= context.fewest_shown:
        yield EVERYONE, weights
    for groups in context.attributes:
        for label in (groups.labels[code] for code in largest(groups)):
            if (shares := groups.shares_in(label, rows)).sum() >= context.fewest_shown:
                yield f"{groups.name} = {label}", weights * shares


def blockers(context: AuditContext, stuck: np.ndarray) -> np.ndarray:
    """Name, for each person without advice, the fixed column that shuts them out.

    The suspect is the one where an approved person's value would raise their score most. It is
    named only if, with that value, they are approved or get advice.
    """
    fixed, predictor = _fixed_columns(context), context.predictor
    causes = np.full(len(stuck), LIMITS, dtype=object)
    approved = np.flatnonzero(context.accepted)
    if not fixed or not len(approved) or not len(stuck):
        return causes
    donors = context.rng("blockers").choice(approved, N_DONORS)
    people, given = np.repeat(stuck, N_DONORS), np.tile(donors, len(stuck))
    variants = ((people, {column: given}) for column in fixed)
    leads = np.array(list(predictor.on_variants(predictor.leads, context.X, variants)))
    leads = leads.reshape(len(fixed), len(stuck), N_DONORS)
    suspect, best_donors = leads.max(axis=2).argmax(axis=0), donors[leads.argmax(axis=2)]

    def has_way_out(frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(advise(context, frame).found | predictor.accepts(frame))

    alone = {c: np.where(suspect == j, best_donors[j], stuck) for j, c in enumerate(fixed)}
    trials = [(stuck, alone), (stuck, dict(zip(fixed, best_donors, strict=True)))]
    by_one, by_all = predictor.on_variants(has_way_out, context.X, trials)
    causes[by_all] = SEVERAL
    causes[by_one] = np.array([str(column) for column in fixed], dtype=object)[suspect[by_one]]
    return causes


def _fixed_columns(context: AuditContext) -> list[Hashable]:
    wrapper, steps = deciding_wrapper(context.model)
    if not isinstance(wrapper, RecourseClassifier) or steps:  # its columns are not those of X
        return []
    kinds = Kinds.resolve(wrapper.schema_, wrapper.constraints)
    return [c for c in context.predictor.columns if kinds.is_frozen(c) and c not in kinds.computed]


def common_actions(context: AuditContext, advice: Advice, rows: np.ndarray) -> pd.DataFrame:
    """List the most asked actions, with the share whose advice needs no others than those so far.

    The advice is for these `rows` of X.
    """
    changes = advice.to_frame().query("not follows")
    verbs = np.array(list(map(verb_for, changes["current"], changes["advised"])), dtype=object)
    changes = changes.assign(action=verbs + " " + changes["feature"].astype(str).to_numpy(object))
    asked = pd.crosstab(changes.index, changes["action"]).gt(0)
    asked = asked.reindex(rows[advice.found], fill_value=False)
    asked = asked[asked.sum().sort_values(ascending=False, kind="stable").index]
    # A person is covered from the last of their actions on.
    covered = asked.cumsum(axis=1).eq(asked.sum(axis=1), axis=0)
    n_listed = min(int((covered.mean() < MOST_COVERED).sum()) + 1, MOST_ACTIONS)
    amounts = changes[verbs != "change"]
    sizes = (amounts["advised"] - amounts["current"]).abs().astype(float).groupby(amounts["action"])
    typical = sizes.median()[sizes.size() >= context.fewest_shown]
    words = {action: f"{action} (typically by {rounded(by)})" for action, by in typical.items()}
    records: list[dict[str, Any]] = [
        {
            "people": name,
            "action": words.get(action, action),
            "asked": np.average(asked[action], weights=weights),
            "value": np.average(covered[action], weights=weights),
        }
        for name, weights in by_group(context, rows[advice.found])
        if weights.any()
        for action in asked.columns[:n_listed]
    ]
    return pd.DataFrame(records, columns=["people", "action", "asked", "value"])
