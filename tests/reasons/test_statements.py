"""How a reason is stated: gaps, codes, groups of columns, dummies, dates and text."""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from cfguard import Constraints, Wording
from reasons_kit import X, normal_table, wrapped


def test_gaps_and_codes_are_stated_as_such_and_never_in_the_words_for_an_amount():
    rng = np.random.default_rng(0)
    late, income = rng.poisson(1, 2000), rng.normal(5000, 1000, 2000).round()
    late[:60], income[60:160] = 98, np.nan
    table = pd.DataFrame({"late": late, "income": income})
    wording = Wording(
        units={"income": "${}"},
        codes={"late": "L1", "income": {"missing": "I0", "other": "I1"}},
        reasons={"late": "Too many late payments: {}", "income": "Income too low"},
    )
    tree = DecisionTreeClassifier(random_state=0)
    model = wrapped(tree, table, 1 * ((late < 3) & (income > 4000)), wording=wording)
    people = pd.DataFrame({"late": [98, 4, 0, 0], "income": [6000, 6000, None, 3000]})
    assert model.reasons(people)[["kind", "code", "text"]].to_numpy().tolist() == [
        ["special", "L1", "Late: no amount on record, only the code 98"],
        ["high", "L1", "Too many late payments: 4"],
        ["missing", "I0", "Income: not given"],
        ["low", "I1", "Income too low"],
    ]
    other = Wording(levels={"late": {98: "no file"}}, reasons={"income": {"missing": "No income"}})
    texts = model.reasons(people, wording=other)["text"]
    assert texts.tolist() == [
        "Late: no file",
        "Late: 4 (too high)",
        "No income",
        "Income: 3,000 (too low)",
    ]
    both = Wording(groups={"file": ["late", "income"]}, reasons={"file": "Weak file"})
    texts = model.reasons(people[2:], wording=both)["text"]
    assert texts.tolist() == ["Weak file (late: 0; income: not given)", "Weak file"]


def test_raw_credit_is_never_told_that_a_code_is_too_high(load):
    data = load("credit")
    booster = LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1)
    model = wrapped(booster, data.X[:50_000], data.y[:50_000], favorable_label=0, threshold=0.92)
    late = model.reasons(data.X[data.X["late90"] >= 96]).query("feature == 'late90'")
    assert len(late) > 200
    assert set(late["kind"]) == {"special"}


def test_a_group_is_one_reason_and_decides_as_one():
    table, rng = normal_table(3000, ["late_a", "late_b", "debt"])
    outcome = 1 * (table.sum(axis=1) < rng.logistic(size=3000) / 4)
    person = pd.DataFrame([[1.5, 1.5, -1], [1.5, 1.5, 2]], columns=table.columns)
    model = wrapped(LogisticRegression(), table, outcome)
    assert not model.reasons(person)["decisive"].any()
    assert model.reasons(person).loc[1, "feature"].iloc[0] == "debt"
    model.set_params(
        wording=Wording(groups={"history": ["late_a", "late_b"]}, codes={"history": "H"})
    )
    first = model.reasons(person).query("rank == 1")
    assert first["text"].tolist() == ["History (late a: 1.5; late b: 1.5)"] * 2
    assert first[["code", "decisive"]].to_numpy().tolist() == [["H", True], ["H", False]]
    assert first["value"].iloc[0] == {"late_a": 1.5, "late_b": 1.5}
    backwards = model.reasons(person, wording=Wording(groups={"history": ["late_b", "late_a"]}))
    assert backwards["text"].iloc[0] == "History (late b: 1.5; late a: 1.5)"


def only_with_one_dummy(rows):
    assert (rows.filter(like="region_").sum(axis=1) == 1).all()
    return rows


def test_dummies_are_one_reason():
    table = pd.get_dummies(X[["savings", "region"]])
    model = wrapped(
        make_pipeline(FunctionTransformer(only_with_one_dummy), DecisionTreeClassifier()),
        table,
        1 * (X["region"] != "rural"),
        constraints=Constraints(one_hot=[list(table.columns[1:])]),
    )
    reasons = model.reasons(table[:50])
    assert set(zip(reasons["feature"], reasons["value"], reasons["text"], strict=True)) == {
        ("region", "region_rural", "Region: rural")
    }


def test_dates_and_free_text_can_be_reasons():
    days = np.arange(1200)
    words = np.where(days % 4, "fine", "fraud")
    table = pd.DataFrame(
        {
            "opened": pd.date_range("2020-01-01", periods=len(days), unit="ns"),
            "note": [f"{word} case{k}" for k, word in enumerate(words)],
        }
    )
    as_days = FunctionTransformer(lambda d: (d - pd.Timestamp("2020-01-01")) / pd.Timedelta("1D"))
    encode = make_column_transformer(
        (as_days, ["opened"]), (CountVectorizer(vocabulary=["fraud"]), "note")
    )
    estimator = make_pipeline(encode, DecisionTreeClassifier(random_state=0))
    model = wrapped(estimator, table, 1 * ((days < 1000) & (words == "fine")))
    texts = model.reasons(table.iloc[[4, 1101]])["text"]
    assert texts.tolist() == ["Note: fraud case4", "Opened: 2023-01-06"]
