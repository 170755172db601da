"""Default advice on a lender's data: does it survive retraining, does it help, and at what price?

python benchmarks/advice_default.py [section ...] [data ...] [model ...]

The sections are survival, frozen, truth, fit_time and, with `pip install treecf`, treecf. The
section release_01 needs CFGUARD_01_PYTHON, the Python of an environment with cfguard 0.1.
"""

import os

os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
)

import pickle
import subprocess
import sys
import warnings
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import advice_peers
import known_risk
from advice_tasks import show, timed
from cfguard import Constraints, RecourseClassifier
from lending_tasks import MODELS, cells, estimator, memory

WORDS = sys.argv[1:]
PEER_ROWS = 100
OLD_ADVICE = """
import pickle, sys
from cfguard import Constraints, RecourseClassifier
from sklearn.model_selection import FixedThresholdClassifier
model, threshold, rules, X, y, rows = pickle.load(sys.stdin.buffer)
model = FixedThresholdClassifier(model, threshold=threshold, response_method="predict_proba")
rules = Constraints(**rules)
model = RecourseClassifier(model, favorable_label=1, constraints=rules, durability=0.9)
pickle.dump(model.fit(X, y).explain(rows).counterfactuals, sys.stdout.buffer)
"""


def clear_trends(X, y):
    """Return the sign of each rank correlation that is over 0.03 and over three standard errors."""
    numbers = X.select_dtypes("number")
    correlations = numbers.corrwith(y, method="spearman")
    is_clear = correlations.abs() > np.maximum(0.03, 3 / np.sqrt(numbers.count()))
    return np.sign(correlations[is_clear])


def judged(cell, model):
    refused = cell.refused(model)
    advice = model.explain(refused)
    cheapest = clone(model).set_params(durability=None).fit(cell.X, cell.y).explain(refused)
    after, retrains = advice.counterfactuals, cell.retrains()
    trends = clear_trends(cell.X, cell.y)
    moves = after[trends.index] - refused.loc[after.index, trends.index]
    return cell.label | {
        "refused": len(refused),
        "any advice": cheapest.found.sum(),
        "found of those": advice.found[cheapest.found].mean(),
        "survives": cell.survival(after, retrains).mean(),
        "stated": advice.durability.mean(),
        "cheapest survives": cell.survival(cheapest.counterfactuals, retrains).mean(),
        "against trend": (moves * trends < 0).any(axis=1).mean(),
        "changes": advice.to_table()["n_changes"][advice.found].mean(),
        "cost": advice.cost.mean(),
    }


def survival():
    for cell in cells(WORDS):
        yield judged(cell, cell.wrapper().fit(cell.X, cell.y))


def frozen():
    """The model comes fitted, so no refit informs the advice."""
    for cell in cells(WORDS):
        model = cell.wrapper()
        model.set_params(estimator=FrozenEstimator(model.estimator.fit(cell.X, cell.y)))
        yield judged(cell, model.fit(cell.X, cell.y))


def truth():
    """People whose true risk is known, on five seeds."""
    for n_rows, threshold, kind in product((5000, 30_000), (0.8, 0.92), MODELS):
        reached, noise, twin, found = [], [], [], []
        for seed in range(5):
            X, y = known_risk.draw(n_rows, seed)
            constraints = Constraints(immutable=["age"])
            model = RecourseClassifier(
                estimator(kind, X, seed),
                favorable_label=1,
                threshold=threshold,
                constraints=constraints,
            ).fit(X, y)
            people = known_risk.draw(2000, 100 + seed)[0]
            people = people[model.predict(people) == 0][:300]
            advice = model.explain(people)
            after = advice.counterfactuals
            moved = after != people[advice.found]
            reached.append((known_risk.chance(after) >= threshold).mean())
            noise.append(moved[known_risk.NOISE].any(axis=1).mean())
            twin.append(moved[known_risk.TWINS].any(axis=1).mean())
            found.append(advice.found.mean())
        yield {
            "rows": n_rows,
            "threshold": threshold,
            "model": kind,
            "found": np.mean(found),
            "truly reach": np.mean(reached),
            "worst seed": min(reached),
            "move noise": np.mean(noise),
            "move a twin": np.mean(twin),
        }


def fit_time():
    for cell in cells(WORDS):
        plain, ours, unlabeled = (
            min(timed(clone(model).fit, cell.X, cell.y)[1] for _ in range(2))
            for model in (
                cell.wrapper().estimator,
                cell.wrapper(),
                RecourseClassifier(cell.wrapper().estimator),
            )
        )
        yield cell.label | {
            "plain s": plain,
            "fit s": ours,
            "allowed s": 3 * plain + 0.3,
            "plain fits": ours / plain,
            "without a label": unlabeled / plain,
        }


def costs(model, before, after):
    """Price any tool's answers by cfguard's own scales."""
    before, scales = before.loc[after.index], model.levers_["scale"]
    numbers = before.select_dtypes("number").columns
    texts = before.columns.drop(numbers)
    moved = ((after[numbers] - before[numbers]).abs() / scales[numbers]).sum(axis=1)
    return moved + ((after[texts] != before[texts]) & before[texts].notna()).sum(axis=1)


def at_equal_survival(cell, model, rows, theirs, retrains):
    """Compare on the rows that both answer, with our durability set to survive as often.

    Where even our lowest setting survives more often, that one counts.
    """
    runs = []
    for durability in (0.3, 0.6, 0.8, 0.9, 0.95, 0.98):
        ours = model.set_params(durability=durability).explain(rows).counterfactuals
        both = ours.index.intersection(theirs.index)
        if len(both) >= max(len(theirs) / 2, 1):
            pair = ours.loc[both], theirs.loc[both]
            lead = np.subtract(*(cell.survival(each, retrains).mean() for each in pair))
            runs.append((lead, np.divide(*(costs(model, rows, each).mean() for each in pair))))
    model.set_params(durability="auto")
    leads, ratios = np.array(sorted(runs)).reshape(-1, 2).T
    return {
        "their answers": len(theirs),
        "theirs survive": cell.survival(theirs, retrains).mean(),
        "our cost / theirs": np.interp(0, leads, ratios) if runs else np.nan,
        "our lead in survival": np.clip(0, leads.min(), leads.max()) if runs else np.nan,
    }


def treecf_without(cell, model, missing):
    frozen = [*cell.immutable, *missing]
    return advice_peers.treecf_on(model.estimator_, cell.X, frozen, model.levers_["scale"])


def treecf():
    """Its cut-off is raised until nine in ten retrains accept its answers, if it gets that far."""
    for cell in cells(WORDS, ("rf", "hgb", "xgboost")):
        model, retrains = cell.wrapper().fit(cell.X, cell.y), cell.retrains()
        refused = cell.refused(model)
        model.explain(refused)
        ours = np.median([timed(model.explain, refused)[1] for _ in range(3)]) / len(refused)
        rows, best = refused[:PEER_ROWS], None
        peer = cache(partial(treecf_without, cell, model))
        # treecf can't leave a value missing, unless each such row has that column frozen.
        patterns = rows.isna().apply(lambda missing: tuple(missing.index[missing]), axis=1)
        for rise in (0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4):
            cutoff = expit(logit(cell.threshold) + rise)
            answers = pd.concat(peer(p)(part, cutoff)[0] for p, part in rows.groupby(patterns))
            if len(answers) < len(rows) / 2 and best:
                break
            best = cutoff, answers
            if len(answers) and cell.survival(answers, retrains).mean() >= 0.9:
                break
        cutoff, answers = best
        seconds = peer(())(rows, cutoff)[1] / len(rows)
        speed = {"cut-off": cutoff, "ours ms": 1e3 * ours, "treecf ms": 1e3 * seconds}
        price = at_equal_survival(cell, model, rows, answers, retrains)
        yield cell.label | speed | {"times faster": seconds / ours} | price


@memory.cache
def old_advice(*inputs):
    command = [os.environ["CFGUARD_01_PYTHON"], "-I", "-W", "ignore", "-c", OLD_ADVICE]
    return pickle.loads(subprocess.check_output(command, input=pickle.dumps(inputs)))


def release_01():
    """0.1 with durability=0.9, given our directions, ranges, steps and scales."""
    for cell in cells(WORDS, ("lr", "rf", "hgb", "xgboost")):
        model = cell.wrapper().fit(cell.X, cell.y)
        levers = model.levers_[model.levers_["role"].isin(["lever", "reserve"])]
        amounts = levers.dropna(subset="step")
        spans = cell.X[amounts.index].max() - cell.X[amounts.index].min()
        rules = {
            "immutable": list(cell.X.columns.drop(levers.index)),
            "increase_only": list(amounts.index[amounts["better"] == "higher"]),
            "decrease_only": list(amounts.index[amounts["better"] == "lower"]),
            "bounds": {name: (row.low, row.high) for name, row in amounts.iterrows()},
            "steps": amounts["step"].to_dict(),
            "costs": (spans / amounts["scale"]).to_dict(),
        }
        rows = cell.refused(model)[:PEER_ROWS]
        theirs = old_advice(model.estimator, cell.threshold, rules, cell.X, cell.y, rows)
        yield cell.label | at_equal_survival(cell, model, rows, theirs, cell.retrains())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = (survival, frozen, truth, fit_time, treecf, release_01)
    for section in [each for each in sections if each.__name__ in WORDS] or sections[:4]:
        show(section.__name__, list(section()))
