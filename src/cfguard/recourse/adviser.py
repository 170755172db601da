"""What a fitted wrapper keeps in order to give advice, and the way from a table to `Advice`."""

import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs

from cfguard.features.constraints import Constraints
from cfguard.features.outcomes import favorable_index
from cfguard.features.schema import Schema
from cfguard.features.tables import as_floats, as_frame, per_row, plain, require_columns
from cfguard.features.workers import staying_on_this_worker
from cfguard.recourse.advice import Advice
from cfguard.recourse.anatomy import Anatomy
from cfguard.recourse.durability import DurableMargin, Fit, Refits, check_durability
from cfguard.recourse.engine import Batch, Demand, Engine, Outcome
from cfguard.recourse.levers import Columns, columns_of, frame_of
from cfguard.recourse.margins import ModelMargin
from cfguard.recourse.nearness import Neighborhood, sample_rows
from cfguard.recourse.probes import probe_problem
from cfguard.recourse.problem import Problem, RowBounds
from cfguard.recourse.rules import Rules

MAX_OPTIONS = 20
# Rows times levers that are searched at once.
CELLS_PER_CHUNK = 25_000
MIN_ROWS_PER_JOB = 100


@dataclass(frozen=True)
class Adviser:
    models: tuple[Any, ...]  # the one that decides, then any other that must accept the advice
    classes: np.ndarray
    table: Schema | str  # or why X at fit was no table
    refits: Refits | None = None
    real: pd.DataFrame | None = None  # favorably labeled rows, kept only for near_data
    _engines: dict[Any, Engine] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        # An engine holds an applicant's row as its example, and is quick to build again.
        return {**vars(self), "_engines": {}}

    @classmethod
    def learn(
        cls,
        fitted: Any,
        X: Any,
        y: Any,
        *,
        plain: Any,
        favorable_label: Any,
        constraints: Constraints | None,
        durability: float | None,
        refit: Fit,
        params: dict[str, Any],
        random_state: Any,
        n_jobs: int | None,
    ) -> "Adviser":
        """Note the columns of X, check the options against them, and learn what they call for."""
        check_durability(durability)
        classes = fitted.classes_ if hasattr(fitted, "classes_") else np.unique(y)
        if favorable_label is not None:
            favorable_index(classes, favorable_label)
        models = (fitted,) if plain is fitted else (fitted, plain)
        try:
            adviser = cls(models, classes, Schema.learn(X))
        except (TypeError, ValueError) as error:  # sparse or text input still fits and predicts
            return cls(models, classes, f"This model can't give advice: at fit, {error}")
        if constraints is not None and adviser.rules(constraints).constraints.near_data:
            label = classes[favorable_index(classes, favorable_label)]
            adviser = replace(adviser, real=sample_rows(as_frame(X)[np.ravel(y) == label]))
        if durability is not None:
            refits = Refits.learn(refit, plain, X, y, params, random_state, n_jobs)
            adviser = replace(adviser, refits=refits)
        return adviser

    @property
    def schema(self) -> Schema:
        if isinstance(self.table, str):
            raise TypeError(self.table)
        return self.table

    def rules(self, constraints: Constraints | None) -> Rules:
        encoded = Anatomy.of(self.models[0]).encoded_columns(list(self.schema.columns))
        return Rules.resolve(self.schema, constraints, encoded)

    @staying_on_this_worker()
    def advise(
        self,
        X: Any,
        *,
        favorable_label: Any,
        constraints: Constraints | None,
        durability: float | None,
        n_options: int,
        bounds: Mapping[Hashable, tuple[Any, Any]] | None,
        n_jobs: int | None,
        progress: bool | None,
    ) -> Advice:
        label = self.classes[favorable_index(self.classes, favorable_label)]
        if not (isinstance(n_options, Integral) and 1 <= n_options <= MAX_OPTIONS):
            raise ValueError(f"n_options is {n_options!r}. Give a number from 1 to {MAX_OPTIONS}.")
        selected = self.schema.select(X)
        conformed, own = self.schema.conform(selected), columns_of(selected)
        columns = own if conformed is selected else columns_of(conformed)
        if len(selected):
            engine = self._engine(label, constraints, durability, columns)
            rules = engine.rules
        else:
            rules = self.rules(constraints)
        row_bounds = _read_bounds(bounds or {}, rules, selected.index)
        problem = Problem.pose(rules, columns, row_bounds)
        batch = Batch(own, problem, row_bounds)
        outcomes = (
            _run(engine, batch, n_options, n_jobs, progress)
            if len(selected)
            else [Outcome.open(problem)] * n_options
        )
        applicants = (
            as_frame(X)
            if isinstance(X, pd.DataFrame) and self.schema.container != "numpy"
            else selected
        )

        def advice(outcome: Outcome) -> Advice:
            found = np.flatnonzero(outcome.status == "found")
            answers = problem.write(found, outcome.states[found], own)
            survival = np.full(len(selected), np.nan)
            if durability is not None and self.refits is not None and len(found):
                survival[found] = self.refits.survival(
                    self.schema.conform(frame_of(answers)), self.schema, label
                )
            return Advice.of(outcome, survival, applicants, answers, rules)

        first, *others = map(advice, outcomes)
        return replace(first, alternatives=tuple(others))

    def require_repeatable(self, advice: Advice) -> None:
        """Refuse a model whose answer for the same row changes between calls."""
        rows = pd.concat([advice.regions.after[:500], self.schema.conform(advice.applicants[:500])])
        if not len(rows):
            return
        rows, model = rows.iloc[np.arange(max(len(rows), 256)) % len(rows)], self.models[0]
        # In another order, since a seeded model repeats its draws, position by position.
        first, second = (
            np.ravel(model.predict(self.schema.to_model(r))) for r in (rows, rows[::-1])
        )
        if (first != second[::-1]).any():
            raise ValueError(
                f"{type(model).__name__} predicts at random: the same rows got different answers "
                "in two calls, so no promise can be made. Wrap a deterministic model."
            )

    def _engine(
        self, label: Any, constraints: Constraints | None, durability: float | None, rows: Columns
    ) -> Engine:
        check_durability(durability)
        key = (plain(label), constraints, durability)
        if not isinstance(constraints, Constraints | None) or key not in self._engines:
            rules = self.rules(constraints)
            probes = probe_problem(rules, rows)
            demands, landmarks = [], None
            if durability is not None:
                frame = frame_of(probes.columns)
                guides = _needs_fit(self.refits, "durability").guides
                margins = [ModelMargin.of(guide, self.schema, label, frame) for guide in guides]
                demands.append(Demand(DurableMargin(margins, durability), "survives retraining"))
            if rules.constraints.near_data:
                real = _needs_fit(self.real, "near_data")
                demands.append(Demand(Neighborhood(real, rules).margin, "is close to real data"))
                landmarks = Problem.pose(rules, columns_of(real), {}).origin
            self._engines[key] = Engine(self.models, label, probes, demands, landmarks)
        return self._engines[key]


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
            raise ValueError(
                f"bounds[{name!r}] is ({low[row]}, {high[row]}) for row {plain(index[row])!r}: low "
                "is above high. Swap them."
            )
        read[name] = low, high
    return read


def _run(
    engine: Engine, batch: Batch, n_options: int, n_jobs: int | None, progress: bool | None
) -> list[Outcome]:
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


def _chunks(engine: Engine, batch: Batch, n_options: int) -> Iterator[list[Outcome]]:
    size = max(1, CELLS_PER_CHUNK // max(len(engine.rules.levers), 10))
    for start in range(0, len(batch), size):
        yield engine.advise(batch[start : start + size], n_options)


@staying_on_this_worker()
def _share(engine: Engine, batch: Batch, n_options: int) -> list[Outcome]:
    return _joined(list(_chunks(engine, batch, n_options)))


def _joined(parts: Sequence[list[Outcome]]) -> list[Outcome]:
    return [Outcome.join(option) for option in zip(*parts, strict=True)]


def _with_bar(parts: Iterator[list[Outcome]], total: int, delay: float) -> Iterator[list[Outcome]]:
    from tqdm.auto import tqdm

    with tqdm(total=total, desc="Finding advice", unit="row", delay=delay) as bar:
        for part in parts:
            bar.update(len(part[0].status))
            yield part
