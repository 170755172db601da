"""Input beyond a stated limit is refused by name, before it takes much memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from cfguard import Constraints, Ledger, RecourseClassifier, audit, import_advice
from cfguard.gate import Gate, GateFailure, GateFileError, assert_fair

MEMORY_CAP = 32_000_000
WIDE = pd.DataFrame(np.random.default_rng(0).random((20, 10_001))).add_prefix("x")
TALL = pd.DataFrame({"x": np.arange(50_000), "town": [f"t{k % 5000}" for k in range(50_000)]})


def outcomes(X):
    return np.arange(len(X)) % 2


def model(X):
    return RecourseClassifier(DummyClassifier(), favorable_label=1).fit(X, outcomes(X))


def explaining(X, folder):
    fitted = model(X).set_params(constraints=Constraints(better="either"))  # noise is no lever
    return lambda: fitted.explain(X)


def auditing(X, folder):
    fitted = model(X).estimator_
    return lambda: audit(fitted, X, outcomes(X), sensitive_features=X.columns[1], favorable_label=1)


def gating(X, folder):
    fitted = DummyClassifier(strategy="uniform", random_state=0).fit(X, outcomes(X))
    options = {"sensitive_features": "town", "favorable_label": 1, "max_gap": 1}
    return lambda: assert_fair(fitted, X, outcomes(X), **options)


def importing(X, folder):
    ledger, told = Ledger.create(folder / "ledger.db"), X + 1
    options = {"subject_ids": X.index, "favorable_label": 1, "issued_at": "2025-01-01"}
    return lambda: import_advice(ledger, X, told, **options)


def comparing(X, folder):
    path, fitted = folder / "baseline.json", model(X)
    with path.open("wb") as huge:
        huge.truncate(500_000_000)
    return lambda: Gate(path).assert_consistent(fitted, X, outcomes(X))


@pytest.mark.parametrize(
    ("prepare", "X", "limit"),
    [
        (explaining, WIDE, "2,000"),
        (explaining, TALL, "1,000"),
        (auditing, WIDE, "2,000"),
        (auditing, TALL, "1,000"),
        (gating, TALL, "1,000"),
        (importing, WIDE, "10,000"),
        (comparing, TALL, "64 MB"),
    ],
)
def test_too_much_is_refused_under_a_memory_cap(prepare, X, limit, tmp_path):
    call = prepare(X, tmp_path)
    tracemalloc.start()
    try:
        with pytest.raises((ValueError, GateFailure, GateFileError), match=limit):
            call()
        assert tracemalloc.get_traced_memory()[1] < MEMORY_CAP
    finally:
        tracemalloc.stop()
