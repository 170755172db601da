"""How often a whole run of the gate fails a harmless refit, and how often it catches a regression.

Name data sets as arguments to run only those.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtri
from scipy.stats import rankdata

from cfguard.gate import Gate, GateFailure
from gate_releases import KINDS, SPLITS, STUDIES, holdout, scores

# Each holdout: a data set, and how many of its rows are used.
HOLDOUTS = [
    ("credit", 20_000),
    ("credit", 5000),
    ("adult", 9769),
    ("adult", 5000),
    ("compas", 1852),
    ("boston", 597),
]
# Every refit is judged as it is. This many of each model's also get each regression.
PLANTED = 10
PEERS_TOLERANCE = 0.04


@dataclass
class Stored:
    """A model that is known by its decisions and scores on the holdout."""

    decisions: np.ndarray
    scores: np.ndarray
    classes_ = np.array([False, True])

    def predict(self, X):
        return self.decisions

    def predict_proba(self, X):
        return np.column_stack([1 - self.scores, self.scores])


@dataclass
class Project:
    """The default gate: consistency, and fairness by each attribute."""

    X: pd.DataFrame
    y: np.ndarray
    attributes: tuple

    def checks(self, gate, model):
        calls = [(gate.assert_consistent, {})]
        calls += [(gate.assert_fair, {"sensitive_features": each}) for each in self.attributes]
        for assertion, options in calls:
            try:
                yield assertion(model, self.X, self.y, favorable_label=True, **options)
            except GateFailure as failure:
                if not failure.check.figures:  # an error, and no verdict
                    raise
                yield failure.check

    def update(self, entries, model):
        return {check.key: check.entry for check in self.checks(Gate(entries, update=True), model)}

    def verdict(self, entries, model):
        verdicts = set()
        for check in self.checks(Gate(entries), model):
            if check.verdict == "fail":
                return "fail"
            verdicts.add(check.verdict)
        return "inconclusive" if "inconclusive" in verdicts else "pass"

    def peers_fail(self, old, new):
        """The peers' rule: the gap in approvals grew by more than 0.04, for any attribute."""
        return any(
            self.gap(new, attribute) > self.gap(old, attribute) + PEERS_TOLERANCE
            for attribute in self.attributes
        )

    def gap(self, model, attribute):
        return np.ptp(pd.Series(model.decisions).groupby(self.X[attribute], observed=True).mean())


def auc(y, values):
    return (rankdata(values)[y].mean() - (y.sum() + 1) / 2) / (~y).sum()


def with_less_auc(model, y, loss, rng):
    """Blur the order of the rows until AUC is that much lower. The scores themselves stay."""
    normal, noise = ndtri(rankdata(model.scores) / (len(y) + 1)), rng.normal(size=len(y))
    target = auc(y, model.scores) - loss
    blur = brentq(lambda size: auc(y, normal + size * noise) - target, 0, 5, xtol=1e-3)
    donors = np.argsort(model.scores)[np.argsort(np.argsort(normal + blur * noise))]
    return Stored(model.decisions[donors], model.scores[donors])


def with_moved_cutoff(model, rows, share):
    """Move the cut-off of these rows, so that their approval rate changes by this share."""
    movable = np.flatnonzero(rows & (model.decisions == (share < 0)))
    nearest = movable[np.argsort(-np.sign(share) * model.scores[movable])]
    decisions = model.decisions.copy()
    decisions[nearest[: round(abs(share) * rows.sum())]] = share > 0
    return Stored(decisions, model.scores)


def with_group_of_500(project, harmed):
    """Keep 500 random members of the harmed group in it, and make the rest a group of their own.

    Where it has fewer members, the largest group gives the 500. The holdout's order is random.
    """
    name = project.attributes[0]
    labels = project.X[name].astype(str)
    members = labels == (harmed if (labels == harmed).sum() >= 500 else labels.mode()[0])
    chosen = (members & (members.cumsum() <= 500)).to_numpy()
    X = project.X.assign(**{name: labels.mask(chosen, "the 500").astype("category")})
    return Project(X, project.y, project.attributes), chosen


def trials(name, n_rows, seed, kind):
    """Yield what was changed, the gate's verdict, and whether the peers' rule fails."""
    study, (X, y), rng = STUDIES[name], holdout(name, seed), np.random.default_rng(seed)
    project = Project(X[:n_rows], y[:n_rows], study.attributes)
    first, *refits = (Stored(s >= study.cutoff, s) for s in scores(name, seed, kind)[:, :n_rows])
    entries = project.update({}, first)

    def trial(change, model, project=project, entries=entries):
        return change, project.verdict(entries, model), project.peers_fail(first, model)

    yield from (trial("harmless", refit) for refit in refits)
    everyone = np.ones(n_rows, dtype=bool)
    harmed = (project.X[study.attributes[0]] == study.harmed).to_numpy()
    for number, refit in enumerate(refits[:PLANTED]):
        yield trial("AUC -0.03", with_less_auc(refit, project.y, 0.03, rng))
        yield trial("approvals ±5", with_moved_cutoff(refit, everyone, 0.05 * (-1) ** number))
        if name == "boston":
            yield trial("Black -5", with_moved_cutoff(refit, harmed, -0.05))
            yield trial("Black -10", with_moved_cutoff(refit, harmed, -0.10))
    if name != "boston":
        regrouped, chosen = with_group_of_500(project, study.harmed)
        regrouped_entries = regrouped.update({}, first)
        for refit in refits[:PLANTED]:
            model = with_moved_cutoff(refit, chosen, -0.05)
            yield trial("group of 500 -5", model, regrouped, regrouped_entries)
    for refit in refits[:PLANTED]:
        verdict = project.verdict(entries, refit)
        yield "harmless, chained", verdict, project.peers_fail(first, refit)
        entries, first = project.update(entries, refit), refit


def main(names):
    runs = defaultdict(list)
    for name, n_rows in (each for each in HOLDOUTS if each[0] in names):
        for seed in SPLITS:
            models = "aware" if seed % 2 else "blind"
            for kind in KINDS:
                for change, verdict, peers in trials(name, n_rows, seed, kind):
                    outcome = {
                        "fail": verdict == "fail",
                        "clean": verdict == "pass",
                        "peers": peers,
                    }
                    runs[change, name, n_rows].append(outcome | {"kind": kind, "models": models})
    table = {}
    for key, outcomes in runs.items():
        frame = pd.DataFrame(outcomes)
        by_model = pd.concat([frame.groupby(by)["fail"].mean() for by in ("models", "kind")])
        blind = frame[frame["models"] == "blind"][["clean", "peers"]].mean()
        counts = frame[["fail", "peers"]].sum().add_suffix(" n")
        shares = frame[["fail", "clean", "peers"]].mean()
        shares = pd.concat([shares, blind.add_prefix("blind ")]).add_suffix(" %")
        table[key] = {
            "runs": len(frame),
            **counts,
            **(100 * shares),
            **(100 * by_model.add_suffix(" fail %")),
        }
    print(pd.DataFrame(table).T.sort_index().round(1).to_string())


if __name__ == "__main__":
    main(sys.argv[1:] or list(STUDIES))
