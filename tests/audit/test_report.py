import json
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from cfguard import RecourseClassifier, audit
from cfguard.auditing import RUBRIC_ROWS, Check, Dots, Exhibit, Finding
from planted_faults import fair_data
from public_data import pipeline

HOSTILE = "</script><b>"


@pytest.fixture(scope="module")
def people():
    X, y = fair_data(1200, 0)
    names = [f"Person{number:04}" for number in range(len(X))]
    X = X.assign(name=names, debt=X["debt"] + 0.123, sex=X["sex"].replace("female", HOSTILE))
    X = X.rename(columns={"income": HOSTILE, "housing": "a\x1b[2Jb"})
    index = [f"Case{number:04}" for number in range(len(X))]
    return X.set_axis(index), y.mask((X["sex"] == HOSTILE) & (X["age"] % 2 == 0), 0).set_axis(index)


@pytest.fixture(scope="module")
def report(people):
    X, y = people
    model = pipeline("lr", impute=True).fit(X[:300], y[:300])
    options = {"sensitive_features": ["sex", "age"], "favorable_label": 1}
    return audit(model, X, y, X_train=X[:300], y_train=y[:300], **options)


def test_the_page_opens_in_chromium_with_no_request_and_no_markup_of_the_users(report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    page = tmp_path / "audit.html"
    report.to_html(page)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--dump-dom"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]

    def open_page():
        command = [chromium, *flags, page.as_uri()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        return done.stdout, [line for line in done.stderr.splitlines() if "CONSOLE" in line]

    dom, complaints = open_page()
    assert page.stat().st_size < 2_000_000
    assert "sex = &lt;/script&gt;&lt;b&gt;" in dom
    assert "<span>&lt;/script&gt;&lt;b&gt;</span>" in dom
    assert not re.search(r"<(b|script|img|iframe)[ >]", dom)
    assert dom.count("<circle") > 50
    # The page's policy forbids every request, and Chromium reports each one that it blocks.
    assert complaints == []
    page.write_text(report.to_html().replace("<h1>", '<img src="absent.png"><h1>'), "utf-8")
    assert "absent.png" in " ".join(open_page()[1])


def test_staff_views_hold_nobodys_values(report):
    for text in (report.to_html(), report.to_json(), report.to_text(), report._repr_html_()):
        assert not re.search(r"Person\d|Case\d|\d{3}\.123\b", text)


def test_individuals_are_shown_only_on_request(people):
    X, y = people
    model = pipeline("lr", impute=True).fit(X[:300], y[:300])
    options = {"sensitive_features": ["alone", *X["sex"][1:]], "favorable_label": 1}
    options["checks"] = ["group_metrics", "local_explanations"]
    for show, status in [(False, "withheld"), (True, "small")]:
        report = audit(model, X, y, **options, show_individuals=show)
        alone = report.tables["metrics by group"].query("group == 'alone'").iloc[0]
        assert (alone["status"], alone.notna()["value"]) == (status, show)
        assert ("Case0000" in report.to_html()) == show


def test_an_applicant_sees_their_own_values_and_nobody_elses(report, people):
    explanation, page = report.explain("Case0700"), report.to_html(applicant="Case0700")
    assert 1 <= len(explanation.reasons) <= 4
    for column, value, _ in explanation.reasons.itertuples(index=False):
        assert value == people[0].loc["Case0700", column]
    assert set(re.findall(r"Person\d+", page)) <= {"Person0700"}
    assert page.count("<li>") == len(explanation.reasons)
    assert HOSTILE not in page
    assert "rubric" not in page
    assert report.to_html(view="applicant", applicant=people[0].loc[["Case0700"]]) == page
    with pytest.raises(ValueError, match="index label of 0 rows"):
        report.explain("nobody")
    with pytest.raises(ValueError, match="go together"):
        report.to_html(view="applicant")


@pytest.mark.parametrize("n_more", [0, 40])
def test_principal_reasons_are_a_linear_models_largest_terms_under_any_seed(n_more):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, n_more + 6))).add_prefix("x")
    y = rng.logistic(size=len(X)) < X.iloc[:, -6:].sum(axis=1) / 2
    model = LogisticRegression().fit(X, y)
    applicant = pd.DataFrame([[0] * n_more + [-1.3, 1, -0.6, -2.7, -2, 0]], columns=X.columns)
    terms = (applicant.iloc[0] - X.mean()) * model.coef_[0]
    for seed in range(3):
        options = {"sensitive_features": X["x0"] > 0, "favorable_label": True, "random_state": seed}
        explanation = audit(model, X, y, **options, checks="group_sizes").explain(applicant)
        assert not explanation.approved
        assert explanation.reasons["feature"].tolist() == terms.nsmallest(4).index.tolist()
        assert min(explanation.fidelity, explanation.stability) > 0.8


def test_each_format_has_the_verdict_and_the_findings(report, tmp_path):
    message = report.findings.query("check == 'direct_use'")["message"].iloc[0]
    document = json.loads(report.to_json(tmp_path / "audit.json"), parse_constant=pytest.fail)
    assert json.loads((tmp_path / "audit.json").read_text()) == document
    assert document["verdict"] == report.verdict
    assert [each["message"] for each in document["findings"]] == report.findings["message"].tolist()
    assert [each["title"] for each in document["problems"]] == report.problems["title"].tolist()
    assert [row["rubric_row"] for row in document["rubric"]] == list(RUBRIC_ROWS)
    assert message in " ".join(repr(report).split())
    assert "\x1b" not in repr(report)
    assert message in unescape(unescape(report._repr_html_()))
    page = unescape(report.to_html(view="compliance"))
    order = [report.verdict, message, "was not assessed", "Method", document["sha256"]["X"]]
    assert sorted(order, key=page.index) == order
    assert 'id="engineer"' not in page


def test_hashes_change_with_a_single_value(fair, run):
    X_train, X, y_train, y = fair
    other = X.assign(age=X["age"] + (np.arange(len(X)) == 700))
    first, second = (
        json.loads(run((X_train, each, y_train, y), checks="group_sizes").to_json())["sha256"]
        for each in (X, other)
    )
    assert first["X"] != second["X"]
    assert first["X_train"] == second["X_train"]


def test_the_page_stays_small_with_many_groups():
    X, y = fair_data(6000, 0)
    rng = np.random.default_rng(0)
    groups = {
        f"g{i}": rng.integers(n, size=len(X)).astype(str) for i, n in enumerate([900, 30, 30])
    }
    model = pipeline("lr", impute=True).fit(X, y)
    checks = ["imbalanced_data", "accuracy_equity"]
    report = audit(model, X, y, sensitive_features=groups, favorable_label=1, checks=checks)
    assert len(report.to_html().encode()) < 2_000_000
    assert set(report.findings["severity"]) == {"info"}
    assert "so they were not assessed" in " ".join(report.findings["message"])


def test_without_training_data_a_row_is_not_assessed(fair, run):
    report = run(fair, without=["sex"], X_train=None, y_train=None)
    assert report.rubric.index[~report.rubric["covered"]].tolist() == ["model_specific"]
    assert report.alternatives.empty
    assert "X_train" in report.rubric.loc["model_specific", "reason"]
    assert report.verdict.startswith("Incomplete")


def test_a_users_own_tooling_is_scored(fair, run):
    def coefficients(context):
        table = pd.DataFrame({"value": context.model["clf"].coef_[0]}).reset_index()
        yield Exhibit("coefficients", "Coefficients", table, Dots("index"))
        yield Finding("warning", "Debt weighs too much.", action="Cap it.", feature="debt")

    report = run(fair, checks=[Check("mine", "influential_variables", coefficients, kind="global")])
    covered = report.rubric.index[report.rubric["covered"]].tolist()
    assert covered == ["influential_variables", "presentation"]
    assert report.rubric.loc[~report.rubric["covered"], "reason"].str.len().min() > 0
    assert report.findings[["check", "feature"]].to_numpy().tolist() == [["mine", "debt"]]
    assert "Debt weighs too much." in report.to_html()


def test_a_check_that_breaks_is_not_a_pass(fair, run):
    def broken(context):
        raise KeyError("Jane Doe")

    extra = Check("broken", "imbalanced_data", broken)
    with pytest.warns(RuntimeWarning, match="Jane Doe"):
        report = run(fair, checks="imbalanced_data", extra_checks=extra)
    assert not report.rubric.loc["imbalanced_data", "covered"]
    assert report.verdict.startswith("Needs review")
    assert "Jane Doe" not in report.to_html() + report.to_json()


@pytest.mark.parametrize("name", ["recourse", "sampling"])
def test_a_check_that_breaks_is_not_reported_as_the_fault_that_it_looks_for(fair, run, name):
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        report = run(fair, checks=[Check(name, "accuracy_equity", lambda context: 1 / 0)])
    assert report.problems["title"].tolist() == [f"The check {name} needs attention"]


def test_one_disparity_is_one_problem_with_its_findings_behind_it(report):
    problems, raised = report.problems, report.findings.query("severity != 'info'")
    assert raised["problem"].isin(problems.index).all()
    assert report.findings.query("severity == 'info'")["problem"].isna().all()
    number = problems.index[problems["title"] == "Approvals differ by sex"].item()
    behind = raised[raised["problem"] == number]
    assert {"four_fifths", "group_metrics", "scores", "base_rates"} <= set(behind["check"])
    rates = report.tables["four_fifths"].query("attribute == 'sex'").set_index("group")
    short = rates.loc[HOSTILE, "n"] * np.ptp(rates["approved"])
    assert problems.loc[number, "people"] == round(short)
    assert report.verdict.startswith(f"Fails: {len(problems)} problems.")
    # What a closed details element holds is not printed.
    page = unescape(re.sub(r"(?s)<details.*?</details>", "", report.to_html(view="compliance")))
    assert all(message in page for message in raised["message"])


def test_problems_are_ranked_by_severity_and_then_by_people(fair, run):
    def many(context):
        yield Finding("warning", "Few.", attribute="a", people=3)
        yield Finding("warning", "Unknown.", attribute="b")
        for i in range(5):
            yield Finding("warning", f"Many {i}.", attribute="c", group=str(i), people=10)
        yield Finding("error", "Grave.", attribute="d", people=1)

    report = run(fair, checks=[Check("many", "preprocessing", many)])
    assert report.problems["attribute"].tolist() == list("dcab")
    assert report.problems.loc[2, "people"] == 50
    assert "Many 0." in report.to_text()
    assert "Many 1." not in report.to_text()


def test_the_compliance_view_says_when_what_and_who_and_does_not_grade_the_tool(fair, run):
    before = datetime.now(UTC).date().isoformat()
    model = RecourseClassifier(pipeline("lr", impute=True), favorable_label=1, durability=None)
    report = run(fair, model, checks="four_fifths")
    facts, page = json.loads(report.to_json())["facts"], report.to_html(view="compliance")
    assert before <= facts["date"] <= datetime.now(UTC).date().isoformat()
    assert all(part in page for part in (facts["date"], model.fingerprint_, "Sign-off"))
    assert not re.search("Target audience|Presentation|Variety", page)


@pytest.mark.parametrize(("threshold", "words"), [(None, "0.5"), (0.92, "0.92")])
def test_the_compliance_view_has_the_cut_off_and_accounts_for_nine_rows(
    fair, run, threshold, words
):
    model = RecourseClassifier(
        pipeline("lr", impute=True), favorable_label=1, threshold=threshold, durability=None
    )
    page = run(fair, model, checks="four_fifths").to_html(view="compliance")
    assert f"It approves from a probability of {words}<" in page
    assert "other 3 rows grade this report" in page
