"""Format 2 stays as it is, and commitments of format 1 keep the meaning they were issued with."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cfguard import Ledger, honor_report, letter
from cfguard._ledger import codec, documents, layout_document
from ledger_cases import day, lender, people, promise, run_sql
from region_cases import applicants, at_fault, is_covered, read_export

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format_{number}" for number in (1, 2))


def bodies(export, having):
    lines = export.read_text().splitlines()
    found = [line.partition(',"body":')[2][:-1] for line in lines if '"cfguard_documents",' in line]
    return [body for body in found if having in json.loads(body)]


def version(location):
    return run_sql(location, "SELECT version FROM cfguard_format")[0][0]


def test_every_frozen_document_is_written_again_as_it_was():
    layouts = bodies(FORMAT_2 / "export.jsonl", "columns")
    terms = bodies(FORMAT_1 / "export.jsonl", "selection")
    assert (len(layouts), len(terms)) == (1, 4)
    for body in layouts:
        layout = layout_document.layout_from_document(codec.loads(body))
        assert codec.dumps(layout_document.layout_document(layout)) == body
    for body in terms:
        read = documents.terms_from_document(codec.loads(body))
        assert codec.dumps(documents.terms_document(read)) == body


def test_the_frozen_sample_of_format_2_keeps_its_meaning(path):
    ledger = Ledger.restore(FORMAT_2 / "export.jsonl", path)
    (cohort,) = ledger.in_force(day(1)).cohorts
    others, verdicts = applicants(len(cohort))[0], []
    for name in others:
        back = cohort.regions.after.assign(**{name: others[name]})
        pairs = zip(read_export(FORMAT_2 / "export.jsonl"), back.to_dict("records"), strict=True)
        expected = [is_covered(*stored, row) for stored, row in pairs]
        assert (~at_fault(cohort.regions, back).any(axis=1)).tolist() == expected
        verdicts += expected
    assert 0.2 < np.mean(verdicts) < 0.8


def test_format_1_judges_each_value_as_release_0_1_did(location):
    """returns.csv holds the columns that release 0.1 itself found outside each region."""
    ledger = Ledger.restore(FORMAT_1 / "regions.jsonl", location)
    promise(ledger, people(10), people(50), subject_ids=["new"])
    returns = pd.read_csv(FORMAT_1 / "returns.csv").fillna({"outside": ""})
    for number, back in returns.groupby("commitment"):
        region = ledger.commitment(number).region.take(np.zeros(len(back), int))
        faults = at_fault(region, back)
        outside = [" ".join(faults.columns[row]) for row in faults.to_numpy()]
        assert outside == back["outside"].tolist()


def test_a_letter_of_format_1_says_what_it_said(path):
    text = letter(Ledger.restore(FORMAT_1 / "regions.jsonl", path), 5, as_of=day(1))
    assert text.split() == (FORMAT_1 / "letter.txt").read_text().split()


def test_reading_a_ledger_of_format_1_leaves_every_byte(path):
    shutil.copy(FORMAT_1 / "ledger.sqlite", path)
    path.chmod(0o400)
    ledger = Ledger.create(path, exist_ok=True)
    ledger.verify((FORMAT_1 / "head.txt").read_text())
    assert len(ledger.in_force(day(5))) > 0
    assert "Raise savings" in letter(ledger, 3)
    assert path.read_bytes() == (FORMAT_1 / "ledger.sqlite").read_bytes()


def test_the_first_new_commitment_raises_the_version_and_rewrites_nothing(location, tmp_path):
    ledger = Ledger.restore(FORMAT_1 / "export.jsonl", location)
    ledger.record_indicator("rates", 1)
    lender(ledger, 70).decide(people(49), subject_ids=["c"], as_of=day(5))
    with pytest.raises(ValueError, match="no change"):
        promise(ledger, people(10), people(10))
    assert version(location) == 1

    promise(ledger, people(10), people(50), subject_ids=["new"])
    assert version(location) == 2
    ledger.verify((FORMAT_1 / "head.txt").read_text())
    ledger.export(export := tmp_path / "export.jsonl")
    old = (FORMAT_1 / "export.jsonl").read_text().splitlines()[1:]
    assert set(old) < set(export.read_text().splitlines())
    assert version(Ledger.restore(export, tmp_path / "copy.db").address.text) == 2

    got = lender(ledger, np.inf).decide(
        people([1e12, 1e12]), subject_ids=["c", "new"], as_of=day(5)
    )
    assert got["reason"].tolist() == ["override", "unverified"]


def test_a_model_is_measured_on_commitments_of_both_formats(path):
    ledger = Ledger.restore(FORMAT_1 / "regions.jsonl", path)
    (old,) = ledger.in_force(day(1)).cohorts
    promise(ledger, old.regions.before[:3], old.regions.before[:3].assign(savings=10_000))
    model = lender(None, 5000, X=old.regions.before, constraints=None)
    expected = np.r_[old.regions.after["savings"] >= 5000, [True] * 3]
    assert honor_report(model, ledger, as_of=day(1)).rate == expected.mean()
