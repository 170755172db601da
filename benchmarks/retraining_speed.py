"""The CPU time of `fit` with commitments: in plain fits, and at ten times the size."""

import tempfile
from pathlib import Path

from sklearn.base import clone

from cfguard import Ledger
from retraining_setup import advise, guarded, parser, run_cells, show, shuffled, timed_fit

ALLOWANCE = 0.3  # seconds


def run_cell(cell, seed, options):
    n = min(options.rows, len(cell.X) // 2)
    X, y = cell.X[n : 2 * n], cell.y[n : 2 * n]
    with tempfile.TemporaryDirectory() as folder:
        model = guarded(cell, seed, Ledger.create(Path(folder) / "ledger.db"))
        empty = timed_fit(model, cell.X[:n], cell.y[:n])
        advise(model, X, 200)
        plain = min(timed_fit(clone(model.estimator), X, y) for _ in range(2))
        seconds = timed_fit(model, X, y)
        yield {
            "plain s": plain,
            "empty ledger s": empty,
            "fit s": seconds,
            "plain fits": (seconds - ALLOWANCE) / plain,
        }


def growth(kind):
    """Time fits on 3,000 rows with 200 commitments, and on ten times as many of either."""
    cell, seconds = shuffled("credit-0.92", kind, 0), {}
    with tempfile.TemporaryDirectory() as folder:
        for n_promised, sizes in ((200, (3000, 30_000)), (2000, (3000,))):
            model = guarded(cell, 0, Ledger.create(Path(folder) / f"{n_promised}.db"))
            advise(model.fit(cell.X[:3000], cell.y[:3000]), cell.X[3000:], n_promised)
            for n in sizes:
                seconds[n, n_promised] = timed_fit(clone(model), cell.X[-n:], cell.y[-n:])
    base = seconds[3000, 200]
    return f"rows {seconds[30_000, 200] / base:.1f}, commitments {seconds[3000, 2000] / base:.1f}"


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.set_defaults(data=["credit-0.92", "taiwan-0.75"], seeds=1)
    results = run_cells(arguments.parse_args(), run_cell)
    show(f"Plain fits are after an allowance of {ALLOWANCE} s", results.drop(columns="seed"))
    for kind in ("lr", "hgb", "xgboost"):
        print(f"Ten times as many, {kind}: {growth(kind)} times as long")
