import pytest

from cfguard import Ledger
from cfguard._ledger import issuing
from ledger_cases import POSTGRES_URL, postgres_schema


@pytest.fixture
def postgres_url():
    if not POSTGRES_URL:
        pytest.skip("set CFGUARD_TEST_POSTGRES_URL to test on PostgreSQL")
    with postgres_schema() as url:
        yield url


@pytest.fixture
def format_2(monkeypatch):
    """Mark new commitments as being of format 2, under which a redemption ends the others."""
    document = issuing.layout_document
    monkeypatch.setattr(issuing, "layout_document", lambda layout: document(layout) | {"format": 2})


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
