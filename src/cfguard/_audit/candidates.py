"""The variants of the audited model that the search tries. None is given a sensitive attribute."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from cfguard._audit import refits
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import NotAssessed
from cfguard._audit.gaps import Disparity
from cfguard._audit.permutation import permutation_effects
from cfguard._audit.recoding import Recoding
from cfguard._audit.refits import Recipe
from cfguard._models.inspection import simpler_settings
from cfguard._stats.rates import divide
from cfguard._wording import listing

SAME_MODEL = "the same model"
MOST_SUSPECTS, MOST_SETTINGS = 3, 2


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
    own = [column for column in context.predictor.columns if column in context.sensitive_columns]

    def without(columns: Sequence[Hashable]) -> tuple[str, Recipe]:
        dropped = [*own, *columns]
        names = " and ".join(listing(part) for part in (dropped[:-1], dropped[-1:]) if part)
        name = f"{SAME_MODEL} without {names}" if dropped else SAME_MODEL
        return name, Recipe(estimator, {c: Recoding.dropping(X[c]) for c in dropped})

    name, blind = without([])
    recipes, but = {name: blind}, f"{name}, and with" if own else f"{name} with"
    for setting, simpler in islice(simpler_settings(estimator), MOST_SETTINGS):
        recipes[f"{but} {setting}"] = replace(blind, estimator=simpler)
    for target in targets:
        suspects = _suspects(context, target, choosing)
        drops = [[column] for column in suspects] + [sorted(suspects[:2], key=str)]
        recipes |= dict(map(without, drops))
        for column in suspects[:1]:
            coarse = Recoding.coarsening(X[column])
            if coarse.reads_values and coarse(X).nunique() < X[column].astype(str).nunique():
                recodings = {**blind.recodings, column: coarse}
                recipes[f"{but} {column} coarsened"] = replace(blind, recodings=recodings)
    return recipes


def _suspects(context: AuditContext, target: Disparity, choosing: np.ndarray) -> list[Hashable]:
    """Return the columns that add most to a gap in scores, and do little else.

    A column's `part` is how much more it adds to the control's mean score than to the group's. That
    is weighted by its ratio to the column's whole effect, which favors a pure proxy.
    """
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
