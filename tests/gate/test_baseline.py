"""The baseline file: old ones stay readable, and damaged ones get a clear error."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import gate_kit
from cfguard import Ledger, RecourseClassifier
from cfguard._gate.baseline import unpack_numbers, write_baseline
from cfguard.gate import Gate, GateFileError
from gate_kit import FAIR, Approves, Rates, holdout, outcome_of, run_gate

VERSION_1, VERSION_2 = (Path(__file__).with_name(f"baseline-v{n}.json") for n in (1, 2))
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


def scoring(b, blur=0.0):
    """Decides as Approves(0.5, b) does. `blur` spoils the order of every third row's score."""
    scores = X["score"].mask(X.index % 3 == 0, (1 - blur) * X["score"] + blur * (1 - X["score"]))
    model = Rates(scores.to_numpy())
    model.predict = Approves(0.5, b).predict
    return model


def checks(gate, model=None):
    model = model or scoring(0.4)
    return [
        outcome_of(gate.assert_fair, model, X, y, **FAIR),
        outcome_of(gate.assert_consistent, model, X, y),
    ]


def test_version_1_is_still_understood():
    fairness, consistency = checks(Gate(VERSION_1))
    assert fairness.summary == "demographic_parity gap 0.100 (no max_gap set); no decision changed"
    assert consistency.figures["flips"] == 0
    further = outcome_of(Gate(VERSION_1).assert_fair, Approves(0.5, 0.36), X, y, **FAIR)
    assert "Slow drift" in str(further)
    assert "Accuracy went from 95.0% to 90.0%" in str(checks(Gate(VERSION_1), scoring(0.3))[1])


def test_version_1_says_what_an_update_would_add_and_the_update_keeps_its_anchor(
    project, monkeypatch
):
    document = json.loads(VERSION_1.read_text())
    del document["entries"]["rubric"]  # a check that this project doesn't make
    (project.path / "cfguard-baseline.json").write_text(json.dumps(document))
    project.makepyprojecttoml(
        '[tool.cfguard]\ncandidate = "release:load"\nledger = "ledger.db"\n'
        'favorable_label = 1\nsensitive_features = "group"'
    )
    project.makepyfile(release="import gate_kit\ndef load(): return gate_kit.release")
    monkeypatch.setattr(gate_kit, "release", (scoring(0.4), X, y), raising=False)
    Ledger.create(project.path / "ledger.db")
    run = run_gate(project)
    assert (run.code, run.verdicts["commitments"]) == (0, "inconclusive")
    assert "lacks them: which ledger the gate saw, and how far; AUC; calibration error;" in run.text

    assert run_gate(project, "--cfguard-update").code == 0
    run = run_gate(project, "--cfguard-strict")
    assert (run.code, run.report["notes"]) == (0, [])
    monkeypatch.setattr(gate_kit, "release", (scoring(0.38), X, y))
    assert "Slow drift" in run_gate(project).text


def test_version_2_is_still_understood():
    assert [check.verdict for check in checks(Gate(VERSION_2))] == ["pass", "pass"]
    for check in checks(Gate(VERSION_2), scoring(0.4, blur=0.7)):
        assert "AUC went from 1.000" in str(check)
    further = outcome_of(Gate(VERSION_2).assert_fair, scoring(0.35), X, y, **FAIR, tolerance=0.06)
    assert "Slow drift" in str(further)
    # The anchor's levels hold on another holdout too.
    moved = Gate(VERSION_2, update=True).assert_fair(Approves(0.5, 0.1), *holdout(), **FAIR)
    assert "from 42.5% to 10.0% for 'b'" in str(moved)


def test_version_2_still_knows_its_ledger(tmp_path):
    export = VERSION_2.parents[1] / "ledger/format_1/export.jsonl"
    seen, other = Ledger.restore(export, tmp_path / "seen.db"), Ledger.create(tmp_path / "new.db")
    seen.withdraw(seen.commitments().query("status == 'open'")["commitment_id"], reason="Test")
    for ledger, verdict in ((seen, "empty"), (other, "fail")):
        assertion = Gate(VERSION_2).assert_commitments_honored
        assert outcome_of(assertion, Approves(), ledger).verdict == verdict


def test_an_update_without_news_writes_version_2_again_and_no_values(tmp_path):
    frozen = json.loads(VERSION_2.read_text())["entries"]
    for check in checks(Gate(VERSION_2, update=True)):
        assert check.entry.keys() == frozen[check.key].keys()
        for field in ("holdout", "decisions", "anchor"):
            assert check.entry[field] == frozen[check.key][field]
        for field in ("folds", "levels"):
            fresh, old = (numbers_in(entry[field]) for entry in (check.entry, frozen[check.key]))
            np.testing.assert_allclose(np.concatenate(fresh), np.concatenate(old), atol=1e-6)
        assert not re.search(r'"[ab]"|Zo\\u', json.dumps(check.entry))
    write_baseline(path := tmp_path / "baseline.json", frozen)
    assert path.read_bytes() == VERSION_2.read_bytes()


def numbers_in(figures):
    return [unpack_numbers(row) for groups in figures.values() for row in groups.values()]


def test_it_grows_by_a_bit_a_row_and_keeps_no_figure_of_a_few_people():
    sizes = []
    for n in (2000, 26_000):
        X, y = holdout(n)
        groups = X["group"].mask((X.index < 4) | (X.index >= n - 5), "few")
        check = Gate({}, update=True).assert_fair(
            Rates(X["score"]), X, y, sensitive_features=groups, favorable_label=1
        )
        sizes.append(len(json.dumps(check.entry)))
        kept = [*check.entry["folds"].values(), *check.entry["levels"].values()]
        assert {len(groups) for groups in kept} == {2}
    assert sizes[0] < 2500
    assert sizes[1] - sizes[0] == pytest.approx(24_000 / 6, abs=10)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": "cfguard-baseline", "version": 3, "other": 1}', "Upgrade cfguard"),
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
@given(st.sampled_from([VERSION_1, VERSION_2]), st.data())
def test_any_edited_value_gives_a_verdict_or_a_clear_error(tmp_path_factory, sample, data):
    content = json.loads(sample.read_text())
    everywhere = list(places(content))
    parent, key = everywhere[data.draw(st.integers(0, len(everywhere) - 1))]
    if data.draw(st.booleans()):
        del parent[key]
    else:
        parent[key] = data.draw(JSON)
    path = tmp_path_factory.getbasetemp() / "edited.json"
    path.write_text(json.dumps(content))
    assert_clear(path)


@given(st.integers(0, VERSION_2.stat().st_size), st.integers(0, 50), st.binary(max_size=3))
def test_any_damaged_bytes_give_a_verdict_or_a_clear_error(tmp_path_factory, at, lost, noise):
    content, path = VERSION_2.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(content[:at] + noise + content[at + lost :])
    assert_clear(path)


@pytest.mark.parametrize("size", [12, 60, 250, 1500])
def test_each_stored_part_is_about_ten_rows_or_more_and_harm_is_still_found(size):
    X, y, log_odds = gate_kit.applicants(3000)
    X["group"] = np.where(X.index < size, "small", "large")
    model = gate_kit.refit(log_odds, 0)
    entry = Gate({}, update=True).assert_fair(model, X, y, **FAIR).entry
    key = hashlib.sha256(b"small").hexdigest()[:10]

    def stored(entry):
        return unpack_numbers(entry["folds"]["calibration"][key])

    n_parts = len(stored(entry)) - 1
    assert n_parts == 1 if size < 80 else 8 <= n_parts <= size / 10
    own = abs(y - model.probabilities)[:size].to_numpy()
    guesses = abs(stored(entry)[0] + size * stored(entry)[1:])
    assert size > 80 or not np.isclose(guesses[:, None], own, atol=1e-6).any()
    gate = Gate({"fairness[group-demographic_parity]": entry}, strict=True)
    assert gate.assert_fair(model, X, y, **FAIR).verdict == "pass"
    if size > 12:
        worse = Rates(np.where(X.index < size, 1 - model.probabilities, model.probabilities))
        worse.predict = model.predict
        assert "AUC went from" in str(outcome_of(gate.assert_fair, worse, X, y, **FAIR))


@pytest.mark.parametrize("refused", [3, 12])
def test_it_keeps_no_cost_of_a_few_peoples_advice(refused):
    model = RecourseClassifier(LogisticRegression(), favorable_label=1, durability=None)
    model.fit(X[["score"]], y)
    rows = X[["score"]][(X["score"] > 0.6) | (X.index < refused)]
    entry = Gate({}, update=True).assert_recourse(model, rows).entry
    assert ("mean_cost" in entry["metrics"]) == (refused >= 10)
    assert {len(row) for row in numbers_in(entry.get("folds", {}))} <= {2}
    assert refused < 10 or Gate({"recourse": entry}).assert_recourse(model, rows).verdict == "pass"
