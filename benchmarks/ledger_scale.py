"""Time a SQLite ledger of a million commitments. Feeds docs/benchmarks/ledger.md.

python benchmarks/ledger_scale.py [lending|adult|taiwan] [--calls 2000]
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import public_data
from cfguard import Constraints, Ledger, RecourseClassifier, import_advice
from cfguard.datasets import make_lending

SMALL, PEOPLE = 1000, 100


def prepare(data, path):
    """Fit a model, and find real advice for a pool of refused people."""
    if data == "lending":
        known = public_data.Data(*make_lending(10_000), 1, ["age", "sex", "region"])
    else:
        known = public_data.load(data)
    model = RecourseClassifier(
        public_data.pipeline("lr"),
        favorable_label=known.favorable_label,
        constraints=Constraints(immutable=known.immutable),
        ledger=Ledger.create(path, exist_ok=True),
    ).fit(known.X[:10_000], known.y[:10_000])
    advice = model.explain(known.X[:5000])
    return model, known.X[:5000][advice.found], advice.counterfactuals


def repeated(frame, ids):
    return frame.iloc[ids % len(frame)].reset_index(drop=True)


def timed(function):
    """Return the seconds of CPU time and of wall time that a call takes."""
    cpu, wall = time.process_time(), time.perf_counter()
    function()
    return np.array([time.process_time() - cpu, time.perf_counter() - wall])


def write(data, path, n, calls):
    model, before, after = prepare(data, path)
    options = {"favorable_label": model.favorable_label, "issued_at": np.datetime64("now")}

    def one_call(ids):
        tables = repeated(before, ids), repeated(after, ids)
        return timed(lambda: import_advice(path, *tables, subject_ids=ids, **options))

    return sum(map(one_call, np.array_split(np.random.default_rng(0).permutation(n), calls)))


def call(path, method, *arguments):
    ledger = Ledger(path)
    return timed(lambda: getattr(ledger, method)(*arguments))


def one_person(data, paths, sizes):
    """Time `decide` and `issue` for one person, in turns on each ledger, after a tenth returned."""
    models = [prepare(data, path)[0] for path in paths]
    _, before, after = prepare(data, paths[0])
    for model, n in zip(models, sizes, strict=True):
        earlier = np.arange(n - n // 10, n)
        model.decide(repeated(after, earlier), subject_ids=earlier)
    times = {(verb, n): [] for verb in ("decide", "issue") for n in sizes}
    for person in np.arange(PEOPLE)[:, None]:
        for model, n in zip(models, sizes, strict=True):
            for verb, rows, ids in (("decide", after, person), ("issue", before, -1 - person)):
                X, method = repeated(rows, person), getattr(model, verb)
                times[verb, n].append(timed(lambda: method(X, subject_ids=ids)))  # noqa: B023
    assert Ledger(paths[0]).summary()["redeemed"] == sizes[0] // 10 + PEOPLE
    return {
        key: [statistics.median(side) for side in zip(*t, strict=True)] for key, t in times.items()
    }


def with_peak(function, *arguments):
    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def alone(function, *arguments):
    """Run in a new process, and return the result with that process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_peak, function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="lending")
    parser.add_argument("-n", type=int, default=1_000_000)
    parser.add_argument("--calls", type=int, default=1)
    parser.add_argument("--all", action="store_true", help="also time the other operations")
    given = parser.parse_args()

    def report(name, function, *arguments):
        (cpu, wall), peak = alone(function, *arguments)
        print(
            f"{name:<12} {cpu:6.1f} s CPU {wall:6.1f} s wall {given.n / cpu:10,.0f} per CPU second "
            f"{peak:5.2f} GB",
            flush=True,
        )

    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.db"), Path(folder, "large.db")
        report("write", write, given.data, large, given.n, given.calls)
        print(f"file size    {large.stat().st_size / 1e6:.0f} MB")
        report("in_force", call, large, "in_force")
        write(given.data, small, SMALL, 1)
        times, _ = alone(one_person, given.data, (small, large), (SMALL, given.n))
        for (verb, n), (cpu, wall) in times.items():
            print(f"{verb} one of {n:>9,}: {1000 * cpu:.1f} ms CPU, {1000 * wall:.1f} ms wall")
        if given.all:
            for method in ("summary", "commitments", "verify"):
                report(method, call, large, method)
            report("export", call, large, "export", Path(folder, "export.jsonl"))
            report("erase", call, large, "erase", 5)


if __name__ == "__main__":
    main()
