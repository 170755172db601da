"""The whole loop, as the demo and the example run it."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import public_data
from cfguard import CommitmentClassifier, Ledger
from cfguard._cli import main
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending


def promises_kept(output, method):
    return float(re.search(rf"^\s*{method} \D*([\d.]+)%", output, re.MULTILINE)[1])


def test_the_demo_keeps_the_promises_that_plain_retraining_breaks(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert re.search(r"applicant \d+: (raise|lower) \w+ from", output)
    methods = ("plain retraining", "the paper's method", "cfguard")
    plain, paper, ours = (promises_kept(output, method) for method in methods)
    assert plain < paper < ours
    assert re.search(r"(\d+) of \1 in all", output)
    assert list(tmp_path.iterdir()) == []


def test_the_example_runs_on_a_real_csv(load, capsys, monkeypatch):
    table = str(public_data.FOLDER / "german.csv")
    monkeypatch.setattr(sys, "argv", ["loop", table, "--favorable", "1", "--immutable", "age"])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/loop.py"))
    output = capsys.readouterr().out
    assert promises_kept(output, "plain retraining") < promises_kept(output, "cfguard")


def test_heavy_libraries_are_imported_on_first_use():
    code = (
        "import sys; from cfguard import CommitmentClassifier, Constraints, audit, honor_report;"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"fairlearn", "jinja2", "lime", "matplotlib", "numba", "treelite"}


def test_lending_data_is_seeded_and_follows_its_dials():
    X, y = make_lending(20_000, random_state=1)
    assert X.equals(make_lending(20_000, random_state=1)[0])
    assert not X.equals(make_lending(20_000, random_state=2)[0])
    _, in_a_downturn = make_lending(20_000, downturn=0.2, random_state=1)
    assert in_a_downturn.mean() == pytest.approx(0.8 * y.mean(), abs=0.01)
    later, _ = make_lending(20_000, drift=1, random_state=1)
    assert later["income"].mean() == pytest.approx(1.2 * X["income"].mean(), rel=0.01)
    with pytest.raises(ValueError, match=r"downturn must be a share from 0 to 1, .* not 15"):
        make_lending(downturn=15)


def test_a_favorable_label_against_the_ledgers_is_refused(tmp_path):
    X, y = make_lending(500)
    model = CommitmentClassifier(
        public_data.pipeline("lr"),
        favorable_label=1,
        constraints=LENDING_CONSTRAINTS,
        ledger=Ledger.create(tmp_path / "ledger.db"),
    )
    model.fit(X, y).issue(X[:50], subject_ids=range(50))
    with pytest.raises(ValueError, match="favorable_label is 0, but the ledger's open commitments"):
        model.set_params(favorable_label=0).fit(X, y)
