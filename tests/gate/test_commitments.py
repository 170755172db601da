"""The checks of commitments and of recourse."""

import re
import shutil
import sqlite3
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from unittest.mock import patch

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import public_data
from cfguard import Constraints, Ledger, RecourseClassifier, honor_report
from cfguard._gate.candidate import run_planned
from cfguard._gate.settings import read_settings
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from cfguard.gate import (
    Candidate,
    Gate,
    GateFailure,
    GateFileError,
    assert_commitments_honored,
    assert_recourse,
)
from gate_kit import updated

X, y = make_lending(1000)
APPLICANTS = X[:300]


def lender(constraints=LENDING_CONSTRAINTS, **options):
    pipeline = public_data.pipeline(LogisticRegression())
    return RecourseClassifier(pipeline, favorable_label=1, constraints=constraints, **options)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("ledger") / "commitments.db"


@pytest.fixture(scope="module")
def model(path):
    model = lender(ledger=Ledger.create(path)).fit(X, y)
    model.issue(APPLICANTS, subject_ids=[f"person-{i}" for i in range(300)])
    return model


class Except:
    """The issuing model, but for the rows that `refuses` picks."""

    def __init__(self, model, refuses):
        self.model, self.refuses = model, refuses

    def predict(self, X):
        return np.where(self.refuses(X), 0, self.model.predict(X))


def test_broken_commitments_are_named_by_id_and_not_by_person(model, path):
    assert assert_commitments_honored(model, path, 1).figures["rate"] == 1
    harsher = Except(model, lambda X: X["age"] > 45)
    broken = honor_report(harsher, path).broken
    with pytest.raises(GateFailure) as raised:
        assert_commitments_honored(harsher, path)
    listed = re.search(r"worst first: ([\d, ]+)", str(raised.value))[1]
    assert sorted(map(int, listed.split(","))) == sorted(broken["commitment_id"])
    assert "person-" not in str(raised.value)
    with pytest.raises(GateFailure, match=broken["subject_id"].iloc[0]):
        Gate(show_values=True).assert_commitments_honored(harsher, path)


def test_one_group_can_fail_while_the_whole_passes(model, path):
    harsher = Except(model, lambda X: X["region"] == "rural")
    assert assert_commitments_honored(harsher, path, 0.5).verdict == "pass"
    with pytest.raises(GateFailure, match=r"for 'rural' \(0 of \d+\)"):
        assert_commitments_honored(harsher, path, 0.5, by="region")
    with pytest.raises(GateFailure, match=r"rural.*0 of"):
        assert_commitments_honored(harsher, path, 0.5, by=["sex", "region"])
    with pytest.raises(GateFailure, match="needs groups"):
        assert_commitments_honored(harsher, path, 0.5, min_group_rate=0.9)


def test_a_model_that_knows_only_the_advised_points_fails_across_regions(model, path):
    advised = model.explain(APPLICANTS).counterfactuals["savings"]
    narrow = Except(model, lambda X: ~X["savings"].isin(advised))
    assert assert_commitments_honored(narrow, path, 1).verdict == "pass"
    with pytest.raises(GateFailure, match=r"across regions is 0\.\d+, below min_region_rate"):
        assert_commitments_honored(narrow, path, min_region_rate=0.9)


def test_no_open_commitment_is_not_100_percent(model, path):
    check = assert_commitments_honored(model, path, as_of=datetime(2200, 1, 1, tzinfo=UTC))
    assert (check.verdict, check.figures) == ("empty", {"commitments": 0})
    assert "no open commitment" in check.summary


def test_a_missing_or_altered_ledger_fails(model, path, tmp_path):
    for absent in (tmp_path / "absent.db", None):
        with pytest.raises(GateFailure, match=r"(?i)ledger"):
            assert_commitments_honored(model, absent)
    assert not (tmp_path / "absent.db").exists()
    with closing(sqlite3.connect(shutil.copy(path, tmp_path))) as database, database:
        database.execute("DELETE FROM cfguard_commitments")
    with pytest.raises(GateFailure, match="TamperedError"):
        assert_commitments_honored(model, tmp_path / path.name)


def test_a_ledger_that_has_grown_is_verified_once(model, path, tmp_path):
    ledger = Ledger(shutil.copy(path, tmp_path))
    gate = Gate(updated({}, "assert_commitments_honored", model, ledger))
    ledger.withdraw([1], reason="Test")
    with patch.object(Ledger, "verify", autospec=True, side_effect=Ledger.verify) as verify:
        assert gate.assert_commitments_honored(model, ledger).verdict == "pass"
    assert verify.call_count == 1
    with closing(sqlite3.connect(tmp_path / path.name)) as database, database:
        database.execute("DELETE FROM cfguard_commitments")
    with pytest.raises(GateFailure, match="TamperedError"):
        gate.assert_commitments_honored(model, ledger)


def test_the_cost_gap_is_that_of_the_advice(model):
    costs = model.explain(APPLICANTS).cost.groupby(APPLICANTS["sex"]).mean()
    gap = costs.max() - costs.min()
    check = assert_recourse(model, APPLICANTS, sensitive_features="sex", max_cost_gap=gap)
    assert check.figures["cost_gap"] == pytest.approx(gap)
    with pytest.raises(GateFailure, match=f"for '{costs.idxmax()}'.*above max_cost_gap"):
        assert_recourse(model, APPLICANTS, sensitive_features="sex", max_cost_gap=gap / 2)


def test_one_wild_value_does_not_decide_the_cost_of_advice(model):
    def figures(debt):
        people = APPLICANTS.assign(card_debt=np.r_[debt, APPLICANTS["card_debt"][1:]])
        assert model.explain(people[:1]).cost.iloc[0] > 50
        return assert_recourse(model, people, sensitive_features="sex").figures

    wild, wilder = figures(10**6), figures(10**9)
    assert wild["cost_gap"] == pytest.approx(wilder["cost_gap"])
    assert wild["mean_cost"] == pytest.approx(wilder["mean_cost"])
    assert wild["mean_cost"] < 1.5 * model.explain(APPLICANTS).cost.mean()


def test_no_advice_is_a_failure_and_no_refusal_is_empty(model):
    stuck = lender(Constraints(immutable=list(X))).fit(X, y)
    with pytest.raises(GateFailure, match=r"(?s)in 'female' \(0 of.*undefined \(NaN\)"):
        assert_recourse(stuck, APPLICANTS, sensitive_features="sex", max_cost_gap=1)
    assert assert_recourse(model, X[model.predict(X) == 1]).verdict == "empty"
    with pytest.raises(GateFailure, match="Wrap it in a RecourseClassifier"):
        assert_recourse(model.estimator_, APPLICANTS)


@pytest.mark.parametrize("label", [0, 1])
def test_the_settings_must_name_the_label_that_was_promised(model, path, tmp_path, label):
    (tmp_path / "pyproject.toml").write_text(
        f'[tool.cfguard]\ncandidate = "a:b"\nfavorable_label = {label}\nfairness = false\n'
    )
    settings, bare = read_settings(tmp_path), Candidate(model.estimator_, X, y, ledger=path)
    with nullcontext() if label else pytest.raises(GateFileError, match="commitments promise 1"):
        run_planned(Gate(), settings.checks[0], bare, settings)
