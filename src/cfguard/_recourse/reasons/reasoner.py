"""What a fitted wrapper keeps in order to give reasons, and the way from a table to them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cfguard._applicant_wording import Wording
from cfguard._constraints.rules import MAX_LEVERS, Rules
from cfguard._models.model import Model
from cfguard._models.readers import Untranslatable
from cfguard._models.repeatability import require_deciding_by_columns
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.margins import ModelMargin
from cfguard._recourse.probes import N_PROBES
from cfguard._recourse.problem import Problem
from cfguard._recourse.reasons.factors import factors_of, named_columns
from cfguard._recourse.reasons.ranking import Ranked, rank
from cfguard._recourse.reasons.read_swaps import ReadSwaps
from cfguard._recourse.reasons.reference import Reference
from cfguard._recourse.reasons.statements import Statements
from cfguard._recourse.reasons.swaps import Effects, Swaps
from cfguard._tables.columns import Columns, columns_of, frame_of
from cfguard._workers import staying_on_this_worker

# People times columns that are ranked at once.
CELLS_PER_CHUNK = 50_000

Path = tuple[Swaps, Callable[[Columns], Effects]]


@dataclass(frozen=True, eq=False)
class Reasoner:
    reference: Reference
    _paths: dict[Any, Path] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        # A path may hold an applicant's values as its example, and is quick to build again.
        return {**vars(self), "_paths": {}}

    @staying_on_this_worker()
    def reasons(
        self, model: Model, label: Any, rules: Rules, wording: Wording, rows: pd.DataFrame, n: int
    ) -> pd.DataFrame:
        """Give the reasons for the refusals among rows in the model's columns and dtypes."""
        named = named_columns(rules, wording)
        model.require_arguments((), "reasons")
        rows = rows[~model.accepts(rows, label)] if len(rows) else rows
        key = (model.threshold, rules.constraints, tuple(named.items()))
        if key not in self._paths and len(rows):
            require_deciding_by_columns(model, rows, label)
            accepts = partial(model.accepts, favorable_label=label)
            swaps = Swaps(
                self.reference, factors_of(rules, self.reference, named), accepts, accepts
            )
            self._paths[key] = _path(model, label, rules, swaps, columns_of(rows))
        return reasons_frame(self._paths.get(key), Statements(rules, wording), rows, n)


def reasons_frame(
    path: Path | None, statements: Statements, rows: pd.DataFrame, n: int
) -> pd.DataFrame:
    people, size = columns_of(rows), max(1, CELLS_PER_CHUNK // rows.shape[1])
    factors = path[0].factors if path else ()
    parts = [Ranked(*(np.empty(0, dtype) for dtype in (int, int, int, float, bool, int)))]
    for start in range(0, len(rows) if factors else 0, size):
        assert path is not None
        ranked = rank(*path, {name: v[start : start + size] for name, v in people.items()}, n)
        parts.append(ranked._replace(person=start + ranked.person))
    joined = Ranked(*map(np.concatenate, zip(*parts, strict=True)))
    return statements.frame(joined, factors, people, rows.index)


def _path(model: Model, label: Any, rules: Rules, swaps: Swaps, example: Columns) -> Path:
    """Give the swaps the model's score, where it has one, and find the fastest way to them."""
    if not (model.score_methods and swaps.factors):
        return swaps, swaps.effects
    probes = swaps.made_up(example, swaps.shuffled(N_PROBES))
    margin = ModelMargin.of(model, label, frame_of(probes))
    # Without a threshold, `predict` is asked too, since it may rest on more than the score.
    accepts = swaps.accepts if margin.strict or model.threshold is None else None
    swaps = replace(swaps, score=replace(margin, strict=False), accepts=accepts)
    if margin.strict or len(probes) > MAX_LEVERS:
        return swaps, swaps.effects
    with suppress(Untranslatable):
        translation = Translation.of([model], label, Problem.pose(rules, probes, {}))
        return swaps, ReadSwaps.build(swaps, translation).effects
    return swaps, swaps.effects
