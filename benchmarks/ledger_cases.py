"""A lender simple enough that each test can say what must happen."""

import contextlib
import os
import secrets
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import sqlalchemy as sa
from sklearn.base import BaseEstimator, ClassifierMixin

from cfguard import Constraints, RecourseClassifier, import_advice
from cfguard._tables.frames import as_frame

POSTGRES_URL = os.environ.get("CFGUARD_TEST_POSTGRES_URL")
START = pd.Timestamp("2025-01-01", tz="UTC")
CONSTRAINTS = Constraints(
    immutable=["age", "city"], increase_only=["savings"], steps={"savings": 1}, tolerance={"age": 1}
)


class Cutoff(ClassifierMixin, BaseEstimator):
    """Gives the second class to whoever has at least `level` in `column`. Age adds certainty."""

    def __init__(self, level=50, column="savings"):
        self.level = level
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[(as_frame(X)[self.column].to_numpy() >= self.level).astype(int)]

    def predict_proba(self, X):
        frame = as_frame(X)
        score = (frame[self.column] - self.level + frame.get("age", 0) / 200) / 20
        good = 1 / (1 + np.exp(-score.to_numpy(dtype=float)))
        return np.column_stack([1 - good, good])


def day(number):
    return START + pd.Timedelta(days=number)


def people(savings, age=30, city="Leeds"):
    return pd.DataFrame({"savings": np.atleast_1d(savings), "age": age, "city": city})


def training():
    return people(np.arange(101), 18 + np.arange(101) % 60, np.resize(["Leeds", "York"], 101))


def lender(
    ledger,
    level=50,
    *,
    X=None,
    column="savings",
    labels=(0, 1),
    wrapper=RecourseClassifier,
    constraints=CONSTRAINTS,
    **options,
):
    """Advises exactly `level`. Its labels say nothing, so the advice doesn't go by the data."""
    X = training() if X is None else X
    if constraints is not None and not constraints.better:
        constraints = replace(constraints, better="either")
    options = {"favorable_label": labels[1], "durability": None, **options}
    return wrapper(Cutoff(level, column), ledger=ledger, constraints=constraints, **options).fit(
        X, np.resize(labels, len(X))
    )


def promise(ledger, before, after, **options):
    """Record exactly this advice, for the subjects 0, 1, 2 and so on."""
    defaults = {"subject_ids": range(len(before)), "favorable_label": 1, "issued_at": START}
    return import_advice(ledger, before, after, **defaults | options)


def run_sql(location, *statements):
    """Reach into a ledger's storage as an outsider would, and return the last statement's rows."""
    text = str(location)
    url = (
        text.replace("postgresql:", "postgresql+psycopg:") if "://" in text else f"sqlite:///{text}"
    )
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else None


@contextlib.contextmanager
def sqlite_file():
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/ledger.db"


@contextlib.contextmanager
def postgres_schema():
    """Yield the URL of an empty schema on the test server."""
    name = f"test_{secrets.token_hex(6)}"
    run_sql(POSTGRES_URL, f"CREATE SCHEMA {name}")
    url = sa.make_url(POSTGRES_URL).update_query_dict({"options": f"-csearch_path={name}"})
    try:
        yield url.render_as_string(hide_password=False)
    finally:
        run_sql(POSTGRES_URL, f"DROP SCHEMA {name} CASCADE")
