"""The kinds of argument that the public API takes."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd


class Frame(Protocol):
    """A pandas or polars DataFrame."""

    @property
    def columns(self) -> Collection[Hashable]: ...

    @property
    def shape(self) -> tuple[int, int]: ...


class Classifier(Protocol):
    """Anything that decides, with a `predict` as in scikit-learn."""

    def predict(self, *args: Any, **params: Any) -> Any: ...


class Estimator(Classifier, Protocol):
    """A classifier that can be fitted, as in scikit-learn."""

    def fit(self, *args: Any, **params: Any) -> Any: ...


Label: TypeAlias = Hashable
Table: TypeAlias = Frame | np.ndarray | Sequence[Sequence[object]]
PerRow: TypeAlias = pd.Series | np.ndarray | Collection[object]
# One or more columns of X, or values of their own: one per row, or a table or dict of such.
SensitiveFeatures: TypeAlias = Hashable | PerRow | Frame | Mapping[Hashable, Hashable | PerRow]
