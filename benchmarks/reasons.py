"""Principal reasons: how often they agree with TreeSHAP, and how long they take.

python benchmarks/reasons.py [agreement] [speed] [scale] [notices]
"""

import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.neural_network import MLPClassifier
from xgboost import DMatrix, XGBClassifier

import lending_tasks
import public_data
from cfguard import Constraints, Ledger, RecourseClassifier

TUNED_ON = {"credit": 0.92, "taiwan": 0.75, "hmeq": 0.8, "adult": 0.5}
POLICIES = TUNED_ON | {"sba": 0.8, "german": 0.7, "compas": 0.5}
N_JUDGED, N_TIMED, N_NOTICES, N_MANY = 1000, 1000, 10_000, 100_000
MOST_TIMED_TRAINING_ROWS = 10_000


def fitted(estimator, name, X, y):
    options = {"favorable_label": 1, "threshold": POLICIES[name], "durability": None}
    return RecourseClassifier(estimator, **options).fit(X, y)


def refused(model, X):
    return X[model.predict(X) == 0]


def with_categories(name):
    """Text as categories, so that TreeSHAP has one value for each column."""
    X, y, X_test, _ = lending_tasks.split(name)
    both = pd.concat([X, X_test])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    return both[: len(X)], y, both[len(X) :]


def boosters():
    options = {"n_estimators": 200, "max_depth": 4, "learning_rate": 0.1, "n_jobs": 1}
    yield "xgboost", XGBClassifier(**options, enable_categorical=True)
    yield "lightgbm", LGBMClassifier(n_jobs=1, verbose=-1)


def tree_shap(booster, X):
    if isinstance(booster, LGBMClassifier):
        return np.asarray(booster.predict(X, pred_contrib=True))[:, :-1]
    rows = DMatrix(X, enable_categorical=True)
    return booster.get_booster().predict(rows, pred_contribs=True)[:, :-1]


def agreement():
    for name in POLICIES:
        X, y, X_test = with_categories(name)
        for kind, booster in boosters():
            model = fitted(booster, name, X, y)
            people = refused(model, X_test)[:N_JUDGED]
            worst = X.columns[tree_shap(model.estimator_, people).argmin(axis=1)]
            reasons = model.reasons(people)
            is_worst = reasons["feature"] == pd.Series(worst, people.index)[reasons.index]
            ranks = reasons.loc[is_worst, "rank"].reindex(people.index)
            shares = {f"within {k}": f"{(ranks <= k).mean():.1%}" for k in (1, 2, 4)}
            every = model.reasons(people, n=X.shape[1]).groupby(level=0)["decisive"].sum()
            crowded = {"over 4 decisive": f"{(every > 4).mean():.1%}"}
            yield {"data": name, "model": kind, "refused": len(people)} | shares | crowded


def timed_models(X):
    for kind in lending_tasks.MODELS:
        yield kind, lending_tasks.estimator(kind, X)
    yield "lightgbm", public_data.pipeline(LGBMClassifier(n_jobs=1, verbose=-1), impute=True)
    network = MLPClassifier((32,), max_iter=20, random_state=0)
    yield "mlp", public_data.pipeline(network, impute=True)
    calibrated = CalibratedClassifierCV(public_data.classifier("hgb"), cv=2, ensemble=False)
    yield "calibrated hgb", public_data.pipeline(calibrated, impute=True)


def seconds(call, *arguments):
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def speed():
    for name in ("credit", "taiwan", "adult"):
        X, y, X_test, _ = lending_tasks.split(name)
        X, y = X[:MOST_TIMED_TRAINING_ROWS], y[:MOST_TIMED_TRAINING_ROWS]
        for kind, estimator in timed_models(X):
            model = fitted(estimator, name, X, y)
            people = refused(model, X_test)[:N_TIMED]
            first = seconds(model.reasons, people[:1])
            alone = np.median([seconds(model.reasons, people[k : k + 1]) for k in range(1, 6)])
            batch = seconds(model.reasons, people) / len(people)
            times = {"first call": first, "one row": alone, "a row in a batch": batch}
            yield {"data": name, "model": kind} | {
                f"{what}, ms": float(f"{1000 * each:.3g}") for what, each in times.items()
            }


def scale():
    for name in ("credit", "taiwan"):
        X, y, X_test = with_categories(name)
        for kind, booster in boosters():
            model = fitted(booster, name, X, y)
            people = refused(model, X_test).sample(N_MANY, replace=True, random_state=0)
            model.reasons(people[:1])
            row = {"data": name, "model": kind, "seconds": round(seconds(model.reasons, people), 1)}
            if kind == "xgboost":
                tracemalloc.start()
                model.reasons(people)
                row["peak MB"] = tracemalloc.get_traced_memory()[1] // 10**6
                tracemalloc.stop()
            yield row


def notices():
    X, y, X_test = with_categories("credit")
    with TemporaryDirectory() as folder:
        model = fitted(dict(boosters())["xgboost"], "credit", X, y).set_params(
            constraints=Constraints(immutable=["age", "dependents"]),
            ledger=Ledger.create(Path(folder) / "ledger.db"),
        )
        people = refused(model, X_test).sample(N_NOTICES, replace=True, random_state=0)
        advice = model.issue(people, subject_ids=range(N_NOTICES))
        model.notices(people[:1])
        for format in ("text", "html"):
            each = seconds(partial(model.notices, format=format), advice) / N_NOTICES
            yield {"format": format, "a notice, ms": round(1000 * each, 2)}


if __name__ == "__main__":
    for part in (agreement, speed, scale, notices):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print(pd.DataFrame(part()).to_string(index=False), end="\n\n", flush=True)
