"""Inputs that break snapshot and threshold plugins, serially and under xdist."""

import json

import pytest

from gate_kit import run_gate, write_tests

BASELINE = "cfguard-baseline.json"
TWO_MODELS = """
@pytest.mark.parametrize("which", ["first", "second", "third"])
def test_fair(cfguard_gate, which):
    if os.environ.get("SKIP") == which:
        pytest.skip()
    if os.environ.get("INTERRUPT") == which:
        raise KeyboardInterrupt
    cfguard_gate.assert_fair(Approves(0.5, float(os.environ.get("B", 0.5))), X, y, **FAIR)
"""


@pytest.fixture(params=[(), ("-n", "2")], ids=["serial", "xdist"])
def mode(request):
    return request.param


def gaps(project):
    entries = json.loads((project.path / BASELINE).read_text())["entries"]
    return [entry["metrics"]["gap"] for entry in entries.values()]


def test_near_misses_errors_and_nan_fail_by_name_and_equality_passes(project, mode):
    write_tests(
        project,
        """
        @pytest.mark.parametrize("right", [47_498, 47_500])
        def test_floor(cfguard_gate, right):
            X, y = holdout(50_000)
            model = Says(np.where(np.arange(50_000) < right, y, 1 - y))
            cfguard_gate.assert_consistent(model, X, y, min_accuracy=0.95)

        def test_raises(cfguard_gate):
            class Model:
                def predict(self, X):
                    raise ZeroDivisionError("boom")
            cfguard_gate.assert_fair(Model(), X, y, **FAIR)

        def test_nan(cfguard_gate):
            nobody_in_b_repays = y.where(X["group"] == "a", 0)
            cfguard_gate.assert_fair(
                Approves(), X, nobody_in_b_repays, **FAIR, metric="equal_opportunity"
            )
        """,
    )
    run = run_gate(project, "--cfguard-update", *mode)
    assert run.verdicts == {
        "test_model.py::test_floor[47498]::consistency": "fail",
        "test_model.py::test_floor[47500]::consistency": "pass",
        "test_model.py::test_raises::fairness": "fail",
        "test_model.py::test_nan::fairness": "fail",
    }
    assert "Accuracy is 0.94996, below min_accuracy=0.95." in run.text
    assert "ZeroDivisionError: boom" in run.text
    assert "true_positive_rate is undefined (NaN) for 'b'" in run.text
    assert not (project.path / BASELINE).exists()


@pytest.mark.parametrize("content", [None, ""], ids=["absent", "empty"])
def test_a_missing_baseline_fails_with_the_command_to_run(project, mode, content):
    write_tests(project, TWO_MODELS)
    if content is not None:
        (project.path / BASELINE).write_text(content)
    run = run_gate(project, *mode)
    assert run.code == 1
    assert "run `pytest --cfguard-update`" in run.text


def test_a_run_without_a_check_fails_with_the_command_to_run(project, mode):
    project.makepyfile("def test_other(): pass")
    run = run_gate(project, *mode)
    assert run.code == 1
    assert "No check ran" in run.text
    assert "`pytest --cfguard-update`" in run.text


def test_four_workers_write_200_entries_byte_for_byte_as_one_process_does(project):
    write_tests(
        project,
        """
        @pytest.mark.parametrize("i", range(200))
        def test_fair(cfguard_gate, i):
            cfguard_gate.assert_fair(Approves(0.5, 0.3 + i / 1000), *holdout(200), **FAIR)
        """,
    )
    assert run_gate(project, "--cfguard-update").code == 0
    serial = (project.path / BASELINE).read_bytes()
    (project.path / BASELINE).unlink()
    assert run_gate(project, "--cfguard-update", "-n", "4").code == 0
    assert (project.path / BASELINE).read_bytes() == serial
    assert len(gaps(project)) == 200


def test_an_update_keeps_the_entries_that_did_not_run(project, mode, monkeypatch):
    write_tests(project, TWO_MODELS)
    run_gate(project, "--cfguard-update")
    monkeypatch.setenv("B", "0.4")
    monkeypatch.setenv("SKIP", "second")
    assert run_gate(project, "--cfguard-update", "-k", "not third", *mode).code == 0
    assert gaps(project) == [0.1, 0, 0]

    monkeypatch.setenv("B", "0.3")
    monkeypatch.setenv("INTERRUPT", "third")
    assert run_gate(project, "--cfguard-update", *mode, no_reraise_ctrlc=True).code != 0
    assert gaps(project) == [0.1, 0, 0]


def test_keys_are_distinct_and_readable(project, mode):
    write_tests(
        project,
        """
        @pytest.mark.xdist_group("shared")
        @pytest.mark.parametrize("b", [0.4, 0.5])
        def test_it(cfguard_gate, b):
            cfguard_gate.assert_fair(Approves(0.5, b), X, y, **FAIR)
            cfguard_gate.assert_fair(Approves(b, 0.5), X, y, **FAIR)
            cfguard_gate.assert_consistent(Approves(), X, name="stable")
        """,
    )
    run_gate(project, "--cfguard-update", *mode, *(["--dist=loadgroup"] if mode else []))
    fairness = "fairness[group-demographic_parity]"
    assert list(json.loads((project.path / BASELINE).read_text())["entries"]) == [
        f"test_model.py::test_it[{b}]::{name}"
        for b in (0.4, 0.5)
        for name in (fairness, f"{fairness}#2", "stable")
    ]


def test_an_unrelated_project_sees_and_imports_nothing(project, mode):
    project.makepyfile(
        """
        import sys

        def test_it():
            assert not {"sklearn", "pandas", "numpy", "cfguard"} & sys.modules.keys()
        """
    )
    result = project.runpytest_subprocess("-q", *mode)
    result.assert_outcomes(passed=1)
    assert "cfguard" not in result.stdout.str() + result.stderr.str()
    assert not (project.path / BASELINE).exists()
