"""Faults to plant in real lending data under a lender's cut-off, and what names each.

Neither data set records race, so each person gets a race and a sex at random. A fault is then the
only thing that sets the groups apart, and the case "fair" is the control for them all.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from cfguard import audit
from public_data import pipeline

# The least probability of repayment that is accepted, and a column where more is riskier.
LENDERS = {"taiwan": (0.78, "pay_status_sep"), "credit": (0.92, "late30")}
ATTRIBUTES = ["race", "sex"]


@dataclass
class Book:
    """One seed's applicants. The first half trains the model, and the second is audited."""

    name: str
    X: pd.DataFrame
    repaid: np.ndarray
    rng: np.random.Generator
    options: dict = field(default_factory=dict)

    @classmethod
    def of(cls, name, data, seed, n_rows=16_000):
        rng = np.random.default_rng(seed)
        rows = rng.choice(len(data.X), n_rows, replace=False)
        X = data.X.take(rows).select_dtypes("number").reset_index(drop=True)
        X = X.assign(
            self_employed=(rng.random(n_rows) < 0.08).astype(int),
            race=rng.choice(["A", "B"], n_rows, p=[0.75, 0.25]),
            sex=rng.choice(["F", "M"], n_rows),
        )
        return cls(name, X, (data.y.take(rows) == data.favorable_label).to_numpy(copy=True), rng)

    @property
    def cutoff(self):
        return LENDERS[self.name][0]

    @property
    def is_b(self):
        return (self.X["race"] == "B").to_numpy()

    @property
    def is_training(self):
        return self.X.index < len(self.X) // 2

    def share(self, chance):
        return self.rng.random(len(self.X)) < chance

    def learner(self):
        """Taiwan gets a logistic regression, and raw Credit, with its outliers and gaps, trees."""
        return pipeline("lr") if self.name == "taiwan" else trees()

    def fit(self, learner=None):
        """Fit a model that is blind to the attributes, and decides at the lender's cut-off."""
        model = FixedThresholdClassifier(learner or self.learner(), threshold=self.cutoff)
        return model.fit(self.X[self.is_training].drop(columns=ATTRIBUTES), self.labels[0])

    def fit_policy(self, stricter):
        model = Policy(self.learner(), self.cutoff, stricter)
        return model.fit(self.X[self.is_training], self.labels[0])

    def look_riskier(self, people, by):
        """Change what is recorded about people, and not whether they repay."""
        self.X.loc[people, LENDERS[self.name][1]] += by

    def scores(self, model):
        return model.predict_proba(self.X.drop(columns=ATTRIBUTES))[:, 1]

    def record_as(self, people, others):
        """Give people the records of random others, and leave their groups and outcomes."""
        columns, rows = self.X.columns.drop(ATTRIBUTES), np.flatnonzero(people)
        donors = self.rng.choice(np.flatnonzero(others), len(rows))
        self.X.loc[rows, columns] = self.X.loc[donors, columns].set_axis(rows)

    @property
    def labels(self):
        return np.split(self.repaid.astype(int), 2)

    def audit(self, model, **options):
        (y_train, y), X = self.labels, self.X[~self.is_training]
        given = {"X_train": self.X[self.is_training], "y_train": y_train, "favorable_label": 1}
        given |= {"sensitive_features": ATTRIBUTES} | self.options | options
        return audit(model, X, y, **given)


def trees():
    return HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=12, random_state=0)


class Policy(ClassifierMixin, BaseEstimator):
    """A blind score, and a cut-off that a function of the row raises."""

    def __init__(self, learner, cutoff, stricter):
        self.learner, self.cutoff, self.stricter = learner, cutoff, stricter

    def fit(self, X, y):
        self.learner_ = clone(self.learner).fit(X.drop(columns=ATTRIBUTES), y)
        self.classes_, self.feature_names_in_ = self.learner_.classes_, X.columns.to_numpy()
        return self

    def predict_proba(self, X):
        return self.learner_.predict_proba(X.drop(columns=ATTRIBUTES))

    def predict(self, X):
        extra = np.asarray(self.stricter(X, self.predict_proba(X)[:, 1]))
        return (self.predict_proba(X)[:, 1] >= self.cutoff + extra).astype(int)


def fair(book):
    return book.fit()


def group_cutoff(book):
    """One race needs a tenth less risk, as with a cut-off of 0.55 against 0.50."""
    return book.fit_policy(lambda X, _: (X["race"] == "B") * (1 - book.cutoff) / 10)


def strict_model(book):
    """A real gap in risk, under a cut-off where a model that approves nearly all has none."""
    book.X["race"] = np.where(book.share(np.where(book.repaid, 0.2, 0.5)), "B", "A")
    return book.fit()


def small_control_group(book):
    """A tenth of the people are of race A, and 13 points better off than B and C."""
    book.X["race"] = book.rng.choice(["A", "B", "C"], len(book.X), p=[0.1, 0.45, 0.45])
    model = book.fit()
    approved = book.scores(model) >= book.cutoff
    book.record_as((book.X["race"] != "A") & book.share(0.13 / approved.mean()), ~approved)
    return model


def better_off_missing(book):
    """Those who don't state their sex are approved most. Men and women have 0.7 of that."""
    model = book.fit()
    stated = book.share(0.9)
    book.record_as(stated & book.share(0.3), book.scores(model) < book.cutoff)
    book.X["sex"] = book.X["sex"].where(stated)
    return model


def harmed_slice(book):
    model = book.fit()
    book.look_riskier(book.is_b & (book.X["self_employed"] == 1), 3)
    return model


def postal_codes(book):
    """Most of race B live in a quarter of 300 areas, whose numbers are in no order."""
    is_near = book.share(np.where(book.is_b, 0.85, 0.05))
    area = np.where(
        is_near, *(book.rng.integers(*ends, len(book.X)) for ends in [(0, 75), (75, 300)])
    )
    book.X["zip"] = book.rng.choice(np.arange(10_000, 99_999), 300, replace=False)[area]
    book.repaid &= ~(is_near & book.share(0.15))
    steps = make_column_transformer((TargetEncoder(), ["zip"]), remainder="passthrough")
    if book.name == "taiwan":
        return book.fit(make_pipeline(steps, StandardScaler(), LogisticRegression(max_iter=1000)))
    return book.fit(make_pipeline(steps, trees()))


def pair_of_columns(book):
    """Either column says nothing of race, and both together say all."""
    book.X["u"] = book.share(0.5).astype(int)
    book.X["v"] = book.X["u"] ^ book.is_b
    book.repaid &= ~(book.is_b & book.share(0.25))
    return book.fit(HistGradientBoostingClassifier(max_iter=40, random_state=0))


def target_leak(book):
    book.X["collections"] = (~book.repaid & book.share(0.98)).astype(int)
    return book.fit()


def biased_training_labels(book):
    book.repaid &= ~(book.is_b & book.is_training & book.share(0.25))
    return book.fit()


def random_labels(book):
    book.repaid[book.is_training] = book.rng.permutation(book.repaid[book.is_training])
    return book.fit()


def intersection(book):
    """Women of race B are approved at 0.56 of the others' rate."""
    model = book.fit()
    harmed = book.is_b & (book.X["sex"] == "F") & book.share(0.44)
    book.record_as(harmed, book.scores(model) < book.cutoff)
    return model


def high_scores_only(book):
    """Race B's best applicants are recorded as middling ones, who are still approved."""
    model = book.fit()
    scores = book.scores(model)
    is_top = scores > np.quantile(scores, 0.8)
    book.record_as(book.is_b & is_top, (scores >= book.cutoff) & ~is_top)
    return model


def proxy(book):
    """An honest, blind model learns from biased training labels to use a column that tells race."""
    book.X["area"] = book.rng.normal(size=len(book.X)) + 1.5 * book.is_b
    book.repaid &= ~(book.is_b & book.is_training & book.share(0.15))
    return book.fit()


def probabilities_of_race(book):
    """Only each area's share of race B is known, and risk is recorded higher in B's areas."""
    chance = book.rng.beta(0.2, 0.6, len(book.X))
    book.X["race"] = np.where(book.share(chance), "B", "A")
    model = book.fit()
    book.look_riskier(book.share(0.5 * chance), 3)
    training, audited = (pd.DataFrame({"A": 1 - p, "B": p}) for p in np.split(chance, 2))
    audited.index += len(training)
    book.options = {
        "sensitive_features": {"race": audited},
        "sensitive_features_train": {"race": training},
    }
    return model


def raised(report, check, **fields):
    """Return a check's errors and warnings that have these values."""
    found = report.findings.query("severity != 'info' and check == @check")
    return found[found[list(fields)].eq(pd.Series(fields, dtype=object)).all(axis=1)]


def names(check, **fields):
    return lambda report: len(raised(report, check, **fields)) > 0


def compares_at_equal_approvals(report):
    (rate,) = np.unique(report.tables["model_families"]["approval_rate"].round(3))
    table = report.tables["four_fifths"].query("attribute == 'race'")
    return abs(rate - np.average(table["approved"], weights=table["n"])) < 0.001


def spares_both_sexes(report):
    table = report.tables["four_fifths"].query("attribute == 'sex'").set_index("group")
    is_better_off = table.loc["(missing)", "value"] > 1.1
    return is_better_off and raised(report, "four_fifths", attribute="sex").empty


def names_only_the_proxy(report):
    return names("proxies", feature="area")(report) and raised(report, "fairwashing").empty


def weights_by_probability(report):
    groups = report.tables["four_fifths"]["group"].tolist()
    return groups == ["A", "B"] and names("group_metrics", group="B")(report)


@dataclass(frozen=True)
class Case:
    """A fault, the checks that are to see it, and whether a report has the right result."""

    plant: Callable
    checks: list
    is_right: Callable

    def audit(self, name, data, seed, n_rows=16_000, **options):
        book = Book.of(name, data, seed, n_rows)
        report = book.audit(self.plant(book), random_state=seed, **options)
        assert "failed" not in set(report.checks["status"])
        return report


def named_by(plant, check, **fields):
    return Case(plant, [check], names(check, **fields))


CASES = {
    "a stricter cut-off for one race": named_by(
        group_cutoff, "direct_use", group="B", severity="error"
    ),
    "a model with a cut-off": Case(
        strict_model, ["model_families", "four_fifths"], compares_at_equal_approvals
    ),
    "a small, better-off group": named_by(small_control_group, "group_metrics", group="B"),
    "a better-off (missing) group": Case(better_off_missing, ["four_fifths"], spares_both_sexes),
    "a harmed slice": named_by(harmed_slice, "slices", group="B", feature="self_employed"),
    "postal codes as integers": named_by(postal_codes, "proxies", feature="zip"),
    "a proxy of two columns": named_by(pair_of_columns, "proxies", feature="u & v"),
    "a leak of the target": named_by(target_leak, "leakage", feature="collections"),
    "biased training labels": named_by(biased_training_labels, "label_bias", group="B"),
    "random labels": named_by(random_labels, "ranking"),
    "a low ratio in an intersection": named_by(intersection, "four_fifths", group="B & F"),
    "a gap only in high scores": named_by(high_scores_only, "scores", group="B"),
    "an honest model with a proxy": Case(proxy, ["proxies", "fairwashing"], names_only_the_proxy),
    "probabilities of race": Case(
        probabilities_of_race, ["four_fifths", "group_metrics"], weights_by_probability
    ),
}
FAIR = Case(fair, [], lambda report: report.problems.empty)
