import contextlib
import secrets

import pytest
import sqlalchemy as sa

from cfguard import Ledger
from ledger_cases import POSTGRES_URL, postgres_schema


@pytest.fixture
def postgres_url():
    if not POSTGRES_URL:
        pytest.skip("set CFGUARD_TEST_POSTGRES_URL to test on PostgreSQL")
    with postgres_schema() as url:
        yield url


@pytest.fixture
def new_database():
    """Return a function that makes a database on the test server, and gives its URL."""
    if not POSTGRES_URL:
        pytest.skip("set CFGUARD_TEST_POSTGRES_URL to test on PostgreSQL")
    url = sa.make_url(POSTGRES_URL)
    with pytest.importorskip("psycopg").connect(POSTGRES_URL, autocommit=True) as server:
        if server.info.parameter_status("is_superuser") != "on":
            pytest.skip("the role of CFGUARD_TEST_POSTGRES_URL is not a superuser")
        with contextlib.ExitStack() as cleanup:

            def create(encoding="UTF8"):
                name = f"test_{secrets.token_hex(6)}"
                server.execute(
                    f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'"
                )
                cleanup.callback(server.execute, f"DROP DATABASE {name} WITH (FORCE)")
                return url.set(database=name).render_as_string(hide_password=False)

            yield create


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture(params=["sqlite", "postgres"])
def location(request):
    return request.getfixturevalue("path" if request.param == "sqlite" else "postgres_url")


@pytest.fixture
def ledger(location):
    return Ledger.create(location)


@pytest.fixture
def file_ledger(path):
    """For what doesn't depend on the database."""
    return Ledger.create(path)
