"""The ways in which a run could pass when it shouldn't, and what its logs may show."""

import json
import re
from xml.etree import ElementTree

import pytest

from gate_kit import run_gate, write_tests

ONE_CHECK = """
def test_fair(cfguard_gate):
    model = Approves(0.5, float(os.environ.get("B", 0.5)))
    cfguard_gate.assert_fair(model, X, y, **FAIR, max_gap=0.25, name="parity")
"""
KEY = "test_model.py::test_fair::parity"


@pytest.fixture
def released(project):
    write_tests(project, ONE_CHECK)
    assert run_gate(project, "--cfguard-update").code == 0
    return project


def baseline(project):
    return (project.path / "cfguard-baseline.json").read_text()


def waive(project, key, expires):
    waiver = f'check = "{key}"\nreason = "Under review"\nexpires = {expires}'
    project.makepyprojecttoml(f"[tool.pytest.ini_options]\n[[tool.cfguard.waivers]]\n{waiver}")


def test_without_the_flag_only_absolute_limits_apply(released, monkeypatch):
    monkeypatch.setenv("B", "0.3")
    result = released.runpytest("-q")
    result.assert_outcomes(passed=1)
    assert "Gate" not in result.stdout.str()
    monkeypatch.setenv("B", "0.2")
    released.runpytest().stdout.fnmatch_lines(["*gap by group is 0.300, above max_gap=0.25*"])


def test_a_regression_fails_until_an_update_accepts_it(released, monkeypatch):
    monkeypatch.setenv("B", "0.4")
    before = baseline(released)
    run = run_gate(released)
    assert run.verdicts == {KEY: "fail"}
    assert "from 50.0% to 40.0% for 'b' (n=2,000): the gap grew by 10.0 points" in run.text
    assert baseline(released) == before
    junit = ElementTree.parse(released.path / "out/junit.xml").iter("property")
    figures = {each.get("name"): each.get("value") for each in junit}
    assert float(figures["cfguard.parity.gap"]) == pytest.approx(0.1)
    assert figures["cfguard.parity.verdict"] == "fail"

    assert run_gate(released, "--cfguard-update").verdicts == {KEY: "accepted"}
    assert run_gate(released).verdicts == {KEY: "pass"}


def test_an_update_never_blesses_a_broken_limit(released, monkeypatch):
    monkeypatch.setenv("B", "0.2")
    before = baseline(released)
    run = run_gate(released, "--cfguard-update")
    assert run.code == 1
    assert "The baseline was not updated" in run.text
    waive(released, KEY, "9999-01-01")
    assert run_gate(released, "--cfguard-update").verdicts == {KEY: "waived"}
    assert baseline(released) == before


def test_a_waiver_holds_until_it_expires(released, monkeypatch):
    monkeypatch.setenv("B", "0.4")
    waive(released, KEY, "9999-01-01")
    run = run_gate(released)
    assert (run.code, run.verdicts) == (0, {KEY: "waived"})
    assert "Waived until 9999-01-01: Under review" in run.text
    waive(released, KEY, "2020-01-01")
    run = run_gate(released)
    assert run.code == 1
    assert "waiver expired on 2020-01-01" in run.text
    waive(released, "parity", "9999-01-01")
    run = run_gate(released)
    assert run.code == 1
    assert "No check of this run matches 1 waiver (parity)" in run.text


def test_strict_fails_on_inconclusive(project, monkeypatch):
    write_tests(project, "X, y = holdout(40)\n" + ONE_CHECK)
    run_gate(project, "--cfguard-update")
    monkeypatch.setenv("B", "0.45")
    run = run_gate(project)
    assert (run.code, run.report["verdict"]) == (0, "inconclusive")
    assert "The holdout is too small to judge the approval rate between groups" in run.text
    assert run_gate(project, "--cfguard-strict").code == 1


def test_reports_say_which_model_and_baseline_and_each_figure_before_and_after(
    released, monkeypatch
):
    monkeypatch.setenv("B", "0.4")
    report = run_gate(released).report
    (check,) = report["checks"]
    assert check["release"]["fingerprint"] != check["baseline_release"]["fingerprint"]
    row = next(r for r in check["changes"] if (r["figure"], r["group"]) == ("Approval rate", "b"))
    assert (row["before"], row["after"], row["standing"]) == (0.5, 0.4, "worse")
    for kind in ("html", "md"):
        text = (released.path / f"out/gate.{kind}").read_text()
        assert "Fairness by group: demographic parity" in text
        assert f"Approves, fingerprint {check['release']['fingerprint']}" in text
        assert f"cfguard-baseline.json, updated on {check['baseline_release']['date']}" in text
        assert report["time"][:10] in text
        assert re.search(r"(?s)50\.0%.{1,40}40\.0%.{1,40}-10\.0 points.{1,60}worse", text)


def test_improved_is_said_only_if_no_check_got_worse(project, monkeypatch):
    write_tests(
        project,
        """
        def test_fair(cfguard_gate):
            cfguard_gate.assert_fair(Approves(0.5, float(os.environ["B"])), X, y, **FAIR)

        def test_stable(cfguard_gate):
            cfguard_gate.assert_consistent(Approves(float(os.environ["A"])), X, y)
        """,
    )
    monkeypatch.setenv("A", "0.5")
    monkeypatch.setenv("B", "0.4")
    run_gate(project, "--cfguard-update")
    monkeypatch.setenv("B", "0.5")
    assert "Improved: Approval rate" in run_gate(project).text
    for a, code in (("0.53", 0), ("0.7", 1)):
        monkeypatch.setenv("A", a)
        run = run_gate(project)
        assert (run.code, "Improved" in run.text) == (code, False)


BROKEN = "cfguard_gate.assert_fair(Approves(0.9, 0.1), X, y, **FAIR, max_gap=0.1, compare=False)"
HIDDEN_FAILURES = {
    "caught": f"def test_it(cfguard_gate):\n  try: {BROKEN}\n  except AssertionError: pass",
    "xfail": f"@pytest.mark.xfail\ndef test_it(cfguard_gate): {BROKEN}",
    "then skipped": f"def test_it(cfguard_gate):\n  try: {BROKEN}\n  finally: pytest.skip()",
    "in teardown": (
        f"@pytest.fixture\ndef late(cfguard_gate):\n  yield\n  try: {BROKEN}\n"
        "  except Exception: pass\ndef test_it(late): pass"
    ),
    "skipped": "@pytest.mark.skip\ndef test_it(cfguard_gate): pass",
    "marked and skipped": "@pytest.mark.cfguard\ndef test_it(): pytest.skip()",
    "module skipped": "pytest.importorskip('absent')\ndef test_it(cfguard_gate): pass",
    "returns early": "def test_it(cfguard_gate): return",
    "exits early": "def test_it(cfguard_gate): pytest.exit('done', returncode=0)",
    "other test": "def test_it(): assert False",
    "import error": "import absent",
}


@pytest.mark.parametrize("body", HIDDEN_FAILURES.values(), ids=HIDDEN_FAILURES)
def test_the_gate_fails_beside_a_passing_check(released, body):
    write_tests(released, body, "test_z")
    run = run_gate(released, "--continue-on-collection-errors")
    assert run.verdicts[KEY] == "pass"
    assert run.code == 1


def test_a_skip_can_be_waived_but_is_no_check(released):
    write_tests(released, HIDDEN_FAILURES["skipped"], "test_z")
    waive(released, "test_z.py::test_it", "9999-01-01")
    assert run_gate(released).code == 0
    assert "No check ran" in run_gate(released, "test_z.py").text


@pytest.mark.parametrize(
    "selection", [["-k", "fair"], ["test_model.py"], ["--deselect=test_z.py::test_it"]], ids=str
)
def test_a_partial_run_is_inconclusive(released, selection):
    write_tests(released, ONE_CHECK.replace("test_fair", "test_it"), "test_z")
    run_gate(released, "--cfguard-update")
    run = run_gate(released, *selection)
    assert (run.code, run.report["verdict"]) == (0, "inconclusive")
    assert "left out 1 gate test (test_z.py::test_it)" in run.text
    assert run_gate(released, "--cfguard-strict", *selection).code == 1


def test_checks_that_have_gone_fail_the_gate_until_an_update_removes_them(released):
    write_tests(released, ONE_CHECK + ONE_CHECK.replace("test_fair", "test_renamed"))
    write_tests(released, ONE_CHECK, "test_deleted")
    run_gate(released, "--cfguard-update")
    run_gate(released, "--cfguard-update", "test_model.py::test_fair")
    assert len(json.loads(baseline(released))["entries"]) == 3

    write_tests(released, ONE_CHECK)
    (released.path / "test_deleted.py").unlink()
    run = run_gate(released)
    assert (run.code, run.report["verdict"]) == (1, "fail")
    assert "The baseline has 2 checks" in run.text
    run_gate(released, "--cfguard-update")
    assert list(json.loads(baseline(released))["entries"]) == [KEY]
    assert run_gate(released).code == 0


def test_logs_hold_no_applicants_values_unless_asked(project):
    write_tests(
        project,
        """
        from cfguard.gate import assert_fair

        @pytest.fixture
        def people():
            return X.assign(name="Ja" + "ne Doe", income=987_000 + 654)

        class Choking:
            def predict(self, X):
                return X["name"].to_numpy().astype(float)

        def test_limit(cfguard_gate, people):
            cfguard_gate.assert_fair(Approves(0.9, 0.1), people, y, **FAIR, max_gap=0.1)

        def test_plain_function(people):
            assert_fair(Approves(0.9, 0.1), people, y, **FAIR, max_gap=0.1)

        def test_model_error(cfguard_gate, people):
            cfguard_gate.assert_fair(Choking(), people, y, **FAIR)

        def test_own_error(cfguard_gate, people):
            Choking().predict(people)

        def test_own_assert(cfguard_gate, people):
            assert people.income.max() < len(people)
        """,
    )
    run = run_gate(project, "--showlocals", "--tb=long", "-vv")
    logs = run.text + "".join(path.read_text() for path in (project.path / "out").iterdir())
    logs += project.runpytest("--showlocals").stdout.str()
    assert list(run.verdicts.values()) == ["fail"] * 5
    assert "could not convert string to float: ***" in run.text
    assert "Jane" not in logs
    assert "987654" not in logs
    assert "Jane Doe" in run_gate(project, "--cfguard-show-values").text


def test_names_stay_text_in_every_report(project):
    write_tests(
        project,
        """
        def test_it(cfguard_gate):
            groups = np.where(X["group"] == "a", "</script><b>", "x|y\\x1b[2J")
            cfguard_gate.assert_fair(
                Approves(0.9, 0.1), X, y, favorable_label=1, max_gap=0.1,
                sensitive_features={"<i>|\\x1b[2J": groups},
            )
        """,
    )
    assert "\x1b" not in run_gate(project).text
    html, markdown = ((project.path / f"out/gate.{kind}").read_text() for kind in ("html", "md"))
    assert "&lt;/script&gt;&lt;b&gt;" in html
    assert "<i>" not in html
    assert r"\</script\>\<b\>" in markdown
    assert r"\<i\>\|" in markdown


def test_a_report_never_outlives_its_run_nor_replaces_the_baseline(released):
    before = baseline(released)
    for path in ("cfguard-baseline.json", "report.pdf"):
        assert released.runpytest(f"--cfguard-report={path}").ret == pytest.ExitCode.USAGE_ERROR
    assert baseline(released) == before

    (released.path / "cfguard-baseline.json").write_text("<<<<<<< HEAD\n" + before)
    result = released.runpytest("--cfguard-update", "--cfguard-report=out/gate.json")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "Restore the baseline from version control" in result.stderr.str()
    assert not (released.path / "out/gate.json").exists()


def test_a_failed_write_fails_the_run_and_leaves_the_baseline_whole(released, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = baseline(released)
    monkeypatch.setenv("B", "0.4")
    monkeypatch.setattr("os.fsync", full_disk)
    run = run_gate(released, "--cfguard-update")
    assert run.code == 1
    assert "No space left on device" in run.text
    assert baseline(released) == before
    assert not list(released.path.glob(".cfguard*"))


def test_the_marker_selects_tests_that_use_the_fixture(released):
    released.makepyfile(test_other="def test_other(): assert False")
    assert run_gate(released, "-m", "cfguard", "--strict-markers").report["verdict"] == "pass"
    assert released.runpytest("--cfguard", "--collect-only").ret == 0
