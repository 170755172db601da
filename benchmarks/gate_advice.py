"""How far a harmless refit moves the availability and cost of advice, and whether that fails."""

import sys
from collections import Counter

import numpy as np

import public_data
from cfguard import Constraints, RecourseClassifier
from cfguard.gate import Gate, GateFailure
from gate_releases import STUDIES, holdout, split

REFITS, TRAINING_ROWS, HOLDOUT_ROWS = 10, 10_000, 1000


def checks(name, kind):
    """Yield the recourse check of each refit on 90% of the rows, against the fit on all of them."""
    study, (X_train, X, y_train, _) = STUDIES[name], split(name, 0)
    seen = [column for column in X if column not in study.attributes]
    groups = holdout(name, 0)[0][study.attributes[0]][:HOLDOUT_ROWS].to_numpy()
    X_train, X, entries = X_train[seen][:TRAINING_ROWS], X[seen][:HOLDOUT_ROWS], {}
    for seed in range(REFITS + 1):
        rows = np.random.default_rng(seed).permutation(len(X_train))
        rows = rows[: int(0.9 * len(rows))] if seed else rows
        model = RecourseClassifier(
            public_data.pipeline(kind, seed, impute=True),
            favorable_label=True,
            threshold=study.cutoff,
            constraints=Constraints(immutable=[c for c in seen if c in public_data.IMMUTABLE]),
            random_state=seed,
        ).fit(X_train.iloc[rows], y_train.iloc[rows])
        gate = Gate(entries, update=not seed)
        try:
            check = gate.assert_recourse(model, X, sensitive_features=groups, min_availability=0)
        except GateFailure as failure:
            check = failure.check
        if seed:
            yield check
        else:
            entries = {check.key: check.entry}


if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        for kind in ("lr", "hgb"):
            results = list(checks(name, kind))
            figures = [check.figures for check in results]
            cost = [each["mean_cost"] / each["baseline_mean_cost"] - 1 for each in figures]
            found = [each["availability"] - each["baseline_availability"] for each in figures]
            print(
                f"{name}, {kind}: {dict(Counter(check.verdict for check in results))}; cost "
                f"{min(cost):+.0%} to {max(cost):+.0%}; availability {min(found):+.1%} to "
                f"{max(found):+.1%}",
                flush=True,
            )
