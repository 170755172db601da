"""Time `explain` beside other tools, on one thread. Name sections to run only those.

pip install treecf dice-ml && pip install --no-deps NICEx
python benchmarks/advice_speed.py [trees] [any_model] [one_row]
"""

import os

os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
)

import pickle
import subprocess
import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np

import advice_peers
from advice_tasks import BlackBox, Task, show, timed

DATA = ("adult", "taiwan")
# DiCE and NICE take one row at a time, so their time per row doesn't depend on the batch.
PEER_ROWS = 50
FIRST_CALL = """
import pickle, sys, time
model, row = pickle.loads(open(sys.argv[1], "rb").read())
start = time.perf_counter()
model.explain(row)
print(time.perf_counter() - start)
"""


def ours(model, rows):
    """Return the answers, and the median seconds per row of three calls after a first."""
    model.explain(rows)
    runs = [timed(lambda: model.explain(rows).counterfactuals) for _ in range(3)]
    return runs[0][0], np.median([seconds for _, seconds in runs]) / len(rows)


def beside(task, answers, seconds, peer, rows):
    """Compare with a peer. Costs are means over the rows that both answered validly."""
    theirs, their_seconds = peer(task)(rows)
    ours, theirs = (q["cost"][q["valid"]] for q in (task.judge(answers), task.judge(theirs)))
    both = ours.index.intersection(theirs.index)
    return {
        "peer": peer.__name__,
        "ours ms": 1e3 * seconds,
        "peer ms": 1e3 * their_seconds / len(rows),
        "ratio": their_seconds / len(rows) / seconds,
        "ours found": rows.index.isin(ours.index).sum(),
        "peer found": len(theirs),
        "ours cost": ours[both].mean(),
        "peer cost": theirs[both].mean(),
    }


def trees():
    for name, kind in product(DATA, ("rf", "hgb", "xgboost", "lightgbm")):
        task = Task.prepare(name, kind)
        result = ours(task.adviser(), task.refused)
        yield {"data": name, "model": kind} | beside(
            task, *result, advice_peers.treecf, task.refused
        )


def any_model():
    for name, kind in product(DATA, ("lr", "rf", "hgb", "mlp", "svc", "knn")):
        task = Task.prepare(name, kind)
        box = BlackBox(task.pipeline)
        model = task.adviser(box)
        result = ours(model, task.refused)
        box.seconds = 0
        overhead = timed(model.explain, task.refused)[1] / box.seconds
        for peer in (advice_peers.dice, advice_peers.nice):
            figures = beside(task, *result, peer, task.refused[:PEER_ROWS])
            yield {"data": name, "model": kind, **figures, "total / model time": overhead}


def one_row():
    for name, kind in product(DATA, ("lr", "rf", "hgb", "xgboost", "lightgbm")):
        task = Task.prepare(name, kind, n_rows=100)
        model, rows = task.adviser(), [task.refused.iloc[[k]] for k in range(100)]
        model.explain(rows[0])
        times = [
            (timed(model.explain, row)[1], timed(task.pipeline.predict, row)[1]) for row in rows
        ]
        explain, predict = np.mean(times, axis=0)
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder) / "model.pkl"
            saved.write_bytes(pickle.dumps((model, rows[0])))
            warm = first_call(saved)
            cold = first_call(saved, NUMBA_CACHE_DIR=folder) if name == "adult" else np.nan
        yield {
            "data": name,
            "model": kind,
            "explain ms": 1e3 * explain,
            "predict ms": 1e3 * predict,
            "ratio": explain / predict,
            "first call s": warm,
            "with compilation s": cold,
        }


def first_call(saved, **environment):
    command = [sys.executable, "-c", FIRST_CALL, saved]
    return float(subprocess.check_output(command, env=os.environ | environment))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in (trees, any_model, one_row):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            show(section.__name__, list(section()))
