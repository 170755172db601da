"""Keeps the work that a Dask worker was given on that worker."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from joblib import parallel_config


@contextmanager
def staying_on_this_worker() -> Iterator[None]:
    """Run joblib's inner loops in place while on a Dask worker. Elsewhere, do nothing.

    There, joblib sends each step of a ColumnTransformer and each tree of a forest back through the
    scheduler, whatever their `n_jobs`. That is slow, and over many calls it deadlocks.
    """
    with parallel_config(backend="sequential") if _on_a_dask_worker() else nullcontext():
        yield


def _on_a_dask_worker() -> bool:
    try:
        sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):
        return False
    return True
