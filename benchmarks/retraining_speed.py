"""The time of `fit`, in plain fits: with an empty ledger, and with 500 open commitments."""

import tempfile
from pathlib import Path

from sklearn.base import clone

from cfguard import Ledger
from retraining_once import history
from retraining_setup import advise, arguments, guarded, run_cells, show, timed_fit


def ratio(model, X, y, repeats):
    """The best of several alternating runs on each side, since noise only adds time."""
    pairs = [
        (timed_fit(clone(model.estimator), X, y), timed_fit(model, X, y)) for _ in range(repeats)
    ]
    plain, ours = map(min, zip(*pairs, strict=True))
    return plain, ours / plain


def run_cell(dataset, kind, seed):
    data, first, applicants, scenarios = history(dataset, seed)
    with tempfile.TemporaryDirectory() as folder:
        model = guarded(data, kind, seed, Ledger.create(Path(folder) / "ledger.db"))
        seconds, empty = ratio(model, *scenarios["growth"][:2], repeats=15 if kind == "lr" else 4)
        advise(model.fit(*first), applicants, 500)
        ratios = {name: ratio(model, X, y, 2)[1] for name, (X, y, _, _) in scenarios.items()}
        yield {"plain_seconds": seconds, "empty": empty, **ratios}


if __name__ == "__main__":
    results = run_cells(arguments(__doc__, ["adult", "taiwan"], seeds=1), run_cell)
    means = results.drop(columns="seed").groupby(["dataset", "model"], sort=False).mean()
    show("CPU time of fit, in plain fits", means)
    print(f"\nMean with an empty ledger: {means['empty'].mean():.3f}")
    print(f"Mean with commitments: {means[['growth', 'downturn']].mean(axis=None):.2f}")
