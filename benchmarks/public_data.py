"""Public data sets and the standard Pipelines, shared by the tests and the benchmarks.

The data is not shipped. It is read from the folder that CFGUARD_DATA names, or else from
../shared/data beside the checkout.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FOLDER = Path(os.environ.get("CFGUARD_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
FAVORABLE = {
    "german": 1, "adult": 1, "taiwan": 0, "compas": 0, "hmeq": 0, "sba": 0, "credit": 0,
    "cmc": None,
}  # fmt: skip
IMMUTABLE = {
    "sex", "personal_status_sex", "race", "age", "age_cat", "native_country",
    "marital_status", "marriage", "relationship", "foreign_worker",
}  # fmt: skip


@dataclass(frozen=True)
class Data:
    X: pd.DataFrame
    y: pd.Series
    favorable_label: object
    immutable: list


def load(name):
    table = pd.read_csv(FOLDER / f"{name}.csv")
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    return Data(X, y, FAVORABLE[name], [column for column in X if column in IMMUTABLE])


def classifier(kind, seed=0):
    return {
        "lr": LogisticRegression(max_iter=1000),
        "rf": RandomForestClassifier(100, max_depth=8, random_state=seed),
        "hgb": HistGradientBoostingClassifier(random_state=seed),
    }[kind]


def pipeline(model, seed=0, impute=False):
    """Scale numbers and one-hot encode the rest, before "lr", "rf", "hgb" or any classifier."""
    scale = make_pipeline(SimpleImputer(), StandardScaler()) if impute else StandardScaler()
    encode = make_column_transformer(
        (scale, make_column_selector(dtype_include="number")),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    final = classifier(model, seed) if isinstance(model, str) else model
    return Pipeline([("encode", encode), ("clf", final)])
