"""Samples from a known population, to count how often intervals cover its rates."""

import numpy as np
import pandas as pd

from cfguard import group_metrics

# The share of the population in each group and cell: TN, FP, FN, TP.
POPULATION = np.array([[0.6], [0.3], [0.1]]) * np.array(
    [[0.35, 0.1, 0.15, 0.4], [0.5, 0.08, 0.2, 0.22], [0.3, 0.2, 0.1, 0.4]]
)


def f1(y_true, y_pred, sample_weight):
    return 2 * (sample_weight @ (y_true * y_pred)) / (sample_weight @ (y_true + y_pred))


def _measure(cells, weights, as_functions, seed):
    return group_metrics(
        cells // 2 % 2,
        cells % 2,
        sensitive_features=cells // 4,
        favorable_label=1,
        sample_weight=weights,
        random_state=seed,
        **({"metrics": f1} if as_functions else {}),
    )


def coverage(n_rows, n_samples, *, weighted=False, as_functions=False):
    """Return, for each metric and group, how often its value and its difference were covered."""
    rng, hits = np.random.default_rng(0), []
    truth = _measure(np.arange(12), POPULATION.ravel(), as_functions, 0)
    for seed in range(n_samples):
        cells = rng.choice(12, n_rows, p=POPULATION.ravel())
        weights = rng.lognormal(0, 0.7, n_rows) if weighted else None
        found = _measure(cells, weights, as_functions, seed)
        value = truth["value"].between(found["low"], found["high"])
        difference = truth["difference"].between(found["difference_low"], found["difference_high"])
        hits.append(np.column_stack([value, difference]))
    return pd.DataFrame(np.mean(hits, axis=0), truth.index, ["value", "difference"])
