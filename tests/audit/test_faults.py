import subprocess
import sys
from pathlib import Path

import pytest

from planted_faults import FAULTS, audit_fair_data
from planted_lending import CASES, FAIR


@pytest.mark.parametrize("name", ["compas", "adult"])
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_named_and_its_control_is_not(load, name, fault):
    assert fault.is_named(name, load(name), 0, planted=True, checks=fault.check)
    assert not fault.is_named(name, load(name), 0, planted=False, checks=fault.check)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_fault_under_a_lenders_cutoff_gets_the_right_result(load, case):
    assert case.is_right(case.audit("credit", load("credit"), 0, checks=case.checks))


def test_the_same_lender_without_a_fault_has_no_problem(load):
    assert FAIR.is_right(FAIR.audit("credit", load("credit"), 0))


def test_fair_data_is_clean_on_all_nine_rows():
    report = audit_fair_data("lr", 3000, 0)
    assert report.verdict == "No fault found. 9 of 9 rubric rows covered."


@pytest.fixture(scope="module")
def study(csv_of, tmp_path_factory):
    """The lines that the COMPAS study prints, and the folder of its reports."""
    script = Path(__file__).parents[2] / "examples/compas_study.py"
    reports = tmp_path_factory.mktemp("reports")
    command = [sys.executable, script, csv_of("compas"), "--splits=1", "--reports", reports]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return printed.splitlines(), reports


def test_the_compas_study_counts_errors_by_race_and_audits_three_models(study, load):
    (lines, reports), data = study, load("compas")
    for line, race in zip(lines[1:3], ["African-American", "Caucasian"], strict=True):
        is_flagged = (data.X["score_text"] != "Low")[data.X["race"] == race]
        flagged = is_flagged.groupby(data.y).mean()
        assert line.startswith(
            f"  {race}: n = {len(is_flagged):,}, false positive rate {flagged[0]:.1%}"
        )
        assert f"false negative rate {1 - flagged[1]:.1%}" in line
    (pushes,) = (line for line in lines if "Strongest pushes" in line)
    assert "age_cat = Less than 25" in pushes
    assert sum("9 of 9 rubric rows covered" in line for line in lines) == 3
    assert len(list(reports.glob("*.html"))) == 3


def test_the_compas_study_gives_the_reference_rates(real_csv, study):
    real_csv("compas", "the reference rates")
    lines, _ = study
    assert lines[1].startswith("  African-American: n = 3,175, false positive rate 42.3%")
    assert "false negative rate 28.5%" in lines[1]
    assert lines[2].startswith("  Caucasian: n = 2,103, false positive rate 22.0%")
    assert "false negative rate 49.6%" in lines[2]
    (pushes,) = (line for line in lines if "Strongest pushes" in line)
    assert "race = African-American" in pushes
