"""Made-up borrowers whose true chance of repaying is known, in a table as untidy as a lender's."""

import numpy as np
import pandas as pd
from scipy.special import expit

NOISE = ["noise_1", "noise_2", "noise_3", "noise_4"]
# Each follows a cause closely, and causes nothing.
TWINS = ["spending", "card_balance_share"]


def chance(X):
    """Curved in every cause, with one interaction."""
    strain = X["utilization"].clip(upper=1.5)
    return expit(
        3.0
        + 0.9 * np.log(X["income"].clip(upper=300_000) / 50_000)
        + 0.4 * np.log1p(X["savings"] / 2000)
        - 2.2 * strain**1.5
        - 0.9 * np.sqrt(X["late_payments"]) * (1 + 0.5 * strain)
        + 0.015 * (X["age"] - 45)
    )


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    income, utilization = rng.lognormal(10.8, 0.5, n_rows), rng.beta(1.2, 2, n_rows)
    X = pd.DataFrame(
        {
            "age": rng.integers(21, 75, n_rows),
            "income": income.round(),
            "savings": (rng.lognormal(8, 1.3, n_rows) * (rng.random(n_rows) > 0.2)).round(),
            "utilization": utilization.round(4),
            "late_payments": rng.poisson(0.5, n_rows),
            "spending": (0.6 * income * rng.lognormal(0, 0.2, n_rows)).round(),
            "card_balance_share": (utilization + rng.normal(0, 0.08, n_rows)).round(4),
            "noise_1": rng.normal(size=n_rows).round(3),
            "noise_2": rng.lognormal(7, 1.5, n_rows).round(),
            "noise_3": rng.integers(0, 12, n_rows),
            "noise_4": rng.random(n_rows).round(3),
        }
    )
    for name in ("income", "utilization", "noise_2"):
        X.loc[rng.random(n_rows) < 0.003, name] *= 1000
    return X, 1 * (rng.random(n_rows) < chance(X))
