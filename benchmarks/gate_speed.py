"""What the plugin adds to an unrelated pytest run, and how long a comparison takes, in CPU time."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import numpy as np
from scipy.special import expit

from cfguard._gate.baseline import write_baseline
from cfguard.datasets import make_lending
from cfguard.gate import Gate
from gate_errors import Stored

# pytest's own import is left out of the timing: it is the same either way, and only adds noise.
TIMED_RUN = """
import time, pytest
start = time.process_time()
pytest.main(["-q"])
print(time.process_time() - start)
"""


def overhead(folder, pairs=50):
    """Compare two new environments: pytest alone, and pytest with cfguard's wheel."""
    project = folder / "project"
    project.mkdir()
    (project / "test_other.py").write_text("def test_other(): pass\n")
    plain, installed = (folder / name / "bin" / "python" for name in ("plain", "installed"))
    for python in (plain, installed):
        venv.create(python.parents[1])
        install(python, "pytest")
    install(installed, "--no-deps", Path(__file__).parents[1])

    def run(python):
        command = [python, "-I", "-c", TIMED_RUN]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True)
        return float(done.stdout.split()[-1])

    times = [(run(installed), run(plain)) for _ in range(pairs)]
    added = statistics.median(with_it - without for with_it, without in times)
    base = statistics.median(without for _, without in times)
    print(f"Installed and unused: {1000 * added:+.1f} ms on {1000 * base:.0f} ms")


def install(python, *arguments):
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", *arguments], check=True)


def comparison(folder, n_rows, n_groups):
    X, y = make_lending(n_rows)
    rng, path = np.random.default_rng(0), folder / "baseline.json"
    X["group"] = rng.integers(0, n_groups, n_rows).astype(str)
    log_odds = rng.normal(2 * y.to_numpy() - 1, 1.4)
    scores = (expit(log_odds + rng.normal(0, 0.05, n_rows)) for _ in range(3))
    anchor, last, new = (Stored(each >= 0.5, each) for each in scores)
    for assertion, options in (
        ("assert_fair", {"sensitive_features": "group", "favorable_label": 1}),
        ("assert_consistent", {}),
    ):
        entries = {}
        for model in (anchor, last):
            check = getattr(Gate(entries, update=True), assertion)(model, X, y, **options)
            entries = json.loads(json.dumps({check.key: check.entry}))
        write_baseline(path, entries)
        times = []
        for _ in range(3):
            start = time.process_time()
            getattr(Gate(path), assertion)(new, X, y, **options)
            times.append(time.process_time() - start)
        print(
            f"{assertion}, {n_rows:,} rows, {n_groups} groups: {statistics.median(times):.3f} s, "
            f"baseline {path.stat().st_size / 1000:,.0f} kB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size in ((10_000, 2), (100_000, 2), (1_000_000, 2), (1_000_000, 50)):
            comparison(Path(scratch), *size)
        overhead(Path(scratch))
