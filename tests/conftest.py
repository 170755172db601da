import functools
import os

import numba
import pytest
from hypothesis import settings

import public_data
from stand_ins import stand_in

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def csv_of(tmp_path_factory):
    """Find a public data set's file by name, or write its stand-in where the file is absent."""
    stand_ins = tmp_path_factory.mktemp("stand_ins")

    @functools.cache
    def find(name):
        path = public_data.FOLDER / f"{name}.csv"
        if not path.is_file():
            path = stand_ins / path.name
            stand_in(name).to_csv(path, index=False)
        return path

    return find


@pytest.fixture(scope="session")
def load(csv_of):
    """Load a public data set by name, or its stand-in where the file is absent."""

    @functools.cache
    def read(name):
        folder = csv_of(name).parent
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(public_data, "FOLDER", folder)
            return public_data.load(name)

    return read


@pytest.fixture(scope="session")
def real_csv():
    """Find the file for a test of a fact about the real data, or skip where it is absent."""

    def find(name, fact):
        path = public_data.FOLDER / f"{name}.csv"
        if not path.is_file():
            pytest.skip(
                f"only the real {path.name} can show {fact}; set CFGUARD_DATA to its folder"
            )
        return path

    return find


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
