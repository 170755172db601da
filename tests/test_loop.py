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


@pytest.fixture
def loop(monkeypatch):
    def run(path, *options):
        argv = ["loop", str(path), "--favorable", "1", "--immutable", "age", *options]
        monkeypatch.setattr(sys, "argv", argv)
        return runpy.run_path(str(Path(__file__).parents[1] / "examples/loop.py"))

    return run


def test_the_example_runs_on_german_credit(csv_of, capsys, loop):
    loop(csv_of("german"))
    output = capsys.readouterr().out
    assert promises_kept(output, "plain retraining") < promises_kept(output, "cfguard")


def small_table():
    X, y = make_lending(240)
    return X[["age", "income"]].assign(
        burden=(X["card_debt"] / X["income"]).round(3),
        housing=X["housing"].astype(str).replace("rent", "loué"),
        repaid=y,
    )


TABLE = small_table()
CLEAN = TABLE.to_csv(index=False)
COMMAS = TABLE.assign(income=TABLE["income"].map("{:,}".format)).to_csv(index=False)
GERMAN = TABLE.assign(income=[f"{n:,}".replace(",", ".") for n in TABLE["income"]]).to_csv(
    index=False, sep=";", decimal=","
)
UNTIDY = "\ufeff" + CLEAN.replace(",", " ; ").replace("\n", ";\r\n") + ";;;;;\r\n"


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (UNTIDY.encode(), []),
        (COMMAS.encode(), ["--thousands", ","]),
        (GERMAN.encode("cp1252"), ["--thousands", ".", "--decimal", ",", "--encoding", "cp1252"]),
    ],
    ids=["semicolons and padding", "thousands", "German"],
)
def test_the_example_reads_a_csv_as_people_save_it(loop, tmp_path, saved, options):
    (tmp_path / "saved.csv").write_bytes(saved)
    read = loop(tmp_path / "saved.csv", *options)["table"]
    assert read.to_dict("list") == TABLE.to_dict("list")


def test_the_example_keeps_the_zeros_of_codes(loop, tmp_path):
    TABLE.assign(housing=["02134", "10001"] * 120).to_csv(tmp_path / "saved.csv", index=False)
    read = loop(tmp_path / "saved.csv", "--codes", "housing")["table"]
    assert set(read["housing"]) == {"02134", "10001"}


def test_the_example_stops_where_nobody_gets_advice(loop, tmp_path, capsys):
    TABLE[:90].to_csv(tmp_path / "saved.csv", index=False)
    with pytest.raises(SystemExit, match="1"):
        loop(tmp_path / "saved.csv")
    assert "Nobody got advice" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (COMMAS.encode(), r"'income' holds numbers as text, such as '\d+,\d00'.*--thousands"),
        (GERMAN.encode(), r"'burden' holds numbers as text, such as '0,\d+'.*--decimal"),
        (CLEAN.encode("cp1252"), "--encoding: 'utf-8' codec can't decode"),
        (f"Loans,,,,\n{CLEAN}".encode(), r"columns \['Loans', .* first line must be the header"),
        (f"{CLEAN}30,1000,0.1,own,\n".encode(), "last column every row's outcome"),
        (CLEAN.splitlines()[0].encode(), "read as 0 rows"),
        (b"", "must be a header and then rows"),
    ],
    ids=["thousands", "decimal comma", "encoding", "title", "no outcome", "no rows", "empty"],
)
def test_the_example_says_why_it_cannot_read_a_csv(loop, tmp_path, capsys, saved, message):
    (tmp_path / "saved.csv").write_bytes(saved)
    with pytest.raises(SystemExit, match="2"):
        loop(tmp_path / "saved.csv")
    assert re.search(message, capsys.readouterr().err, re.DOTALL)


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
