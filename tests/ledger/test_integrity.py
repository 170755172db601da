import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cfguard import ByCertainty, Ledger, LedgerError, TamperedError, Terms, letter
from cfguard._ledger import tables
from ledger_cases import day, lender, people, promise, run_sql

SAMPLES = Path(__file__).parent / "format_1"


def write_history(ledger):
    """Put a row into every table."""
    terms = Terms(rate=0.9, selection=ByCertainty())
    lender(ledger, terms=terms).issue(
        people([10, 20, 30, 40]), subject_ids=list("abcd"), as_of=day(0)
    )
    ledger.record_indicator("unemployment", 5.5, source="bulletin", as_of=day(1))
    lender(ledger, 70).rank_commitments(as_of=day(2))
    lender(ledger, 70).decide(people(50), subject_ids=["a"], as_of=day(3))
    ledger.withdraw(2, reason="fraud", as_of=day(4))
    ledger.erase("d")


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    ledger = Ledger.create(folder / "ledger.db")
    write_history(ledger)
    ledger.export(folder / "export.jsonl")
    return folder / "export.jsonl"


def test_an_edit_to_any_column_is_detected(export, tmp_path):
    for table in (tables.events, *tables.CHAINED):
        for column in table.c:
            shutil.copy(export.with_name("ledger.db"), copy := tmp_path / "copy.db")
            name = column.name
            value = (
                f"coalesce({name}, '') || ' '"
                if column.type.python_type is str
                else f"coalesce({name}, 0) + 100"
            )
            run_sql(copy, f"UPDATE {table.name} SET {name} = {value} WHERE id = 1")
            with pytest.raises(TamperedError):
                Ledger(copy).verify()


@pytest.mark.parametrize(
    "statements",
    [
        ["UPDATE cfguard_commitments SET advised = '[0,99]' WHERE id = 3"],
        ["UPDATE cfguard_commitments SET subject = 'e' WHERE id = 4"],
        [
            "UPDATE cfguard_commitments SET subject = NULL, refused = NULL, advised = NULL, "
            "attributes = NULL, cost = NULL, durability = NULL, salt = NULL WHERE id = 3"
        ],
        ["DELETE FROM cfguard_commitments WHERE id = 3"],
        ["DELETE FROM cfguard_closures WHERE status = 'redeemed'"],
        ["DELETE FROM cfguard_events WHERE id = 3", "DELETE FROM cfguard_readings"],
        ["DELETE FROM cfguard_events WHERE id = 7"],
        ["INSERT INTO cfguard_readings VALUES (2, 3, 'crisis', 0, 1, 'null')"],
        ["INSERT INTO cfguard_readings VALUES (2, 99, 'crisis', 0, 1, 'null')"],
        [f"UPDATE cfguard_events SET id = {b} WHERE id = {a}" for a, b in [(3, 0), (4, 3), (0, 4)]],
    ],
)
def test_edits_removals_additions_and_reorderings_are_detected(export, location, statements):
    ledger = Ledger.restore(export, location)
    run_sql(location, *statements)
    with pytest.raises(TamperedError):
        ledger.verify()


def test_truncation_and_rewriting_show_against_a_head(ledger, location):
    early = ledger.head()
    ledger.record_indicator("rate", 1)
    head = ledger.head()
    assert ledger.verify(early) == ledger.verify(head) == head

    run_sql(location, "DELETE FROM cfguard_readings", "DELETE FROM cfguard_events WHERE id = 2")
    with pytest.raises(TamperedError, match="truncated"):
        ledger.verify(head)
    ledger.record_indicator("rate", 2)
    with pytest.raises(TamperedError, match="rewritten"):
        ledger.verify(head)


def test_erased_people_are_in_none_of_the_bytes(file_ledger, path):
    # Many small writes in random order split and rebalance pages, which leaves copies behind.
    numbers = np.random.default_rng(0).permutation(3000)
    for part in np.array_split(numbers, 12):
        before = people(-(7_000_000 + part), city=pd.Categorical([f"town{n:04}" for n in part]))
        groups = {"faith": [f"faith{n:04}" for n in part]}
        ids = [f"person{n:04}" for n in part]
        promise(
            file_ledger,
            before,
            before.assign(savings=8_000_000 + part),
            subject_ids=ids,
            sensitive_features=groups,
        )
    gone = numbers[::30]
    ids = [f"person{n:04}" for n in gone]
    back = people(9_000_000 + gone, city=[f"town{n:04}" for n in gone])
    lender(file_ledger).decide(back[1:], subject_ids=ids[1:], as_of=day(1))
    file_ledger.withdraw(1, reason=f"{ids[0]} asked us to", as_of=day(1))
    salts = [salt for (salt,) in run_sql(path, "SELECT salt FROM cfguard_commitments ORDER BY id")][
        ::30
    ]
    traces = [f"{word}{n:04}" for n in gone for word in ("person", "town", "faith")] + salts
    traces += [
        f"{form}"
        for n in gone[1:]
        for form in (f"[-{7_000_000 + n}", f",{8_000_000 + n},", f":{9_000_000 + n},")
    ]
    content = path.read_bytes()
    assert all(trace.encode() in content for trace in traces)
    head = file_ledger.head()

    assert file_ledger.erase(ids) == 100
    content = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert [trace for trace in traces if trace.encode() in content] == []
    file_ledger.verify(head)
    assert len(file_ledger.in_force(day(0))) == 2900


def test_erasure_ends_commitments_and_keeps_the_counts(ledger):
    write_history(ledger)
    assert (ledger.erase("a"), ledger.erase("a")) == (1, 0)
    stored = ledger.commitments(day(5))
    assert stored["status"].tolist() == ["erased", "withdrawn", "open", "erased"]
    assert stored["subject_id"].isna().tolist() == [True, False, False, True]
    assert ledger.summary(day(5))["uces"] == 1
    ledger.verify()


def test_equal_people_leave_unequal_hashes(tmp_path):
    seals = set()
    for name in "ab":
        promise(Ledger.create(tmp_path / name), people(10), people(50))
        seals |= set(run_sql(tmp_path / name, "SELECT seal FROM cfguard_commitments"))
    assert len(seals) == 2


def test_an_export_restores_to_the_same_bytes(export, location, tmp_path):
    Ledger.restore(export, location).export(again := tmp_path / "again.jsonl")
    assert again.read_bytes() == export.read_bytes()
    assert again.stat().st_mode & 0o777 == 0o600
    with pytest.raises(LedgerError, match="already"):
        Ledger.restore(export, location)


def test_an_export_never_overwrites_another_kind_of_file(file_ledger, path):
    with pytest.raises(FileExistsError):
        file_ledger.export(path)
    file_ledger.verify()


def test_the_documented_recipe_verifies_an_export(export):
    def text(value):
        return json.dumps(value, separators=(",", ":"))

    def sha(content):
        return hashlib.sha256(content.encode()).hexdigest()

    header, *rows = map(json.loads, export.read_text().splitlines())
    person = next(row for row in rows if row.get("subject") == "c")
    values = [text(person[name]) for name in ("refused", "advised", "attributes")]
    assert person["seal"] == sha(text(["c", *values, person["cost"], None, person["salt"]]))
    public = [
        "id",
        "event",
        "layout",
        "terms",
        "model",
        "issued_at",
        "expires_at",
        "ticket",
        "seal",
    ]
    lines = [text([row[name] for name in public]) + "\n" for row in rows if "subject" in row]
    assert rows[1]["contents"]["cfguard_commitments"] == sha("".join(lines))
    previous = ""
    for event in (row for row in rows if row["table"] == "cfguard_events"):
        previous = sha(
            text(
                [
                    previous,
                    event["id"],
                    event["kind"],
                    event["recorded_at"],
                    text(event["contents"]),
                ]
            )
        )
    assert header["head"] == f"7:{previous}"


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=120, suppress_health_check=[HealthCheck.too_slow])
@given(data=st.data())
def test_a_damaged_export_is_refused_clearly_and_leaves_no_ledger(export, tmp_path_factory, data):
    lines = export.read_bytes().splitlines()
    number = data.draw(st.integers(0, len(lines) - 1))
    row = json.loads(lines[number])
    edited = st.tuples(st.sampled_from(list(row)), JSON).map(
        lambda pair: json.dumps(row | dict([pair])).encode()
    )
    lines[number] = data.draw(edited | st.binary(max_size=9) | st.sampled_from(lines))
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "damaged").write_bytes(b"\n".join(lines))
    try:
        Ledger.restore(folder / "damaged", folder / "new.db").export(folder / "again")
    except (LedgerError, ValueError):
        with pytest.raises(FileNotFoundError):
            Ledger(folder / "new.db")
    else:
        assert (folder / "again").read_bytes() == export.read_bytes()


@pytest.mark.parametrize("sample", ["ledger.sqlite", "export.jsonl"])
def test_the_frozen_samples_of_format_1_open_whole(sample, path):
    if sample.endswith("jsonl"):
        ledger = Ledger.restore(SAMPLES / sample, path)
    else:
        ledger = Ledger(shutil.copy(SAMPLES / sample, path))
    ledger.verify((SAMPLES / "head.txt").read_text())
    ledger.export(again := path.with_name("again"))
    assert again.read_bytes() == (SAMPLES / "export.jsonl").read_bytes()
    assert ledger.commitments(day(5))["status"].tolist()[:4] == [
        "redeemed",
        "withdrawn",
        "open",
        "erased",
    ]
    assert "age: from 28 to 36\n  - city: Hull" in letter(ledger, 7)
    rich = ledger.commitment(5)
    assert rich.region.before.iloc[0].tolist()[:3] == [1234.5678901, 2**53 + 1, "b"]
    assert (rich.terms.conditions[0].above, rich.terms.selection.shares["income"]) == (8, 0.8)
    assert lender(ledger, 70).decide(people(50), subject_ids=["c"], as_of=day(5))["decision"].item()


def test_a_document_is_read_afresh_after_it_changes(ledger, location):
    lender(ledger).issue(people(10), subject_ids=[1])
    assert ledger.commitment(1).terms.rate == 1
    run_sql(
        location,
        """UPDATE cfguard_documents SET body = replace(body, '"rate":1.0', '"rate":0.5')""",
    )
    assert ledger.commitment(1).terms.rate == 0.5
