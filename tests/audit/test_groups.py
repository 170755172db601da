import numpy as np
import pandas as pd
import polars as pl
import pytest

from cfguard._tables.groups import read_attributes, read_groups

X = pd.DataFrame({"sex": list("fmfmfm"), "town": list("aabbcc")}, index=[7, 3, 9, 9, 1, 0])


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 2, 1, 2, 2],
        np.array([1, np.nan, 2, 1, 2, 2]),
        np.array([1, None, 2, 1, 2, 2], dtype=object),
        pd.Series([1, None, 2, 1, 2, 2], index=X.index, dtype="Int64"),
        pd.Categorical(["1", None, "2", "1", "2", "2"], categories=["1", "2", "3"]),
        pl.Series([1, None, 2, 1, 2, 2]),
    ],
)
def test_a_missing_value_is_a_group_in_any_container(values):
    groups = read_groups(values, X)
    assert groups.labels == ("1", "2", "(missing)")
    assert groups.codes.tolist() == [0, 2, 1, 0, 1, 1]


@pytest.mark.parametrize(
    "given",
    [
        ["sex", "town"],
        X,
        X.to_numpy(),
        X.to_numpy().tolist(),
        [X["sex"], X["town"]],
        {"gender": "sex", "town": X["town"].tolist()},
        pl.from_pandas(X),
    ],
)
def test_several_attributes_are_their_values_joined(given):
    assert read_groups(given, X).row_labels.tolist() == (X["sex"] + " & " + X["town"]).tolist()


def test_amounts_are_cut_into_bands():
    people = pd.DataFrame({"age": [*range(20, 60), np.nan]})
    assert read_groups("age", people).sizes.tolist() == [10, 10, 10, 10, 1]
    banded = read_groups("age", people, {"age": [25, 45]})
    assert banded.labels == ("under 25", "25 to under 45", "45 and over", "(missing)")
    assert banded.sizes.tolist() == [5, 20, 15, 1]


@pytest.mark.parametrize(
    ("given", "bands", "message"),
    [
        ("Sex", None, "Did you mean 'sex'"),
        (["sex", "twon"], None, "Did you mean 'town'"),
        (["f", "m", "f"], None, "3 values, but X has 6 rows"),
        ([], None, "is empty"),
        (X["sex"].iloc[::-1], None, "another order"),
        ("sex", {"sex": [1]}, "not numbers"),
        ("sex", {"age": [1]}, "not among the sensitive features"),
        ({"n": range(6)}, {"n": [3, 2]}, "rising edges"),
    ],
)
def test_bad_groups_are_refused(given, bands, message):
    with pytest.raises(ValueError, match=message):
        read_attributes(given, X, bands)


def test_an_id_is_not_a_group():
    with pytest.raises(ValueError, match="1,001 groups"):
        read_groups("id", pd.DataFrame({"id": np.arange(1001).astype(str)}))
