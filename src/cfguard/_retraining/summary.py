"""Condensing a retraining into its report, which keeps none of the applicants' rows."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from cfguard._commitments.honoring import facts_of, people_of
from cfguard._constraints.spread import Spread
from cfguard._models.added_rows import Added
from cfguard._models.fitting import Training
from cfguard._retraining.applicants import Applicants
from cfguard._retraining.report import COLUMNS, RetrainReport
from cfguard._retraining.retraining import Attempt, Retraining
from cfguard._tables.groups import FEWEST_SHOWN, MAX_GROUPS, split
from cfguard._values import as_floats, holds_numbers


def report_on(
    run: Retraining, kept: Attempt, strategy: str, stopped_by: str, immutable: Collection[Hashable]
) -> RetrainReport:
    commitments, plain, applicants = run.owed.commitments, run.attempts[0], run.applicants
    before, after = _figures(run, plain), _figures(run, kept)
    outcomes = [facts_of(commitments), plain.outcomes.add_suffix("_before"), kept.outcomes]
    recorded = [name for cohort in commitments.cohorts for name in cohort.groups]
    unread = [name for name in applicants.X if name not in run.points]  # of a holdout
    groups, people = {*immutable, *recorded}, people_of(commitments)
    columns = [name for name in applicants.X if name in groups or name in unread]
    return RetrainReport(
        strategy,
        stopped_by,
        commitments.as_of,
        commitments.head,
        n_refits=len(run.attempts) - 1,
        newly_approved=after["newly_approved"],
        newly_refused=after["newly_refused"],
        refit_noise=run.refit_noise or 0.0,
        accuracy_before=before["accuracy"],
        accuracy=after["accuracy"],
        accuracy_loss=before["accuracy"] - after["accuracy"],
        approval_rate_before=before["approval_rate"],
        approval_rate=after["approval_rate"],
        estimated_on=applicants.source,
        commitments=pd.concat(outcomes, axis=1)[COLUMNS],
        history=_history(run, kept),
        class_balance=_class_balance(run.training, kept.added),
        _figures=pd.DataFrame({"plain": before, "retrained": after}),
        _groups=_decisions_by_group(kept, applicants, columns),
        _people=people[[name for name in people if name in groups]],
        _own_groups=tuple(dict.fromkeys([*recorded, *unread])),
    )


def _figures(run: Retraining, attempt: Attempt) -> dict[str, float]:
    model, decisions = run.plain.holding(attempt.estimator), attempt.decisions
    scores = model.scores(run.applicants.X, decisions.favorable_label)
    rates = {"honor_rate": attempt.rate, "region_rate": attempt.region_rate}
    return rates | decisions.figures(scores, model.has_probabilities)


def _history(run: Retraining, kept: Attempt) -> pd.DataFrame:
    return pd.DataFrame(
        {"honor_rate": each.rate, "region_rate": each.region_rate}
        | each.decisions.shares()
        | {"decision_change": each.decision_change, "kept": each is kept}
        for each in run.attempts
    ).rename_axis("refit")


def _decisions_by_group(kept: Attempt, people: Applicants, names: list[Hashable]) -> pd.DataFrame:
    tables = []
    for name in names:
        if holds_numbers(values := people.X[name]) or values.nunique() < MAX_GROUPS:
            groups = split(str(name), _impersonal(values, len(values) // people.copies))
            table = kept.decisions.by(groups).assign(column=name)
            table["n"] //= people.copies
            tables.append(table[table["n"] >= FEWEST_SHOWN])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _impersonal(values: pd.Series, n_people: int) -> pd.Series:
    """Round amounts down, so that the edge of a band is not one person's value."""
    if not holds_numbers(values) or values.nunique() * FEWEST_SHOWN <= n_people:
        return values
    numbers = as_floats(values)
    step = Spread.learn(numbers, ()).step
    return pd.Series(np.floor(numbers / step) * step)


def _class_balance(training: Training, added: Added | None) -> pd.DataFrame:
    weights = pd.Series(training.weights / training.weights.mean())
    real = trained = weights.groupby(training.labels).sum()
    if added and not added.rebalance:
        trained = real + np.array([added.weights[added.y == label].sum() for label in real.index])
    return pd.DataFrame({"plain": real / real.sum(), "retrained": trained / trained.sum()})
