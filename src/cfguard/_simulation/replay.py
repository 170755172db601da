"""The loop of a simulation: retrain, meet those who come back, advise those who are refused."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.terms import Terms
from cfguard._constraints.constraints import Constraints
from cfguard._estimators.commitment import CommitmentClassifier
from cfguard._estimators.recourse import RecourseClassifier
from cfguard._ledger import Ledger
from cfguard._models.model import Model
from cfguard._models.replacing import without_commitments
from cfguard._recourse.engine import Durability
from cfguard._retraining.report import BrokenCommitmentsWarning
from cfguard._retraining.strategies import BUILT_IN
from cfguard._seeds import RandomState, as_generator
from cfguard._simulation.periods import Periods, dated_periods, lending_periods
from cfguard._simulation.results import Simulation
from cfguard._stats.decisions import Decisions
from cfguard._tables.frames import as_frame, to_container
from cfguard._types import Estimator, Label, PerRow, Table
from cfguard._validation import as_count, as_share
from cfguard.datasets import LENDING_CONSTRAINTS
from cfguard.metrics._honor import honor_report

# The throwaway ledgers run on a clock of their own, at one round a day.
_EPOCH, _ROUND = datetime(2000, 1, 1, tzinfo=UTC), timedelta(days=1)


@dataclass(frozen=True)
class _Scenario:
    periods: Periods
    max_advised: int
    open_for: int
    follow_through: float
    window: int | None
    seed: int


def simulate(
    estimator: Estimator,
    X: Table | None = None,
    y: PerRow | None = None,
    *,
    dates: Hashable | PerRow = None,
    favorable_label: Label = None,
    threshold: float | None = None,
    constraints: Constraints | None = None,
    durability: Durability = "auto",
    strategies: Sequence[str] | Mapping[str, Mapping[str, Any]] = ("augment", "adaptive"),
    n_rounds: int = 6,
    max_advised: int = 400,
    open_for: int = 2,
    follow_through: float = 0.6,
    window: int | None = None,
    random_state: RandomState = 0,
) -> Simulation:
    """Replay rounds of advice and retraining, and compare strategies with plain retraining.

    In each round the model is refitted on all earlier rows, people who followed their advice come
    back somewhere in its region, and refused applicants get advice. Each strategy gives its own
    advice and keeps its own throwaway ledger.

    Parameters
    ----------
    estimator : classifier
        Unfitted, with its whole preprocessing.
    X, y : table, and one label per row
        Your history. By default, drifting applicants from `make_lending`.
    dates : column of X, or one date or number per row
        A column that is named here is not shown to the model.
    favorable_label, threshold, constraints, durability
        As in `CommitmentClassifier`. With X, the label and the constraints are needed.
    strategies : names, or a dict of name to options of `CommitmentClassifier`
        Plain retraining always runs too, under the name "plain".
    n_rounds : int
        How many times to retrain.
    max_advised : int
        The most refused applicants who get advice in one round.
    open_for : int
        How many retrains a commitment outlives.
    follow_through : float
        The share of advised people who make the changes and come back in time.
    window : int or None
        Train on this many of the latest periods only.
    random_state : int, Generator, RandomState or None
        Seeds the made-up applicants, who comes back, and with which values.

    Returns
    -------
    Simulation
        The figures of each strategy in each round.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, simulate
    >>> from cfguard.datasets import make_lending
    >>> X, y = make_lending(600)
    >>> simulation = simulate(
    ...     LogisticRegression(),
    ...     X[["late_payments", "years_employed"]],
    ...     y,
    ...     dates=X.index // 100,
    ...     favorable_label=1,
    ...     constraints=Constraints(),
    ...     strategies=["adaptive"],
    ...     n_rounds=1,
    ... )
    >>> simulation.to_frame().index.tolist()
    ['plain', 'adaptive']
    """
    if isinstance(estimator, RecourseClassifier):
        raise TypeError("simulate wraps the classifier itself. Pass model.estimator.")
    counts = {"n_rounds": n_rounds, "max_advised": max_advised, "open_for": open_for}
    for name, value in (counts | ({} if window is None else {"window": window})).items():
        as_count(value, name)
    as_share(follow_through, "follow_through")
    rng = as_generator(random_state)
    if X is None:
        periods = lending_periods(n_rounds, rng)
        favorable_label = 1 if favorable_label is None else favorable_label
        constraints = constraints or LENDING_CONSTRAINTS
    else:
        periods = dated_periods(X, y, dates, n_rounds)
    seed = int(rng.integers(2**31))
    scenario = _Scenario(periods, max_advised, open_for, follow_through, window, seed)
    shared: dict[str, Any] = {
        "favorable_label": favorable_label,
        "threshold": threshold,
        "constraints": constraints,
        "durability": durability,
        "terms": Terms(expires_in=(open_for + 0.5) * _ROUND),
        "random_state": seed,
    }
    models = {"plain": RecourseClassifier(estimator, **shared)} | {
        name: CommitmentClassifier(estimator, **(shared | dict(options)))
        for name, options in _options_by_name(strategies).items()
    }
    records = []
    # A budget that binds shows in the results, and is no cause for alarm in a replay.
    quiet = warnings.catch_warnings(action="ignore", category=BrokenCommitmentsWarning)
    with TemporaryDirectory(prefix="cfguard-") as folder, quiet:
        for number, (name, model) in enumerate(models.items()):
            model.set_params(ledger=Ledger.create(Path(folder) / f"{number}.db"))
            records += [{"strategy": name, **record} for record in _replay(model, scenario)]
    rounds = pd.DataFrame(records)
    reports = rounds.pop("report").dropna().groupby(rounds["strategy"], sort=False)
    return Simulation(_against_plain(rounds), {name: list(each) for name, each in reports})


def _options_by_name(strategies: Any) -> dict[str, Mapping[str, Any]]:
    if isinstance(strategies, Mapping):
        if "plain" in strategies:
            raise ValueError("'plain' names plain retraining, which always runs. Use another name.")
        return dict(strategies)
    names = [strategies] if isinstance(strategies, str) else list(strategies)
    for name in names:
        if name not in ("plain", *BUILT_IN):
            raise ValueError(
                f"There is no strategy {name!r}. Choose 'augment' or 'adaptive', or name your own, "
                "as in strategies={'mine': {'strategy': my_strategy}}."
            )
    return {name: {"strategy": name} for name in names if name != "plain"}


def _replay(model: RecourseClassifier, scenario: _Scenario) -> Iterator[dict[str, Any]]:
    periods, favorable = scenario.periods, model.favorable_label
    on_their_way: list[pd.DataFrame] = []  # each indexed by the round of return and subject ID
    for number, start in enumerate(periods.starts[1:]):
        now, period = _EPOCH + number * _ROUND, number + 1
        first = 0 if scenario.window is None else max(0, period - scenario.window)
        model.fit(*periods.rows(first, period), as_of=now)
        honor = honor_report(model, model.ledger, as_of=now)
        turned_down = _meet_returns(model, on_their_way, number, now) != favorable
        by_model, in_the_end = turned_down["model_decision"], turned_down["decision"]
        applicants, outcomes = periods.rows(period, period + 1)
        decisions = np.asarray(model.predict(applicants))
        plain = np.asarray(without_commitments(model).predict(applicants))
        compared = Decisions(favorable, outcomes, np.ones(len(outcomes)), plain, decisions)
        scorer = Model.of(model)
        yield {
            "round": number,
            "start": start,
            "open_commitments": honor.n_commitments,
            "honor_rate": honor.rate,
            "region_rate": honor.region_rate,
            "returned": len(turned_down),
            "uces": int(by_model.sum()),
            "kept_by_decide": int((by_model & ~in_the_end).sum()),
            **compared.figures(scorer.scores(applicants, favorable), scorer.has_probabilities),
            "report": getattr(model, "retrain_report_", None),
        }
        refused = as_frame(applicants)[decisions != favorable]
        if len(refused) and period + 1 < len(periods.starts):
            on_their_way.append(_advise(model, refused, scenario, number, now))


def _advise(
    model: RecourseClassifier,
    refused: pd.DataFrame,
    scenario: _Scenario,
    number: int,
    now: datetime,
) -> pd.DataFrame:
    """Issue advice, and return the values and rounds with which its followers will come back."""
    rng = np.random.default_rng([scenario.seed, number])
    advised = refused.sample(min(len(refused), scenario.max_advised), random_state=rng)
    subject_ids = np.array([f"{number}-{i}" for i in range(len(advised))])
    X = to_container(advised, scenario.periods.container)
    advice = model.issue(X, subject_ids=subject_ids, as_of=now)
    returns = advice.regions.sample(rng)
    due = number + rng.integers(1, scenario.open_for + 1, len(returns))
    returns.index = pd.MultiIndex.from_arrays([due, subject_ids[advice.found]])
    return returns[rng.random(len(returns)) < scenario.follow_through]


def _meet_returns(
    model: RecourseClassifier, on_their_way: list[pd.DataFrame], number: int, now: datetime
) -> pd.DataFrame:
    """Decide on those who come back in this round: by the model alone, and by the contract."""
    columns = ["model_decision", "decision"]
    due = [rows[rows.index.get_level_values(0) == number] for rows in on_their_way]
    if not any(map(len, due)):
        return pd.DataFrame(columns=columns)
    back = pd.concat([rows for rows in due if len(rows)])
    X = back.reset_index(drop=True)
    decided = model.decide(X, subject_ids=back.index.get_level_values(1).tolist(), as_of=now)
    return decided[columns]


def _against_plain(rounds: pd.DataFrame) -> pd.DataFrame:
    plain = rounds[rounds["strategy"] == "plain"].set_index("round")
    return rounds.assign(
        accuracy_change=rounds["accuracy"] - rounds["round"].map(plain["accuracy"]),
        approval_creep=rounds["approval_rate"] - rounds["round"].map(plain["approval_rate"]),
    )
