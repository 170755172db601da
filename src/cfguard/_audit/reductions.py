"""fairlearn's reductions (Agarwal et al., 2018): fitting to labels reweighted toward equal rates.

The training rows' groups shape the weights, and the fitted model never sees them. fairlearn's
GridSearch spreads its multipliers evenly, and most of them then do nothing or overshoot. Here each
next multiplier goes where the gap changed most between two that were tried, and where the model
still ranks people.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from cfguard._audit import gaps, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.gaps import Disparity
from cfguard._audit.refits import Recipe, Refit
from cfguard._seeds import seeded
from cfguard._stats.rates import rates_of

# fairlearn's constraint for the rates that a gap is about.
MOMENTS = {
    ("selection_rate",): "DemographicParity",
    ("true_positive_rate",): "TruePositiveRateParity",
    ("false_negative_rate",): "TruePositiveRateParity",
    ("false_positive_rate",): "FalsePositiveRateParity",
    ("true_negative_rate",): "FalsePositiveRateParity",
    ("true_positive_rate", "false_positive_rate"): "EqualizedOdds",
}


def why_not(context: AuditContext) -> str | None:
    """Say why no reduction can be fitted, in words that follow "because"."""
    if not context.require_training().attributes:
        return "they need the groups of the training rows: pass sensitive_features_train"
    if rates_of(context.gap_metric) not in MOMENTS:
        return f"fairlearn has no constraint for {context.gap_metric}"
    return None


def reductions(
    context: AuditContext,
    targets: Sequence[Disparity],
    name: str,
    base: tuple[Recipe, Refit],
    choosing: slice,
    n_fits: int,
) -> dict[str, Refit]:
    """Refit a model toward closing all of the `targets` at once. Empty if it takes no weights.

    At a strength of 1, approving someone in the group gains one correct decision more than
    approving someone in the control.
    """
    from fairlearn.reductions import ErrorRate

    actual = context.require_training().actual[refits.training_rows(context)].astype(int)
    with seeded(context.predictor.seed):
        objective = ErrorRate()
        objective.load_data(actual[:, None], actual, sensitive_features=np.zeros(len(actual)))
        gains = objective.signed_weights().to_numpy(float)
        tilt = np.sum([_tilt(context, target, actual) for target in targets], axis=0)
    who = " and ".join(f"{each.groups.name} = {each.group}" for each in targets)

    def trade_off(refit: Refit) -> tuple[float, float]:
        outcome = gaps.approving(context, refit.scores)
        still_open = sum(gaps.open_gap(context, each, outcome, choosing) for each in targets)
        return still_open, gaps.skill(context, refit.scores, choosing)

    recipe, plain = base
    found: dict[str, Refit] = {}
    tried = {0.0: trade_off(plain)}
    while len(found) < n_fits and tilt.any() and (strength := _next_strength(tried)):
        description = f"{name}, reweighted for {who} (strength {strength:.3g})"
        fitted = refits.fit_all(
            context, {description: replace(recipe, gains=gains + strength * tilt)}
        )
        if not fitted or description in found:
            break
        found |= fitted
        tried[strength] = trade_off(fitted[description])
    return found


def _next_strength(tried: dict[float, tuple[float, float]]) -> float | None:
    """Return the most promising strength to try next, or None if none promises anything.

    `tried` has the open gap and the skill at each strength. The midpoint of two neighbors promises
    the gap that closes between them, times their mean skill. Twice the strongest promises the gap
    that is still open, times its skill.
    """
    still_open, skill = tried[max(tried)]
    promise = {max(2 * max(tried), 1): still_open * skill}
    for weak, strong in pairwise(sorted(tried)):
        (before, skill), (after, skill_after) = tried[weak], tried[strong]
        promise[(weak + strong) / 2] = (before - after) * (skill + skill_after) / 2
    best = max(promise, key=promise.__getitem__)
    return best if promise[best] > 0 else None


def _tilt(context: AuditContext, target: Disparity, actual: np.ndarray) -> np.ndarray:
    """Return what approving each training row does for one constraint, on a range of 1."""
    import fairlearn.reductions

    groups = context.require_training().attributes[context.attributes.index(target.groups)]
    labels = groups.row_labels[refits.training_rows(context)]
    side = (labels == target.group).astype(int) - (labels == target.control)
    moment = getattr(fairlearn.reductions, MOMENTS[rates_of(context.gap_metric)])()
    moment.load_data(actual[:, None], actual, sensitive_features=side)
    # The constraints that the group's rate is not too low, and the control's not too high.
    binding = [(sign, int(each)) in (("-", 1), ("+", -1)) for sign, _, each in moment.index]
    tilt = moment.signed_weights(pd.Series(binding, moment.index, float)).to_numpy(float)
    return np.asarray(tilt / (np.ptp(tilt) or 1))
