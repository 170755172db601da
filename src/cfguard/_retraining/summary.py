"""Condensing a retraining into its report, which keeps none of the applicants' rows."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from cfguard._commitments.honoring import facts_of, people_of
from cfguard._models.added_rows import Added
from cfguard._retraining.comparison import Comparison
from cfguard._retraining.report import COLUMNS, RetrainReport
from cfguard._retraining.retraining import Attempt, Retraining
from cfguard._tables.groups import FEWEST_SHOWN, MAX_GROUPS, split
from cfguard._values import holds_numbers


def report_on(
    run: Retraining, kept: Attempt, strategy: str, stopped_by: str, immutable: Collection[Hashable]
) -> RetrainReport:
    commitments, plain, applicants = (
        run.owed.commitments,
        run.attempts[0],
        kept.comparison.applicants,
    )
    before, after = (
        {"honor_rate": each.rate, "region_rate": each.region_rate}
        | each.comparison.figures(run.plain.holding(each.estimator))
        for each in (plain, kept)
    )
    outcomes = [facts_of(commitments), plain.outcomes.add_suffix("_before"), kept.outcomes]
    groups = {*immutable, *(name for cohort in commitments.cohorts for name in cohort.groups)}
    people = people_of(commitments)
    columns = [name for name in applicants.X if name in groups or name not in run.points]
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
        class_balance=_class_balance(run.training.labels, kept.added),
        _figures=pd.DataFrame({"plain": before, "retrained": after}),
        _groups=_decisions_by_group(plain.comparison, kept.comparison, columns),
        _people=people[[name for name in people if name in groups]],
    )


def _history(run: Retraining, kept: Attempt) -> pd.DataFrame:
    shares = pd.DataFrame(each.comparison.shares() for each in run.attempts)
    tried = pd.DataFrame(
        [
            (each.rate, each.region_rate, each.decision_change, each is kept)
            for each in run.attempts
        ],
        columns=["honor_rate", "region_rate", "decision_change", "kept"],
    )
    costs = shares[["newly_approved", "newly_refused", "bad_rate"]].assign(
        accuracy_loss=shares["accuracy"][0] - shares["accuracy"]
    )
    return pd.concat([tried.drop(columns="kept"), costs, tried["kept"]], axis=1).rename_axis(
        "refit"
    )


def _decisions_by_group(plain: Comparison, kept: Comparison, names: list[Hashable]) -> pd.DataFrame:
    people, rows = kept.applicants, []
    marks = {"approval_rate_before": plain.marks()["approval_rate"]} | kept.marks()
    del marks["accuracy"]
    for name in names:
        if holds_numbers(values := people.X[name]) or values.nunique() < MAX_GROUPS:
            groups = split(str(name), values)
            totals = np.bincount(groups.codes, people.weights).clip(1e-300)
            shares = {
                k: np.bincount(groups.codes, people.weights * v) / totals for k, v in marks.items()
            }
            sizes = groups.sizes // people.copies
            table = pd.DataFrame({"column": name, "group": groups.labels, "n": sizes, **shares})
            rows.append(table[sizes >= FEWEST_SHOWN])
    return pd.concat(rows, ignore_index=True) if rows else pd.DataFrame()


def _class_balance(y: np.ndarray, added: Added | None) -> pd.DataFrame:
    real = trained = pd.Series(y).value_counts().sort_index().rename_axis(None)
    if added and not added.rebalance:
        trained = real + np.array([added.weights[added.y == label].sum() for label in real.index])
    return pd.DataFrame({"plain": real / real.sum(), "retrained": trained / trained.sum()})
