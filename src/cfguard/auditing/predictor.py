"""One way to call any classifier: repeatably, in its own container, on many variants at once."""

import inspect
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.pipeline import Pipeline

from cfguard.features.outcomes import certainty
from cfguard.features.tables import Container, to_container

MAX_CELLS_PER_CALL = 4_000_000

# Rows of a table by position, and for some columns the other rows to take their values from.
Variant = tuple[np.ndarray, Mapping[Hashable, np.ndarray]]


@contextmanager
def contained(seed: int) -> Iterator[None]:
    """Seed numpy's global generator for code that draws from it, then put it back.

    Warnings are dropped too: those about made-up rows and trial refits are not the user's to fix.
    """
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def last_step(model: Any) -> Any:
    while isinstance(model, Pipeline):
        model = model[-1]
    return model


def predict_takes(model: Any, parameter: str) -> bool:
    return parameter in inspect.signature(last_step(model).predict).parameters


@dataclass(frozen=True, eq=False)
class Predictor:
    """The audited model, called on pandas frames."""

    model: Any
    favorable_label: Any
    columns: list[Hashable]
    container: Container
    seed: int
    # For a model such as fairlearn's ThresholdOptimizer, whose `predict` needs the groups.
    group_columns: list[Hashable]
    is_random: bool = False

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.model, "classes_") and hasattr(self.model, "predict_proba")

    @property
    def has_scores(self) -> bool:
        scored = hasattr(self.model, "classes_") and hasattr(self.model, "decision_function")
        return scored or self.has_probabilities

    def native(self, frame: pd.DataFrame) -> Any:
        """Return the model's own columns in the model's own container."""
        return to_container(frame[self.columns], self.container)

    def labels(self, frame: pd.DataFrame) -> np.ndarray:
        params: dict[str, Any] = {}
        if self.group_columns:
            params["sensitive_features"] = frame[self.group_columns].squeeze(axis=1)
        if predict_takes(self.model, "random_state"):
            params["random_state"] = self.seed
        with contained(self.seed):
            return np.asarray(self.model.predict(self.native(frame), **params)).ravel()

    def accepts(self, frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.labels(frame) == self.favorable_label, dtype=bool)

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        """Score the favorable outcome from 0 to 1. A model without scores gives 0 or 1."""
        if not self.has_scores:
            return self.accepts(frame).astype(float)
        with contained(self.seed):
            scores = certainty(self.model, self.native(frame), self.favorable_label)
        return scores if self.has_probabilities else expit(scores)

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
    """Build rows only from values that the table holds, so dtypes, text and gaps are all safe."""
    table = frame.take(np.concatenate([rows for rows, _ in batch])).reset_index(drop=True)
    for column in dict.fromkeys(column for _, swapped in batch for column in swapped):
        donors = np.concatenate([swapped.get(column, rows) for rows, swapped in batch])
        table[column] = frame[column].take(donors).reset_index(drop=True)
    return table
