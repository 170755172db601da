"""A lender whose columns are of every kind, and an auditor who has only the format page."""

import io
import json
import math

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cfguard import AtMost, Constraints, Ratio, RecourseClassifier
from cfguard._tables.columns import columns_of

GRADES = ["d", "c", "b", "a"]
JOBS = {"temp": -1.0, "unknown": -0.5, "office": 0.3, "manager": 1.0}
NO_DATA = -9
CONSTRAINTS = Constraints(
    immutable=["age", "late", "branch", "value"],
    ordinal={"grade": GRADES},
    bounds={"income": (None, 120_000)},
    relations=[Ratio("burden", "debt", "income"), AtMost("deposit", "value", times=0.5)],
    tolerance={"age": 1},
)
# The ways in which a file may travel before it comes back.
TRANSPORTS = {
    "as it is": lambda X: X,
    "JSON": lambda X: pd.read_json(io.StringIO(X.to_json(double_precision=15))).loc[X.index],
    "CSV": lambda X: pd.read_csv(io.StringIO(X.to_csv()), index_col=0),
    "text": lambda X: X.astype(str),
    "form": lambda X: X.astype(object).fillna("").astype(str),
}


def applicants(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10.6, 0.4, n).round(-1),
            "debt": rng.integers(0, 20_000, n),
            "util": rng.random(n).round(3),
            "late": rng.poisson(0.8, n),
            "deposit": rng.integers(1, 400, n) * 100,
            "value": rng.integers(80, 200, n) * 1000,
            "age": rng.integers(20, 70, n),
            "grade": rng.choice(GRADES, n),
            "job": rng.choice(list(JOBS), n),
            "branch": rng.choice([101, 102, 205], n),
        }
    )
    odds = 2 * np.log(X["income"] / 40_000) - X["debt"] / 6000 - 2.5 * X["util"] - 0.7 * X["late"]
    odds += X["deposit"] / 15_000 + 0.5 * X["grade"].map(GRADES.index) + X["job"].map(JOBS) + 2.5
    y = 1 * (odds - 2 * (X["branch"] == 102) + rng.logistic(size=n) > 0)
    X.loc[rng.random(n) < 0.04, "debt"] = NO_DATA
    X.loc[rng.random(n) < 0.04, "util"] = np.nan
    return with_burden(X), y


def with_burden(X):
    return X.assign(burden=X["debt"] / X["income"])


def issuer(ledger, kind="lr", constraints=CONSTRAINTS, **options):
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["grade", "job", "branch"]),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    classifier = {"lr": LogisticRegression(), "hgb": HistGradientBoostingClassifier(max_iter=30)}
    return RecourseClassifier(
        make_pipeline(encode, classifier[kind]),
        favorable_label=1,
        threshold=0.7,
        constraints=constraints,
        ledger=ledger,
        **options,
    ).fit(*applicants(3000))


def at_fault(regions, returned):
    """Mark each returned value that keeps its row outside the region."""
    return pd.DataFrame(regions.judge(columns_of(returned)).at_fault, columns=regions.after.columns)


def read_export(path):
    """Return each commitment's layout, its values when refused, and its `advised` entries."""
    rows = [json.loads(line) for line in path.read_text().splitlines()[1:]]
    bodies = {row["id"]: row["body"] for row in rows if row["table"] == "cfguard_documents"}
    made = (row for row in rows if row["table"] == "cfguard_commitments")
    return [(bodies[row["layout"]], row["refused"], row["advised"]) for row in made]


def is_covered(layout, refused, advised, returned):
    """Follow "The rule" in docs/ledger-format.md for one return, with no code of cfguard's."""
    n, rule = len(refused), layout["rule"]
    entries = dict(zip(advised[::2], advised[1::2], strict=True))
    columns = {
        column["name"]: _Column(
            column["tolerance"],
            refused[k],
            entries.get(k, refused[k]),
            None if pd.isna(returned[column["name"]]) else returned[column["name"]],
            (entries.get(n + k), entries.get(2 * n + k)),
        )
        for k, column in enumerate(layout["columns"])
    }
    for name, above, below, scale in rule["ratios"]:
        if columns[below].position:
            columns[name].computed = scale * columns[above].position / columns[below].position
    for name, limit, times in rule["caps"]:
        column, limit = columns[name], columns[limit]
        binds = (column.asked or limit.asked) and column.target <= times * limit.target
        if binds and column.position > times * limit.position:
            return False
    others = [column for column in columns.values() if not column.counts()]
    if not others:
        return True
    ratios = [columns[ratio[0]] for ratio in rule["ratios"]]
    if any(c.asked or c in ratios or c.firm or not c.is_real() or c.gain() is None for c in others):
        return False
    worth = [c.points(c.advised) for c in columns.values() if c.table]
    lead = 0 if None in worth else max(rule["base"] + sum(worth), 0)
    gains = np.array([c.gain() or 0 for c in columns.values() if not c.firm])
    is_real = all(c.is_real() or c.value == c.advised for c in ratios)
    return is_real and -gains[gains < 0].sum() <= rule["spendable"] * (
        lead + gains[gains > 0].sum()
    )


class _Column:
    def __init__(self, tolerance, refused, advised, value, own_range):
        self.tolerance, self.refused, self.advised, self.value = tolerance, refused, advised, value
        self.firm, self.table, self.computed = tolerance["firm"], tolerance["points"], math.nan
        self.asked = refused != advised and not tolerance["follows"]
        self.start, self.target, self.position = map(self.place, (refused, advised, value))
        low = next(v for v in (own_range[0], tolerance["low"], -1e308) if v is not None)
        high = next(v for v in (own_range[1], tolerance["high"], 1e308) if v is not None)
        self.low = np.nanmin([low, self.start, self.target])
        self.high = np.nanmax([high, self.start, self.target])
        self.scaled = tolerance["numeric"] or tolerance["order"]

    def place(self, value):
        if value is None or value in self.tolerance["special"]:
            return math.nan
        if self.tolerance["numeric"]:
            return value
        order = self.tolerance["order"] or []
        return order.index(value) if value in order else math.nan

    def points(self, value):
        if not self.table:
            return None
        if self.table["line"] and not math.isnan(self.place(value)):
            return np.interp(value, *zip(*self.table["line"], strict=True))
        return dict(self.table["levels"]).get(value)

    def gain(self):
        now, promised = self.points(self.value), self.points(self.advised)
        return None if None in (now, promised) else now - promised

    def is_real(self):
        if self.scaled:
            return self.low <= self.position <= self.high
        return self.value is not None and self.value not in self.tolerance["special"]

    def counts(self):
        better, drift = self.tolerance["better"], self.tolerance["amount"]
        if self.value == self.advised:
            return True
        if not self.scaled:
            chosen = self.value in self.tolerance["choices"] and self.value != self.refused
            is_better = better and self.is_real() and self.gain() is not None and self.gain() >= 0
            return bool(is_better and (chosen or not self.asked))
        if self.asked:
            return self.is_real() and (self.position - self.target) * (self.target - self.start) > 0
        if math.isnan(self.target):
            return False
        if share := self.tolerance["share"]:
            drift = min(drift, share * abs(self.target))
            drift = round(drift) if self.tolerance["unit"] else drift
        own = [self.start, self.target, self.computed]
        low, high = np.nanmin(own) - drift, np.nanmax(own) + drift
        low = max(low, 0) if self.low >= 0 else low
        low, high = (
            min(low, self.low) if better < 0 else low,
            max(high, self.high) if better > 0 else high,
        )
        return low <= self.position <= high
