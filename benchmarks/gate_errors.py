"""How often the gate fails a harmless release, and how often it catches a planted regression.

Name studies of benchmarks/gate_releases.py as arguments to run only those.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

import public_data
from cfguard.gate import Gate, GateFailure
from gate_releases import RUNS, STUDIES, changes, first_release, releases, split

RISES = (0.05, 0.10)


@dataclass
class Stored:
    decisions: np.ndarray

    def predict(self, X):
        return self.decisions


class Series:
    """One check, with a baseline that follows the releases."""

    def __init__(self, assertion, X, y, **options):
        self.assertion, self.data, self.options, self.entries = assertion, (X, y), options, {}

    def check(self, decisions, update=False):
        assertion = getattr(Gate(self.entries, update=update), self.assertion)
        try:
            return assertion(Stored(decisions), *self.data, **self.options)
        except GateFailure as failure:
            if not failure.check.figures:  # an error, and no verdict
                raise
            return failure.check

    def update(self, decisions):
        check = self.check(decisions, update=True)
        self.entries = {check.key: check.entry}


def difference(accepted, high, low):
    return accepted[high].mean() - accepted[low].mean()


def plant(accepted, high, low, target, rng):
    """Flip random decisions in two groups, half of the effect in each, for a gap of `target`."""
    accepted = accepted.copy()
    for rows, to, part in ((low, False, 0.5), (high, True, 1.0)):
        rise = target - difference(accepted, high, low)
        flippable = np.flatnonzero(rows & (accepted != to))
        number = min(len(flippable), max(0, round(rise * part * rows.sum())))
        accepted[rng.choice(flippable, number, replace=False)] = to
    return accepted


def chained_failures(series, accepted):
    """Check each release against the one before it and the anchor, then update the baseline."""
    series.entries, failures = {}, 0
    for old, new in pairwise(accepted):
        series.update(old)
        failures += series.check(new).verdict == "fail"
    return failures


def fairness_cell(X, y, attribute, first, accepted):
    series = Series("assert_fair", X, y, sensitive_features=attribute, favorable_label=True)
    series.update(first)
    largest = [(X[attribute] == g).to_numpy() for g in X[attribute].value_counts().index[:2]]
    high, low = sorted(largest, key=lambda rows: -first[rows].mean())
    rng, tally = np.random.default_rng(0), Counter(fail=0, inconclusive=0)
    for new in accepted[1:]:
        check = series.check(new)
        tally[check.verdict] += 1
        tally["naive"] += check.figures["gap"] - check.figures["baseline_gap"] > 0.02
        for rise in RISES:
            for name, start in (("over baseline", first), ("on top", new)):
                planted = plant(new, high, low, difference(start, high, low) + rise, rng)
                tally[f"+{rise} {name}"] += series.check(planted).verdict == "fail"
    return {**tally, "chained": chained_failures(series, accepted)}


def consistency_cell(X, y, first, accepted):
    series = Series("assert_consistent", X, y)
    series.update(first)
    checks = [series.check(new) for new in accepted[1:]]
    return {
        "fail": 0,
        **Counter(check.verdict for check in checks),
        "most flips": RUNS * max(check.figures["flip_rate"] for check in checks),
        "chained": chained_failures(series, accepted),
    }


def show(title, cells):
    table = pd.DataFrame(cells).T.fillna(0).sort_index().sort_index(axis=1) * 100 / RUNS
    print(f"{title}, in percent of {RUNS} runs\n{table.round(1).to_string()}")
    print(f"Mean\n{table.mean().round(2).to_frame().T.to_string(index=False)}\n", flush=True)


def main(studies):
    for study in studies:
        _, X, _, y = split(study)
        favorable = public_data.FAVORABLE[STUDIES[study][0]]
        attributes = [column for column in ("race", "sex") if column in X]
        # The decisions are stored, so the other columns would only be hashed.
        X, y = X[attributes].assign(row=np.arange(len(X))), y == favorable
        fairness, consistency = {}, {}
        for kind, change in changes(study):
            first = first_release(study, kind) == favorable
            accepted = releases(study, kind, change) == favorable
            consistency[kind, change] = consistency_cell(X, y, first, accepted)
            for attribute in attributes:
                fairness[attribute, kind, change] = fairness_cell(X, y, attribute, first, accepted)
        show(f"{study}: fairness", fairness)
        show(f"{study}: consistency", consistency)


if __name__ == "__main__":
    main(sys.argv[1:] or list(STUDIES))
