"""How often the cheapest advice is found, and how near the optimum it is.

python benchmarks/advice_quality.py [found] [linear] [small_trees]

The section `ocean` runs only by name. It needs Python 3.12 and `pip install oceanpy`.
"""

import sys
from itertools import product

import numpy as np
from scipy import optimize
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import advice_oracle
import advice_peers
import public_data
from advice_tasks import BlackBox, Task, show
from cfguard import Constraints, RecourseClassifier

DATA = ("german", "adult", "taiwan")
MODELS = ("lr", "rf", "hgb")


def found():
    for name, kind in product(DATA, MODELS):
        task = Task.prepare(name, kind, n_rows=2000)
        for model in (task.pipeline, BlackBox(task.pipeline)):
            advice = task.adviser(model).explain(task.refused)
            quality = task.judge(advice.counterfactuals)
            yield {
                "data": name,
                "model": kind,
                "path": advice.path.mode()[0],
                "refused": len(advice),
                "found": advice.found.sum(),
                "impossible": (advice.status == "impossible").sum(),
                "valid and allowed": (quality["valid"] & (quality["n_violations"] == 0)).sum(),
                "cost": quality["cost"].mean(),
                "changes": quality["n_changes"].mean(),
            }


def milp_optimum(task, row):
    """Solve for whole steps of each amount, and at most one new level of each category."""
    score = task.pipeline.decision_function
    cost, gain, most = [], [], []
    for name in task.mutable:
        values, own = task.X[name], row[name].item()
        if name in task.numbers:
            slope = (score(row.assign(**{name: own + 1000})) - score(row)).item() / 1000
            cost.append(1 / task.scales[name])
            gain.append(abs(slope))
            most.append(max(0, values.max() - own if slope > 0 else own - values.min()))
        else:
            levels = row.loc[row.index.repeat(values.nunique())].assign(**{name: values.unique()})
            cost.append(1)
            gain.append((score(levels) - score(row)).max())
            most.append(1)
    enough = optimize.LinearConstraint(1e3 * np.array([gain]), lb=1e3 * -score(row))
    options = {"integrality": 1, "bounds": optimize.Bounds(0, most), "options": {"mip_rel_gap": 0}}
    return optimize.milp(1e4 * np.array(cost), constraints=enough, **options).fun / 1e4


def gaps(ours, best):
    excess = ours.to_numpy() / np.asarray(best) - 1
    means = {"ours": ours.mean(skipna=False), "optimum": np.mean(best)}
    mean_gap = 100 * (means["ours"] / means["optimum"] - 1)
    return {"rows": len(ours), **means, "gap %": mean_gap, "worst row %": 100 * excess.max()}


def linear():
    for name in DATA:
        task = Task.prepare(name, "lr", n_rows=80)
        best = [milp_optimum(task, task.refused.loc[[label]]) for label in task.refused.index]
        yield {"data": name, **gaps(task.adviser().explain(task.refused).cost, best)}


def small_trees():
    """Four free columns of Adult, few enough states to try them all."""
    data = public_data.load("adult")
    columns = ["age", "sex", "education_num", "hours_per_week", "capital_gain", "occupation"]
    X = data.X[columns].dropna()
    steps = {"education_num": 1, "hours_per_week": 5, "capital_gain": 2500}
    rules = Constraints(
        immutable=["age", "sex"],
        better="either",
        special=[],  # the oracle knows no codes, so its scales count them
        steps=steps,
        bounds={"capital_gain": (0, 20_000)},
    )
    for kind, classifier in {
        "tree, depth 8": DecisionTreeClassifier(max_depth=8, random_state=0),
        "forest, 10 trees": RandomForestClassifier(10, max_depth=6, random_state=0),
        "forest, 50 trees": RandomForestClassifier(50, max_depth=6, random_state=0),
        "boosting, 20 trees": HistGradientBoostingClassifier(max_iter=20, random_state=0),
        "boosting, 50 trees": HistGradientBoostingClassifier(max_iter=50, random_state=0),
    }.items():
        model = RecourseClassifier(
            public_data.pipeline(classifier), favorable_label=1, constraints=rules, durability=None
        )
        model.fit(X[:10_000], data.y[X.index][:10_000])
        people = X[10_000:][model.predict(X[10_000:]) == 0][:60]
        best = np.array(
            [
                advice_oracle.optimum(model, row, X[:10_000], rules, 1)
                for _, row in people.iterrows()
            ]
        )
        yield {"model": kind, **gaps(model.explain(people).cost[best > 0], best[best > 0])}


def ocean():
    for name in DATA[:2]:
        task = Task.prepare(name, "rf", n_rows=12)
        answers, seconds = advice_peers.ocean(task)(task.refused)
        best = task.judge(answers).query("valid")["cost"]
        ours = task.adviser().explain(task.refused).cost[best.index]
        yield {"data": name, **gaps(ours, best), "OCEAN s a row": seconds / len(task.refused)}


if __name__ == "__main__":
    for section in (found, linear, small_trees, ocean):
        if section.__name__ in sys.argv or (len(sys.argv) == 1 and section is not ocean):
            show(section.__name__, list(section()))
