"""The people on whom a retrained model is compared with the plain fit."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._tables.frames import as_frame, per_row, take_rows
from cfguard._tables.look_alikes import look_alikes

MAX_ROWS = 10_000
FEWEST_LOOK_ALIKES = 4000


@dataclass(frozen=True)
class Applicants:
    """Rows, with the outcome and the weight of each."""

    source: Literal["training rows", "look-alikes", "holdout rows"]
    X: pd.DataFrame
    labels: np.ndarray
    weights: np.ndarray
    copies: int = 1  # rows for each real person

    @property
    def n_real(self) -> float:
        """How many unweighted, real people they are worth: Kish's effective sample size."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights) / self.copies)

    @classmethod
    def sampled(cls, plain: Model, training: Training, rng: np.random.Generator) -> "Applicants":
        rows = np.sort(rng.permutation(len(training.labels))[:MAX_ROWS])
        X = plain.require_schema().conform(take_rows(training.X, rows))
        return cls("training rows", X, training.labels[rows], training.weights[rows])

    @classmethod
    def held_out(cls, plain: Model, holdout: Any) -> "Applicants":
        """Read the user's pair of rows and outcomes. Columns that the model lacks are kept."""
        if not isinstance(holdout, tuple) or len(holdout) != 2 or not len(holdout[0]):
            raise ValueError("holdout must be a tuple (X, y) of recent rows and their outcomes.")
        given, rows = as_frame(holdout[0]), plain.require_schema().conform(holdout[0])
        labels = per_row(holdout[1], given.index, "The y of holdout").to_numpy()
        if len(unknown := labels[~pd.Series(labels).isin(np.asarray(plain.classes))]):
            raise ValueError(
                f"The y of holdout has the label {unknown.tolist()[0]!r}, which the training rows "
                "lack. Write its outcomes as they are written in y."
            )
        if given.shape[1] > rows.shape[1]:
            rows = pd.concat([rows, given.drop(columns=rows.columns)], axis=1)
        return cls("holdout rows", rows, labels, np.ones(len(rows)))

    def as_if_new(self, plain: Model, rng: np.random.Generator) -> "Applicants":
        """Return look-alikes, as a flexible model is surer of training rows than of new ones.

        A linear model is not, so it keeps these rows.
        """
        if not plain.is_linear:
            copies = math.ceil(FEWEST_LOOK_ALIKES / len(self.labels))
            X, rows = look_alikes(self.X, self.labels, copies, rng)
            with suppress(Exception):  # a model may fail on made-up rows; then real ones must do
                plain.predict(X)
                return Applicants("look-alikes", X, self.labels[rows], self.weights[rows], copies)
        return self

    def beside_look_alikes(
        self, plain: Model, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Return these rows and fresh look-alikes of them, with the weight of each."""
        if (new := self.as_if_new(plain, rng)) is self:
            return self.X, self.weights
        return pd.concat([self.X, new.X], ignore_index=True), np.r_[self.weights, new.weights]
