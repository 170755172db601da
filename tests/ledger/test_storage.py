import os
import pickle
import resource
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
import sqlalchemy as sa
from sklearn.base import clone
from sklearn.utils import estimator_html_repr

from cfguard import Ledger, LedgerError, RecourseClassifier, honor_report
from ledger_cases import Cutoff, lender, people, run_sql
from ledger_stress import FORK, compete, kill_writers

NOBODY = 65534


def in_a_child(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=FORK) as pool:
        return pool.submit(function, *arguments).result()


def test_opening_never_creates(location):
    with pytest.raises(FileNotFoundError, match=r"Ledger\.create"):
        Ledger(location)
    with pytest.raises(FileNotFoundError):
        lender(location)
    assert not os.path.exists(location)


def test_creating_never_overwrites(ledger, location):
    head = ledger.head()
    with pytest.raises(FileExistsError, match="exist_ok"):
        Ledger.create(location)
    assert Ledger.create(location, exist_ok=True).head() == head


def test_the_file_is_its_owners_alone(tmp_path):
    (tmp_path / "empty").touch(0o644)
    for name in ("new ?#%.db", "empty"):
        Ledger.create(tmp_path / name)
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("address", "message"),
    [
        (":memory:", "needs a file"),
        ("sqlite://", "needs a file"),
        ("mysql://localhost/db", "PostgreSQL"),
    ],
)
def test_unusable_addresses(address, message):
    with pytest.raises(ValueError, match=message):
        Ledger.create(address)


def test_the_handle_clones_pickles_and_hashes_as_its_address(ledger):
    model, before = lender(ledger), joblib.hash(ledger)
    model.issue(people(10), subject_ids=[1])
    copy = pickle.loads(pickle.dumps(ledger))

    assert clone(model).ledger is ledger
    assert (copy, hash(copy), joblib.hash(copy)) == (ledger, hash(ledger), before)
    assert len(copy.in_force()) == 1


def test_a_relative_path_survives_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ledger = Ledger.create("ledger.db")
    saved = pickle.dumps(lender("ledger.db"))
    monkeypatch.chdir("/")
    pickle.loads(saved).issue(people(10), subject_ids=[1])
    assert len(ledger.in_force()) == 1


def test_predict_needs_no_ledger(file_ledger, path):
    saved = pickle.dumps(lender(file_ledger))
    path.unlink()
    assert pickle.loads(saved).predict(people(60)).tolist() == [1]
    with pytest.raises(FileNotFoundError):
        pickle.loads(saved).decide(people(60), subject_ids=[1])


def test_sqlalchemy_is_imported_on_first_use():
    code = (
        "import sys, cfguard; cfguard.CommitmentClassifier; sys.exit('sqlalchemy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_newer_format_is_refused_untouched(ledger, location):
    run_sql(location, "UPDATE cfguard_format SET version = 3")
    for attempt in (
        lambda: Ledger.create(location, exist_ok=True),
        lambda: ledger.record_indicator("x", 1),
        ledger.in_force,
    ):
        with pytest.raises(LedgerError, match="Upgrade cfguard"):
            attempt()
    assert run_sql(location, "SELECT count(*) FROM cfguard_events") == [(1,)]


@pytest.mark.parametrize("kind", ["text", "another database", "cut short", "overwritten"])
def test_a_foreign_or_corrupt_file_is_refused_untouched(path, kind):
    model = lender(Ledger.create(path))
    model.issue(people([10] * 300), subject_ids=range(300))
    whole = path.read_bytes()
    path.unlink()
    if kind == "another database":
        run_sql(path, "CREATE TABLE customers (name TEXT)")
    else:
        damaged = {
            "text": b"id,income\n" * 99,
            "cut short": whole[:30_000],
            "overwritten": whole[:8192].ljust(len(whole), b"x"),
        }
        path.write_bytes(damaged[kind])
    content = path.read_bytes()

    for attempt in (
        lambda: Ledger.create(path, exist_ok=True),
        lambda: model.issue(people(10), subject_ids=["new"]),
    ):
        with pytest.raises(LedgerError, match=r"not a cfguard ledger|corrupt"):
            attempt()
    assert path.read_bytes() == content


def use_read_only(model):
    if os.getuid() == 0:  # root may write to anything
        os.setuid(NOBODY)
    assert honor_report(model, model.ledger).n_commitments == 1
    model.ledger.verify()
    lender(model.ledger).issue(people(20), subject_ids=[2])


def test_a_read_only_ledger_can_be_read_and_says_why_it_cant_be_written():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "ledger.db")
        model = lender(Ledger.create(path))
        model.issue(people(10), subject_ids=[1])
        honor_report(model, path)
        content = path.read_bytes()
        path.chmod(0o444)
        path.parent.chmod(0o555)
        with pytest.raises(LedgerError, match="read-only"):
            in_a_child(use_read_only, model)
        assert (path.read_bytes(), os.listdir(folder)) == (content, ["ledger.db"])


def issue_with_room_for(size, model):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    model.issue(people([10] * 2000), subject_ids=range(2000))


def test_a_full_disk_loses_nothing(file_ledger, path):
    model = lender(file_ledger)
    model.issue(people(10), subject_ids=["first"])
    head = file_ledger.head()
    with pytest.raises(LedgerError, match="disk is full"):
        in_a_child(issue_with_room_for, path.stat().st_size + 50_000, model)
    assert file_ledger.verify() == head


def test_killed_writers_lose_nothing(location):
    assert kill_writers(location, kills=4, size=100)["stored"] >= 9


def test_writers_killed_inside_their_transaction_lose_nothing(path):
    assert kill_writers(path, kills=4, size=100, while_writing=True)["stored"] >= 9


def test_competing_writers_lose_nothing(location):
    assert compete(location, writers=8, batches=2, size=20)["stored"] == 17


def test_competing_calls_redeem_once(ledger):
    lender(ledger).issue(people(10), subject_ids=[1])
    model = lender(ledger, 70)
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda n: model.decide(people(n), subject_ids=[1]), range(50, 56))
    assert sum(answer["decision"].item() for answer in answers) == 1


def test_no_password_shows(postgres_url):
    password = sa.make_url(postgres_url).password
    if not password:
        pytest.skip("the test server's URL has no password")
    ledger = Ledger.create(postgres_url)
    models = [
        RecourseClassifier(Cutoff(), ledger=postgres_url),
        lender(postgres_url),
        clone(lender(ledger)),
    ]
    models[1].issue(people(10), subject_ids=[1])
    shown = [repr(ledger), repr(vars(ledger)), repr(honor_report(models[1], ledger))]
    for model in models:
        shown += [repr(model), estimator_html_repr(model), str(pickle.dumps(model))]
    assert password not in "".join(shown)


@pytest.mark.parametrize("form", ["{}x", "{}@x", "{}/@x"])
def test_no_password_shows_in_an_error(postgres_url, form):
    url = sa.make_url(postgres_url)
    if not url.password:
        pytest.skip("the test server's URL has no password")
    with pytest.raises((LedgerError, ValueError)) as caught:
        Ledger(postgres_url.replace(url.password, form.format(url.password)))
    assert url.password not in "".join(traceback.format_exception(caught.value))


def test_another_process_takes_the_password_from_its_environment(postgres_url):
    password = sa.make_url(postgres_url).password
    if not password:
        pytest.skip("the test server's URL has no password")
    saved = pickle.dumps(Ledger.create(postgres_url))
    code = "import pickle, sys; pickle.load(sys.stdin.buffer).verify()"
    without, given = (
        subprocess.run(
            [sys.executable, "-c", code],
            input=saved,
            capture_output=True,
            env=os.environ | {"PGPASSWORD": known},
        )
        for known in ("", password)
    )
    assert b"set PGPASSWORD" in without.stderr
    assert given.returncode == 0


@pytest.mark.parametrize(
    "damage",
    [
        "refused = '[1,'",
        "advised = '[9,9]'",
        "layout = 77",
        "ticket = 'x'",
        "subject = CAST(x'ff' AS TEXT)",
    ],
)
def test_a_damaged_row_gives_a_clear_error(file_ledger, path, damage):
    lender(file_ledger).issue(people([10, 20]), subject_ids=[1, 2])
    run_sql(path, f"UPDATE cfguard_commitments SET {damage} WHERE id = 2")
    with pytest.raises(LedgerError, match="corrupt"):
        file_ledger.in_force()
