"""How well commitments fit real files, and what reading those of many fits costs.

People in the Taiwan data apply with one month's file, make exactly the advised changes, and return
with their real values of three months later in every other column.
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import public_data
from cfguard import Constraints, Ledger, RecourseClassifier, honor_report
from lending_tasks import cells

MONTHS = ["apr", "may", "jun", "jul", "aug", "sep"]
N_TRAINING = 20_000
CONSTRAINTS = {
    "directed": Constraints(
        immutable=["age", "limit"],
        decrease_only=["bill", "bill_before", "status"],
        increase_only=["paid", "paid_before"],
        bounds={"bill": (0, None), "bill_before": (0, None)},
        tolerance={"age": 1},
        max_changes=2,
    ),
    "immutable only": Constraints(immutable=["age", "limit"]),
}


def file_in(month, X):
    before = MONTHS[MONTHS.index(month) - 1]
    columns = {
        "limit": X["credit_limit"],
        "age": X["age"],
        "status": X[f"pay_status_{month}"].clip(lower=0),
        "bill": X[f"bill_amount_{month}"],
        "paid": X[f"pay_amount_{month}"],
        "bill_before": X[f"bill_amount_{before}"],
        "paid_before": X[f"pay_amount_{before}"],
    }
    return pd.DataFrame(columns)


def estimator(kind):
    if kind == "lightgbm":
        options = {"num_leaves": 15, "learning_rate": 0.06, "min_child_samples": 50}
        return LGBMClassifier(**options, n_jobs=1, verbose=-1)
    return public_data.pipeline(kind)


def new_ledger():
    return Ledger.create(f"{tempfile.mkdtemp(dir=folder)}/ledger.db")


def real_returns(kind, constraints):
    data = public_data.load("taiwan")
    applied, later = (file_in(month, data.X) for month in ("jun", "sep"))
    model = RecourseClassifier(
        estimator(kind),
        favorable_label=0,
        threshold=0.78,
        constraints=CONSTRAINTS[constraints],
        ledger=new_ledger(),
    ).fit(later[:N_TRAINING], data.y[:N_TRAINING])
    applied = applied[N_TRAINING:]
    told = model.issue(applied, subject_ids=applied.index).counterfactuals
    back = later.loc[told.index].where(told == applied.loc[told.index], told)
    return {"constraints": constraints, "model": kind, **coverage(model, back)}


def made_up_returns(cell):
    """On data without history, each value that wasn't asked for may become another person's."""
    model, rng = cell.wrapper(ledger=new_ledger()).fit(cell.X, cell.y), np.random.default_rng(0)
    applied = cell.refused(model)
    back = model.issue(applied, subject_ids=applied.index).counterfactuals
    others = cell.X_test.sample(len(back), random_state=0).set_axis(back.index)
    for name in back.columns.difference(cell.immutable):
        swapped = (rng.random(len(back)) < 0.2) & (back[name] == applied.loc[back.index, name])
        back[name] = back[name].mask(swapped & others[name].notna(), others[name])
    return cell.label | coverage(model, back)


def coverage(model, back):
    got = model.decide(back, subject_ids=back.index)
    covered = got["reason"].isin(["honored", "override"])
    accepted = got["model_decision"] == model.favorable_label
    return {
        "returns": len(back),
        "accepted": 100 * accepted.mean(),
        "covered": 100 * covered[accepted].mean(),
        "leak": 100 * (~accepted)[covered].mean(),
    }


def reading_time(n_fits, n_commitments):
    """Time `honor_report` on the commitments of this many fits, on 20 columns."""

    def data(seed, n):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(50, 10, (n, 20))).add_prefix("x")
        return X, X["x0"] + X["x1"] + rng.normal(0, 5, n) > 100

    options = {"favorable_label": True, "constraints": Constraints(), "ledger": new_ledger()}
    model, each = RecourseClassifier(LogisticRegression(), **options), n_commitments // n_fits
    for fit in range(n_fits):
        X = data([1, fit], 3 * each + 30)[0]
        refused = X[~model.fit(*data(fit, 300)).predict(X)][:each]
        model.issue(refused, subject_ids=fit * n_commitments + refused.index)
    times = []
    for _ in range(5):
        start = time.process_time()
        report = honor_report(model, model.ledger)
        times.append(time.process_time() - start)
    return {"fits": n_fits, "commitments": report.n_commitments, "ms": 1000 * min(times)}


def measure(part):
    if part == "real":
        return [real_returns(k, name) for name in CONSTRAINTS for k in ("lr", "rf", "lightgbm")]
    if part == "made-up":
        return list(
            map(made_up_returns, cells(["credit", "hmeq", "adult", "sba"], ["lr", "xgboost"]))
        )
    return [reading_time(fits, size) for size in (1000, 20_000) for fits in (1, 200)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or ["real", "made-up", "reading"]:
            print(pd.DataFrame(measure(part)).round(1).to_string(index=False), flush=True)
