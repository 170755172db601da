"""The gate that [tool.cfguard] describes, with no test code."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfguard._gate.settings import read_settings
from cfguard.gate import GateFileError
from gate_kit import run_gate

SETTINGS = """[tool.cfguard]
candidate = "release:load"
favorable_label = 1
sensitive_features = ["group", "town", ["group", "town"]]
commitments = false
"""
RELEASE = """
import os
from cfguard.gate import Candidate
from gate_kit import *

def load():
    with open("loads.txt", "a") as file:
        file.write("x")
    X, y = holdout()
    model = Approves(0.5, float(os.environ.get("B", 0.5)))
    return Candidate(model, X, y, groups={"town": np.arange(len(X)) // 2 % 2})
"""
FAIRNESS = [f"fairness[{by}-demographic_parity]" for by in ("group", "town", "group & town")]


@pytest.fixture
def configured(project):
    project.makepyprojecttoml(SETTINGS)
    project.makepyfile(release=RELEASE)
    return project


@pytest.mark.parametrize("mode", [(), ("-n", "2")], ids=["serial", "xdist"])
def test_the_whole_gate_is_collected_as_separate_tests(configured, monkeypatch, mode):
    configured.makepyprojecttoml(SETTINGS + "fairness.group_quality = false")
    run = run_gate(configured, "--cfguard-update")
    assert run.verdicts == dict.fromkeys([*FAIRNESS, "consistency"], "pass")
    assert "4 passed" in run.text
    assert (configured.path / "loads.txt").read_text() == "x"
    monkeypatch.setenv("B", "0.4")
    run = run_gate(configured, "-k", "not consistency", *mode)
    assert [run.verdicts[key] for key in FAIRNESS] == ["fail", "pass", "fail"]
    assert "left out 1 gate test (pyproject.toml::consistency)" in run.text


def test_checks_can_be_named_and_are_never_left_out_by_a_path(configured):
    run_gate(configured, "--cfguard-update")
    run = run_gate(configured, "pyproject.toml::consistency")
    assert (run.verdicts, run.report["verdict"]) == ({"consistency": "pass"}, "inconclusive")
    configured.makepyfile(test_other="def test_other(): pass")
    assert "5 passed" in run_gate(configured, "test_other.py").text
    assert "5 passed" in run_gate(configured, "test_other.py", "pyproject.toml").text
    configured.runpytest().assert_outcomes(passed=1)
    configured.runpytest("pyproject.toml").assert_outcomes(passed=4)


def test_settings_are_found_above_pytests_root(configured):
    configured.mkdir("tests").joinpath("pytest.ini").write_text("[pytest]")
    assert len(run_gate(configured, "--cfguard-update", "tests").verdicts) == 4
    assert (configured.path / "cfguard-baseline.json").exists()


def test_a_report_outside_the_folder_needs_the_equals_sign(project, monkeypatch):
    (project.path / "old.md").touch()
    monkeypatch.chdir(project.mkdir("service"))
    assert "equals sign" in project.runpytest("--cfguard-report", "../old.md").stderr.str()


def test_scorers_weights_and_tolerances_reach_their_checks(project, monkeypatch):
    project.makepyprojecttoml(
        SETTINGS.replace(', "town", ["group", "town"]', "")
        + 'fairness.metric = ["demographic_parity", "equal_opportunity"]\n'
        + 'consistency = {scorers = "recall", tolerances = {approved = 0.5}}'
    )
    project.makepyfile(
        release="""
        import os
        from sklearn.dummy import DummyClassifier
        from cfguard.gate import Candidate
        from gate_kit import *

        class Model(DummyClassifier):
            classes_ = np.array([0, 1])
            predict_proba = property()
            def predict(self, X):
                return Approves(0.5, float(os.environ.get("B", 0.5))).predict(X)

        def approved(model, X, y, sample_weight):
            return np.average(model.predict(X), weights=sample_weight)

        def load():
            X, y = holdout()
            weights = np.where(X["group"] == "b", 3, 1)
            return Candidate(Model(), X, y, sample_weight=weights, scorers={"approved": approved})
        """
    )
    assert run_gate(project, "--cfguard-update").code == 0
    monkeypatch.setenv("B", "0.4")
    run = run_gate(project)
    checks = {check["key"]: check for check in run.report["checks"]}
    assert checks["consistency"]["figures"]["approved"] == pytest.approx(0.425)
    assert checks[FAIRNESS[0]]["figures"]["approval_rate"] == pytest.approx(0.425)
    assert "Score 'recall' went from 1.000 to 0.850" in run.text
    assert "Score 'approved' went" not in run.text
    # The groups' own figures are in the first check of their attribute only.
    second = checks["fairness[group-equal_opportunity]"]["changes"]
    assert {row["figure"] for row in second[1:]} == {"Share of good cases approved"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("commitments = false", "", "There is no ledger to check"),
        ("commitments = false", 'ledger = "lost.db"', "lost.db"),
        ("release:load", "release:lode", "release has no such function"),
        ("release:load", "relase:load", "No module named 'relase'"),
        ("release:load", "gone.py:load", "gone.py, which doesn't exist"),
        ("release:load", "release.py:holdout", "must return (model, X, y)"),
        ('"town",', '"twon",', "names the column 'twon'"),
        ("favorable_label = 1", 'favorable_label = "1"', "'1' is not one of the classes"),
    ],
)
def test_what_the_settings_name_must_exist(configured, old, new, message):
    configured.makepyprojecttoml(SETTINGS.replace(old, new))
    run = run_gate(configured, "--cfguard-update")
    assert run.code == 1
    assert message in run.text
    assert not (configured.path / "lost.db").exists()


WAIVER = '[[tool.cfguard.waivers]]\ncheck = "consistency"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SETTINGS + "ledgr = 'x'", "unknown key 'ledgr'. Did you mean 'ledger'?"),
        (SETTINGS + "fairness.max-gap = 0.1", "Did you mean 'max_gap'?"),
        (SETTINGS + "fairness.max_gap = 10", "max_gap = 10, but it must be a number from 0 to 1"),
        (SETTINGS + "fairness.max_gap = '0.1'", "max_gap = '0.1', but"),
        (SETTINGS + "fairness.max_gap = nan", "max_gap = nan, but"),
        (SETTINGS + "fairness.max_gap = 0,1", "at line 6"),
        (SETTINGS + "fairness.metric = 'equalised_odds'", "Did you mean 'equalized_odds'?"),
        (SETTINGS + "fairness.tolerances.AUC_ = 0.1", "unknown figure 'AUC_'"),
        (SETTINGS + "consistency.tolerances.auc = 2", "tolerance for auc must be from 0 to 1"),
        (SETTINGS + "consistency.tolerances = 0.1", "as in {auc = 0.02}"),
        (SETTINGS + "consistency.scorers = ['recal']", "Did you mean 'recall'?"),
        (SETTINGS + "fairness = [{}, {}]", "twice"),
        (SETTINGS + "fairness = []", "fairness = [], but"),
        (SETTINGS + "rubric.severity = 'high'", "one of 'info', 'warning', 'error'"),
        (SETTINGS + WAIVER + "reason = 'x'", "lacks expires"),
        (SETTINGS + WAIVER + "expires = 2030-01-01", "lacks reason"),
        (SETTINGS + WAIVER + "reason = 'x'\nexpires = '1/2/30'", "a date without quotes"),
        (SETTINGS.replace("favorable_label = 1", ""), "needs favorable_label"),
        (SETTINGS.replace("candidate", "# candidate"), "but no candidate"),
        (SETTINGS.replace("tool.cfguard", "tool.cfgaurd"), "Did you mean [tool.cfguard]?"),
        (SETTINGS.replace("tool.", ""), "Did you mean [tool.cfguard]?"),
        (SETTINGS + "[fairness]\nmax_gap = 0.1", "Did you mean [tool.cfguard.fairness]?"),
        (SETTINGS + "[tool.fairness]\nmax_gap = 0.1", "Did you mean [tool.cfguard.fairness]?"),
        (SETTINGS.replace('"town",', "".join(f'"{i}",' for i in range(1001))), "1,000 checks"),
        (SETTINGS + "#" * 2**20, "limit of 1 MB"),
        (SETTINGS + "x = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[-25:],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(GateFileError) as raised:
        read_settings(tmp_path)
    assert message in str(raised.value)


def test_a_mistake_stops_pytest_with_one_line(configured):
    configured.makepyprojecttoml(SETTINGS + "ledgr = 'x'")
    result = configured.runpytest("--cfguard")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert len(result.stderr.str().strip().splitlines()) == 1


KEYS = """candidate ledger baseline favorable_label sensitive_features waivers commitments fairness
consistency rubric recourse metric max_gap by rows severity check reason expires compare
tolerances scorers auc""".split()  # noqa: SIM905
VALUES = st.recursive(
    st.sampled_from(
        ["1", "-1", "0.5", "nan", "true", "false", '""', '"a"', '"a:b"', '"\\u0000"', "2030-01-01"]
    ),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3).map(
            lambda table: f"{{{', '.join(f'{key} = {value}' for key, value in table.items())}}}"
        )
    ),
    max_leaves=5,
)


@settings(max_examples=300)
@given(
    st.sampled_from(KEYS[:11]), VALUES, st.integers(0, 400), st.just(b"") | st.binary(max_size=3)
)
def test_any_settings_are_read_or_get_a_clear_error(tmp_path_factory, key, value, at, noise):
    lines = [line for line in SETTINGS.splitlines() if not line.startswith(key)]
    content, folder = (
        "\n".join([*lines, f"{key} = {value}"]).encode(),
        tmp_path_factory.getbasetemp(),
    )
    (folder := folder / "fuzzed").mkdir(exist_ok=True)
    (folder / "pyproject.toml").write_bytes(content[:at] + noise + content[at:])
    with suppress(GateFileError):
        names = [check.name for check in read_settings(folder).checks]
        assert len(set(names)) == len(names)
