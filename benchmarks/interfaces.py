"""Time every public call on a small, a usual and a tenfold input, with peak memory. Linux only.

python benchmarks/interfaces.py [wide] [categories] [deep] [neural] [ratio]

The tables are generated here, and nothing in cfguard was tuned on them.
"""

import contextlib
import ctypes
import gc
import io
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import cfguard
import public_data
from advice_tasks import show, timed
from cfguard import gate
from cfguard._cli import main
from one_applicant import with_ratio

# Applicants. Holdouts have twice as many rows, and the training data of `fit` ten times as many.
SIZES = {"small": 50, "usual": 500, "tenfold": 5000}
# Numeric columns, categorical columns and their levels, groups, and the classifier.
SCENARIOS = {
    "wide": (200, 0, 0, 2, "lr"),
    "categories": (5, 5, 100, 5, XGBClassifier(n_estimators=60, n_jobs=1)),
    "deep": (12, 2, 6, 40, RandomForestClassifier(30, random_state=0)),
    "neural": (12, 2, 6, 5, MLPClassifier((32,), max_iter=30, random_state=0)),
    "ratio": (12, 2, 6, 5, LGBMClassifier(n_jobs=1, verbose=-1)),
}


def table(scenario, n_rows, seed):
    n_numbers, n_categories, n_levels, n_groups, _ = SCENARIOS[scenario]
    truth, rng = np.random.default_rng(0), np.random.default_rng(seed)
    numbers = rng.lognormal(0, 0.5, (n_rows, n_numbers))
    X = pd.DataFrame((1000 * numbers).round(2)).add_prefix("amount_")
    score = np.log(numbers) @ truth.normal(size=n_numbers) * 4 / np.sqrt(n_numbers)
    for k in range(n_categories):
        codes = rng.integers(n_levels, size=n_rows)
        X[f"kind_{k}"] = np.char.add("level ", codes.astype(str))
        effects = truth.normal(size=n_levels) / 2
        score += (effects - effects.mean())[codes]
    X["group"] = np.char.add("group ", (np.arange(n_rows) % n_groups).astype(str))
    return X, pd.Series(1 * (score + rng.logistic(size=n_rows) > 0))


def pipeline(scenario):
    estimator = public_data.pipeline(SCENARIOS[scenario][-1])
    if scenario != "ratio":
        return estimator
    step = FunctionTransformer(with_ratio, kw_args={"above": "amount_0", "below": "amount_1"})
    return Pipeline([("ratio", step), *estimator.steps])


def searching_audit(scenario, n):
    """Return an audit of a model that learned to refuse half of the groups, so that it searches."""
    X, y = table(scenario, 4 * n, seed=5)
    X["group"] = np.where(X.index % 2, "odd", "even")
    biased = y.mask(X.index % 4 == 1, 0)
    training = {"X_train": X[: 2 * n], "y_train": biased[: 2 * n]}
    model = pipeline(scenario).fit(*training.values())
    options = {"sensitive_features": "group", "favorable_label": 1, "checks": ["alternatives"]}

    def call():
        report = cfguard.audit(model, X[2 * n :], y[2 * n :], **training, **options)
        assert n < SIZES["usual"] or "alternatives" in report.tables

    return call


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(call):
    """Return a call's CPU seconds, and how far it raised the resident memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    with contextlib.redirect_stdout(io.StringIO()):
        seconds = timed(call)[1]
    return seconds, megabytes("VmHWM") - before


def checked(assertion, *arguments, **options):
    # A failed gate has done the same work as a passed one.
    with contextlib.suppress(gate.GateFailure):
        assertion(*arguments, **options)


def calls(scenario, model, n, folder):
    """Yield each call by name. Later ones use what earlier ones left."""
    path = str(folder / "ledger.db")
    ledger = cfguard.Ledger.create(path)
    model.set_params(ledger=ledger)
    people, _ = table(scenario, n, seed=2)
    X, y = table(scenario, 10 * n, seed=3)
    holdout = table(scenario, 2 * n, seed=4)
    groups, kept = {"sensitive_features": "group", "favorable_label": 1}, {}
    fairness = cfguard.fairness_scorer(**groups)
    cost_gap = cfguard.recourse_gap_scorer(sensitive_features="group")

    yield "explain", lambda: kept.update(advice=model.explain(people))
    yield "advice to JSON", kept["advice"].to_json
    yield "reasons", lambda: model.reasons(people)
    yield "issue", lambda: kept.update(issued=model.issue(people, subject_ids=people.index))
    yield "notices", lambda: model.notices(kept["issued"])
    yield "plain fit", lambda: clone(model.estimator).fit(X, y)
    yield "fit", lambda: clone(model).fit(X, y)
    yield "honor_report", lambda: cfguard.honor_report(model, ledger).by("group")
    yield "honor_scorer", lambda: cfguard.honor_scorer()(model, *holdout)
    yield "fairness_scorer", lambda: fairness(model, *holdout)
    yield "recourse_gap_scorer", lambda: cost_gap(model, *holdout)
    yield "audit", lambda: kept.update(report=cfguard.audit(model, *holdout, **groups))
    yield "report to HTML", kept["report"].to_html
    yield "search for alternatives", searching_audit(scenario, n)
    yield "gate: commitments", lambda: checked(gate.assert_commitments_honored, model, ledger)
    yield "gate: fairness", lambda: checked(gate.assert_fair, model, *holdout, **groups, max_gap=1)
    back = kept["advice"].counterfactuals
    yield "decide", lambda: model.decide(back, subject_ids=back.index)
    yield "letter", lambda: cfguard.letter(ledger, 1)
    for command, *rest in (
        ["summary"],
        ["list"],
        ["show", "1"],
        ["verify"],
        ["export", str(folder / "export.jsonl")],
        ["erase", str(back.index[0])],
    ):
        yield f"ledger {command}", lambda words=(command, path, *rest): main(["ledger", *words])


def run(scenario):
    model = cfguard.CommitmentClassifier(
        pipeline(scenario),
        favorable_label=1,
        constraints=cfguard.Constraints(immutable=["group"]),
    ).fit(*table(scenario, 5000, seed=1))
    rows = {}
    # The first pass pays for imports and for translating the model, and is overwritten.
    for size, n in [("small", SIZES["small"]), *SIZES.items()]:
        with tempfile.TemporaryDirectory() as folder:
            for name, call in calls(scenario, model, n, Path(folder)):
                seconds, memory = measure(call)
                rows.setdefault(name, {"call": name}).update(
                    {f"{size} s": seconds, f"{size} MB": memory}
                )
    figures = pd.DataFrame(rows.values())
    figures["time x"] = figures["tenfold s"] / figures["usual s"]
    # Resident memory is too coarse to show less than a megabyte.
    figures["memory x"] = figures["tenfold MB"] / figures["usual MB"].clip(lower=1)
    return figures.round(3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for scenario in sys.argv[1:] or SCENARIOS:
            show(scenario, run(scenario))
