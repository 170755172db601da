"""The people on whom a retrained model is compared with the plain fit.

A flexible model is surer of its training rows than of new applicants, so fewer of their decisions
flip. Look-alikes stand in for new applicants, at no cost in fits: among similar training rows with
the same outcome, each column is shuffled on its own.
"""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._tables.frames import as_frame, per_row, take_rows
from cfguard._values import as_floats, holds_numbers

MAX_ROWS = 10_000
FEWEST_LOOK_ALIKES = 4000
SIMILAR_ROWS = 25  # on average, that a look-alike takes its values from

Source = Literal["training rows", "look-alikes", "holdout rows"]


@dataclass(frozen=True)
class Applicants:
    source: Source
    X: pd.DataFrame
    labels: np.ndarray
    weights: np.ndarray
    copies: int = 1  # rows for each real person

    @property
    def n_real(self) -> float:
        """How many equally weighted, real people they are worth."""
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
        """Return look-alikes, unless the model is too simple to know rows by heart."""
        if not plain.is_linear:
            look_alikes = self._look_alikes(rng)
            with suppress(
                Exception
            ):  # a model may fail on made-up rows, and then real ones must do
                plain.predict(look_alikes.X)
                return look_alikes
        return self

    def _look_alikes(self, rng: np.random.Generator) -> "Applicants":
        clusters, copies = self._clusters(rng), math.ceil(FEWEST_LOOK_ALIKES / len(self.labels))
        slots = np.argsort(clusters, kind="stable").repeat(copies)
        shuffled = {
            name: values.array.take(slots[np.argsort(clusters[slots] + rng.random(len(slots)))])
            for name, values in self.X.items()
        }
        X = pd.DataFrame(shuffled)
        return Applicants("look-alikes", X, self.labels[slots], self.weights[slots], copies)

    def _clusters(self, rng: np.random.Generator) -> np.ndarray:
        ranks = np.column_stack([_ranks(values) for _, values in self.X.items()])
        outcomes, clusters = pd.factorize(self.labels)[0], np.zeros(len(ranks), dtype=int)
        for outcome in range(outcomes.max() + 1):
            rows, seed = np.flatnonzero(outcomes == outcome), rng.integers(2**31)
            n_clusters = max(len(rows) // SIMILAR_ROWS, 1)
            rough = KMeans(n_clusters, init="random", n_init=1, max_iter=3, random_state=seed)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                clusters[rows] = clusters.max() + 1 + rough.fit_predict(ranks[rows])
        return clusters


def _ranks(values: pd.Series) -> np.ndarray:
    """Place values from 0 to 1: numbers by size, and levels by how common they are."""
    if holds_numbers(values):
        numbers = as_floats(values)
    else:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        numbers = np.bincount(codes)[codes]
    return pd.Series(numbers).rank(pct=True).fillna(-0.5).to_numpy(np.float32)
