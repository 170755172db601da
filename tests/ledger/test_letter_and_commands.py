import json
import re
from decimal import Decimal

import pandas as pd
import pytest

from cfguard import Condition, Constraints, Ledger, ShareByKind, Terms, letter
from cfguard._cli import main
from ledger_cases import day, lender, people, promise, run_sql
from region_cases import at_fault


def test_the_letter_states_the_whole_promise(file_ledger):
    before = pd.DataFrame(
        {
            "card_debt": [4200],
            "job": "temp",
            "school": "high",
            "age": 40,
            "ratio": 0.3333,
            "pet": True,
            "note": "x",
        }
    )
    constraints = Constraints(
        ordinal={"school": ["none", "high", "college"]}, tolerance={"note": float("inf"), "age": 2}
    )
    conditions = [
        Condition("cpi", above=8, rate=0.7, description="inflation"),
        Condition("gdp_growth", below=-5),
    ]
    after = before.assign(card_debt=2200, job="permanent", school="college")
    promise(
        file_ledger,
        before,
        after,
        constraints=constraints,
        terms=Terms(rate=0.9, conditions=conditions),
    )
    file_ledger.record_indicator("cpi", 9, as_of=day(0))

    for format in ("text", "html"):
        text = letter(
            file_ledger,
            1,
            format=format,
            labels={"job": "your contract"},
            units={"card_debt": "${}", "age": "years"},
            as_of=day(0),
        )
        for line in [
            "Lower card debt from $4,200 to at most $2,200",
            "Change your contract from temp to permanent",
            "Raise school from high to at least college",
            "age: from 38 years to 42 years",
            "Your other details can stay as they are.",
            "ends if you use another one",
            "January 1, 2026, 00:00 UTC",
            "we keep 90% of commitments",
            "While inflation is above 8, we keep 70%",
            "While gdp growth is below -5, we give no guarantee",
            "At present, we keep 70%",
            "by lottery",
        ]:
            assert line in text
        assert not any(f"{name}:" in text for name in ("note", "ratio", "pet"))


def test_the_letter_promises_no_more_than_is_owed_for_its_kind(file_ledger):
    promise(
        file_ledger, people(10), people(50), terms=Terms(selection=ShareByKind({"savings": 0.6}))
    )
    assert "we keep 60%" in letter(file_ledger, 1)
    assert "has ended" in letter(file_ledger, 1, as_of=day(400))


@pytest.fixture
def listing(tmp_path):
    """A template that lists all limits, as those written for release 0.1 do."""
    (path := tmp_path / "listing").write_text(
        "{% for x in changes + keep %}  - {{ x }}\n{% endfor %}"
    )
    return path


def test_every_limit_in_the_letter_counts(file_ledger, listing):
    ages = [0.07, 3.14159, 37.5, 1234.5678, -19.99]
    promise(file_ledger, people([10] * 5, ages), people([50] * 5, ages))
    for number in range(1, 6):
        text = letter(file_ledger, number, template=listing)
        limits = re.search(r"age: from (\S+) to (\S+)", text).groups()
        region = file_ledger.commitment(number).region
        for limit in limits:
            assert not at_fault(region, people(50, float(limit.replace(",", "")))).any(axis=None)


def test_users_text_stays_text_also_in_their_own_template(file_ledger, tmp_path):
    city = "</li><script>\x1b[2J"
    promise(file_ledger, people(10, city=city), people(50, city=city), subject_ids=["<b>"])
    (template := tmp_path / "mine").write_text("Grüße {{ subject_id }}: {{ keep[1] }}", "utf-8")

    assert "<script>" not in letter(file_ledger, 1, format="html")
    assert letter(file_ledger, 1, template=template) == "Grüße <b>: city: </li><script>\\x1b[2J"
    assert letter(file_ledger, 1, template=template, format="html").startswith("Grüße &lt;b&gt;")


@pytest.fixture
def run(ledger, location, capsys):
    lender(ledger).issue(people([10, 20, 30]), subject_ids=[7, 8, 9])
    lender(ledger, 70).decide(people(50), subject_ids=[7])
    ledger.record_indicator("cpi", 2.5)

    def run(action, *arguments, at=location):
        code = main(["ledger", action, str(at), *map(str, arguments)])
        return code, "".join(capsys.readouterr())

    return run


def test_reading_commands(run):
    summary = json.loads(run("summary", "--json")[1])
    assert (summary["open"], summary["uces"], summary["indicators"]) == (2, 1, {"cpi": 2.5})
    assert re.search(r"redeemed +1\n", run("summary")[1])
    assert [
        row["subject_id"] for row in json.loads(run("list", "--json", "--status", "open")[1])
    ] == [8, 9]
    assert len(run("list", "--subject", 8)[1].splitlines()) == 2
    assert len(run("list", "--as-of", "2020-01-01")[1].splitlines()) == 1
    assert re.search(r"(?s)at least 50.*override", run("show", 1)[1])
    assert json.loads(run("show", 1, "--json")[1])["advised"]["savings"] == 50


def test_writing_commands_and_exit_codes(run, location, tmp_path):
    code, head = run("export", tmp_path / "export")
    assert (code, run("verify", "--head", head)) == (0, (0, head))
    assert run("restore", tmp_path / "export", at=tmp_path / "copy") == (0, head)
    assert run("erase", 8) == (0, "Erased 1 commitment.\n")
    assert Ledger(location).commitments()["status"].tolist() == ["redeemed", "erased", "open"]
    assert "erased" in run("show", 2)[1]
    assert [run(*call)[0] for call in [("erase", 8), ("show", 99), ("list", "--subject", 1)]] == [
        4
    ] * 3
    assert [run("summary", "--as-of", "noon")[0], run("verify", "--head", "x")[0]] == [2, 2]
    assert [run("summary", at=tmp_path / "none")[0], run("export", tmp_path / "no/where")[0]] == [
        3,
        3,
    ]
    run_sql(location, "UPDATE cfguard_readings SET value = 9")
    assert run("verify") == (
        1,
        "cfguard: Rows of event 4 ('indicator') were edited, added or removed.\n",
    )


@pytest.mark.parametrize("units", ["$", {"savings": None}, {"savings": "${:.2e}"}])
def test_faulty_units_are_refused(file_ledger, units):
    promise(file_ledger, people(10), people(50))
    with pytest.raises((TypeError, ValueError), match="units"):
        letter(file_ledger, 1, units=units)


def test_the_letter_speaks_as_people_do(file_ledger, listing):
    before = pd.DataFrame(
        {
            "late_bills": [1],
            "months": 206.9666667,
            "savings": Decimal("1200.50"),
            "phone": False,
            "opened": pd.Timestamp("2020-03-01"),
            "years": 2.3,
        }
    )
    after = before.assign(late_bills=0, months=240.0, savings=Decimal("3000.00"), phone=True)
    constraints = Constraints(increase_only=["phone"], tolerance={"years": 1})
    promise(file_ledger, before, after, constraints=constraints)
    assert re.findall("  - (.*)", letter(file_ledger, 1, template=listing)) == [
        "Lower late bills from 1 to 0",
        "Raise months from about 206.97 to at least 240 (up to 10,000)",
        "Raise savings from 1,200.50 to at least 3,000.00 (up to 100,000)",
        "Change phone from no to yes",
        "opened: 2020-03-01",
        "years: from 1.3 to 3.3",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty letter"),
        (b"{# to do #}\n", "empty letter"),
        (b"Dear\n{% for x in changes %}", "Line 2"),
        (b"{{ chanegs }}", "'chanegs' is undefined.*changes"),
        ("Grüße".encode("cp1252"), "not in UTF-8"),
    ],
)
def test_a_faulty_template_is_named(file_ledger, tmp_path, content, message):
    promise(file_ledger, people(10), people(50))
    (template := tmp_path / "mine.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message) as caught:
        letter(file_ledger, 1, template=template)
    assert "mine.txt" in str(caught.value)
