"""Published rules that choose whose commitments are kept when only a share is owed.

A rule gives each commitment a ticket from 0 to 1. The commitment is owed while its ticket is below
the promised rate in force, so those owed at 70% are among those owed at 90%.
"""

import hashlib
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cfguard._tables.frames import require_columns
from cfguard._validation import as_share
from cfguard._values import FrozenDict

NEVER_OWED = 1.0


@dataclass(frozen=True)
class Lottery:
    """Choose by a seeded lottery, drawn when the commitments are issued.

    Each commitment has exactly the promised chance, and of those issued in one call the promised
    share is owed, to within one.

    Parameters
    ----------
    seed : int or str
        Fixes the draw. It is stored with the terms, so an auditor can repeat the draw.

    Examples
    --------
    >>> from cfguard import Lottery, Terms
    >>> terms = Terms(rate=0.9, selection=Lottery(seed="2025 prospectus"))
    """

    seed: int | str = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", _as_seed(self.seed))

    def _draw(self, ids: np.ndarray, asked: pd.DataFrame) -> np.ndarray:
        return _lottery(self.seed, ids)


@dataclass(frozen=True)
class ShareByKind:
    """Keep a fixed share of each kind of advice, chosen by a seeded lottery within the kind.

    A kind is the set of columns that the advice asks to change.

    Parameters
    ----------
    shares : dict of column to share
        The most that is promised for advice that asks to change the column. The lowest of these
        and of the rate in force applies.
    seed : int or str
        Fixes the draw, as in `Lottery`.

    Examples
    --------
    Keep 90% of commitments, but only 80% of those that ask for a higher income:

    >>> from cfguard import ShareByKind, Terms
    >>> terms = Terms(rate=0.9, selection=ShareByKind({"income": 0.8}, seed=7))
    """

    shares: Mapping[Hashable, float] = FrozenDict({})
    seed: int | str = 0

    def __post_init__(self) -> None:
        shares = {k: as_share(v, f"shares[{k!r}]") for k, v in dict(self.shares).items()}
        object.__setattr__(self, "shares", FrozenDict(shares))
        object.__setattr__(self, "seed", _as_seed(self.seed))

    def _caps(self, asked: pd.DataFrame) -> np.ndarray:
        """Return the most that is promised for each piece of advice."""
        require_columns(self.shares, asked.columns, "ShareByKind")
        shares = np.array([self.shares.get(name, 1.0) for name in asked.columns])
        return np.where(asked.to_numpy(), shares, 1.0).min(axis=1)

    def _draw(self, ids: np.ndarray, asked: pd.DataFrame) -> np.ndarray:
        tickets = np.empty(len(ids))
        for rows in pd.Series(ids).groupby(advice_kinds(asked)).indices.values():
            tickets[rows] = _lottery(self.seed, ids[rows])
        return np.where(tickets < self._caps(asked), tickets, NEVER_OWED)


@dataclass(frozen=True)
class ByCertainty:
    """Keep the commitments of which a later model is most certain.

    Certainty is known only after retraining. Until `RecourseClassifier.rank_commitments` has
    recorded it for a commitment, that commitment is owed at any rate above 0.

    Parameters
    ----------
    threshold : float or None
        Also keep every commitment whose certainty reaches this, even beyond the promised rate.

    Examples
    --------
    >>> from cfguard import ByCertainty, Terms
    >>> terms = Terms(rate=0.7, selection=ByCertainty(threshold=0.6))
    """

    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            object.__setattr__(self, "threshold", as_share(self.threshold, "threshold"))

    def _draw(self, ids: np.ndarray, asked: pd.DataFrame) -> np.ndarray:
        return np.zeros(len(ids))

    def rank(self, ids: np.ndarray, certainty: np.ndarray) -> np.ndarray:
        """Give tickets from the most certain down. Ties go to the earlier commitment.

        Parameters
        ----------
        ids, certainty : arrays
            The commitments' IDs, and the model's score for each.

        Examples
        --------
        >>> import numpy as np
        >>> from cfguard import ByCertainty
        >>> ByCertainty().rank(np.array([1, 2]), np.array([0.6, 0.9])).tolist()
        [0.5, 0.0]
        """
        tickets = np.lexsort((ids, -certainty)).argsort() / len(ids)
        threshold = math.inf if self.threshold is None else self.threshold
        return np.where(certainty >= threshold, 0.0, tickets)


Selection = Lottery | ShareByKind | ByCertainty


def advice_kinds(asked: pd.DataFrame) -> np.ndarray:
    """Name each piece of advice by the columns that it asks to change, as in "debt + income"."""
    names = np.array([str(name) for name in asked.columns])
    packed = np.ascontiguousarray(np.packbits(asked.to_numpy(dtype=bool), axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    kinds = [" + ".join(sorted(names[row])) for row in asked.to_numpy(dtype=bool)[first]]
    return np.array(kinds, dtype=object)[codes]


def _as_seed(seed: Any) -> int | str:
    if not isinstance(seed, Integral | str):
        raise ValueError(f"seed is {seed!r}. Give a whole number or text, which can be published.")
    return str(seed) if isinstance(seed, str) else int(seed)


def _lottery(seed: int | str, ids: np.ndarray) -> np.ndarray:
    """Shuffle the IDs, then space their tickets evenly from a random offset."""

    def number(key: Any) -> int:
        return int(hashlib.sha256(f"{seed}:{key}".encode()).hexdigest()[:8], 16)

    places = np.lexsort((ids, np.array([number(key) for key in ids.tolist()]))).argsort()
    return (places + number(f"offset:{ids.min()}") / 16**8) / len(ids)
