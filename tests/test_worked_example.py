"""examples/lender, run as docs/worked-example.md says, and its service on loopback."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pandas as pd
import pytest

from cfguard import Ledger, honor_report
from stand_ins import stand_in

EXAMPLE = Path(__file__).parents[1] / "examples" / "lender"


class Project:
    """A copy of the example, as a user would make it."""

    def __init__(self, folder, csv):
        self.folder, self.csv = folder, csv
        shutil.copytree(
            EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.db", "__*")
        )

    def run(self, script, month):
        """Run a script in this process, and return its variables."""
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            patch.syspath_prepend(EXAMPLE)
            patch.setattr(sys, "argv", [script, str(self.csv), str(month)])
            return runpy.run_path(script)

    def gate(self, option):
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-q", option],
            cwd=self.folder,
            env=os.environ | {"CREDIT_CSV": str(self.csv)},
            capture_output=True,
            text=True,
        )

    def release(self):
        shutil.copy(self.folder / "candidate.joblib", self.folder / "released.joblib")

    @property
    def ledger(self):
        return Ledger(self.folder / "commitments.db")


def check_a_month_and_a_retrain(project):
    project.run("train.py", 1)
    project.release()
    advice = project.run("decide.py", 1)["advice"]
    sent = pd.read_csv(project.folder / "decisions-1.csv", index_col="subject_id")
    assert (sent["notice"].notna() == (sent["decision"] == 1)).all()
    notices = sent["notice"].dropna()
    assert notices.str.contains("The principal reason").all()
    assert notices.str.contains("Our commitment to you").sum() == advice.found.sum() > 20
    assert not notices.str.contains(r"late: 9[68]|\bnan\b|late\d0|Age|Dependents").any()

    before, after = advice.applicants[advice.found], advice.counterfactuals
    assert set(advice.to_frame()["feature"]) <= {"utilization", "debt_payments", "income"}
    assert not (after["income"] > 1.1 * before["income"] + 1e-6).any()
    coded = before["utilization"] == 0.9999999
    assert after["utilization"][coded].equals(before["utilization"][coded])
    assert after["income"].isna().equals(before["income"].isna())

    retrained = project.run("train.py", 2)["model"]
    plain = retrained.retrain_report_.to_frame().loc["honor_rate", "plain"]
    assert plain <= honor_report(retrained, project.ledger).rate
    assert retrained.estimator_["booster"].best_iteration_ < 500
    back = after[:10]
    assert (retrained.decide(back, subject_ids=back.index)["decision"] == 0).all()
    return retrained


@pytest.fixture(scope="module")
def csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "credit.csv"
    stand_in("credit", 6000).to_csv(path, index=False)
    return path


def test_a_whole_file_keeps_the_promises_that_a_plain_retrain_breaks(csv_of, tmp_path):
    retrained = check_a_month_and_a_retrain(Project(tmp_path, csv_of("credit")))
    honored = retrained.retrain_report_.to_frame().loc["honor_rate"]
    assert honored["plain"] < 0.99 <= honored["retrained"]


def test_the_stand_in_is_retrained_audited_and_gated(csv, tmp_path):
    project = Project(tmp_path, csv)
    check_a_month_and_a_retrain(project)
    report = project.run("review.py", 2)["report"]
    assert report.rubric["covered"].all()
    assert (tmp_path / "audit.html").stat().st_size > 0
    gated = project.gate("--cfguard-update")
    assert gated.returncode == 0, gated.stdout
    assert "4 checks (4 pass)" in gated.stdout


def test_a_later_month_does_not_start_a_new_ledger(csv, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"commitments\.db"):
        Project(tmp_path, csv).run("train.py", 2)


@pytest.fixture(scope="module")
def served(csv, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("served"), csv)
    project.trained = project.run("train.py", 1)
    project.release()
    return project


@pytest.fixture(scope="module")
def client(served):
    """Start the service in a process of its own, on a port that the system picks."""
    command = [sys.executable, "-m", "uvicorn", "service:app", "--host=127.0.0.1", "--port=0"]
    log, deadline = served.folder / "service.log", time.monotonic() + 120
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=served.folder, stdout=output, stderr=output)
    try:
        while not (address := re.search(r"(http://127\.0\.0\.1:\d+) ", log.read_text())):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        with httpx.Client(base_url=address[1], trust_env=False, timeout=120) as client:
            yield client
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def advised(served):
    """Refused applications as JSON, each with what the unsaved model asks in a batch."""
    X = served.trained["X_recent"]
    advice = served.trained["model"].explain(
        pd.concat([X[:40], X[40:][X["income"][40:].isna()][:20]])
    )
    rows = advice.applicants.astype({"dependents": "Int64", "income": "Int64"}).to_dict("records")
    return [
        (row, {change["feature"]: change["advised"] for change in record["changes"]})
        for row, record in zip(rows, json.loads(advice.to_json()), strict=True)
        if record["changes"]
    ]


def post(client, route, subject_id, application):
    response = client.post(route, json={"subject_id": subject_id, "application": application})
    assert response.status_code == 200, response.text
    return response.json()


def test_the_saved_model_gives_the_same_advice_and_records_nothing(client, served, advised):
    head = served.ledger.head()
    assert {application["income"] is None for application, _ in advised} == {True, False}
    for application, changes in advised:
        answer = client.post("/explain", json=application).json()
        assert (answer["changes"], answer["commitment_id"]) == (changes, None)
        assert "This is not a commitment" in answer["notice"]
    assert served.ledger.head() == head


def test_an_applicant_is_refused_advised_and_then_approved(client, advised):
    application, changes = advised[0]
    first = post(client, "/decide", 1, application)
    assert (first["approved"], first["reason"]) == (False, "no_commitment")
    assert first["commitment_id"] is None
    issued = post(client, "/issue", 1, application)
    assert f"reference {issued['commitment_id']}," in issued["notice"]
    assert post(client, "/decide", 1, application)["reason"] == "changes_not_made"
    back = post(client, "/decide", 1, application | changes)
    assert (back["approved"], back["reason"]) == (True, "honored")
    assert back["commitment_id"] == issued["commitment_id"]
    nothing = {"status": "already_favorable", "changes": {}, "commitment_id": None, "notice": None}
    assert post(client, "/issue", 2, application | changes) == nothing


def test_concurrent_requests_neither_lose_nor_double_a_commitment(client, served, advised):
    people = dict(enumerate(advised[:4], start=100))
    requests = sorted(3 * list(people))
    with ThreadPoolExecutor(len(requests)) as pool:
        issued = list(pool.map(lambda n: post(client, "/issue", n, people[n][0]), requests))
        held = served.ledger.commitments(subject_id=list(people))
        followed = {n: application | changes for n, (application, changes) in people.items()}
        decided = list(pool.map(lambda n: post(client, "/decide", n, followed[n]), requests))

    assert sorted(held["subject_id"]) == list(people)
    promised = held.set_index("subject_id")["commitment_id"]
    for answers in (issued, decided):
        assert [answer["commitment_id"] for answer in answers] == [promised[n] for n in requests]
    assert all(answer["approved"] for answer in decided)
    to_pay = [n for n, answer in zip(requests, decided, strict=True) if not answer["retry"]]
    assert to_pay == list(people)
    assert served.ledger.commitments(subject_id=to_pay)["status"].tolist() == ["redeemed"] * 4
    served.ledger.verify()


@pytest.mark.parametrize("route", ["/explain", "/issue", "/decide"])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("income", "1,234"),
        ("income", -1),
        ("income", True),
        ("income", ...),
        ("incme", 5000),
        ("utilization", None),
        ("utilization", float("nan")),
        ("debt_payments", float("inf")),
        ("late30", 1.5),
    ],
)
def test_a_bad_request_names_the_column(client, served, advised, route, column, value):
    application = {k: v for k, v in (advised[0][0] | {column: value}).items() if v is not ...}
    body = application if route == "/explain" else {"subject_id": 3, "application": application}
    head = served.ledger.head()
    # httpx itself would refuse to write a NaN.
    response = client.post(
        route, content=json.dumps(body), headers={"content-type": "application/json"}
    )
    assert response.status_code == 422
    assert [problem["loc"][-1] for problem in response.json()["detail"]] == [column]
    assert served.ledger.head() == head


@pytest.mark.parametrize("subject_id", [None, "", 1.5, 2**63])
def test_a_bad_subject_id_is_named(client, advised, subject_id):
    response = client.post("/issue", json={"subject_id": subject_id, "application": advised[0][0]})
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["body", "subject_id"]
