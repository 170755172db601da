"""One retrain on new rows, in steady times and in a downturn: with the budget, and without.

To compare with the reweighting of release 0.1 on the same commitments, run this again with --old,
the same --ledgers and another --save, and with the source of that method first on PYTHONPATH.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from cfguard import Ledger
from retraining_setup import advise, guarded, measured, parser, run_cells, show

N_ADVISED = 200


def in_a_downturn(y, seed):
    """Turn good outcomes bad at random: half as many as were bad, and at most 15%."""
    chance = min((1 - y.mean()) / y.mean() / 2, 0.15)
    return y.mask(np.random.default_rng(seed).random(len(y)) < chance, 0)


def histories(cell, seed, most_rows):
    """Yield a name, a cell with the first rows, applicants, and each scenario's rows."""
    n = min(most_rows, len(cell.X) // 2)
    X, y, X_test, y_test = cell.X[n : 2 * n], cell.y[n : 2 * n], cell.X_test, cell.y_test
    scenarios = {
        "steady": (X, y, X_test, y_test),
        "downturn": (X, in_a_downturn(y, seed), X_test, in_a_downturn(y_test, seed)),
    }
    yield "random", replace(cell, X=cell.X[:n], y=cell.y[:n]), X, scenarios
    if cell.name == "sba":
        X, y = cell.X.combine_first(X_test)[list(cell.X)], cell.y.combine_first(y_test)
        early, X = X["approval_year"] < 2006, X.drop(columns="approval_year")
        late, X_test = train_test_split(X[~early], test_size=0.5, random_state=seed)
        rows = X.index.difference(X_test.index)
        scenarios = {"real downturn": (X.loc[rows], y[rows], X_test, y[X_test.index])}
        yield "dated", replace(cell, X=X[early], y=y[early]), late, scenarios


def kept_by_decide(model, path, folder):
    """Have everyone come back at the advised point, in a copy of the ledger."""
    ledger = Ledger(shutil.copy(path, Path(folder) / "copy.db"))
    model.set_params(ledger=ledger)
    decisions = [
        model.decide(cohort.regions.after, subject_ids=cohort.info["subject_id"].tolist())
        for cohort in ledger.in_force().cohorts
    ]
    return 100 * np.concatenate([each["decision"] == 1 for each in decisions]).mean()


def run_cell(cell, seed, options):
    for name, first, applicants, scenarios in histories(cell, seed, options.rows):
        path = options.ledgers / f"{cell.name}-{cell.threshold}-{cell.kind}-{seed}-{name}.db"
        is_new = not path.exists()
        ours = guarded(first, seed, Ledger.create(path, exist_ok=True))
        if is_new:
            advise(clone(ours).fit(first.X, first.y), applicants, N_ADVISED)
        # These models give no advice, so they are spared the work for it.
        ours.set_params(durability=None)
        for scenario, (X, y, *test) in scenarios.items():
            if options.old:
                model = clone(ours).set_params(max_accuracy_loss=None).fit(X, y)
                yield {"scenario": scenario, "method": "0.1"} | measured(model, *test)
                continue
            model = clone(ours).fit(X, y)
            figures = measured(model, *test)
            stopped_by = model.retrain_report_.stopped_by
            with tempfile.TemporaryDirectory() as folder:
                decided = {"decide": kept_by_decide(model, path, folder), "stopped_by": stopped_by}
            yield {"scenario": scenario, "method": "default"} | figures | decided
            if stopped_by == "max_decision_change":
                figures = measured(
                    clone(ours).set_params(max_decision_change=None).fit(X, y), *test
                )
            yield {"scenario": scenario, "method": "no budget"} | figures
            if name == "dated":
                recent = applicants.index[::2]
                model = clone(ours).fit(
                    X.drop(recent), y.drop(recent), holdout=(X.loc[recent], y[recent])
                )
                yield {"scenario": scenario, "method": "holdout"} | measured(model, *test)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--ledgers", type=Path, default=Path(tempfile.mkdtemp()))
    arguments.add_argument("--old", action="store_true")
    options = arguments.parse_args()
    options.ledgers.mkdir(exist_ok=True)
    results = run_cells(options, run_cell)
    figures = {"plain_point": "mean", "point": ["min", "mean"], "region": "mean"}
    figures |= {"approved": ["mean", "max"], "refused": ["mean", "max"], "noise": "max"}
    show("By model", results.groupby(["scenario", "method", "model"], sort=False).agg(figures))
    if "decide" in results:
        print(f"\nThe least share of promises that decide kept: {results['decide'].min():.1f}%")
