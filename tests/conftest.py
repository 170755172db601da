import functools
import os

import numba
import pytest
from hypothesis import settings

import public_data

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def load():
    """Load a public data set by name, or skip where the data is absent."""
    if not public_data.FOLDER.is_dir():
        pytest.skip("the public data sets are absent; set CFGUARD_DATA to their folder")
    return functools.cache(public_data.load)


@pytest.fixture(scope="session")
def loaded_numba():
    """pytester forgets the modules that a test imports, and numba's can't be imported twice."""
    numba.njit(lambda: 0)()  # the first compilation imports the rest of them


@pytest.fixture
def pytester(loaded_numba, pytester, monkeypatch):
    """Write no bytecode, which goes stale if a file changes within a second and keeps its size."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return pytester
