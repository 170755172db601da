"""Synthetic loan applicants, for the demo, the docs and experiments."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cfguard._constraints.constraints import Constraints
from cfguard._seeds import RandomState, as_generator
from cfguard._validation import as_share

__all__ = ["LENDING_CONSTRAINTS", "make_lending"]

LENDING_CONSTRAINTS = Constraints(
    immutable=["age", "sex", "region", "late_payments", "housing"],
    increase_only=["income", "savings", "years_employed"],
    decrease_only=["card_debt", "loan_amount"],
    steps={"income": 500, "savings": 100, "card_debt": 100, "loan_amount": 500},
    costs={"income": 3, "years_employed": 4},
    tolerance={"years_employed": 1},
)
"""What an applicant of `make_lending` can change, and in which amounts."""


def make_lending(
    n_samples: int = 5000,
    *,
    drift: float = 0.0,
    downturn: float = 0.0,
    random_state: RandomState = 0,
) -> tuple[pd.DataFrame, pd.Series]:
    """Generate loan applicants and whether each repaid (1, the favorable label) or not (0).

    Repayment doesn't depend on `sex` or `region` directly, but income does, so a model that
    ignores both still approves the groups at different rates.

    Parameters
    ----------
    n_samples : int
        The number of applicants.
    drift : float
        From 0 to 1. Amounts inflate by up to 20%, and card debt comes to matter more for
        repayment while savings matter less.
    downturn : float
        From 0 to 1: the share of those who would have repaid who now default.
    random_state : int, Generator, RandomState or None
        The seed. None gives new data each time.

    Returns
    -------
    X, y : DataFrame, Series
        The applicants, and whether each repaid.

    Examples
    --------
    >>> from cfguard.datasets import make_lending
    >>> X, y = make_lending(100)
    >>> X.shape
    (100, 10)
    """
    drift, downturn = as_share(drift, "drift"), as_share(downturn, "downturn")
    rng, n = as_generator(random_state), n_samples

    def amount(typical: np.ndarray | float, spread: float, unit: int) -> np.ndarray:
        drawn = typical * np.exp(spread * rng.normal(size=n).clip(-3, 3))
        return np.round(drawn / unit).astype("int64") * unit

    age = np.round(21 + 50 * rng.beta(2, 3.5, n)).astype("int64")
    sex = rng.choice(["female", "male"], n)
    region = rng.choice(["city", "suburb", "rural"], n, p=[0.45, 0.35, 0.2])
    pay = (30_000 + 600 * np.minimum(age, 50)) * (1 + 0.2 * drift)
    income = amount(
        pay * np.where(sex == "male", 1, 0.9) * np.where(region == "rural", 0.85, 1), 0.35, 100
    )
    owns = rng.random(n) < expit((age - 40) / 10 + (income - 50_000) / 30_000)
    X = pd.DataFrame(
        {
            "age": age,
            "sex": sex,
            "region": region,
            "housing": np.where(owns, "own", "rent"),
            "years_employed": np.round((age - 18) * rng.beta(1.2, 3, n)).astype("int64"),
            "income": income,
            "savings": amount(0.12 * income, 0.7, 10),
            "card_debt": amount(5000 * (1 + 0.2 * drift), 0.6, 10),
            "late_payments": rng.poisson(0.5, n),
            "loan_amount": amount(14_000 * (1 + 0.2 * drift), 0.45, 500),
        }
    )
    log_odds = (
        3.6
        + (1.1 - 0.5 * drift) * np.log(X["savings"] / 6000)
        - (12 + 6 * drift) * X["card_debt"] / income
        - 4 * X["loan_amount"] / income
        - 0.8 * X["late_payments"]
        + 0.1 * np.minimum(X["years_employed"], 10)
        + 0.3 * owns
    )
    repaid = (rng.random(n) < expit(log_odds)) & (rng.random(n) >= downturn)
    return X, repaid.astype("int64").rename("repaid")
