"""Fit the harmless releases that benchmarks/gate_errors.py compares, and cache their decisions."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import public_data

CACHE = Path(tempfile.gettempdir()) / "cfguard-gate-releases"
RUNS = 200
# A data set and the seed of its split.
STUDIES = {
    "compas": ("compas", 0),
    "compas-b": ("compas", 1),
    "compas-c": ("compas", 2),
    "adult": ("adult", 0),
    "german": ("german", 0),
}
# COMPAS's own scores, and a month that leaks the label; Adult's survey weight.
LEFT_OUT = ["decile_score", "score_text", "screening_month", "fnlwgt"]


def changes(study):
    """Seeds do nothing to logistic regression, nor to boosting on fewer than 10,000 rows."""
    seeded = ["hgb", "rf"] if study == "adult" else ["rf"]
    return [(kind, "reseed") for kind in seeded] + [(k, "refit") for k in ("lr", "hgb", "rf")]


def split(study):
    """Return X and y, each as its training part and its holdout."""
    name, seed = STUDIES[study]
    data = public_data.load(name)
    X = data.X.drop(columns=LEFT_OUT, errors="ignore")
    return train_test_split(X, data.y, test_size=0.3, random_state=seed, stratify=data.y)


def first_release(study, kind):
    """Return the holdout decisions of the model with seed 0 on all training rows."""
    X_train, X_test, y_train, _ = split(study)
    return public_data.pipeline(kind).fit(X_train, y_train).predict(X_test)


def releases(study, kind, change):
    """Return the holdout decisions of RUNS + 1 models that differ by their seed or their rows."""
    path = CACHE / f"{study}-{kind}-{change}.npy"
    if not path.exists():
        X_train, X_test, y_train, _ = split(study)
        encode = public_data.pipeline(kind)[:-1].fit(X_train)
        train, test, labels = encode.transform(X_train), encode.transform(X_test), y_train.values
        decisions = []
        for seed in range(RUNS + 1):
            rows = np.arange(len(train))
            if change == "refit":
                rows = np.random.default_rng(seed).permutation(rows)[: int(0.9 * len(rows))]
            model = public_data.classifier(kind, seed).fit(train[rows], labels[rows])
            decisions.append(model.predict(test).astype("int8"))
        CACHE.mkdir(exist_ok=True)
        np.save(path, decisions)
    return np.load(path)
