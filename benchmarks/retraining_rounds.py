"""Twelve retrains with default settings: do promises hold, and do approvals creep up?"""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from scipy.stats import linregress

import public_data
from cfguard import Ledger, Terms, honor_report
from retraining_setup import advise, arguments, guarded, run_cells, show, split

ROUNDS, START, MONTH = 12, datetime(2024, 1, 1, tzinfo=UTC), timedelta(days=30)


def run_cell(dataset, kind, seed):
    data = public_data.load(dataset)
    X, X_test, y, y_test = split(data.X, data.y, 0.3, seed)
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger.create(Path(folder) / "ledger.db")
        model = guarded(data, kind, seed, ledger, terms=Terms(expires_in=2.5 * MONTH))
        for number in range(ROUNDS + 1):
            now = START + number * MONTH
            X_fit, applicants, y_fit, _ = split(X, y, 0.5, 100 * seed + number)
            model.fit(X_fit, y_fit, as_of=now)
            if number:
                ours = model.predict(X_test)
                plain = model.plain_estimator_.predict(X_test)
                approved = [(each == data.favorable_label).mean() for each in (ours, plain)]
                report = honor_report(model, ledger, as_of=now)
                yield {
                    "round": number,
                    "commitments": report.n_commitments,
                    "point": 100 * report.rate,
                    "region": 100 * report.region_rate,
                    "creep": 100 * (approved[0] - approved[1]),
                    "loss": 100 * ((plain == y_test).mean() - (ours == y_test).mean()),
                    "refits": model.retrain_report_.n_refits,
                }
            if number < ROUNDS:
                advise(model, applicants, 400, prefix=f"{number}-", as_of=now)


def trend(rounds):
    """Points of creep per round, from round 2 on, when two rounds' commitments are open."""
    full = rounds[rounds["round"] >= 2]
    line = linregress(full["round"], full["creep"])
    return f"{line.slope:+.3f} ± {2 * line.stderr:.3f}"


if __name__ == "__main__":
    results = run_cells(arguments(__doc__, ["adult", "taiwan"]), run_cell)
    cells = results.groupby(["dataset", "model"], sort=False)
    spread = {"seed": ["nunique"], "point": ["min"], "region": ["min"], "refits": ["mean"]}
    table = cells.agg(spread | {"creep": ["mean", "max"], "loss": ["mean", "max"]})
    show("Over all rounds and seeds", table)
    print(cells.apply(trend).to_string())
    show("Creep by round", results.pivot_table("creep", ["dataset", "model"], "round"))
