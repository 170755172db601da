"""A notice for every refused person, and letters in the user's own units."""

import re
from decimal import Decimal
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import model_zoo as zoo
from cfguard import Constraints, Ledger, RecourseClassifier, Terms, Wording, letter
from cfguard.datasets import make_lending
from public_data import pipeline

X, y = make_lending(1000)
PEOPLE = make_lending(80, random_state=1)[0].set_axis(["same"] * 80)
IDS = [f"<A{k}>" for k in range(80)]
WORDING = Wording(
    labels={"savings": "<script>savings\x1b[2J"},
    units={"savings": "${:,.0f}"},
    codes={"savings": "S1"},
    outcome="lend to you",
    closing="Call <us>.\n\nLine one\nLine two",
)


@pytest.fixture
def model(tmp_path):
    constraints = Constraints(
        immutable=list(X.columns.drop("savings")),
        bounds={"savings": (None, 12_000)},
        tolerance={"income": 1000},
    )
    options = {"ledger": Ledger.create(tmp_path / "ledger.db"), "terms": Terms(rate=0.9)}
    return RecourseClassifier(
        pipeline("lr"), favorable_label=1, constraints=constraints, wording=WORDING, **options
    ).fit(X, y)


def test_everyone_refused_gets_their_own_reasons_and_their_own_commitment(model, monkeypatch):
    monkeypatch.setattr("cfguard._estimators.notices.CHUNK", 7)
    advice = model.issue(PEOPLE, subject_ids=IDS, as_of="2025-02-01")
    notices = model.notices(advice, as_of="2025-02-03")
    refused = np.flatnonzero(model.predict(PEOPLE) == 0)
    assert notices.index.tolist() == ["same"] * len(refused)
    assert 0 < advice.found.sum() < len(refused)
    for row, notice in zip(refused, notices, strict=True):
        assert (
            f"For applicant {IDS[row]}\nFebruary 3, 2025\n\nWe are unable to lend to you." in notice
        )
        listed = re.findall(r"^  \d\. (.*?)(?: \[reason (.*)\])?$", notice, re.MULTILINE)
        own = model.reasons(PEOPLE.iloc[[row]])
        assert listed == [(r.text, r.code or "") for r in own.itertuples()] != []
        assert notice.endswith("\n\nCall <us>.\n\nLine one\nLine two\n")
        assert "\x1b" not in notice
        if advice.found[row]:
            number = advice.commitment_ids.iloc[row]
            alone = letter(model.ledger, number, wording=WORDING, as_of="2025-02-03")
            assert f"reference {number}," in notice
            assert alone[alone.index("If you make") :] in notice
        else:
            assert "commitment" not in notice
            assert "We found no change" in notice


def test_the_page_says_what_the_text_says_and_runs_nothing(model):
    advice = model.issue(PEOPLE, subject_ids=IDS)
    for text, page in zip(model.notices(advice), model.notices(advice, format="html"), strict=True):
        assert not re.search("<script|<A|<us", page)
        shown = unescape(re.sub("<[^>]*>", "", page))
        for line in re.findall(r"^  (?:\d\.|-) (.*?)(?: \[reason.*)?$", text, re.MULTILINE):
            assert line in shown
        assert ("Our commitment" in shown) == ("Our commitment" in text)
        assert "Line one\nLine two" in shown


def test_advice_that_was_not_issued_promises_nothing(model):
    advice = model.set_params(ledger=None).explain(PEOPLE)
    found = advice.found[advice.status != "already_favorable"]
    notices = model.notices(advice, subject_ids=IDS)
    assert notices.str.contains("This is not a commitment").tolist() == found.tolist()
    assert advice.to_text()[advice.found].iloc[0][1:] in notices[found].iloc[0]
    bare = model.notices(zoo.as_polars(PEOPLE), n=1, wording=Wording())
    assert bare.index.tolist() == np.flatnonzero(model.predict(PEOPLE) == 0).tolist()
    assert not bare.str.contains(r"applicant|change|commitment|  2\.").any()
    assert model.notices(PEOPLE[:0]).empty


def test_a_notice_never_mixes_models_ledgers_or_ended_commitments(model, tmp_path):
    advice = model.issue(PEOPLE, subject_ids=IDS)
    with pytest.raises(ValueError, match="from another fit or threshold"):
        clone(model).fit(X[:900], y[:900]).notices(advice)
    other = clone(model).set_params(ledger=Ledger.create(tmp_path / "other.db")).fit(X, y)
    other.issue(PEOPLE, subject_ids=range(80))
    with pytest.raises(ValueError, match="commitment 1 is another person's"):
        other.notices(advice)
    model.ledger.withdraw(1, reason="fraud")
    assert model.notices(advice).str.contains("has ended. Its status is: withdrawn").sum() == 1
    model.ledger.erase(advice.subject_ids[advice.found].iloc[1])
    with pytest.raises(ValueError, match="Commitment 2 was erased"):
        model.notices(advice)


def test_a_refusal_that_no_detail_explains_still_gets_a_notice():
    model = RecourseClassifier(DummyClassifier(strategy="constant", constant=0), favorable_label=1)
    assert model.fit(X, y).notices(X[:3]).str.contains("No single detail").tolist() == [True] * 3


def test_ones_own_template(model, tmp_path):
    (template := tmp_path / "notice").write_text(
        "{{ subject_id }} {{ reasons[0].rank }}{% if commitment_id %} {{ rate }}{% endif %}"
    )
    advice = model.issue(PEOPLE, subject_ids=IDS)
    refused = np.flatnonzero(advice.status != "already_favorable")
    expected = [f"{IDS[row]} 1{' 90%' * int(advice.found[row])}" for row in refused]
    assert model.notices(advice, template=template).tolist() == expected
    template.write_text("{{ nme }}")
    with pytest.raises(ValueError, match=r"'nme' is undefined\. It can use date"):
        model.notices(advice, template=template)
    with pytest.raises(ValueError, match="Give 'text' or 'html'"):
        model.notices(advice, format="pdf")


def as_number(text):
    return float(Decimal(re.sub("[$,%]", "", text)) / (100 if "%" in text else 1))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_value_that_a_formatted_letter_allows_is_kept(dtype, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"util": rng.beta(2, 2, 600), "cash": rng.gamma(3, 9, 600), "rate": rng.random(600) / 10}
    ).astype(dtype)
    outcome = 1 * (table["cash"] / 15 - 5 * table["util"] + rng.logistic(size=600) > 0)
    constraints = Constraints(immutable=["rate"], tolerance={"rate": 0.0123}, steps={"util": 0.005})
    ledger = Ledger.create(tmp_path / "ledger.db")
    model = RecourseClassifier(
        LogisticRegression(), favorable_label=1, constraints=constraints, ledger=ledger
    ).fit(table, outcome)
    told = model.issue(table[:90], subject_ids=range(90)).counterfactuals
    units = {"util": "{:.0%}", "cash": "${:,.0f}", "rate": "{:.0%}"}
    letters = [letter(ledger, number + 1, units=units) for number in range(len(told))]
    assert re.search(r"util from \d+% to at most \d+\.5%", "".join(letters))
    assert re.search(r"rate: from \d+% to \d+%", "".join(letters))

    for row, text in enumerate(letters):
        ends = re.findall(r"- \w+ (\w+) from \S+ to (?:at \w+ )?(\S+)(?: \(\w+ to (\S+)\))?", text)
        ends += re.findall(r"- (\w+): from (\S+) to (\S+)", text)
        assert len(ends) >= 2
        for name, *pair in ends:
            told.loc[told.index[row], name] = np.dtype(dtype).type(
                as_number(pair[row % 2] or pair[0])
            )
    reasons = model.decide(told, subject_ids=told.index)["reason"]
    assert reasons.isin(["honored", "override"]).all()


def test_a_letter_reads_73_percent(tmp_path):
    table = pd.DataFrame({"util": np.linspace(0, 1, 101)})
    ledger = Ledger.create(tmp_path / "ledger.db")
    model = RecourseClassifier(
        LogisticRegression(C=1e4), favorable_label=True, constraints=Constraints(), ledger=ledger
    ).fit(table, table["util"] < 0.5)
    model.issue(pd.DataFrame({"util": [0.7312]}), subject_ids=[1])
    assert "Lower util from 73% to at most 4" in letter(ledger, 1, units={"util": "{:.0%}"})
    wording = Wording(labels={"util": "use"}, units={"util": "{:.1%}"}, outcome="lend")
    text = letter(ledger, 1, wording=wording, labels={"util": "credit in use"})
    assert "we will lend:\n\n  - Lower credit in use from 73.1% to at most 4" in text
