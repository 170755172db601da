"""Releases that must not pass, each through a real run of pytest with default settings."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import gate_kit
import public_data
from cfguard import Constraints, Ledger, RecourseClassifier
from cfguard.datasets import make_lending
from gate_kit import Approves, Rates, Says, applicants, holdout, run_gate

SETTINGS = """[tool.cfguard]
candidate = "release:load"
favorable_label = 1
sensitive_features = ["group"]
"""
FAIRNESS = "fairness[group-demographic_parity]"


@pytest.fixture
def gate(project, monkeypatch):
    """Run the gate on a model and a holdout."""
    project.makepyprojecttoml(SETTINGS + "commitments = false")
    project.makepyfile(release="import gate_kit\ndef load(): return gate_kit.release")

    def run(*release, flag="--cfguard"):
        monkeypatch.setattr(gate_kit, "release", release, raising=False)
        return run_gate(project, flag)

    return run


def update(gate, *release):
    assert gate(*release, flag="--cfguard-update").code == 0


@pytest.fixture(scope="module")
def credit(load):
    """A holdout of Credit, and a function that scores it with the model of a given seed."""
    data = load("credit")
    amounts, y = data.X.drop(columns="age"), 1 - data.y
    X = amounts[:20_000].assign(group=np.where(data.X["age"][:20_000] >= 62, "older", "younger"))

    def scores(seed=0, **changed):
        model = HistGradientBoostingClassifier(max_iter=40, random_state=seed)
        model.fit(amounts[-30_000:], y[-30_000:])
        return model.predict_proba(X[amounts.columns].assign(**changed))[:, 1]

    return X, y[:20_000], scores


def test_a_useless_model_fails_where_a_refit_passes(gate, credit):
    X, y, scores = credit
    released = scores()
    update(gate, Rates(released), X, y)
    assert gate(Rates(scores(seed=1)), X, y, flag="--cfguard-strict").report["verdict"] == "pass"
    # Like the released model, this one refuses few, so its accuracy is much the same.
    random = Rates(np.random.default_rng(0).random(len(X)), cutoff=0.005)
    for model, said in (
        (random, "AUC went from 0.8"),
        (Rates(scores(late30=0, late60=0, late90=0)), "AUC went from 0.8"),
        (Rates(0.5 + (released - 0.5) / 100), "Calibration error went from 0."),
    ):
        run = gate(model, X, y)
        assert (run.code, run.verdicts["consistency"]) == (1, "fail")
        assert said in run.text
        assert "Improved" not in run.text


def test_approving_bad_risks_fails_although_accuracy_rises(gate, credit):
    X, y, scores = credit
    released = scores()
    update(gate, Rates(released, np.quantile(released, 0.21)), X, y)
    run = gate(Rates(released, np.quantile(released, 0.12)), X, y)
    figures = next(c["figures"] for c in run.report["checks"] if c["key"] == "consistency")
    assert figures["accuracy"] > figures["baseline_accuracy"] + 0.05
    assert (run.code, run.verdicts["consistency"]) == (1, "fail")
    assert "Approval rate went from 79.0% to 88.0%: +9.0 points" in run.text
    assert "Share of bad cases approved went from" in run.text
    assert "Improved" not in run.text


def lender(X, y, **options):
    model = RecourseClassifier(
        public_data.pipeline(LogisticRegression()), favorable_label=1, durability=None, **options
    )
    return model.fit(X, y)


def test_a_ledger_that_is_lost_swapped_or_cut_short_fails(gate, project):
    project.makepyprojecttoml(SETTINGS + 'ledger = "commitments.db"')
    X, y = make_lending(600)
    X, path = X.select_dtypes("number").assign(group=X["sex"]), project.path / "commitments.db"

    def issue(ledger, rows):
        model = lender(X, y, ledger=ledger, constraints=Constraints(immutable=["group"]))
        model.issue(X[rows], subject_ids=X.index[rows])
        return model

    def replace_ledger(export=None):
        os.remove(path)
        return Ledger.restore(export, path) if export else Ledger.create(path, exist_ok=True)

    ledger = Ledger.create(path)
    issue(ledger, slice(0, 30))
    ledger.export("earlier.jsonl")
    model = issue(ledger, slice(30, 60))
    update(gate, model, X, y)
    issue(ledger, slice(60, 90))
    assert gate(model, X, y, flag="--cfguard-strict").code == 0
    ledger.export("whole.jsonl")

    replace_ledger()
    for flag in ("--cfguard", "--cfguard-update"):
        run = gate(model, X, y, flag=flag)
        assert (run.code, run.verdicts["commitments"]) == (1, "fail")
        assert "not the ledger that the baseline saw. It is new and empty" in run.text
    for start in range(0, 90, 30):
        issue(Ledger(path), slice(start, start + 30))
    assert "It is another ledger, or its history was rewritten" in gate(model, X, y).text
    replace_ledger("earlier.jsonl")
    assert "it was cut short" in gate(model, X, y).text
    replace_ledger("whole.jsonl")
    assert gate(model, X, y).code == 0


@pytest.mark.parametrize("routine", ["frozen", "refreshed", "refreshed with the new model"])
def test_a_gap_that_grows_month_by_month_fails_on_any_holdout(gate, routine):
    def release(month, data_month):
        X, y, _ = applicants(20_000, seed=0 if routine == "frozen" else data_month)
        return Approves(0.6, 0.53 - 0.02 * month), X.assign(score=X["log_odds"].rank(pct=True)), y

    update(gate, *release(0, 0))
    for month in range(1, 4):
        if routine != "frozen":
            update(gate, *release(month - 1, month))
        if (run := gate(*release(month, month))).code:
            break
        if routine != "refreshed with the new model":
            update(gate, *release(month, month))
    assert (month, run.verdicts[FAIRNESS]) == (2, "fail")
    assert "Slow drift" in run.text


def test_a_gap_that_changes_sides_fails(gate):
    update(gate, Approves(0.76, 0.71), *holdout())
    run = gate(Approves(0.66, 0.71), *holdout())
    assert (run.code, run.verdicts[FAIRNESS]) == (1, "fail")
    assert "'a' fell behind by 10.0 points" in run.text


def test_advice_that_gets_dearer_fails(gate, project):
    project.makepyprojecttoml(SETTINGS + "commitments = false\nrecourse = true")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["savings", "income", "tenure"])
    y = (X @ [2.2, 1, 1] + rng.logistic(size=len(X)) > -1.5).astype(int)
    X["group"] = rng.choice(["a", "b"], len(X))
    released, dearer = (
        lender(X, y, constraints=Constraints(immutable=fixed))
        for fixed in (["group"], ["group", "savings"])
    )
    update(gate, released, X, y)
    run = gate(dearer, X, y)
    assert run.verdicts == {"recourse[group]": "fail", FAIRNESS: "pass", "consistency": "pass"}
    figures = run.report["checks"][0]["figures"]
    assert 1.8 < figures["mean_cost"] / figures["baseline_mean_cost"] < 2.6
    assert "Mean cost of advice went from" in run.text


@pytest.mark.parametrize("size", [12, 20])
def test_refusing_all_of_a_small_group_fails_and_names_it(gate, size):
    X, y, log_odds = applicants(4000)
    X["group"] = X["group"].mask(X.index < size, "small").mask(X.index >= 3952, "c")
    update(gate, gate_kit.refit(log_odds, 0), X, y)
    run = gate(Says(gate_kit.refit(log_odds, 1).predict(X) * (X["group"] != "small")), X, y)
    details = next(c["details"] for c in run.report["checks"] if c["key"] == FAIRNESS)
    assert (run.code, run.verdicts[FAIRNESS]) == (1, "fail")
    said = next(line for line in details if line.startswith("Approval rate"))
    assert f"to 0.0% for 'small' (n={size})" in said
    assert "The pair that moved most is 'small' (" in said


def test_a_subproject_is_judged_by_its_own_gate(project, monkeypatch):
    own = project.mkdir("service")
    shutil.copy(project.path / "gate_kit.py", own)
    for folder, b, first in ((project.path, 0.5, "[tool.pytest.ini_options]\n"), (own, 0.3, "")):
        limits = "commitments = false\nfairness.max_gap = 0.1"
        (folder / "pyproject.toml").write_text(first + SETTINGS + limits)
        (folder / "release.py").write_text(
            f"from gate_kit import *\ndef load(): return Approves(0.5, {b}), *holdout()"
        )
    (own / "test_it.py").write_text(
        "from gate_kit import *\n"
        "def test_it(cfguard_gate): cfguard_gate.assert_consistent(Approves(), *holdout())"
    )
    assert project.runpytest("--cfguard-update").ret == 0
    assert project.runpytest("--cfguard-update", "service").ret == 1
    assert "several gates" in project.runpytest("--cfguard", ".", "service").stderr.str()
    monkeypatch.chdir(own)
    result = project.runpytest("--cfguard-update")
    assert result.ret == 1
    assert "gap by group is 0.200, above max_gap=0.1" in result.stdout.str()

    # Its baseline is its own, with the same keys from whichever root.
    shutil.copy(project.path / "release.py", own)
    assert project.runpytest("--cfguard-update").ret == 0
    assert '"test_it.py::test_it::consistency"' in (own / "cfguard-baseline.json").read_text()
    for options in ([], ["--rootdir=."], ["-n", "1"]):
        assert "Gate passed: 3 checks" in project.runpytest("--cfguard", *options).stdout.str()


def test_no_waiver_excuses_a_lost_ledger_and_an_update_warns_of_an_empty_one(gate, project):
    waiver = '[[tool.cfguard.waivers]]\ncheck = "commitments"\nreason = "x"\nexpires = 9999-01-01'
    project.makepyprojecttoml(f'{SETTINGS}ledger = "commitments.db"\n{waiver}')
    release, path = (Approves(), *holdout()), project.path / "commitments.db"
    Ledger.create(path)
    assert "The ledger is new and empty" in gate(*release, flag="--cfguard-update").text
    os.remove(path)
    Ledger.create(path)
    for flag in ("--cfguard", "--cfguard-update"):
        run = gate(*release, flag=flag)
        assert (run.code, run.verdicts["commitments"]) == (1, "fail")
        assert "Its waiver doesn't excuse this" in run.text


def test_nothing_is_improved_while_a_small_group_slips_in_another_check(gate):
    X, y, log_odds = applicants(8000)
    X["group"] = np.where(X.index < 60, "small", X["group"])
    old, better = gate_kit.refit(log_odds, 0, noise=0.7), gate_kit.refit(log_odds, 0, noise=0)
    better.probabilities[:60] = old.probabilities[:60]
    update(gate, old, X, y)
    for lost, praised in ((0, True), (3, False)):
        noise = np.random.default_rng(1).normal(size=len(X))
        # It ranks better. Outside the small group, its decisions flip as those of a refit do.
        refitted = gate_kit.refit(log_odds + 0.3 * noise, 0, noise=0.7).predict(X)
        better.cutoff = 1 - np.where(X.index < 60, old.predict(X), refitted)
        better.cutoff[np.flatnonzero(old.predict(X))[:lost]] = 1
        run = gate(better, X, y)
        assert (run.report["verdict"], "Improved" in run.text) == ("pass", praised)


def test_an_address_in_a_label_is_no_link_in_markdown(gate, project):
    X, y = holdout()
    update(gate, Approves(), X.replace("b", "https://a.invalid WWW.b.invalid"), y)
    assert r"https\://a.invalid WWW\.b.invalid" in (project.path / "out/gate.md").read_text()
