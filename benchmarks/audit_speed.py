"""The audit's CPU time in plain fits, against fairlearn's bootstrap, and as the data grows.

python benchmarks/audit_speed.py [fits] [fairlearn] [scale]
"""

import sys
import time

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split

import public_data
from cfguard import audit, group_metrics
from planted_faults import fair_data

METRICS = {
    "selection_rate": selection_rate,
    "true_positive_rate": true_positive_rate,
    "false_positive_rate": false_positive_rate,
    "accuracy": accuracy_score,
}


def timed(label, function, *args, **options):
    start = time.process_time()
    result = function(*args, **options)
    print(f"| {label} | {time.process_time() - start:.3f} |", flush=True)
    return result


def whole_audit(model, X_train, X, y_train, y, attributes):
    options = {"sensitive_features": attributes, "favorable_label": 1}
    return audit(model, X, y, X_train=X_train, y_train=y_train, **options)


def in_plain_fits():
    """Audit 10,000 rows with 10,000 to train on. The gaps by race and sex both start a search."""
    data = public_data.load("adult")
    X_train, X, y_train, y = train_test_split(
        data.X, data.y, train_size=10_000, test_size=10_000, random_state=0
    )
    for kind in ("lr", "hgb", "rf"):
        start = time.process_time()
        model = public_data.pipeline(kind).fit(X_train, y_train)
        fit = time.process_time() - start
        report = timed(
            f"audit of {kind}; a plain fit takes {fit:.2f}, so the limit is {40 * fit + 5:.1f}",
            whole_audit,
            model,
            X_train,
            X,
            y_train,
            y,
            ["race", "sex"],
        )
        assert len(report.alternatives)


def against_fairlearn():
    data = public_data.load("adult")
    X_train, X, y_train, y = train_test_split(data.X, data.y, test_size=0.3, random_state=0)
    model = public_data.pipeline("lr").fit(X_train, y_train)
    shared = {"y_true": y, "y_pred": model.predict(X), "sensitive_features": X[["race", "sex"]]}
    report = timed(
        "audit, with refits (first call, with its imports)",
        whole_audit,
        model,
        X_train,
        X,
        y_train,
        y,
        ["race", "sex"],
    )
    timed("to_html", report.to_html)
    timed("explain, one applicant", report.explain, X.index[0])
    timed(
        "group_metrics, by name", group_metrics, **shared, favorable_label=1, metrics=list(METRICS)
    )
    timed("group_metrics, functions", group_metrics, **shared, favorable_label=1, metrics=METRICS)
    bootstrap = {"n_boot": 200, "ci_quantiles": [0.025, 0.975], "random_state": 0}
    timed("MetricFrame(n_boot=200)", MetricFrame, metrics=METRICS, **shared, **bootstrap)


def at_scale():
    rng = np.random.default_rng(0)
    for n_rows, n_more, n_groups in [
        (10_000, 0, 4),
        (100_000, 0, 4),
        (1_000_000, 0, 4),
        (100_000, 0, 400),
        (10_000, 100, 4),
        (10_000, 1000, 4),
    ]:
        X, y = fair_data(n_rows, 0)
        more = pd.DataFrame(rng.normal(size=(n_rows, n_more))).add_prefix("x")
        X = X.join(more).assign(ethnicity=rng.integers(n_groups, size=n_rows).astype(str))
        X_train, y_train = X[:10_000], y[:10_000]
        model = public_data.pipeline("lr", impute=True).fit(X_train, y_train)
        timed(
            f"{n_rows:,} rows, {X.shape[1]:,} columns, {n_groups} by 2 groups",
            whole_audit,
            model,
            X_train,
            X,
            y_train,
            y,
            ["ethnicity", "sex"],
        )


PARTS = {"fits": in_plain_fits, "fairlearn": against_fairlearn, "scale": at_scale}

if __name__ == "__main__":
    print("| Call | CPU seconds |\n|---|---|")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
