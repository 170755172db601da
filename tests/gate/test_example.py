import re
import shutil
from pathlib import Path

from gate_kit import run_gate

EXAMPLE = Path(__file__).parents[2] / "examples" / "gated_project"


def test_the_example_fails_after_a_plain_retrain_and_passes_after_a_guarded_one(
    pytester, monkeypatch
):
    shutil.copytree(EXAMPLE, pytester.path, dirs_exist_ok=True, ignore=lambda *_: ["__pycache__"])
    monkeypatch.setattr(pytester, "runpytest", pytester.runpytest_subprocess)
    monkeypatch.setenv("RETRAIN", "plain")
    plain = run_gate(pytester, "--cfguard")
    assert (plain.code, plain.verdicts["commitments"]) == (1, "fail")
    assert re.search(r"Broken commitments, by ID, worst first: \d+, \d+", plain.text)
    assert "applicant-" not in plain.text

    monkeypatch.delenv("RETRAIN")
    guarded = run_gate(pytester, "--cfguard")
    assert (guarded.code, guarded.verdicts["commitments"]) == (0, "pass")
