"""`erase` returns only when the bytes are gone. Otherwise it says how to finish."""

import contextlib
import secrets
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from cfguard import Ledger, LedgerError
from cfguard._ledger import database, scrubbing
from ledger_cases import day, lender, people, promise, run_sql

# Random, since PostgreSQL compresses its samples. The first and last ID are always among them.
IDS = sorted(secrets.token_hex(8) for _ in range(4))
SECRETS = [[key, f"town{key[::-1]}", f"note{key[1:]}"] for key in IDS]


@pytest.fixture
def impatient(monkeypatch):
    """A context in which `erase` hardly waits for other sessions."""

    @contextlib.contextmanager
    def context():
        with monkeypatch.context() as patch:
            patch.setattr(scrubbing, "WAIT_SECONDS", 0.1)
            yield

    return context


def fill(location):
    ledger = Ledger.create(location)
    before = people([10] * 4, city=[town for _, town, _ in SECRETS])
    promise(ledger, before, before.assign(savings=50), subject_ids=IDS)
    lender(ledger).decide(before, subject_ids=IDS, as_of=day(1))
    for number in (1, 4):
        ledger.withdraw(number, reason=SECRETS[number - 1][2], as_of=day(2))
    return ledger


def in_folder(path, person):
    content = b"".join(file.read_bytes() for file in path.parent.iterdir())
    return [secret for secret in SECRETS[person] if secret.encode() in content]


def in_server_files(url, person):
    """Search every file of the database: tables, indexes, TOAST and catalogs."""
    found = run_sql(
        url,
        "CHECKPOINT",
        f"""
        WITH files AS MATERIALIZED (
            SELECT pg_read_binary_file(concat_ws('/', 'base', oid, name), 0, 99999999, true) AS data
            FROM pg_database, pg_ls_dir('base/' || oid) AS name WHERE datname = current_database()
        )
        SELECT DISTINCT secret FROM files, unnest(ARRAY{SECRETS[person]}) AS secret
        WHERE position(convert_to(secret, 'UTF8') IN data) > 0
        """,
    )
    return [secret for (secret,) in found]


def decides(ledger):
    got = lender(ledger, 70).decide(
        people(50, city=SECRETS[1][1]), subject_ids=[IDS[1]], as_of=day(3)
    )
    return got["reason"].item() == "override"


@pytest.mark.parametrize("mode", ["WAL", "PERSIST"])
def test_on_sqlite_beside_another_programs_idle_connection(path, mode):
    ledger = fill(path)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute(f"PRAGMA journal_mode = {mode}").fetchall()
        other.execute("VACUUM")  # leaves every page in the log or the journal
        assert len(in_folder(path, 0)) == 3
        assert ledger.erase(IDS[0]) == 1
        assert in_folder(path, 0) == []
    ledger.verify()


def test_on_sqlite_in_wal_mode_beside_a_reader(path, impatient):
    ledger = fill(path)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.executescript("PRAGMA journal_mode = WAL; BEGIN; SELECT * FROM cfguard_events")
        for _ in range(2):
            with impatient(), pytest.raises(LedgerError, match=r"-wal file.*call erase again"):
                ledger.erase(IDS[0])
        assert in_folder(path, 0)
        assert decides(ledger)
        reader.execute("COMMIT")
        assert ledger.erase(IDS[0]) == 0
        assert in_folder(path, 0) == []
    ledger.verify()


@pytest.fixture
def url(new_database):
    return new_database()


@pytest.fixture
def new_role(url):
    """Return a function that makes a role with some rights, and gives its URL."""
    names = []

    def create(*grants):
        names.append(name := f"role_{secrets.token_hex(6)}")
        password = secrets.token_hex(8)
        run_sql(url, f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
        run_sql(url, *(grant.format(name) for grant in grants))
        return sa.make_url(url).set(username=name, password=password).render_as_string(False)

    yield create
    for name in names:
        run_sql(
            url,
            f"REASSIGN OWNED BY {name} TO CURRENT_USER",
            f"DROP OWNED BY {name}",
            f"DROP ROLE {name}",
        )


@pytest.fixture
def as_release_0_1(monkeypatch):
    """Its ledgers let PostgreSQL sample every column."""
    monkeypatch.setattr(database, "_keep_personal_values_out_of_statistics", lambda _: None)


@contextlib.contextmanager
def session(url, query, isolation="REPEATABLE READ"):
    with pytest.importorskip("psycopg").connect(url, autocommit=True) as connection:
        connection.execute(f"BEGIN ISOLATION LEVEL {isolation}")
        connection.execute(query)
        yield connection


def test_the_tables_owner_finishes_what_another_role_began(url, new_role):
    ledger = fill(new_role("GRANT CREATE ON SCHEMA public TO {}"))
    clerk = Ledger(new_role("GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO {}"))
    run_sql(url, "ANALYZE")
    for _ in range(2):
        with pytest.raises(LedgerError, match=r"not finished.*owner of the tables.*erase again"):
            clerk.erase(IDS[0])
    assert len(in_server_files(url, 0)) == 3
    assert ledger.commitment(1).status == "erased"

    assert ledger.erase(IDS[0]) == 0
    assert in_server_files(url, 0) == []
    assert ledger.erase(IDS[3]) == 1
    assert in_server_files(url, 3) == []
    ledger.verify()


def test_beside_an_older_snapshot(url, impatient):
    ledger = fill(url)
    with session(url, "SELECT 1") as older:
        for _ in range(2):
            with (
                impatient(),
                pytest.raises(LedgerError, match=f"process.*{older.info.backend_pid}"),
            ):
                ledger.erase(IDS[0])
        assert in_server_files(url, 0)
    assert ledger.erase(IDS[0]) == 0
    assert in_server_files(url, 0) == []


def test_a_snapshot_that_ends_soon_is_waited_for(url):
    ledger = fill(url)
    with session(url, "SELECT 1") as older:
        (timer := threading.Timer(0.5, older.rollback)).start()
        assert ledger.erase(IDS[0]) == 1
        timer.join()
    assert in_server_files(url, 0) == []


def test_decide_goes_on_while_a_reader_holds_the_table(url, impatient, monkeypatch):
    monkeypatch.setattr(scrubbing, "WAIT_SECONDS", 300)  # outlasts `decide` on the slowest machine
    ledger = fill(url)
    holding = session(url, "SELECT count(*) FROM cfguard_commitments", "READ COMMITTED")
    with ThreadPoolExecutor(2) as pool, holding as reader:
        with impatient(), pytest.raises(LedgerError, match="another session is using the table"):
            ledger.erase(IDS[0])
        erasing = pool.submit(ledger.erase, IDS[3])
        while ledger.commitment(4).status != "erased":
            assert not erasing.done()
        assert pool.submit(decides, ledger).result(timeout=60)
        assert not erasing.done()
        reader.rollback()
        assert erasing.result() == 1
    assert in_server_files(url, 0) == in_server_files(url, 3) == []


@pytest.mark.usefixtures("as_release_0_1")
def test_the_planners_samples_are_erased_each_time(url):
    ledger = fill(url)
    run_sql(url, "ANALYZE", "ANALYZE")
    for person in (0, 3):
        samples = str(run_sql(url, "SELECT CAST(pg_stats AS text) FROM pg_stats"))
        assert IDS[person] in samples
        assert ledger.erase(IDS[person]) == 1
        assert in_server_files(url, person) == []
        run_sql(url, "ALTER TABLE cfguard_commitments ALTER subject SET STATISTICS 0")


@pytest.mark.usefixtures("as_release_0_1")
def test_old_samples_take_the_databases_owner(url, new_role):
    ledger = fill(owner := new_role("GRANT CREATE ON SCHEMA public TO {}"))
    run_sql(url, "ANALYZE")
    with pytest.raises(LedgerError, match=r"pg_statistic.*owner of the database"):
        ledger.erase(IDS[0])
    assert in_server_files(url, 0)

    name, role = sa.make_url(url).database, sa.make_url(owner).username
    run_sql(url, f"ALTER DATABASE {name} OWNER TO {role}")
    assert ledger.erase(IDS[0]) == 0
    assert in_server_files(url, 0) == []
