"""The paths that can search a model, from the fastest to the one that always applies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cfguard._models.model import Model
from cfguard._models.readers import Untranslatable
from cfguard._recourse.black_box import AnyModel, can_try_every_state
from cfguard._recourse.fast import fast_path
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.margins import JointMargin, Margin, ModelMargin
from cfguard._recourse.outlook import Outlook
from cfguard._recourse.problem import Problem
from cfguard._tables.columns import frame_of


@dataclass(frozen=True)
class SideConstraint:
    """Something that advice must satisfy besides the model, and why that leaves a row without."""

    margin: Margin
    wording: str


@dataclass(frozen=True)
class Target:
    """What must accept advice: `models[0]`, which decides, other models, and side constraints."""

    models: Sequence[Model]
    favorable_label: Any
    probes: Problem
    sides: Sequence[SideConstraint] = ()
    landmarks: np.ndarray | None = None  # states of real, favorably labeled rows

    @cached_property
    def margins(self) -> list[ModelMargin]:
        probes = frame_of(self.probes.columns)
        return [ModelMargin.of(model, self.favorable_label, probes) for model in self.models]

    @cached_property
    def translation(self) -> Translation:
        rules = self.probes.rules
        if self.sides:
            raise Untranslatable("near_data is set")
        if not rules.levers:
            raise Untranslatable("there is nothing to change")
        return Translation.of(self.models, self.favorable_label, self.probes)


@dataclass(frozen=True)
class Paths:
    """The paths to durable advice or, without an outlook, to the cheapest. Each is built on use."""

    target: Target
    outlook: Outlook | None

    @cached_property
    def _fast(self) -> tuple[Any, str | None]:
        try:
            return fast_path(self.target.translation, self.outlook), None
        except Untranslatable as reason:
            return None, str(reason)

    @property
    def fast(self) -> Any:
        return self._fast[0]

    @property
    def why_slow(self) -> str | None:
        return self._fast[1]

    @cached_property
    def any_model(self) -> AnyModel:
        return self._black_box(self.target.margins)

    @cached_property
    def strict(self) -> AnyModel:
        """Asks `predict` too, for rows where the scores misled."""
        margins = self.target.margins
        strict = [margin.made_strict() for margin in margins]
        # The forecasts start from the last model's own scores.
        return self._black_box(strict if self.outlook is None else [*strict, margins[-1]])

    def proves(self, problem: Problem) -> np.ndarray:
        """Return for which rows it is certain that no state is accepted."""
        proved = np.asarray((problem.low > problem.high).all(axis=1))
        provable = True if self.fast else can_try_every_state(problem)
        if len(rows := np.flatnonzero(~proved & provable)):
            with suppress(ValueError):  # the model may fail on values that advice never gives
                proved[rows] = (self.fast or self.strict).solve(problem.take(rows)).proved
        return proved

    def _black_box(self, margins: Sequence[Margin]) -> AnyModel:
        target = self.target
        others = [*margins[:-1], *(side.margin for side in target.sides)]
        joint = JointMargin(margins[-1], others, self.outlook)
        return AnyModel(joint, target.landmarks)
