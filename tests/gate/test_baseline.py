"""The baseline file: old ones stay readable, and damaged ones get a clear error."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfguard._gate.baseline import write_baseline
from cfguard.gate import Gate, GateFileError
from gate_kit import FAIR, Approves, holdout, outcome_of

VERSION_1 = Path(__file__).with_name("baseline-v1.json")
X, y = holdout(400)
X = X.assign(
    name=[f"Zoë {i}" for i in range(400)],
    gappy=np.where(X["score"] < 0.1, np.nan, -1.5),
    day=pd.date_range("2024-01-01", periods=400),
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def checks(gate):
    return [
        outcome_of(gate.assert_fair, Approves(0.5, 0.4), X, y, **FAIR),
        outcome_of(gate.assert_consistent, Approves(0.5, 0.4), X, y),
    ]


def test_version_1_is_still_understood():
    fairness, consistency = checks(Gate(VERSION_1))
    assert fairness.summary == "demographic_parity gap 0.100 (no max_gap set); no decision changed"
    assert consistency.figures["flips"] == 0
    further = outcome_of(Gate(VERSION_1).assert_fair, Approves(0.5, 0.36), X, y, **FAIR)
    assert "Slow drift" in str(further)


def test_it_holds_no_values_and_an_update_without_news_repeats_it():
    entries = json.loads(VERSION_1.read_text())["entries"]
    for check in checks(Gate(VERSION_1, update=True)):
        assert check.entry == entries[check.key]
        assert "Zo" not in json.dumps(check.entry["holdout"])
        assert len(json.dumps(check.entry)) < 700


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": "cfguard-baseline", "version": 2, "other": 1}', "Upgrade cfguard"),
        (b"[" * 100_000, "nested too deeply"),
        (b"\x80\x04pickle", "can't be read"),
        (b'{"name": "another file"}', "unknown key 'name'"),
        (b"9" * 5000, "can't be read"),
        (VERSION_1.read_bytes().replace(b'"rows": 400', b'"rows": 4000000000000'), "is damaged"),
    ],
    ids=["newer", "deep", "binary", "foreign", "long number", "false row count"],
)
def test_unusable_files_are_refused(tmp_path, content, message):
    (tmp_path / "baseline.json").write_bytes(content)
    with pytest.raises(GateFileError, match=message):
        Gate(tmp_path / "baseline.json")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "baseline.json").open("wb") as file:
        file.truncate(65 * 2**20)
    with pytest.raises(GateFileError, match="limit of 64 MB"):
        Gate(tmp_path / "baseline.json")


def test_windows_line_ends_and_a_byte_order_mark_change_nothing(tmp_path):
    path = tmp_path / "baseline.json"
    path.write_text(VERSION_1.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert checks(Gate(path)) == checks(Gate(VERSION_1))


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def assert_clear(path):
    with suppress(GateFileError):
        for check in checks(Gate(path)):
            assert check.figures or "entry is damaged" in str(check)


@settings(max_examples=150)
@given(st.data())
def test_any_edited_value_gives_a_verdict_or_a_clear_error(tmp_path_factory, data):
    content = json.loads(VERSION_1.read_text())
    everywhere = list(places(content))
    parent, key = everywhere[data.draw(st.integers(0, len(everywhere) - 1))]
    if data.draw(st.booleans()):
        del parent[key]
    else:
        parent[key] = data.draw(JSON)
    path = tmp_path_factory.getbasetemp() / "edited.json"
    path.write_text(json.dumps(content))
    assert_clear(path)


@given(st.integers(0, VERSION_1.stat().st_size), st.integers(0, 50), st.binary(max_size=3))
def test_any_damaged_bytes_give_a_verdict_or_a_clear_error(tmp_path_factory, at, lost, noise):
    content, path = VERSION_1.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(content[:at] + noise + content[at + lost :])
    assert_clear(path)


def test_version_1_is_still_written_byte_for_byte(tmp_path):
    frozen = json.loads(VERSION_1.read_text())["entries"]
    fresh = {check.key: check.entry for check in checks(Gate(VERSION_1, update=True))}
    assert fresh.keys() <= frozen.keys()
    write_baseline(path := tmp_path / "baseline.json", frozen | fresh)
    assert path.read_bytes() == VERSION_1.read_bytes()
