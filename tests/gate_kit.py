"""A holdout and models with exactly known decisions, for the tests of the gate."""

import json
import textwrap
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from scipy.special import expit

from cfguard.gate import Gate, GateFailure

FAIR = {"sensitive_features": "group", "favorable_label": 1}


def holdout(n=4000):
    """Two equal groups. Within each, `score` rises evenly from 0, and the upper half repays."""
    X = pd.DataFrame({"group": ["a", "b"] * (n // 2), "score": np.arange(n) // 2 / (n // 2)})
    return X, (X["score"] >= 0.5).astype(int)


@dataclass
class Approves:
    """Approves exactly these shares of the groups, from the top."""

    a: float = 0.5
    b: float = 0.5

    def predict(self, X):
        share = np.where(np.asarray(X["group"]) == "a", self.a, self.b)
        return (np.asarray(X["score"], dtype=float) >= 1 - share - 1e-6).astype(int)


@dataclass
class Rates:
    """Gives these probabilities of the class 1, and approves from the cut-off on."""

    probabilities: object
    cutoff: object = 0.5
    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        own = np.asarray(self.probabilities)[X.index]
        return np.column_stack([1 - own, own])

    def predict(self, X):
        return (np.asarray(self.probabilities) >= self.cutoff)[X.index].astype(int)


def applicants(n=6000, seed=0, shares=(0.5, 0.5)):
    """Return X with groups "a", "b" and so on, outcomes, and the true log-odds of repayment."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(list("abcdefghijkl")[: len(shares)], n, p=shares)
    log_odds = rng.normal(1, 1.5, n)
    y = pd.Series(rng.random(n) < expit(log_odds)).astype(int)
    return pd.DataFrame({"group": groups, "log_odds": log_odds}), y, log_odds


def refit(log_odds, seed, noise=0.1):
    """A model that knows the truth but for its own noise."""
    return Rates(expit(log_odds + np.random.default_rng([seed, 1]).normal(0, noise, len(log_odds))))


@dataclass
class Says:
    decisions: object

    def predict(self, X):
        return self.decisions


def outcome_of(assertion, *args, **options):
    try:
        return assertion(*args, **options)
    except GateFailure as failure:
        return failure.check


def updated(entries, assertion, *args, **options):
    """Return the baseline's entries after an update, as they would be read back."""
    check = getattr(Gate(entries, update=True), assertion)(*args, **options)
    return json.loads(json.dumps({**entries, check.key: check.entry}))


@dataclass
class Run:
    code: int
    text: str
    report: dict

    @property
    def verdicts(self):
        return {check["key"]: check["verdict"] for check in self.report["checks"]}


def run_gate(pytester, *args, **options):
    """Run the gate, and assert that the terminal, every report and the exit code agree."""
    reports = [f"--cfguard-report=out/gate.{kind}" for kind in ("json", "md", "html")]
    result = pytester.runpytest(
        *reports, "--junitxml=out/junit.xml", "-p", "no:hypothesispytest", *args, **options
    )
    out = pytester.path / "out"
    report = json.loads((out / "gate.json").read_text())
    word = {"pass": "passed", "fail": "FAILED", "inconclusive": "inconclusive"}[report["verdict"]]
    text = result.stdout.str()
    assert report["exit_code"] == result.ret
    assert (report["verdict"] == "fail") == (result.ret != 0)
    for shown in (text, (out / "gate.md").read_text(), (out / "gate.html").read_text()):
        assert f"Gate {word}:" in shown
    if result.ret != 2:  # an interrupted run has no failed test
        suite = ElementTree.parse(out / "junit.xml").getroot()[0]
        assert (int(suite.get("failures")) + int(suite.get("errors")) > 0) == (result.ret != 0)
    return Run(result.ret, text, report)


def write_tests(pytester, body, name="test_model"):
    head = "import os, pytest\nfrom gate_kit import *\nX, y = holdout()\n"
    pytester.makepyfile(**{name: head + textwrap.dedent(body)})
