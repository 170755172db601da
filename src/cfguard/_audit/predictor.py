"""Calling the audited model repeatably, and on many variants of the rows at once."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from cfguard._models.model import Model
from cfguard._seeds import seeded
from cfguard._types import Label

MAX_CELLS_PER_CALL = 4_000_000

# Rows of a table by position, and for some columns the other rows to take their values from.
Variant = tuple[np.ndarray, Mapping[Hashable, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Predictor:
    """The audited model, called on pandas frames."""

    model: Model
    favorable_label: Label
    seed: int
    # For a model such as fairlearn's ThresholdOptimizer, whose `predict` needs the groups.
    group_columns: list[Hashable]
    is_random: bool = False

    @property
    def columns(self) -> list[Hashable]:
        return list(self.model.require_schema().columns)

    @property
    def has_probabilities(self) -> bool:
        return self.model.has_probabilities

    @property
    def has_scores(self) -> bool:
        return bool(self.model.score_methods)

    def labels(self, frame: pd.DataFrame) -> np.ndarray:
        groups = {str(name): frame[name] for name in self.group_columns}
        return self.model.predict_repeatably(frame[self.columns], groups, self.seed)

    def accepts(self, frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.labels(frame) == self.favorable_label, dtype=bool)

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        """Score the favorable outcome from 0 to 1. A model without scores gives 0 or 1."""
        if not self.has_scores:
            return self.accepts(frame).astype(float)
        with seeded(self.seed):
            scores = self.model.scores(frame[self.columns], self.favorable_label)
        return scores if self.has_probabilities else expit(scores)

    def leads(self, frame: pd.DataFrame) -> np.ndarray:
        """Score the favorable outcome on the scale that the model adds up on, such as log-odds."""
        if not self.has_scores:
            return self.scores(frame)
        method = self.model.score_methods[-1]
        with seeded(self.seed):
            return self.model.margins(frame[self.columns], self.favorable_label, method, None)

    def on_variants(
        self, call: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, variants: Iterable[Variant]
    ) -> Iterator[Any]:
        """Yield `call`'s result for each variant of `frame`, from as few calls as memory allows.

        A random model gets one call for each, so that equal positions get equal luck.
        """
        most_rows = 0 if self.is_random else MAX_CELLS_PER_CALL // frame.shape[1]
        for batch in _batches(variants, most_rows):
            results, start = call(_assemble(frame, batch)), 0
            for rows, _ in batch:
                yield results[start : start + len(rows)]
                start += len(rows)


def _batches(variants: Iterable[Variant], most_rows: int) -> Iterator[list[Variant]]:
    batch: list[Variant] = []
    n_rows = 0
    for variant in variants:
        if batch and n_rows + len(variant[0]) > most_rows:
            yield batch
            batch, n_rows = [], 0
        batch.append(variant)
        n_rows += len(variant[0])
    if batch:
        yield batch


def _assemble(frame: pd.DataFrame, batch: Sequence[Variant]) -> pd.DataFrame:
    """Build rows only from values that the table holds, so dtypes, text and NaN are all safe."""
    table = frame.take(np.concatenate([rows for rows, _ in batch])).reset_index(drop=True)
    for column in dict.fromkeys(column for _, swapped in batch for column in swapped):
        donors = np.concatenate([swapped.get(column, rows) for rows, swapped in batch])
        table[column] = frame[column].take(donors).reset_index(drop=True)
    return table
