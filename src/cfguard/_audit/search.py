"""The search for less discriminatory alternatives.

Candidates are fitted on the training data, and their cut-offs are set to approve as many as the
audited model. Half of the audited rows chooses among them. Gaps and AUCs come from the other half,
since the best of many looks better than it is on the rows that it was chosen on.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfguard._audit import candidates, gaps, reductions, refits
from cfguard._audit.alternative import Alternative
from cfguard._audit.context import AuditContext
from cfguard._audit.encoding import modeled_rows
from cfguard._audit.findings import NotAssessed
from cfguard._audit.gaps import Disparity, Outcome
from cfguard._audit.refits import Recipe, Refit

MOST_TARGETS = 2
# The reductions to fit for a single gap, and for each of two gaps and for both together.
FITS_FOR_ONE, FITS_FOR_EACH = 8, 4
# A candidate whose scores tie so much that no cut-off comes this near in approvals is left out.
APPROVAL_MARGIN = 0.01
# The recommended candidate closes this much of what the narrowest acceptable one does.
NEARLY = 0.8
COLUMNS = [
    *("description", "attribute", "group", "control", "gap", "approval_rate", "auc"),
    *("audited_gap", "audited_auc", "on_frontier", "recommended", "model"),
]


@dataclass(frozen=True, eq=False)
class Search:
    """What was tried: rows as from `gaps.compare`, for each candidate and each gap searched on.

    The choosing half adds four flags: `is_narrower` than the audited model; `on_frontier`, if no
    other is both narrower and ranks better; `recommended`, for one that ranks as well and widens no
    other gap; and `runner_up`, for the best-ranking one that halves the gap.
    """

    tried: pd.DataFrame
    models: Mapping[str, Alternative]


def search(context: AuditContext) -> Search | None:
    """Search on the surest real gaps, one for each attribute, if any."""
    context.require_training()
    targets = [each for each in gaps.worst_off(context) if each.is_real][:MOST_TARGETS]
    if not targets:
        return None
    half = len(modeled_rows(context)) // 2
    choosing, judging = slice(half), slice(half, None)
    recipes = candidates.variants(context, targets, modeled_rows(context)[choosing])
    fitted = refits.fit_all(context, recipes) | context.shared(refits.families)
    if not reductions.why_not(context):
        fitted |= _reduced(context, targets, recipes, fitted, choosing)

    schema, labels = context.predictor.model.require_schema(), refits.both_labels(context)
    models, outcomes = {}, {}
    for name, refit in fitted.items():
        if (cutoff := _equal_cutoff(context, refit.scores)) is not None:
            models[name] = Alternative(name, cutoff, refit.scorer, schema, labels)
            outcomes[name] = Outcome(refit.scores >= cutoff, refit.scores)
    if not outcomes:
        raise NotAssessed("No candidate's scores can be cut to approve as many as the model does.")
    chosen_on = gaps.compare(context, outcomes, part=choosing)
    tried = gaps.compare(context, outcomes, part=judging, among=targets)
    choices = pd.concat([_choose(context, chosen_on, each) for each in targets], ignore_index=True)
    return Search(tried.join(choices), models)


def _reduced(
    context: AuditContext,
    targets: list[Disparity],
    recipes: Mapping[str, Recipe],
    fitted: Mapping[str, Refit],
    choosing: slice,
) -> dict[str, Refit]:
    """Fit reductions of the blind audited model, or of a family that ranks clearly better."""
    bases = dict(list(recipes.items())[:1]) | {name: Recipe(name) for name in refits.FAMILIES}
    outcomes = {n: gaps.approving(context, fitted[n].scores) for n in bases if n in fitted}
    table = gaps.compare(context, outcomes, part=choosing, among=targets[:1])
    aucs = table.set_index("model")["auc"].copy()
    aucs[aucs.index.isin(list(refits.FAMILIES))] -= gaps.AUC_MARGIN
    aims = [targets, *([each] for each in targets if len(targets) > 1)]
    n_fits = FITS_FOR_ONE if len(aims) == 1 else FITS_FOR_EACH
    for name in aucs.sort_values(ascending=False, kind="stable").index:
        found: dict[str, Refit] = {}
        for aim in aims:
            base = bases[name], fitted[name]
            found |= reductions.reductions(context, aim, name, base, choosing, n_fits)
        if found:
            return found
    return {}


def _equal_cutoff(context: AuditContext, scores: np.ndarray) -> float | None:
    """Return the cut-off that comes nearest to the audited model's approval rate."""
    weights = context.weights[modeled_rows(context)]
    levels, codes = np.unique(scores, return_inverse=True)
    approved = np.bincount(codes, weights)[::-1].cumsum()[::-1] / weights.sum()
    misses = np.abs(approved - np.average(gaps.audited(context).accepted, weights=weights))
    best = int(misses.argmin())
    if misses[best] > APPROVAL_MARGIN or not best or not np.isfinite(scores).all():
        return None
    return float(levels[best - 1 : best + 1].mean())


def _choose(context: AuditContext, table: pd.DataFrame, target: Disparity) -> pd.DataFrame:
    is_target = (table["attribute"] == target.groups.name) & (table["group"] == target.group)
    own = table[is_target]
    widened = table[~is_target & (table["value"] <= -context.tolerance) & (table["high"] < 0)]
    is_narrower = (own["low"] > 0) | (own["value"] >= gaps.LEAST_CLOSED * own["gap_before"])
    is_harmless = ~own["model"].isin(widened["model"])
    by_gap = own.sort_values(["gap", "auc"], ascending=[True, False], kind="stable")["auc"]
    on_frontier = is_narrower & (by_gap > by_gap.cummax().shift(fill_value=0))
    acceptable = own[is_narrower & is_harmless & gaps.ranks_as_well(own)]
    # The very narrowest tends to lie at the limit of AUC, and so beyond it on other rows.
    best = acceptable[acceptable["value"] >= NEARLY * acceptable["value"].max()].nlargest(1, "auc")
    halving = own[is_harmless & (own["gap"] <= own["gap_before"] / 2)].nlargest(1, "auc")
    flags = {"is_narrower": is_narrower, "on_frontier": on_frontier}
    picks = {"recommended": best, "runner_up": halving}
    return pd.DataFrame(flags | {name: own.index.isin(rows.index) for name, rows in picks.items()})


def alternatives_of(found: Search | None) -> pd.DataFrame:
    """List the candidates with a narrower gap, the recommended and the frontier first."""
    if found is None:
        return pd.DataFrame(columns=COLUMNS)
    names = {"model": "description", "gap_before": "audited_gap", "auc_before": "audited_auc"}
    table = found.tried[found.tried["is_narrower"]].rename(columns=names)
    table = table.sort_values(["recommended", "on_frontier", "auc"], ascending=False, kind="stable")
    models = pd.Series([found.models[name] for name in table["description"]], table.index, object)
    return table.assign(model=models)[COLUMNS].reset_index(drop=True)
