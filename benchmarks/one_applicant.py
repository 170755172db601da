"""One applicant at a time: what each call costs, in calls of the model's own `predict`.

python benchmarks/one_applicant.py [data ...] [model ...]

Each table gets a ratio of two columns that advice may change. A step of the Pipeline computes it,
or it is a column of the table that `relations` keep up to date.
"""

import gc
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import lending_tasks
from cfguard import Constraints, Ledger, Ratio, RecourseClassifier

# The cut-off, and the ratio's numerator and denominator.
TABLES = {
    "credit": (0.92, "open_lines", "income"),
    "taiwan": (0.75, "bill_amount_sep", "credit_limit"),
    "hmeq": (0.8, "mortgage_due", "property_value"),
}
MODELS = ("lr", "rf", "hgb", "xgboost", "lightgbm")
FORMS = ("plain", "ratio step", "relations")
N_TRAINING, N_ALONE, N_IN_BATCH = 10_000, 20, 200


def with_ratio(X, above, below):
    return X.assign(ratio=X[above] / X[below].where(X[below] > 0))


def prepared(name, kind, form, ledger):
    """Return a fitted wrapper, and the test rows that it refuses."""
    threshold, above, below = TABLES[name]
    X, y, X_test, _ = lending_tasks.split(name)
    X, y, relations = X[:N_TRAINING], y[:N_TRAINING], []
    classifier = LGBMClassifier(n_jobs=1, verbose=-1) if kind == "lightgbm" else kind
    estimator = lending_tasks.estimator(classifier, X)
    if form == "ratio step":
        step = FunctionTransformer(with_ratio, kw_args={"above": above, "below": below})
        estimator = Pipeline([("ratio", step), *estimator.steps])
    elif form == "relations":
        X, X_test = (with_ratio(each, above, below) for each in (X, X_test))
        relations = [Ratio("ratio", above, below)]
    immutable = lending_tasks.Cell(name, threshold, kind, X, y, X_test, None).immutable
    model = RecourseClassifier(
        estimator,
        favorable_label=1,
        threshold=threshold,
        constraints=Constraints(immutable=immutable, relations=relations),
        ledger=ledger,
    ).fit(X, y)
    return model, X_test[model.predict(X_test) == 0][:N_IN_BATCH]


def milliseconds(call, *arguments, **options):
    start = time.process_time()
    call(*arguments, **options)
    return 1e3 * (time.process_time() - start)


def calls_for(model, row, other):
    """Time each call for one refused person, who comes back with no other change, or with all."""
    advice = model.explain(row)
    back = advice.counterfactuals if advice.found.all() else row
    asked = advice.to_frame()["feature"].tolist()
    changed = other.set_axis(row.index).assign(**back[asked])
    model.issue(row, subject_ids=row.index + 10**6)
    return {
        "predict": milliseconds(model.estimator_.predict, row),
        "explain": milliseconds(model.explain, row),
        "reasons": milliseconds(model.reasons, row),
        "issue": milliseconds(model.issue, row, subject_ids=row.index),
        "decide": milliseconds(model.decide, back, subject_ids=row.index),
        "decide, changed": milliseconds(model.decide, changed, subject_ids=row.index + 10**6),
    }


def measured(name, kind, form):
    with tempfile.TemporaryDirectory() as folder:
        model, refused = prepared(name, kind, form, Ledger.create(Path(folder) / "ledger.db"))
        advice = model.explain(refused)
        other = refused[-2:-1]
        calls_for(model, refused[-1:], other)  # the first call of each kind reads the model
        gc.collect()  # or one collection of all that fit left lands on some single call
        each = pd.DataFrame(calls_for(model, refused.iloc[[k]], other) for k in range(N_ALONE))
        times = each.mean()
        batch = milliseconds(model.explain, refused) / len(refused)
    return {
        "predict, ms": times["predict"],
        **(times[["explain", "reasons", "issue"]] / times["predict"]),
        "decide, ms over 2 calls": times["decide"] - 2 * times["predict"],
        "all changed": times["decide, changed"] - 2 * times["predict"],
        "explain, slowest": each["explain"].max() / times["predict"],
        "explain, median": (each["explain"] / each["predict"]).median(),
        "batch, ms a row": batch,
        "found": advice.found.mean(),
        "cost": np.nanmean(advice.cost),
        "fast": advice.why_slow is None,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen = (
        [each for each in options if each in sys.argv] or options
        for options in (TABLES, MODELS, FORMS)
    )
    results = pd.DataFrame({cell: measured(*cell) for cell in product(*chosen)}).T
    print(results.infer_objects().round(2).to_string())
