"""Twelve monthly retrains with default settings and no drift: what do promises cost?"""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cfguard import Ledger
from retraining_setup import TREES, advise, guarded, measured, parser, run_cells, show

ROUNDS, START, MONTH = 12, datetime(2024, 1, 1, tzinfo=UTC), timedelta(days=30)
MOST_ADVISED = 40  # a month


def run_cell(cell, seed, options):
    """Each month, the applicants replace the oldest twelfth of the training rows."""
    month = min(options.rows, len(cell.X) // 2) // ROUNDS
    with tempfile.TemporaryDirectory() as folder:
        model = guarded(cell, seed, Ledger.create(Path(folder) / "ledger.db"))
        for number in range(ROUNDS + 1):
            now, start, stop = START + number * MONTH, number * month, (number + ROUNDS) * month
            if number == ROUNDS:
                model.set_params(durability=None)  # it gives no more advice
            model.fit(cell.X[start:stop], cell.y[start:stop], as_of=now)
            if number:
                bound = model.retrain_report_.stopped_by == "max_decision_change"
                yield {"round": number, "bound": bound} | measured(
                    model, cell.X_test, cell.y_test, now
                )
            if number < ROUNDS:
                advise(model, cell.X[stop : stop + month], MOST_ADVISED, as_of=now)


if __name__ == "__main__":
    results = run_cells(parser(__doc__).parse_args(), run_cell)
    results["holds"] = results.eval("point >= 99 and region >= 97 and approved < 2 and refused < 2")
    figures = {"seed": "nunique", "plain_point": "mean", "point": ["min", "mean"], "region": "min"}
    figures |= {"approved": ["mean", "max"], "refused": ["mean", "max"]}
    figures |= {"bound": "sum", "holds": ["sum", "size"]}
    show("By cell", results.groupby(["model", "data"], sort=False).agg(figures))
    show("By model", results.groupby("model", sort=False).agg(figures))
    show("Tree ensembles", results[results["model"].isin(TREES)][["approved", "refused"]].mean())
    show("Newly approved by round", results.pivot_table("approved", "model", "round"))
