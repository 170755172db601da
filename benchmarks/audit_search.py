"""What the search for alternatives closes of a proxy's gap, and its frontier beside fairlearn's.

python benchmarks/audit_search.py [--seeds 5] [--first-seed 1000]

Every figure is from rows that neither the audit nor any fit has seen. A gap counts as halved only
by a model whose approval rate on the audited rows is within a point of the audited model's.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, GridSearch
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline

import public_data
from planted_lending import ATTRIBUTES, LENDERS, Book

N_SEEN, N_FRESH, GRID_SIZE = 16_000, 14_000, 21
# The frontier is read as the best AUC that leaves at most these shares of the audited gap.
LEFT = (0.75, 0.5, 0.25)


def with_proxy(name, data, seed, biased):
    """Add a column that tells race B, and turn 15% of B's good labels bad: in training, or all."""
    whole = Book.of(name, data, seed, N_SEEN + N_FRESH)
    whole.X["area"] = whole.rng.normal(size=len(whole.X)) + 1.5 * whole.is_b
    affected = whole.X.index < (N_SEEN // 2 if biased == "training" else len(whole.X))
    whole.repaid &= ~(whole.is_b & affected & whole.share(0.15))
    return (
        replace(whole, X=whole.X[part], repaid=whole.repaid[part])
        for part in (slice(N_SEEN), slice(N_SEEN, None))
    )


def measure(fresh, accepted, scores):
    gap = abs(accepted[~fresh.is_b].mean() - accepted[fresh.is_b].mean())
    return {"gap": gap, "approved": accepted.mean(), "auc": roc_auc_score(fresh.repaid, scores)}


def as_it_decides(fresh, model):
    X = fresh.X.drop(columns=ATTRIBUTES)
    return measure(fresh, model.predict(X) == 1, model.predict_proba(X)[:, 1])


def at_rate(fresh, model, X, rate):
    scores = model.predict_proba(X)[:, -1]
    accepted = pd.Series(scores).rank(method="first", ascending=False, pct=True) <= rate
    return measure(fresh, accepted.to_numpy(), scores)


def grid_search(book, fresh, rate):
    """Run fairlearn's GridSearch on the same learner, and cut each model at equal approvals."""
    learner, training = book.learner(), book.X[book.is_training]
    weights = "clf__sample_weight" if isinstance(learner, Pipeline) else "sample_weight"
    search = GridSearch(
        learner, DemographicParity(), grid_size=GRID_SIZE, sample_weight_name=weights
    )
    search.fit(
        training.drop(columns=ATTRIBUTES), book.labels[0], sensitive_features=training["race"]
    )
    X = fresh.X.drop(columns=ATTRIBUTES)
    return pd.DataFrame(at_rate(fresh, model, X, rate) for model in search.predictors_)


def trial(name, data, seed, biased):
    book, fresh = with_proxy(name, data, seed, biased)
    model = book.fit()
    audited = as_it_decides(fresh, model)
    blind = [*ATTRIBUTES, "area"]
    without = clone(book.learner()).fit(
        book.X[book.is_training].drop(columns=blind), book.labels[0]
    )
    caused = (
        audited["gap"]
        - at_rate(fresh, without, fresh.X.drop(columns=blind), audited["approved"])["gap"]
    )
    found = book.audit(model, checks="alternatives", random_state=seed).alternatives
    ours = pd.DataFrame(as_it_decides(fresh, each) for each in found["model"])
    ours["closed"] = (audited["gap"] - ours["gap"]) / caused
    ours["moved"] = (ours["approved"] - audited["approved"]).abs()
    frontiers = {"ours": ours, "grid": grid_search(book, fresh, audited["approved"])}
    best = {
        (left, who): table.loc[table["gap"] <= left * audited["gap"], "auc"].max()
        for left in LEFT
        for who, table in frontiers.items()
    }
    is_equal = (
        found["approval_rate"]
        - model.predict(book.X[~book.is_training].drop(columns=ATTRIBUTES)).mean()
    ).abs() <= 0.01
    halves = ours[(ours["closed"] >= 0.5) & is_equal]
    return (
        audited
        | best
        | {
            "caused": caused,
            "found": len(halves) > 0,
            "halving": halves["auc"].max(),
            "moved": halves.nlargest(1, "auc")["moved"].max(),
        }
    )


def main(seeds):
    frontier = " | ".join(f"Best AUC at {left:.0%} of the gap: search, GridSearch" for left in LEFT)
    print(
        f"| Data | Biased labels | Gap | From the proxy | AUC | Halved | At an AUC of | "
        f"Most that approvals moved | {frontier} |"
    )
    for name in LENDERS:
        data = public_data.load(name)
        for biased in ("training", "all"):
            trials = pd.DataFrame([trial(name, data, seed, biased) for seed in seeds])
            cells = [name, biased, *(f"{100 * trials[c].mean():.1f}" for c in ("gap", "caused"))]
            cells += [f"{trials['auc'].mean():.3f}", f"{trials['found'].sum()} of {len(trials)}"]
            cells.append(f"{trials['halving'].mean():.3f}")
            cells.append(f"{100 * trials['moved'].max():.1f}")
            for left in LEFT:
                # A search with no model that narrow is left with a coin toss.
                ours, grid = (np.nan_to_num(trials[left, who], nan=0.5) for who in ("ours", "grid"))
                cells.append(
                    f"{ours.mean():.3f}, {grid.mean():.3f} (no worse in {sum(ours >= grid)})"
                )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    main(range(options.first_seed, options.first_seed + options.seeds))
