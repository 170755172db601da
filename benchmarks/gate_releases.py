"""Fit the harmless releases that benchmarks/gate_errors.py compares, and cache their scores."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import public_data

CACHE = Path(os.environ.get("CFGUARD_CACHE", tempfile.gettempdir())) / "cfguard-gate-scores"
SPLITS, KINDS = range(4), ("lr", "rf", "hgb")
# COMPAS's own scores, and a month that leaks the label; Adult's survey weight.
LEFT_OUT = ["decile_score", "score_text", "screening_month", "fnlwgt"]


@dataclass(frozen=True)
class Study:
    favorable_label: int
    attributes: tuple
    harmed: str  # the group of the first attribute that a planted regression takes approvals from
    refits: int
    cutoff: float = 0.5
    sizes: tuple = (None, 0.3)  # of the training part and the holdout


STUDIES = {
    "credit": Study(0, ("age",), "under 35", 20, cutoff=0.92, sizes=(30_000, 20_000)),
    "adult": Study(1, ("race", "sex"), "Black", 20),
    "boston": Study(1, ("race", "sex"), "Black", 40),
    "compas": Study(0, ("race", "sex"), "Caucasian", 40),
}


def split(name, seed):
    """Return X and whether y is favorable, each as its training part and its holdout."""
    study, table = STUDIES[name], pd.read_csv(public_data.FOLDER / f"{name}.csv")
    X = table.iloc[:, :-1].drop(columns=LEFT_OUT, errors="ignore")
    y = table.iloc[:, -1] == study.favorable_label
    train, test = study.sizes
    return train_test_split(X, y, train_size=train, test_size=test, random_state=seed, stratify=y)


def holdout(name, seed):
    """Return the holdout's groups, with a row number in place of the other columns, and y."""
    _, X, _, y = split(name, seed)
    groups = X[list(STUDIES[name].attributes)].reset_index(drop=True)
    if name == "credit":
        bands = ["under 35", "35 to 61", "62 and over"]
        groups["age"] = pd.cut(groups["age"], [-1, 34, 61, 200], labels=bands)
    return groups.astype("category").assign(row=np.arange(len(X))), y.to_numpy()


def scores(name, seed, kind):
    """Return the holdout's scores from a fit on all training rows, and then from each refit.

    A refit has a new seed and a random 90% of the rows. On odd splits, the models see the
    sensitive columns.
    """
    path, study = CACHE / f"{name}-{seed}-{kind}.npy", STUDIES[name]
    if not path.exists():
        X_train, X_test, y_train, _ = split(name, seed)
        seen = [column for column in X_train if seed % 2 or column not in study.attributes]
        encode = public_data.pipeline(kind, impute=True)[:-1].fit(X_train[seen])
        train, test = encode.transform(X_train[seen]), encode.transform(X_test[seen])
        fitted = []
        for refit in range(study.refits + 1):
            rows = np.random.default_rng(refit).permutation(len(train))
            rows = rows[: int(0.9 * len(rows))] if refit else rows
            model = public_data.classifier(kind, refit).fit(train[rows], y_train.iloc[rows])
            fitted.append(model.predict_proba(test)[:, 1].astype("float32"))
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, fitted)
    return np.load(path).astype(float)
