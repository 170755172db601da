"""The recourse check: refused people get advice, at a like cost in every group."""

import numpy as np
import pandas as pd

from cfguard._gate.evidence import Evidence, above, below, require_shares
from cfguard._gate.redaction import name_group
from cfguard._models.model import Model
from cfguard._stats.advice_cost import mean_costs
from cfguard._tables.frames import as_frame
from cfguard._tables.groups import read_groups
from cfguard._types import Classifier, SensitiveFeatures, Table
from cfguard._values import is_number
from cfguard._wording import count, first_few


def measure_recourse(
    model: Classifier,
    X: Table,
    *,
    sensitive_features: SensitiveFeatures,
    min_availability: float,
    max_cost_gap: float | None,
    show_values: bool,
) -> Evidence:
    require_shares(min_availability=min_availability)
    if max_cost_gap is not None and not (is_number(max_cost_gap) and max_cost_gap >= 0):
        raise ValueError(f"max_cost_gap must be a cost of 0 or more, not {max_cost_gap!r}.")
    if max_cost_gap is not None and sensitive_features is None:
        raise ValueError("max_cost_gap needs groups. Pass sensitive_features.")
    if not len(as_frame(X)):
        raise ValueError("X has no rows, so there is nothing to check.")
    groups = None if sensitive_features is None else read_groups(sensitive_features, X)
    subject = "" if groups is None else groups.name
    advice = Model.of(model, X).explain(X)
    refused = (advice.status != "already_favorable").to_numpy()
    if not refused.any():
        summary = f"none of {count(len(refused), 'row')} is refused, so nobody needs advice"
        return Evidence(summary, {"refused": 0}, [], subject=subject, empty=True)

    people = pd.DataFrame({"found": advice.found, "cost": advice.cost.to_numpy()})[refused]
    figures = {
        "refused": len(people),
        "availability": people["found"].mean(),
        "mean_cost": people["cost"].mean(),
    }
    summary = f"advice for {people['found'].sum():,} of {count(len(people), 'refused row')}"
    what = "The share of refused rows with advice"
    broken = below(what, figures["availability"], "min_availability", min_availability)
    if groups is not None:
        sized = zip(groups.labels, groups.sizes, strict=True)
        labels = [name_group(label, size, show_values) for label, size in sized]
        short = []
        for code, found in people["found"].groupby(groups.codes[refused]):
            whose = f"{what} in {labels[code]} ({found.sum():,} of {len(found):,})"
            short += below(whose, found.mean(), "min_availability", min_availability)
        costs = mean_costs(advice.cost, groups.codes, refused)
        # NaN where nobody has advice, or there is no second group.
        figures["cost_gap"] = width = np.ptp(costs.to_numpy()) if len(costs) > 1 else np.nan
        low, high = (f"{costs.iloc[i]:.3f} for {labels[costs.index[i]]}" for i in (0, -1))
        what = f"The gap in the mean cost of advice ({low}, {high})"
        broken += first_few(short) + above(what, width, "max_cost_gap", max_cost_gap)
        summary += f", cost gap {width:.3f}"
    notes = ["Next: model.explain(X).reason says why a row has no advice."]
    lacking = broken and not people["found"].all()
    return Evidence(summary, figures, broken, notes if lacking else [], subject)
