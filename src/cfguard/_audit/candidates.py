"""The models that the search for less discriminatory alternatives tries.

None is given a sensitive attribute. Reductions use the training rows' groups, and only to fit.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from cfguard._audit import refits
from cfguard._audit.checks.permutation_importance import permutation_effects
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import NotAssessed
from cfguard._audit.gaps import Disparity
from cfguard._audit.recoding import Recoding
from cfguard._audit.refits import Recipe
from cfguard._models.inspection import simpler_settings
from cfguard._stats.rates import divide, rates_of
from cfguard._wording import listing

SAME_MODEL = "the same model"
MOST_SUSPECTS, MOST_SETTINGS = 3, 2
# About how far a reduction lowers the cut-off, in log-odds, for someone who is surely in the group.
STRENGTHS = (0.5, 1, 2, 4)
# fairlearn's constraint for the rates that a gap is about.
MOMENTS = {
    ("selection_rate",): "DemographicParity",
    ("true_positive_rate",): "TruePositiveRateParity",
    ("false_negative_rate",): "TruePositiveRateParity",
    ("false_positive_rate",): "FalsePositiveRateParity",
    ("true_negative_rate",): "FalsePositiveRateParity",
    ("true_positive_rate", "false_positive_rate"): "EqualizedOdds",
}


def variants(
    context: AuditContext, targets: Sequence[Disparity], choosing: np.ndarray
) -> dict[str, Recipe]:
    """List variants of the audited model. The first differs only in being blind to the attributes.

    The others also drop or coarsen the columns behind a gap, or have simpler settings.
    """
    try:
        estimator = refits.unfitted(context, context.predictor.seed)
    except NotAssessed:
        return {}
    X = context.require_training().X.take(refits.training_rows(context))
    own = [column for column in context.predictor.columns if column in context.own_columns.values()]

    def without(columns: Sequence[Hashable]) -> tuple[str, Recipe]:
        dropped = [*own, *columns]
        name = f"{SAME_MODEL} without {listing(dropped)}" if dropped else SAME_MODEL
        return name, Recipe(estimator, {c: Recoding.dropping(X[c]) for c in dropped})

    name, blind = without([])
    recipes = {name: blind}
    for setting, simpler in islice(simpler_settings(estimator), MOST_SETTINGS):
        recipes[f"{name} with {setting}"] = replace(blind, estimator=simpler)
    for target in targets:
        suspects = _suspects(context, target, choosing)
        drops = [[column] for column in suspects] + [sorted(suspects[:2], key=str)]
        recipes |= dict(map(without, drops))
        for column in suspects[:1]:
            coarse = Recoding.coarsening(X[column])
            if coarse.reads_values and coarse(X).nunique() < X[column].astype(str).nunique():
                recodings = {**blind.recodings, column: coarse}
                recipes[f"{name} with {column} coarsened"] = replace(blind, recodings=recodings)
    return recipes


def _suspects(context: AuditContext, target: Disparity, choosing: np.ndarray) -> list[Hashable]:
    """Rank columns by their part in the gap in scores, times its share of all that they do."""
    effects = context.shared(permutation_effects)
    seen = np.isin(effects.rows, choosing)
    sides = target.sides(effects.rows[seen])
    contrast = np.diff(divide(sides, sides.sum(axis=1, keepdims=True)), axis=0)[0]
    ranks = {}
    for column in refits.blind_columns(context):
        effect = effects.by_column[column][seen]
        if (part := contrast @ effect) > 0:
            ranks[column] = part**2 / np.abs(effect).mean()
    return sorted(ranks, key=ranks.__getitem__, reverse=True)[:MOST_SUSPECTS]


def why_no_reductions(context: AuditContext) -> str | None:
    if not context.require_training().attributes:
        return "they need the groups of the training rows: pass sensitive_features_train"
    if rates_of(context.gap_metric) not in MOMENTS:
        return f"fairlearn has no constraint for {context.gap_metric}"
    return None


def reductions(
    context: AuditContext, targets: Sequence[Disparity], name: str, base: Recipe, cutoff: float
) -> dict[str, Recipe]:
    """List fairlearn's reductions of a model (Agarwal et al., 2018), on a grid of multipliers.

    This is fairlearn's GridSearch with two changes. Errors cost what the `cutoff` on the
    probability implies, so the fit is best where decisions are made and not at one half. And the
    grid runs only toward the groups that are worse off, all of the `targets` at once.
    """
    from fairlearn.reductions import ErrorRate

    actual = context.require_training().actual[refits.training_rows(context)].astype(int)
    objective = ErrorRate(costs={"fp": cutoff, "fn": 1 - cutoff})
    objective.load_data(actual[:, None], actual, sensitive_features=np.zeros(len(actual)))
    gains = objective.signed_weights().to_numpy(float)
    tilt = (
        cutoff * (1 - cutoff) * np.sum([_tilt(context, each, actual) for each in targets], axis=0)
    )
    who = " and ".join(f"{each.groups.name} = {each.group}" for each in targets)
    return {
        f"{name}, reweighted for {who} (strength {strength:g})": replace(
            base, gains=gains + strength * tilt
        )
        for strength in (STRENGTHS if tilt.any() else ())
    }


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
