import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from cfguard._tables.transform_marks import transform_marks
from cfguard.datasets import make_lending
from public_data import FAVORABLE, pipeline

X = make_lending(500)[0]
rng = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "step",
    [StandardScaler(), StandardScaler(with_std=False), MinMaxScaler(), RobustScaler(), PCA()],
)
def test_scaled_values_are_marked(step, dtype):
    assert transform_marks(step.fit_transform(X.select_dtypes("number").astype(dtype)))


def test_a_column_transformer_is_marked():
    assert transform_marks(pipeline("lr")[0].fit_transform(X))
    assert "num__age" in transform_marks(X[["age", "income"]].add_prefix("num__"))


@pytest.mark.parametrize(
    "raw",
    [
        X,
        X.assign(utilization=rng.normal(0.5, 0.4, len(X)).clip(0, 1)),
        X.assign(sign=np.resize([-1.0, 1.0], len(X))),
        X.add_suffix("__c"),
        X.rename(columns={"age": "applicant__age"}),
        pd.get_dummies(X, dtype=float),
        rng.normal(size=(100_000, 3)),
        rng.normal(0.5, 0.4, (500, 3)).clip(0, 1),
        rng.random((500, 3)).round(2),
        ["free text", "is no table"],
    ],
)
def test_raw_values_are_not(raw):
    assert transform_marks(raw) is None


@pytest.mark.parametrize("name", FAVORABLE)
def test_public_data_is_not(name, load):
    assert transform_marks(load(name).X) is None
