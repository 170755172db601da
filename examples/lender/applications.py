"""Read the lender's file, and deal its rows out to the months and the holdout."""

import numpy as np
import pandas as pd

REPAID = 0  # the outcome column is "default"
AGE_EDGES = [40, 62]
HISTORY = 12  # the months of outcomes before the first model, and behind each later one
MONTHS = range(1, 13)


def read(path):
    """Return the applications and their outcomes. Gaps, outliers and codes stay as they are."""
    table = pd.read_csv(path)
    # Where no real income is on file, debt_ratio holds the payments themselves. Advice and notices
    # need one meaning, in a unit that people can act on, so the model computes the ratio itself.
    income = table["income"].where(table["income"] > 1, 1)
    table["debt_payments"] = (table.pop("debt_ratio") * income).round()
    return table.drop(columns="default"), table["default"]


def between(X, y, first, last):
    """Return the rows from the first month to the last. Month 1 is the first with a model."""
    # The file has no dates, so a row's position stands in for one.
    month = np.arange(len(X)) * (HISTORY + len(MONTHS)) // len(X) - HISTORY + 1
    chosen = (first <= month) & (month <= last) & ~_held_out(X)
    return X[chosen], y[chosen]


def training(X, y, month):
    """Return the rows that a month's model is fitted on."""
    return between(X, y, month - HISTORY, month - 3)


def recent(X, y, month):
    """Return the two months after those, for early stopping and the retraining's budget."""
    return between(X, y, month - 2, month - 1)


def holdout(X, y):
    """Return the rows on which every release is audited and gated, and none is fitted."""
    return X[_held_out(X)], y[_held_out(X)]


def _held_out(X):
    return np.arange(len(X)) % 10 == 0
