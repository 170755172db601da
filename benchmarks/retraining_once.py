"""One retrain after growth or a downturn: promises kept and accuracy lost, by four methods."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.base import clone

import public_data
from cfguard import Ledger, honor_report
from retraining_setup import (
    advise,
    arguments,
    downturn,
    guarded,
    run_cells,
    show,
    split,
    timed_fit,
)


class LoweredThreshold:
    """The plain model, accepting from the score that 99% of the commitments reach."""

    def __init__(self, plain, favorable_label, scores):
        self.plain, self.favorable_label = plain, favorable_label
        self.threshold = min(0.5, np.quantile(scores, 0.01, method="lower"))

    def predict(self, X):
        accepted = (
            self.plain.predict_proba(X)[:, list(self.plain.classes_).index(self.favorable_label)]
            >= self.threshold
        )
        return np.where(accepted, self.favorable_label, 1 - self.favorable_label)


def history(dataset, seed):
    """The data, the first model's rows, the applicants, and each scenario's train and test rows."""
    data = public_data.load(dataset)
    if dataset == "sba":
        known_later = ["recession", "disbursement_gross"]
        early = data.X["approval_year"] < 2006
        X = data.X.drop(columns=[*known_later, "approval_year", "approval_month"])
        X_late, X_test, _, y_test = split(X[~early], data.y[~early], 0.3, seed)
        rows = X.index[early].union(X_late.index)
        scenarios = {"real downturn": (X.loc[rows], data.y[rows], X_test, y_test)}
        return data, (X[early], data.y[early]), X_late, scenarios
    X, X_test, y, y_test = split(data.X, data.y, 0.3, seed)
    X_first, applicants, y_first, _ = split(X, y, 0.5, seed)
    worse = downturn(data.y, data.favorable_label, seed)
    scenarios = {
        "growth": (X, y, X_test, y_test),
        "downturn": (X, worse[y.index], X_test, worse[y_test.index]),
    }
    return data, (X_first, y_first), applicants, scenarios


def run_cell(dataset, kind, seed):
    data, first, applicants, scenarios = history(dataset, seed)
    favorable = data.favorable_label
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger.create(Path(folder) / "ledger.db")
        advise(guarded(data, kind, seed, ledger).fit(*first), applicants, 500)
        for scenario, (X, y, X_test, y_test) in scenarios.items():
            ours = guarded(data, kind, seed, ledger)
            plain, paper = clone(ours.estimator), clone(ours).set_params(strategy="augment")
            seconds = {model: timed_fit(model, X, y) for model in (plain, paper, ours)}
            scores = honor_report(plain, ledger).commitments["certainty"]
            methods = {
                "plain": plain,
                "threshold": LoweredThreshold(plain, favorable, scores),
                "paper": paper,
                "adaptive": ours,
            }
            baseline = plain.predict(X_test)
            for method, model in methods.items():
                report, decisions = honor_report(model, ledger), model.predict(X_test)
                retrain = getattr(model, "retrain_report_", None)
                yield {
                    "scenario": scenario,
                    "method": method,
                    "commitments": report.n_commitments,
                    "point": 100 * report.rate,
                    "region": 100 * report.region_rate,
                    "loss": 100 * ((baseline == y_test).mean() - (decisions == y_test).mean()),
                    "approvals": 100
                    * np.mean(1.0 * (decisions == favorable) - (baseline == favorable)),
                    "estimated_loss": 100 * retrain.accuracy_loss if retrain else np.nan,
                    "refits": retrain.n_refits if retrain else np.nan,
                    "plain_fits": seconds.get(model, np.nan) / seconds[plain],
                }


if __name__ == "__main__":
    results = run_cells(arguments(__doc__, ["adult", "taiwan"]), run_cell)
    cell, figures = ["dataset", "model", "scenario"], ["point", "region", "loss"]
    means = results.drop(columns="seed").groupby([*cell, "method"], sort=False).mean()
    show("Means over seeds", means[figures].unstack(sort=False).swaplevel(axis=1))
    show("Adaptive, means over seeds", means.xs("adaptive", level="method"))
    extremes = {"point": ["min", "mean"], "region": ["min", "mean"], "loss": ["mean", "max"]}
    extremes |= {"approvals": ["mean"], "plain_fits": ["mean", "max"]}
    show("Over cells", means.groupby("method", sort=False).agg(extremes))
    show("Over single runs", results.groupby("method", sort=False).agg(extremes))
