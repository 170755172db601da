"""Values survive the ledger exactly, and importing them never fails obscurely."""

import json
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cfguard import Constraints, Ledger, letter
from ledger_cases import day, lender, people, promise

ODD = pd.DataFrame(
    {
        "income": [1234.5678901, 0.1 + 0.2],
        "account": [2**53 + 1, -(2**63)],
        "unsigned": np.array([2**64 - 1, 0], dtype="uint64"),
        "single": np.array([37.123456789, np.nan], dtype="float32"),
        "extreme": [np.inf, -5e-324],
        "small": np.array([-128, 127], dtype="int8"),
        "flag": [True, False],
        "maybe": pd.array([True, None], dtype="boolean"),
        "count": pd.array([2**53 + 1, None], dtype="Int64"),
        "text": ['"],[\0\N{SNOWMAN}', None],
        "arrow": pd.array(["null", None], dtype="string"),
        "mixed": pd.Series(["1", 1], dtype=object),
        "grade": pd.Categorical(["b", None], ["c", "b", "a"], ordered=True),
        "band": pd.cut([1, 7], [0, 5, 10]),
        "when": pd.to_datetime(["2020-02-29 01:02:03.123456789", None]),
        "zoned": pd.to_datetime(["2020-01-01", "2020-07-01"]).tz_localize("Europe/Paris"),
        "born": [date(1990, 5, 1), date(1600, 1, 1)],
        "tenure": pd.to_timedelta([timedelta(days=3, microseconds=1), None]),
        "month": pd.period_range("2020-01", periods=2, freq="M"),
        "money": [Decimal("10.10"), Decimal("0.001")],
        "date": ["a column", "named like a tag"],
        ("two", "levels"): [1, 2],
        7: [1.5, 2.5],
    }
)


def test_values_come_back_exactly_and_export_as_strict_json(ledger, tmp_path):
    after = ODD.assign(income=[2000.25, 1e300], flag=[False, False], account=[2**53 + 3, 0])
    promise(ledger, ODD, after)
    regions = ledger.in_force(day(1)).cohorts[0].regions
    pd.testing.assert_frame_equal(regions.before, ODD, check_exact=True)
    pd.testing.assert_frame_equal(regions.after, after, check_exact=True)
    assert "Raise income from about 1,234.57 to at least 2,000.25" in letter(ledger, 1)
    assert "Raise income" in letter(ledger, 2)

    ledger.export(tmp_path / "export")
    rows = [
        json.loads(line, parse_constant=pytest.fail)
        for line in (tmp_path / "export").read_text().splitlines()
    ]
    first = next(row["refused"] for row in rows if "refused" in row)
    assert first[:4] == [1234.5678901, 2**53 + 1, 2**64 - 1, float(np.float32(37.123456789))]
    assert first[6] is True
    assert Ledger.restore(tmp_path / "export", tmp_path / "copy").head() == ledger.head()


def test_such_values_are_recognized_on_return(file_ledger):
    promise(file_ledger, ODD, after := ODD.assign(income=5000.0))
    codes = Constraints(categorical=["mixed"])
    model = lender(file_ledger, 9000, X=ODD, column="income", constraints=codes)
    for _ in range(2):
        got = model.decide(after, subject_ids=[0, 1], as_of=day(1))
        assert got["reason"].tolist() == ["override", "override"]


@pytest.mark.parametrize("convert", [np.asarray, pl.from_pandas])
def test_other_containers(file_ledger, convert):
    before = people([10, 20])[["savings", "age"]]
    promise(file_ledger, convert(before), convert(before.assign(savings=50)))
    after = file_ledger.in_force(day(1)).cohorts[0].regions.after
    assert list(after.columns) == ([0, 1] if convert is np.asarray else ["savings", "age"])
    assert after.to_numpy().tolist() == [[50, 30], [50, 30]]


def test_another_tools_output_is_read_as_it_was_meant(ledger):
    before = people([10, 20], age=37.123456789).set_axis(["x", "y"])
    theirs = people(["50", "60"], age=np.float32(37.123456789)).assign(outcome=1).iloc[:, ::-1]
    options = {
        "issued_at": ["2025-01-01", date(2025, 3, 1)],
        "constraints": Constraints(tolerance={"age": 2}),
    }
    for _ in range(2):
        assert promise(ledger, before, theirs, **options).to_dict() == {"x": 1, "y": 2}

    assert ledger.commitments()["advice"].tolist() == ["savings", "savings"]
    assert len(ledger.in_force("2025-02-01")) == 1
    got = lender(ledger, 90).decide(
        people([60, 60], age=[39, 40]), subject_ids=[0, 1], as_of=day(99)
    )
    assert got["reason"].tolist() == ["override", "drifted"]


@pytest.mark.parametrize(
    ("after", "options", "message"),
    [
        (people(50), {}, "row for row"),
        (people([50, 60]).set_axis([1, 0]), {}, "another order"),
        (people([50, 60]).drop(columns="age"), {}, "lacks the column 'age'"),
        (people([50, 20]), {}, "Row 1 .* no change"),
        (people([50, np.nan]), {}, "Row 1 .* 'savings'"),
        (people([50, "-"]), {}, "'savings'.*'-'"),
        (people([50, 60], city=[["a"], ["b"]]), {}, "'city'.*list"),
        (people([50, 60]), {"issued_at": None}, "issued_at"),
        (people([50, 60]), {"issued_at": [day(0), "soon"]}, "'soon'"),
        (people([50, 60]), {"favorable_label": None}, "favorable_label"),
    ],
)
def test_a_bad_import_records_nothing(file_ledger, after, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        promise(file_ledger, people([10, 20]), after, **options)
    assert file_ledger.commitments().empty


def test_an_oversized_import_is_refused(file_ledger):
    wide = np.zeros((1, 10_001))
    with pytest.raises(ValueError, match="10,000 columns"):
        promise(file_ledger, wide, wide)


KINDS = [
    st.integers(-(2**70), 2**70),
    st.integers(0, 3),
    st.floats(),
    st.booleans(),
    st.text(max_size=3),
    st.dates(),
    st.datetimes(),
    st.decimals(-(10**30), 10**30, places=2),
    st.lists(st.integers(), max_size=1),
]
COLUMN = st.one_of(
    *(st.lists(kind, min_size=2, max_size=2) for kind in KINDS),
    st.lists(st.one_of(st.none(), *KINDS), min_size=2, max_size=2),
)


@settings(max_examples=80, suppress_health_check=list(HealthCheck))
@given(old=COLUMN, new=st.none() | COLUMN, as_category=st.booleans())
def test_any_import_is_stored_faithfully_or_refused_clearly(
    tmp_path_factory, old, new, as_category
):
    before = pd.DataFrame({"savings": [1, 2], "odd": old})
    after = pd.DataFrame({"savings": [5, 6], "odd": old if new is None else new})
    if as_category and all(isinstance(value, str) for value in old):
        before["odd"] = before["odd"].astype("category")
    ledger, message = Ledger.create(tmp_path_factory.mktemp("fuzz") / "ledger.db"), None
    try:
        promise(ledger, before, after)
    except (TypeError, ValueError) as error:
        message = str(error)
    if message:
        assert "'odd'" in message
        assert ledger.commitments().empty
        return
    ledger.verify()
    stored = ledger.in_force(day(1)).cohorts[0].regions.before["odd"]
    for kept, value in zip(stored.tolist(), before["odd"].tolist(), strict=True):
        assert pd.isna(kept) if pd.isna(value) else kept == value
    assert "Raise savings" in letter(ledger, 1)
