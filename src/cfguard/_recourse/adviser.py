"""What a fitted wrapper keeps in order to give advice, and the way from a table to `Advice`."""

import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs

from cfguard._constraints.constraints import Constraints
from cfguard._constraints.kinds import Kinds
from cfguard._constraints.learned import Learned
from cfguard._constraints.nearness import Neighborhood, sample_rows
from cfguard._constraints.rules import Rules
from cfguard._errors import PersonalValueError
from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._models.repeatability import require_deciding_by_columns
from cfguard._models.thawing import is_frozen
from cfguard._recourse.advice import Advice
from cfguard._recourse.durability import learn_outlook
from cfguard._recourse.engine import Durability, Engine
from cfguard._recourse.outlook import Outlook
from cfguard._recourse.paths import SideConstraint, Target
from cfguard._recourse.points_table import learn_points
from cfguard._recourse.probes import probe_problem
from cfguard._recourse.problem import Problem, RowBounds
from cfguard._recourse.results import Applicants, SearchResult
from cfguard._seeds import seeded
from cfguard._tables.columns import columns_of
from cfguard._tables.frames import as_frame, container_of, per_row, require_columns
from cfguard._tables.plain_state import PlainState
from cfguard._validation import as_count
from cfguard._values import as_floats, as_python
from cfguard._workers import staying_on_this_worker

MAX_OPTIONS = 20
# Rows times levers that are searched at once.
CELLS_PER_CHUNK = 25_000
MIN_ROWS_PER_JOB = 100


@dataclass(frozen=True)
class Adviser(PlainState):
    also_accepting: tuple[Any, ...] = ()  # other fits, which must accept the advice too
    learned: Learned | None = None
    outlook: Outlook | None = None
    obstacle: str | None = None  # why there is no outlook although one was asked for
    # The favorable label and the threshold that those two were learned for.
    learned_for: tuple[Any, float | None] = (None, None)
    real: pd.DataFrame | None = None  # favorably labeled rows, kept only for near_data
    _engines: dict[Any, Engine] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        # An engine holds an applicant's row as its example, and is quick to build again.
        return {**super().__getstate__(), "_engines": {}}

    @classmethod
    def learn(
        cls,
        model: Model,
        plain: Model,
        training: Training,
        *,
        favorable_label: Any,
        constraints: Constraints | None,
        durability: Durability,
        seed: int,
    ) -> "Adviser":
        """Check the options against the columns of X, and learn what they call for."""
        adviser = cls(() if plain is model else (plain.estimator,))
        if model.schema is None or favorable_label is None:  # it still fits and predicts
            if model.schema is not None and constraints is not None:
                _kinds(model, constraints)
            return adviser
        label, kinds = model.label(favorable_label), _kinds(model, constraints)
        table, favorable = model.schema.select(training.X), training.labels == label
        learned, trend_fit = Learned.from_labels(kinds, table, favorable, training.weights)
        with suppress(Exception), seeded(seed):  # without points, nothing makes up for a drift
            points = learn_points(plain, label, Rules.of(kinds, learned), training, seed)
            learned = replace(learned, points=points)
        outlook = obstacle = None
        if durability is not None:
            may_refit = durability != "auto" or not is_frozen(plain.estimator)
            evidence = plain, label, Rules.of(kinds, learned), trend_fit, training
            # A refit may fail on values that its sample lacks, though the model itself takes them.
            for refit in (True, False) if may_refit else (False,):
                try:
                    with seeded(seed):
                        outlook = learn_outlook(*evidence, may_refit=refit, seed=seed)
                    obstacle = None
                    break
                except Exception as error:  # a model that can't be asked about rows still fits
                    obstacle = f"{type(error).__name__}: {error}"
        return replace(
            adviser,
            learned=learned,
            outlook=outlook,
            obstacle=obstacle,
            learned_for=_policy(model, label),
            real=sample_rows(table[favorable]) if kinds.constraints.near_data else None,
        )

    def rules(
        self, model: Model, label: Any, constraints: Constraints | None, term_days: float
    ) -> Rules:
        same = as_python(label) == self.learned_for[0]
        learned = _needs_fit(self.learned if same else None, "favorable_label")
        if _policy(model, label) != self.learned_for:  # the points count from another cut-off
            learned = replace(learned, points=None)
        return Rules.of(_kinds(model, constraints), learned, term_days)

    @staying_on_this_worker()
    def advise(
        self,
        model: Model,
        X: Any,
        *,
        favorable_label: Any,
        constraints: Constraints | None,
        durability: Durability,
        term_days: float,
        n_options: int,
        bounds: Mapping[Hashable, tuple[Any, Any]] | None,
        n_jobs: int | None,
        progress: bool | None,
    ) -> Advice:
        label, schema = model.label(favorable_label), model.require_schema()
        as_count(n_options, "n_options", most=MAX_OPTIONS)
        selected = schema.select(X)
        conformed, own = schema.conform(selected), columns_of(selected)
        columns = own if conformed is selected else columns_of(conformed)
        if len(selected):
            engine = self._engine(model, label, constraints, durability, term_days, conformed)
            rules, why_slow = engine.rules, engine.why_slow
        else:
            rules, why_slow = self.rules(model, label, constraints, term_days), None
        row_bounds = _read_bounds(bounds or {}, rules, selected.index)
        problem = Problem.pose(rules, columns, row_bounds)
        batch = Applicants(own, problem, row_bounds)
        outcomes = (
            _run(engine, batch, n_options, n_jobs, progress)
            if len(selected)
            else [SearchResult.open(problem)] * n_options
        )
        applicants = selected if "numpy" in (container_of(X), schema.container) else as_frame(X)

        def advice(outcome: SearchResult) -> Advice:
            found = np.flatnonzero(outcome.status == "found")
            answers = problem.write(found, outcome.states[found], own)
            return Advice._of(
                outcome, applicants, answers, rules, row_bounds, model, label, why_slow
            )

        first, *others = map(advice, outcomes)
        return replace(first, alternatives=tuple(others))

    def _engine(
        self,
        model: Model,
        label: Any,
        constraints: Constraints | None,
        durability: Durability,
        term_days: float,
        rows: pd.DataFrame,
    ) -> Engine:
        key = (_policy(model, label), constraints, durability, term_days)
        if not isinstance(constraints, Constraints | None) or key not in self._engines:
            rules = self.rules(model, label, constraints, term_days)
            require_deciding_by_columns(model, rows, label)
            if durability is not None:
                if self.obstacle:
                    model.predict(rows.head(1))  # the model's own error says more, if it has one
                    raise PersonalValueError(
                        "Durable advice needs the model's scores on its training rows, but at fit "
                        f"that failed with {self.obstacle}. Mend that, or set durability=None."
                    )
                _needs_fit(self.outlook, "durability")
                _needs_fit(self.outlook if key[0] == self.learned_for else None, "threshold")
            sides, landmarks = [], None
            if rules.constraints.near_data:
                real = _needs_fit(self.real, "near_data")
                sides = [SideConstraint(Neighborhood(real, rules).margin, "is close to real data")]
                landmarks = Problem.pose(rules, columns_of(real), {}).origin
            models = [model, *map(model.holding, self.also_accepting)]
            target = Target(models, label, probe_problem(rules, columns_of(rows)), sides, landmarks)
            self._engines[key] = Engine(target, self.outlook, durability)
        return self._engines[key]


def _kinds(model: Model, constraints: Constraints | None) -> Kinds:
    return Kinds.resolve(model.require_schema(), constraints, model.encoded_columns())


def _policy(model: Model, label: Any) -> tuple[Any, float | None]:
    return as_python(label), model.threshold and model.threshold.probability


def _needs_fit(learned: Any, option: str) -> Any:
    if learned is None:
        raise ValueError(f"{option} was set after fit, but it needs the training data. Fit again.")
    return learned


def _read_bounds(bounds: Mapping[Hashable, Any], rules: Rules, index: pd.Index) -> RowBounds:
    require_columns(bounds, rules.schema.columns, "bounds")
    read = {}
    for name, pair in bounds.items():
        if not (rules.is_amount(name) and isinstance(pair, tuple | list) and len(pair) == 2):
            raise ValueError(
                f"bounds[{name!r}] must be (low, high) for a numeric column. Each side is None, a "
                "number, or one number per row."
            )
        low, high = (
            as_floats(per_row(side, index, f"bounds[{name!r}]"))
            if np.ndim(side)
            else np.full(len(index), side, dtype=float)
            for side in pair
        )
        for row in np.flatnonzero(low > high):
            label = as_python(index[row])
            raise PersonalValueError(
                f"bounds[{name!r}] is ({low[row]}, {high[row]}) for row {label!r}: "
                "low is above high. Swap them."
            )
        read[name] = low, high
    return read


def _run(
    engine: Engine, batch: Applicants, n_options: int, n_jobs: int | None, progress: bool | None
) -> list[SearchResult]:
    jobs = min(effective_n_jobs(n_jobs), len(batch) // MIN_ROWS_PER_JOB)
    parts: Any = _chunks(engine, batch, n_options)
    if jobs > 1:
        # One task per worker, so that each is sent the model once.
        shares = [
            slice(*ends) for ends in pairwise(np.linspace(0, len(batch), jobs + 1, dtype=int))
        ]
        tasks = (delayed(_share)(engine, batch[share], n_options) for share in shares)
        parts = Parallel(n_jobs=jobs, return_as="generator")(tasks)
    if progress or (progress is None and len(batch) > MIN_ROWS_PER_JOB and sys.stderr.isatty()):
        parts = _with_bar(parts, len(batch), delay=0 if progress else 2)
    return _joined(list(parts))


def _chunks(engine: Engine, batch: Applicants, n_options: int) -> Iterator[list[SearchResult]]:
    size = max(1, CELLS_PER_CHUNK // max(len(engine.rules.levers), 10))
    for start in range(0, len(batch), size):
        yield engine.advise(batch[start : start + size], n_options)


@staying_on_this_worker()
def _share(engine: Engine, batch: Applicants, n_options: int) -> list[SearchResult]:
    return _joined(list(_chunks(engine, batch, n_options)))


def _joined(parts: Sequence[list[SearchResult]]) -> list[SearchResult]:
    return [SearchResult.join(option) for option in zip(*parts, strict=True)]


def _with_bar(
    parts: Iterator[list[SearchResult]], total: int, delay: float
) -> Iterator[list[SearchResult]]:
    from tqdm.auto import tqdm

    with tqdm(total=total, desc="Finding advice", unit="row", delay=delay) as bar:
        for part in parts:
            bar.update(len(part[0].status))
            yield part
