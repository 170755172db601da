"""The stand-ins are seeded, can be learned from, and are shaped like their files."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from public_data import pipeline
from stand_ins import TABLES, stand_in


@pytest.mark.parametrize("name", TABLES)
def test_a_stand_in_is_seeded_and_its_outcome_can_be_learned(name):
    table, fresh = stand_in(name, 2000), stand_in(name, 2000, seed=1)
    assert table.equals(stand_in(name, 2000))
    assert not table.equals(fresh)
    model = pipeline("rf").fit(table.iloc[:, :-1], table.iloc[:, -1])
    is_first = fresh.iloc[:, -1] == model.classes_[0]
    assert 0.65 < roc_auc_score(is_first, model.predict_proba(fresh.iloc[:, :-1])[:, 0]) < 0.95


@pytest.mark.parametrize("name", TABLES)
def test_a_stand_in_has_the_columns_dtypes_gaps_and_levels_of_its_file(real_csv, name):
    real, made = pd.read_csv(real_csv(name, "that its stand-in is like it")), stand_in(name)
    assert made.shape == real.shape
    pd.testing.assert_series_equal(made.dtypes, real.dtypes)
    pd.testing.assert_series_equal(made.isna().any(), real.isna().any())
    for column in real.select_dtypes(exclude="number"):
        if not column.endswith("_month"):
            assert set(made[column].dropna()) <= set(real[column].dropna()), column
