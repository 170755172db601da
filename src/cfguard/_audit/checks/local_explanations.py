"""Can the explanations of single decisions be trusted?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd
from scipy import stats

from cfguard._audit import local
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding
from cfguard._audit.samples import largest
from cfguard._seeds import seeded

N_PEOPLE = 24


@dataclass(frozen=True, eq=False)
class Explained:
    """Explanations of the people at `rows`: a row of weights each, and how good it is."""

    rows: np.ndarray
    weights: pd.DataFrame
    quality: pd.DataFrame


def explained(context: AuditContext) -> Explained:
    rows = _people(context)
    people = context.X.take(rows)
    runs = local.neighborhoods(context, people, n_runs=2, n_neighbors=64, n_donors=16)
    if context.explainer is None:
        first, second = (
            pd.DataFrame([local.lime_weights(each[run]) for each in runs], columns=people.columns)
            for run in (0, 1)
        )
    else:
        first, second = (_ask_explainer(context, people, run) for run in (0, 1))
    first, second = first.fillna(0.0), second.fillna(0.0)
    quality = [
        (local.fidelity(first.iloc[i], fresh), local.stability(first.iloc[i], second.iloc[i]))
        for i, (_, fresh) in enumerate(runs)
    ]
    return Explained(rows, first, pd.DataFrame(quality, columns=["fidelity", "stability"]))


def _people(context: AuditContext) -> np.ndarray:
    """Pick people from each large group in turn."""
    rng = context.rng("explained")
    n_groups = max(2, N_PEOPLE // len(context.attributes) // 2)
    queues = [
        rng.permutation(np.flatnonzero(groups.codes == code))[:N_PEOPLE]
        for groups in context.attributes
        for code in largest(groups, 1)[:n_groups]
    ]
    turns = zip_longest(*queues)
    picked = dict.fromkeys(row for turn in turns for row in turn if row is not None)
    return np.array(list(picked)[: max(N_PEOPLE, 4 * len(context.attributes))])


def _ask_explainer(context: AuditContext, people: pd.DataFrame, run: int) -> pd.DataFrame:
    assert context.explainer is not None
    columns = context.predictor.columns
    with seeded(context.predictor.seed + run):
        answer = context.explainer(context.predictor.model.present(people))
    if isinstance(answer, pd.DataFrame) and answer.columns.isin(columns).all():
        answer = answer.reindex(columns=columns, fill_value=0.0)
    weights = np.asarray(answer, dtype=float)
    if weights.shape != (len(people), len(columns)):
        raise ValueError(
            f"explainer must return one weight for each row and column, {len(people)} by "
            f"{len(columns)}, but its result has the shape {weights.shape}."
        )
    return pd.DataFrame(weights, columns=columns).reindex(columns=people.columns)


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    found, records = context.shared(explained), []
    n = len(found.rows)
    for measure, meaning in [
        ("fidelity", "of the model's behavior around a person is what the explanation says"),
        ("stability", "of an explanation is the same in a second run"),
    ]:
        ordered = np.sort(found.quality[measure])
        # The median's interval lies between two order statistics, as in the sign test.
        margin = max(int(stats.binom.ppf(0.025, n, 0.5)) - 1, 0)
        value, low, high = float(np.median(ordered)), ordered[margin], ordered[-1 - margin]
        records.append({"measure": measure, "n": n, "value": value, "low": low, "high": high})
        if high < local.FLOOR:
            yield Finding(
                "warning",
                f"The local explanations have low {measure}: typically only {value:.0%} {meaning} "
                f"(95% interval {low:.0%} to {high:.0%}).",
                action="Don't give these explanations as reasons, or as evidence of fairness. Use "
                "a simpler model or another explainer.",
                feature=measure,
                value=value,
                low=low,
                high=high,
            )
    title = "Median quality of the local explanations"
    plot = Dots("measure", reference=local.FLOOR)
    yield Exhibit("explanation_quality", title, pd.DataFrame(records), plot, percent=True)
    sizes = found.weights.abs().mean().sort_values(ascending=False, kind="stable")
    shares = (sizes / (sizes.sum() or 1)).rename_axis("feature").reset_index(name="value")
    title = "Each column's share of the local explanations"
    yield Exhibit("local_explanations", title, shares, Dots("feature"), percent=True)
    if context.show_individuals:
        table = pd.concat([found.quality, found.weights], axis=1)
        table.insert(0, "row of X", context.index[found.rows].to_flat_index())
        yield Exhibit("explained_people", "Each explained person's weights", table)


CHECK = Check(
    "local_explanations",
    "influential_variables",
    run,
    method=f"Explains {N_PEOPLE} people from across the groups twice, with LIME or the explainer "
    "given. Fidelity is measured on neighbors that the explanation hasn't seen, and stability "
    "between the two runs. Warns if either is surely under one half.",
    kind="local",
    audiences=("engineer", "applicant"),
    statistical=False,
)
