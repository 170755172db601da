"""What the retraining benchmarks share: cells, measurements, and rows saved as they come."""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

import lending_tasks
from cfguard import CommitmentClassifier, Constraints

POLICIES = {f"{name}-{threshold}": (name, threshold) for name, threshold in lending_tasks.POLICIES}
TREES = ["rf", "hgb", "xgboost"]
MODELS = [*lending_tasks.MODELS, "knn", "mlp"]
MOST_TEST_ROWS, N_RETURNS = 10_000, 4000


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", nargs="+", default=list(POLICIES))
    options.add_argument("--models", nargs="+", default=MODELS)
    options.add_argument("--seeds", type=int, default=5)
    options.add_argument("--rows", type=int, default=6000, help="the most rows to train on")
    options.add_argument("--save", type=Path, help="a CSV that gets each result, and is resumed")
    return options


def run_cells(options, run_cell):
    """Collect the rows of `run_cell(cell, seed, options)`, but for cells saved already."""
    saved = options.save and options.save.exists()
    rows = pd.read_csv(options.save).to_dict("records") if saved else []
    done = {(row["data"], row["model"], row["seed"]) for row in rows}
    for seed, data, kind in product(range(options.seeds), options.data, options.models):
        if (data, kind, seed) not in done:
            key = {"data": data, "model": kind, "seed": seed}
            rows += [key | row for row in run_cell(shuffled(data, kind, seed), seed, options)]
            if options.save:
                pd.DataFrame(rows).to_csv(options.save, index=False)
    return pd.DataFrame(rows)


def shuffled(data, kind, seed):
    name, threshold = POLICIES[data]
    X, y, X_test, y_test = lending_tasks.split(name)
    X = X.sample(frac=1, random_state=seed)
    test = X_test[:MOST_TEST_ROWS], y_test[:MOST_TEST_ROWS]
    return lending_tasks.Cell(name, threshold, kind, X, y[X.index], *test)


def guarded(cell, seed, ledger, **options):
    kind = {
        "knn": KNeighborsClassifier(25),
        "mlp": MLPClassifier(learning_rate_init=0.01, early_stopping=True, random_state=seed),
    }.get(cell.kind, cell.kind)
    return CommitmentClassifier(
        lending_tasks.estimator(kind, cell.X, seed),
        favorable_label=1,
        threshold=cell.threshold,
        constraints=Constraints(immutable=cell.immutable),
        ledger=ledger,
        random_state=seed,
        **options,
    )


def advise(model, applicants, most, **options):
    refused = applicants[model.predict(applicants) == 0].head(most)
    model.issue(refused, subject_ids=refused.index, **options)


def measured(model, X_test, y_test, as_of=None):
    """Ask the bare estimators about test rows, advised points and fresh returns, in percent."""
    rng = np.random.default_rng(99)
    regions = [cohort.regions for cohort in model.ledger.in_force(as_of).cohorts]
    if not regions:
        return {"commitments": 0}
    points = pd.concat([each.after for each in regions])
    n_each = -(-N_RETURNS // len(points))
    returns = pd.concat(
        [each.take(np.arange(len(each)).repeat(n_each)).sample(rng) for each in regions]
    )

    def accepts(estimator, rows):
        return estimator.predict_proba(rows)[:, 1] >= model.threshold

    plain, ours = accepts(model.plain_estimator_, X_test), accepts(model.estimator_, X_test)
    shares = {
        "plain_point": accepts(model.plain_estimator_, points),
        "point": accepts(model.estimator_, points),
        "region": accepts(model.estimator_, returns),
        "approved": ours & ~plain,
        "refused": plain & ~ours,
        "plain_bad": y_test[plain] == 0,
        "bad": y_test[ours] == 0,
        "noise": getattr(model.retrain_report_, "refit_noise", 0),
    }
    return {"commitments": len(points)} | {k: 100 * np.mean(v) for k, v in shares.items()}


def timed_fit(model, X, y, **params):
    start = time.process_time()
    model.fit(X, y, **params)
    return time.process_time() - start


def show(title, table):
    print(f"\n{title}\n{table.round(2).to_string()}")
