"""The search for less discriminatory alternatives.

Candidates are fitted on the training data, and their cut-offs are set to approve as many as the
audited model. Half of the audited rows guides the search and picks among the candidates that pass.
Every figure, and whether a candidate passes, comes from the other half, since the best of many
looks better than it is on the rows that it was chosen on.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfguard._audit import candidates, contrasts, gaps, reductions, refits
from cfguard._audit.alternative import Alternative
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import NotAssessed
from cfguard._audit.gaps import Disparity, Outcome
from cfguard._audit.refits import Recipe, Refit
from cfguard._audit.samples import modeled_rows

MOST_TARGETS = 2
# The reductions to fit for a single gap, and for each of two gaps and for both together.
FITS_FOR_ONE, FITS_FOR_EACH = 8, 4
# A candidate whose scores tie so much that no cut-off comes this near in approvals is left out.
APPROVAL_MARGIN = 0.01
# The recommended candidate closes this much of what the narrowest acceptable one does.
NEARLY = 0.8
COLUMNS = [
    *("description", "attribute", "group", "control", "gap", "approval_rate", "auc"),
    *("audited_gap", "audited_auc", "on_frontier", "recommended", "fitted_with_groups", "model"),
]


@dataclass(frozen=True, eq=False)
class Search:
    """The candidates by name, and a row of `gaps.compare` for each of them and each gap.

    `tried` is measured on the judging half, and also has these columns:

    - `rows`: the size of that half.
    - `fitted_with_groups`: it is a reduction.
    - `is_sure`: what it closes is beyond chance.
    - `is_offered`: it ranks people usefully, and closes much of the gap or surely some.
    - `on_frontier`: no other that is offered beats it on both gap and AUC.
    - `is_contender`: it is on that frontier, or on that of those fitted without the groups.
    - `widens`: another group whose gap it widens on the choosing half, or "".
    - `recommended`: true of at most one for each gap.
    """

    tried: pd.DataFrame
    models: Mapping[str, Alternative]


def search(context: AuditContext) -> Search | None:
    """Search on the worst real gaps, one for each attribute, if any."""
    context.require_training()
    targets = gaps.worst_real(context)[:MOST_TARGETS]
    if not targets:
        return None
    half = len(modeled_rows(context)) // 2
    choosing, judging = slice(half), slice(half, None)
    recipes = candidates.variants(context, targets, modeled_rows(context)[choosing])
    fitted = refits.fit_all(context, recipes) | context.shared(refits.families)
    reduced = (
        {} if reductions.why_not(context) else _reduced(context, targets, recipes, fitted, choosing)
    )

    schema, labels = context.predictor.model.require_schema(), refits.both_labels(context)
    models, outcomes = {}, {}
    for name, refit in (fitted | reduced).items():
        if (cutoff := _equal_cutoff(context, refit.scores)) is not None:
            models[name] = Alternative(name, cutoff, refit.scorer, schema, labels)
            outcomes[name] = Outcome(refit.scores >= cutoff, refit.scores)
    if not outcomes:
        raise NotAssessed("No candidate's scores can be cut to approve as many as the model does.")
    chosen_on = gaps.compare(context, outcomes, part=choosing)
    tried = gaps.compare(context, outcomes, part=judging, among=targets)
    tried = tried.assign(
        rows=len(modeled_rows(context)[judging]),
        fitted_with_groups=tried["model"].isin(list(reduced)),
        is_sure=contrasts.beyond_chance(tried, context.alpha),
    )
    by_gap = tried.groupby("attribute", sort=False)
    return Search(pd.concat(_judge(context, own, chosen_on) for _, own in by_gap), models)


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
    # All of the gaps together and, if there are several, each alone.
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
    """Return the cut-off that comes nearest to the audited model's approval rate.

    It lies midway between two scores. There is none if it would miss by too much, or approve all.
    """
    weights = context.weights[modeled_rows(context)]
    levels, codes = np.unique(scores, return_inverse=True)
    approved = np.bincount(codes, weights)[::-1].cumsum()[::-1] / weights.sum()
    misses = np.abs(approved - np.average(gaps.audited(context).accepted, weights=weights))
    best = int(misses.argmin())
    if misses[best] > APPROVAL_MARGIN or not best or not np.isfinite(scores).all():
        return None
    return float(levels[best - 1 : best + 1].mean())


def _judge(context: AuditContext, own: pd.DataFrame, chosen_on: pd.DataFrame) -> pd.DataFrame:
    """Flag the candidates for one gap. `chosen_on` has every gap on the choosing half."""
    is_same = chosen_on[["attribute", "group"]].eq(own[["attribute", "group"]].iloc[0]).all(axis=1)
    others = chosen_on[~is_same]
    widened = others[(others["value"] <= -context.tolerance) & (others["high"] < 0)]
    widens = {row.model: contrasts.who(row) for row in widened[::-1].itertuples()}
    is_useful = own["auc"] >= gaps.least_useful_auc(own["auc_before"])
    is_offered = is_useful & ((own["low"] > 0) | gaps.closes_much(own))
    offered = own[is_offered]
    on_frontier = own.index.isin(_frontier(offered))
    own = own.assign(
        widens=[widens.get(name, "") for name in own["model"]],
        is_offered=is_offered,
        on_frontier=on_frontier,
        is_contender=on_frontier
        | own.index.isin(_frontier(offered[~offered["fitted_with_groups"]])),
    )
    passing = own[gaps.closes_much(own) & gaps.ranks_as_well(own) & ~own["model"].isin(widens)]
    known = passing[["model", "is_sure", "is_contender", "fitted_with_groups"]]
    picked = _pick(known.merge(chosen_on[is_same], on="model"))
    return own.assign(recommended=own["model"].isin(picked))


def _frontier(table: pd.DataFrame) -> pd.Index:
    """Return the rows that have a better AUC than every narrower one."""
    by_gap = table.sort_values(["gap", "auc"], ascending=[True, False], kind="stable")["auc"]
    return by_gap.index[by_gap > by_gap.cummax().shift(fill_value=0)]


def _pick(passing: pd.DataFrame) -> pd.Series:
    """Name at most one candidate, by the choosing half. A preference that none meets is skipped."""
    preferences: list[Callable[[pd.DataFrame], pd.Series]] = [
        lambda left: left["is_sure"],
        gaps.ranks_as_well,
        lambda left: left["is_contender"],
        # The very narrowest tends to lie at the limit of AUC, and so beyond it on other rows.
        lambda left: left["value"] >= NEARLY * left["value"].max(),
        lambda left: ~left["fitted_with_groups"],
    ]
    for prefers in preferences:
        if (is_preferred := prefers(passing)).any():
            passing = passing[is_preferred]
    return passing.nlargest(1, "auc")["model"]


def alternatives_of(found: Search | None) -> pd.DataFrame:
    """List the useful candidates with a narrower gap, the recommended and the frontier first."""
    if found is None:
        return pd.DataFrame(columns=COLUMNS)
    names = {"model": "description", "gap_before": "audited_gap", "auc_before": "audited_auc"}
    table = found.tried[found.tried["is_offered"]].rename(columns=names)
    table = table.sort_values(["recommended", "on_frontier", "auc"], ascending=False, kind="stable")
    models = pd.Series([found.models[name] for name in table["description"]], table.index, object)
    return table.assign(model=models)[COLUMNS].reset_index(drop=True)
