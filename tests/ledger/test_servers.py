"""PostgreSQL as administrators set it up."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sqlalchemy as sa

from cfguard import Ledger, LedgerError, Terms
from ledger_cases import day, lender, people, run_sql

PGBOUNCER_URL = os.environ.get("CFGUARD_TEST_PGBOUNCER_URL")


def live_through_everything(url, folder, ids=("Zoë", "b", "c")):
    ledger = Ledger.create(url)
    model = lender(ledger, terms=Terms(rate=0.99))
    model.issue(people([10] * 3), subject_ids=ids, as_of=day(0))
    ledger.record_indicator("chômage", 0.1 + 0.2, source="統計", as_of=day(1))
    ledger.withdraw(2, reason="詐欺", as_of=day(1))
    got = model.decide(people([50] * 2), subject_ids=ids[:2], as_of=day(2))
    assert got["reason"].tolist() == ["honored", "withdrawn"]
    assert ledger.erase(ids[2]) == 1

    assert ledger.commitments()["subject_id"].tolist()[:2] == list(ids[:2])
    assert ledger.summary()["indicators"] == {"chômage": 0.1 + 0.2}
    ledger.export(folder / "export")
    assert Ledger.restore(folder / "export", folder / "copy.db").head() == ledger.verify()
    return ledger


def test_a_server_that_rounds_floats(new_database, tmp_path):
    url = new_database()
    run_sql(url, f"ALTER DATABASE {sa.make_url(url).database} SET extra_float_digits = 0")
    assert run_sql(url, "SELECT CAST(0.1 AS float8) + 0.2") == [(0.3,)]
    live_through_everything(url, tmp_path)


def test_sql_ascii_holds_any_text(new_database, tmp_path):
    live_through_everything(new_database("SQL_ASCII"), tmp_path, ("Zoë", "李", "Łukasz"))


def test_latin1_says_what_it_cant_hold(new_database, tmp_path):
    ledger = live_through_everything(new_database("LATIN1"), tmp_path)
    head = ledger.head()
    with pytest.raises(LedgerError, match=r"an ID .* can't store.*LATIN1.*UTF8"):
        lender(ledger).issue(people([10, 10]), subject_ids=["d", "李"])
    assert ledger.head() == head


@pytest.fixture
def pooled_url(new_database):
    if not PGBOUNCER_URL:
        pytest.skip("set CFGUARD_TEST_PGBOUNCER_URL to test behind PgBouncer")
    name = sa.make_url(new_database()).database
    return sa.make_url(PGBOUNCER_URL).set(database=name).render_as_string(hide_password=False)


def test_behind_pgbouncer_in_transaction_mode(pooled_url, tmp_path):
    ledger = live_through_everything(pooled_url, tmp_path)
    model = lender(ledger)

    def issue(batch):
        return model.issue(people([10] * 20), subject_ids=20 * batch + np.arange(20))

    with ThreadPoolExecutor(4) as pool:  # more than the pooler has connections
        numbers = np.concatenate([advice.commitment_ids for advice in pool.map(issue, range(8))])
    assert sorted(numbers) == list(range(4, 164))
    ledger.verify()
    assert run_sql(pooled_url, "SHOW enable_seqscan") == [("on",)]


def test_a_schema_behind_pgbouncer_is_the_roles_to_choose(pooled_url):
    with pytest.raises(LedgerError, match=r"ALTER ROLE .* search_path"):
        Ledger.create(f"{pooled_url}?options=-csearch_path=loans")
