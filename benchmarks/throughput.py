"""Import time, 100,000 commitments with reasons, and a second worker. Needs two idle cores.

python benchmarks/throughput.py
"""

import os

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

import public_data
from cfguard import CommitmentClassifier, Ledger, RecourseClassifier
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending

OPTIONS = {"favorable_label": 1, "constraints": LENDING_CONSTRAINTS}
IMPORTS = (
    "import sklearn.pipeline, pandas",
    "import cfguard",
    "from cfguard import CommitmentClassifier, Constraints, Ledger, honor_report",
)


def wall(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def refused(model, n_rows):
    people, _ = make_lending(5 * n_rows, random_state=1)
    return people[model.predict(people) == 0][:n_rows]


def imports():
    runs = [
        [wall(subprocess.run, [sys.executable, "-c", code], check=True)[1] for code in IMPORTS]
        for _ in range(9)
    ]
    medians = np.median(runs, axis=0)
    for code, seconds in zip(IMPORTS, medians, strict=True):
        print(f"{seconds:.2f} s, {seconds / medians[0]:.2f} x: {code}")


def commitments():
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger.create(Path(folder) / "ledger.db")
        model = CommitmentClassifier(public_data.pipeline("hgb"), ledger=ledger, **OPTIONS)
        people = refused(model.fit(*make_lending(20_000)), 100_000)
        advice, issuing = wall(model.issue, people, subject_ids=people.index)
        reasons, reasoning = wall(model.reasons, people)
        print(
            f"{len(people):,} refused, {len(ledger.commitments()):,} commitments in "
            f"{issuing:.1f} s, {(advice.status == 'impossible').sum():,} impossible, "
            f"reasons for {reasons.index.nunique():,} in {reasoning:.1f} s, process peak "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
        )


def workers():
    network = public_data.pipeline(MLPClassifier(early_stopping=True, random_state=0))
    model = RecourseClassifier(network, **OPTIONS).fit(*make_lending(5000))
    people = refused(model, 40_000)
    model.set_params(n_jobs=2).explain(people[:1000])  # starts the workers
    runs = [[wall(model.set_params(n_jobs=n).explain, people)[1] for n in (1, 2)] for _ in range(3)]
    one, two = np.median(runs, axis=0)
    print(f"{len(people):,} rows: {one:.1f} s, {two:.1f} s on two workers, {one / two:.2f} x")


if __name__ == "__main__":
    imports()
    commitments()
    workers()
