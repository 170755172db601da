"""The one rule for `random_state`: a whole number, a Generator, a RandomState or None."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

from cfguard._validation import as_count

RandomState: TypeAlias = int | np.random.Generator | np.random.RandomState | None
_MAX_SEED = 2**32 - 1


def as_seed(random_state: RandomState) -> int:
    """Return a seed for work that should repeat. None is 0, so equal input gives equal output."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None:
        return 0
    return as_count(random_state, "random_state", least=0, most=_MAX_SEED)


def as_generator(random_state: RandomState) -> np.random.Generator:
    """Return a generator for making up data. None gives new data each time."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(as_seed(random_state))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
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
