"""Commitments as plain values, as the ledger hands them to retraining and to the metrics."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.regions import Regions
from cfguard._tables.frames import Container
from cfguard._types import Label
from cfguard._values import as_python
from cfguard._wording import shorten


@dataclass(frozen=True)
class Cohort:
    """Commitments that share their columns, tolerances and label. All parts align by row."""

    info: pd.DataFrame  # commitment_id, subject_id, issued_at, expires_at, cost
    regions: Regions
    favorable_label: Label
    container: Container  # what the issuing model was fitted on
    groups: pd.DataFrame  # sensitive features given at issue apart from X; may have no columns
    levels: Mapping[Hashable, tuple[Any, ...]]  # of its categorical dtypes; None where withheld

    def __len__(self) -> int:
        return len(self.info)


@dataclass(frozen=True)
class Commitments:
    """The commitments in force at one moment, as `Ledger.in_force` returns them.

    Attributes
    ----------
    cohorts : tuple
        The commitments, in batches that share their columns, tolerances and promised label.
    as_of : datetime
        The time that the ledger was read for.
    head : str
        The ledger's head when it was read.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, Ledger, RecourseClassifier
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> ledger = Ledger.create("commitments.db")
    >>> model = RecourseClassifier(
    ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
    ... ).fit(X, y)
    >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
    >>> owed = ledger.in_force()
    >>> len(owed), owed.ids.tolist()
    (2, [1, 2])
    """

    cohorts: tuple[Cohort, ...]
    as_of: datetime
    head: str

    def __len__(self) -> int:
        return sum(map(len, self.cohorts))

    @property
    def ids(self) -> pd.Index:
        """The commitment IDs, cohort after cohort."""
        parts = [cohort.info["commitment_id"].to_numpy() for cohort in self.cohorts]
        return pd.Index(np.concatenate([np.empty(0, np.int64), *parts]), name="commitment_id")


def require_promised_class(label: Any, classes: Iterable[Any]) -> None:
    """Raise if a model can't give the label that a commitment promises."""
    if as_python(label) not in map(as_python, classes):
        raise ValueError(
            f"Commitments promise the label {as_python(label)!r}, but the model's classes are "
            f"{shorten(classes)}. Fit it on the labels that the advice was issued under."
        )
