"""Open commitments as rows that a given model can read, and what the model says about them."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cfguard._commitments.cohorts import Commitments, require_promised_class
from cfguard._commitments.column_map import ColumnMap, align_rows, current_names
from cfguard._models.model import Model
from cfguard._values import as_python

BATCH = 100_000  # rows per model call
CELLS_PER_DRAW = 1_000_000  # bounds memory, as judging a draw takes a dozen numbers for each
# Retraining draws from other streams, so a model is never measured on rows that it has seen.
_MEASURING_STREAM, _MEASURING_DRAWS = (0, 1), 4000


@dataclass(frozen=True)
class CommitmentRows:
    """Commitments, numbered from 0 across their cohorts, in the columns of one model."""

    commitments: Commitments
    columns: Sequence[Hashable]
    column_map: ColumnMap
    codes: Collection[Hashable] = ()  # columns that the model encodes, where no draw may invent one

    def __len__(self) -> int:
        return len(self.commitments)

    @cached_property
    def labels(self) -> np.ndarray:
        """The label promised with each commitment."""
        cohorts = self.commitments.cohorts
        promised = np.array([as_python(cohort.favorable_label) for cohort in cohorts], dtype=object)
        return np.repeat(promised, [len(cohort) for cohort in cohorts])

    @cached_property
    def points(self) -> pd.DataFrame:
        """The advised point of each commitment."""
        return self._gather(
            (cohort.regions.after, cohort.info["subject_id"]) for cohort in self.commitments.cohorts
        )

    @cached_property
    def returns_to_measure(self) -> tuple[pd.DataFrame, np.ndarray]:
        """As many likely returns for each commitment, with their owners. All models get these."""
        owners = np.arange(len(self)).repeat(draws_each(len(self), _MEASURING_DRAWS))
        return self.draw(owners, np.random.default_rng(_MEASURING_STREAM)), owners

    def draw(self, owners: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """Draw a likely return for each commitment number in `owners`, which must be sorted."""

        def by_cohort() -> Iterator[tuple[pd.DataFrame, pd.Series]]:
            start = 0
            for cohort in self.commitments.cohorts:
                first, last = np.searchsorted(owners, [start, start + len(cohort)])
                rows = owners[first:last] - start
                start += len(cohort)
                size = CELLS_PER_DRAW // len(cohort.regions.tolerance) + 1
                for part in (rows[at : at + size] for at in range(0, len(rows), size)):
                    yield (
                        cohort.regions.take(part).sample(rng),
                        cohort.info["subject_id"].iloc[part],
                    )

        drawn = self._gather(by_cohort())
        for name in self.codes:
            if drawn[name].dtype.kind == "f":  # an import, or format 1, took it for an amount
                drawn[name] = self.points[name].array.take(owners)
        return drawn

    def _gather(self, parts: Iterator[tuple[pd.DataFrame, pd.Series]]) -> pd.DataFrame:
        aligned = [align_rows(rows, ids, self.columns, self.column_map) for rows, ids in parts]
        return pd.concat(aligned, ignore_index=True)

    def require_columns(self) -> None:
        """Raise if the model has a column that some commitment has no value for."""
        for cohort in self.commitments.cohorts:
            current_names(list(cohort.regions.after.columns), self.columns, self.column_map)

    def for_model(self, model: Model) -> "CommitmentRows":
        """Return the rows for a fitted model. Raise if it can't give a label that was promised."""
        if model.classes is not None:
            for cohort in self.commitments.cohorts:
                require_promised_class(cohort.favorable_label, model.classes)
        return replace(self, codes=model.encoded_columns())

    def honored(self, model: Model, rows: pd.DataFrame, owners: np.ndarray) -> np.ndarray:
        """Whether the model's own `predict` gives each row the label promised to its owner."""
        try:
            decisions = [model.predict(rows.iloc[batch]) for batch in _batches(rows)]
        except ValueError as error:
            error.add_note(
                "This happened while predicting the open commitments. The model must be able to "
                "read their values, such as a level that the training data no longer has."
            )
            raise
        return np.asarray(np.concatenate(decisions) == self.labels[owners], dtype=bool)

    def certainty(self, model: Model, rows: pd.DataFrame, owners: np.ndarray) -> np.ndarray:
        """The model's score for the label promised to each row's owner."""
        scores, labels = np.empty(len(rows)), self.labels[owners]
        for batch in _batches(rows):
            for label in set(labels[batch]):
                promised = labels[batch] == label
                scores[batch][promised] = model.scores(rows.iloc[batch], label)[promised]
        return scores


def _batches(rows: pd.DataFrame) -> Iterator[slice]:
    return (slice(start, start + BATCH) for start in range(0, len(rows), BATCH))


def draws_each(n_commitments: int, total: int) -> int:
    """How many returns to draw from each region, for about `total` in all."""
    return int(np.clip(total // n_commitments, 1, 50))
