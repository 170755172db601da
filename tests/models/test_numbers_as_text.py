"""A text column of numbers may hold amounts or codes, so fit asks which."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import public_data
from cfguard import CommitmentClassifier, Constraints, RecourseClassifier

rng = np.random.default_rng(0)
LEVEL = pd.Series(rng.integers(3, size=300))
SAVINGS = pd.DataFrame({"savings": rng.normal(size=300)})
y = (SAVINGS["savings"] + 2 * LEVEL + rng.logistic(size=300) > 2).astype(int)
POSTAL = ["02134", "10001", "94110"]
AMOUNTS = [
    ["950", "1,234", "12,500.50"],
    ["950", "1.234", "12.500,50"],
    ["950", "1\u00a0234", "12'500"],
    ["950", "1,234", "12,34,567"],
    ["$950", "($12)", "-$1,234"],
    ["0,5", "1,25", "12,5 €"],
    ["5%", ".5%", "12.5 %"],
    [" 950", " 1234", "1.2E+05"],
]


def table(levels, dtype=object):
    return SAVINGS.assign(x=LEVEL.map(dict(enumerate(levels))).astype(dtype))


def fit(X, wrapper=RecourseClassifier, **constraints):
    options = {"favorable_label": 1, "constraints": Constraints(**constraints), "durability": None}
    return wrapper(public_data.pipeline("lr"), **options).fit(X, y)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("levels", AMOUNTS, ids=lambda levels: ascii(levels[-1]))
def test_formatted_amounts_are_refused_even_if_immutable(levels, dtype):
    with pytest.raises(ValueError, match="Column 'x' holds numbers as text") as error:
        fit(table(levels, dtype), immutable=["x"])
    assert repr(levels[-1]) in str(error.value)


@pytest.mark.parametrize("wrapper", [RecourseClassifier, CommitmentClassifier])
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_the_message_says_how_to_state_either_meaning(wrapper, container):
    both = r"such as '\d{5}'.*amounts.*thousands=.*codes.*categorical=\['x'\]"
    with pytest.raises(ValueError, match=both):
        fit(container(table(POSTAL)), wrapper)


@pytest.mark.parametrize("levels", [["950", "1234", "?"], [950, 1234.5, "1,500"], [950, 1234, "?"]])
def test_gaps_and_real_numbers_among_the_text_hide_nothing(levels):
    with pytest.raises(ValueError, match=r"'x' holds numbers as text, such as \S*1"):
        fit(table(levels))


@pytest.mark.parametrize("cell", ["unknown", "#DIV/0!", "about 5"])
def test_the_cell_that_made_a_column_text_is_named(cell):
    X = SAVINGS.round(2).astype(str).mask(SAVINGS.index.to_series() == 7, cell, axis=0)
    with pytest.raises(ValueError, match=f"'savings' .* beside '{cell}', which is no number"):
        fit(X)


def test_the_cause_is_named_before_the_model_or_a_constraint_trips_over_it():
    constraints = Constraints(increase_only=["x"])
    model = RecourseClassifier(LogisticRegression(), favorable_label=1, constraints=constraints)
    with pytest.raises(ValueError, match="'x' holds numbers as text"):
        model.fit(table(AMOUNTS[0]), y)


@pytest.mark.parametrize(
    ("X", "constraints", "role"),
    [
        (table(POSTAL), {"categorical": ["x"]}, "lever"),
        (table(POSTAL), {"ordinal": {"x": POSTAL}}, "lever"),
        (table(POSTAL), {"immutable": ["x"]}, "immutable"),
        (table(POSTAL, "category"), {}, "lever"),
        (table([1, 2, 3], "category"), {}, "lever"),
        (table(["1.1", "1.2", "2.1"]), {"categorical": ["x"]}, "lever"),
        (table(AMOUNTS[0], pd.CategoricalDtype(AMOUNTS[0], ordered=True)), {}, "lever"),
        (table(["1", "2", "3+"]), {}, "lever"),
        (table(["02134-1000", "10001-2000", "94110-3000"]), {}, "lever"),
        (table(["01.02.2024", "01.03.2024", "01.04.2024"]), {}, "lever"),
    ],
)
def test_codes_are_levels(X, constraints, role):
    levers = fit(X, **constraints).levers_
    assert levers.loc["x", "role"] == role
    assert set(levers.loc["x", "levels"]) <= set(X["x"])


def test_a_model_that_only_predicts_is_not_asked():
    X, bare = table(AMOUNTS[0]), public_data.pipeline("lr")
    assert (RecourseClassifier(bare).fit(X, y).predict(X) == bare.fit(X, y).predict(X)).all()


def test_a_column_that_a_frozen_model_does_not_read_is_left_alone():
    frozen = FrozenEstimator(LogisticRegression().fit(SAVINGS, y))
    model = RecourseClassifier(frozen, favorable_label=1).fit(table(POSTAL), y)
    assert model.levers_.index.tolist() == ["savings"]
