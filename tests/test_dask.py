"""On a local Dask cluster, results equal the serial ones."""

import contextlib
import os
from pathlib import Path

import joblib
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sqlalchemy import make_url

from advice_oracle import CountsItsTravels
from cfguard import CommitmentClassifier, Ledger, audit, honor_scorer
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from ledger_cases import POSTGRES_URL, postgres_schema
from public_data import pipeline

X, y = make_lending(1500)
PEOPLE, OUTCOMES = make_lending(600, random_state=1)


@pytest.fixture(scope="module")
def on_dask():
    environment = {"PYTHONPATH": str(Path(__file__).parents[1] / "benchmarks")}
    if POSTGRES_URL:  # a password is never pickled, so workers need their own
        environment["PGPASSWORD"] = make_url(POSTGRES_URL).password or ""
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": environment}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster),
    ):
        yield lambda: joblib.parallel_config(backend="dask")


@pytest.fixture
def ledger(tmp_path):
    with postgres_schema() if POSTGRES_URL else contextlib.nullcontext(tmp_path / "db") as address:
        yield Ledger.create(address)


def wrapped(estimator, **options):
    model = CommitmentClassifier(estimator, favorable_label=1, constraints=LENDING_CONSTRAINTS)
    return model.set_params(**options)


def test_explain_sends_the_model_once_per_worker(on_dask, tmp_path):
    log = tmp_path / "arrivals"
    model = wrapped(CountsItsTravels(pipeline("lr"), log=str(log))).fit(X, y)
    serial = model.explain(X)
    log.write_text("")
    with on_dask():
        spread = model.set_params(n_jobs=-1).explain(X)
    pd.testing.assert_frame_equal(spread.to_frame(), serial.to_frame())
    assert 1 <= len([pid for pid in log.read_text().split() if int(pid) != os.getpid()]) <= 2


def test_issue_and_a_grid_search_share_the_ledger(on_dask, ledger):
    model = wrapped(pipeline("lr"), ledger=ledger).fit(X, y)
    serial = model.explain(PEOPLE).counterfactuals
    with on_dask():
        issued = clone(model).set_params(n_jobs=2).fit(X, y).issue(PEOPLE, subject_ids=PEOPLE.index)
    pd.testing.assert_frame_equal(issued.counterfactuals, serial)
    assert len(ledger.commitments()) == len(serial)

    head, later = ledger.head(), make_lending(1500, downturn=0.03, random_state=2)
    grid = {"strategy": ["augment", "adaptive"], "max_decision_change": [None]}
    search = GridSearchCV(model, grid, scoring=honor_scorer(), cv=2, error_score="raise")
    scores = search.fit(*later).cv_results_["mean_test_score"].tolist()
    with on_dask():
        search.set_params(n_jobs=2).fit(*later)
    assert search.cv_results_["mean_test_score"].tolist() == scores
    assert scores[0] < scores[1]
    assert ledger.verify() == head


def test_the_audits_refits_agree(on_dask):
    model = pipeline("lr").fit(X, y)
    options = {"sensitive_features": "sex", "favorable_label": 1, "X_train": X, "y_train": y}
    serial = audit(model, PEOPLE, OUTCOMES, **options)
    with on_dask():
        spread = audit(model, PEOPLE, OUTCOMES, **options, n_jobs=2)
    assert spread.rubric["covered"].all()
    pd.testing.assert_frame_equal(spread.findings, serial.findings)
