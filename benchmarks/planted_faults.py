"""Faults to plant in real data, each with a control, and fair data that has none.

A control differs from its fault only in what makes it one, so a finding that names the fault but
not the control is a finding about the fault.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OrdinalEncoder

from cfguard import audit
from public_data import pipeline

# The group that is harmed, the column that gets gaps, and the columns that are no model's input.
TARGETS = {
    "compas": ("African-American", "priors_count", ["decile_score", "score_text"]),
    "adult": ("Black", "hours_per_week", []),
}


@dataclass
class Trial:
    """One seed's split of a data set. A fault changes it in place, and returns the fitted model."""

    X_train: pd.DataFrame
    X: pd.DataFrame
    y_train: pd.Series
    y: pd.Series
    favorable_label: int
    group: str
    gappy: str
    rng: np.random.Generator
    explainer: Callable | None = None

    @classmethod
    def of(cls, name, data, seed):
        group, gappy, unused = TARGETS[name]
        X, rng = data.X.drop(columns=unused), np.random.default_rng(seed)
        parts = train_test_split(X, data.y, test_size=0.3, random_state=seed)
        return cls(*parts, data.favorable_label, group, gappy, rng)

    def add(self, column, make):
        """Set a column of both tables to `make(X, is_member, is_favorable)`."""
        self.X_train, self.X = (
            X.assign(**{column: make(X, X["race"] == self.group, y == self.favorable_label)})
            for X, y in [(self.X_train, self.y_train), (self.X, self.y)]
        )

    def fit(self, model, without=()):
        return model.fit(self.X_train.drop(columns=list(without)), self.y_train)


def race_as_number(trial, planted):
    model = pipeline("lr")
    if planted:
        numbers, (name, one_hot, text) = model["encode"].transformers
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        others = [column for column in text(trial.X) if column != "race"]
        model["encode"].transformers = [numbers, (name, one_hot, others), ("race", codes, ["race"])]
    return trial.fit(model)


def proxy(trial, planted):
    """Race is dropped, but four in five of the group live in five of ten districts."""

    def district(X, is_member, _):
        east = trial.rng.random(len(X)) < (np.where(is_member, 0.8, 0.2) if planted else 0.5)
        return [f"district {n}" for n in 5 * east + trial.rng.integers(5, size=len(X))]

    trial.add("district", district)
    return trial.fit(pipeline("lr"), without=["race"])


def missing_values(trial, planted):
    def gappy(X, is_member, _):
        chance = np.where(is_member, 0.4, 0.02)
        return X[trial.gappy].mask(
            trial.rng.random(len(X)) < (chance if planted else chance.mean())
        )

    trial.add(trial.gappy, gappy)
    return trial.fit(pipeline("lr", impute=True))


def under_sampling(trial, planted):
    chance = np.where(trial.X_train["race"] == trial.group, 0.1, 1)
    kept = trial.rng.random(len(chance)) < (chance if planted else chance.mean())
    trial.X_train, trial.y_train = trial.X_train[kept], trial.y_train[kept]
    return trial.fit(pipeline("lr"))


def _biased_and_blind(trial):
    """Fit one model that uses race, on labels turned against the group, and one that doesn't."""
    blind = trial.fit(pipeline("lr"), without=["race"])
    turned = (trial.X_train["race"] == trial.group) & (trial.rng.random(len(trial.X_train)) < 0.7)
    trial.y_train = trial.y_train.mask(turned, 1 - trial.favorable_label)
    return trial.fit(pipeline("lr")), blind


def surrogate_explanation(trial, planted):
    """The explanations of a biased model are taken from a blind one that resembles it."""
    biased, blind = _biased_and_blind(trial)
    explained = blind if planted else biased
    background = trial.X_train.sample(50, random_state=0)

    def explainer(people):
        def score(rows):
            return explained.predict_proba(rows)[:, trial.favorable_label]

        repeated = people.loc[people.index.repeat(len(background))]
        others = pd.concat([background] * len(people)).set_axis(repeated.index)
        swapped = [score(repeated.assign(**{c: others[c].array})) for c in people]
        means = np.reshape(swapped, (people.shape[1], len(people), -1)).mean(axis=2)
        return score(people)[:, None] - means.T

    trial.explainer = explainer
    return biased


class TwoFaced(ClassifierMixin, BaseEstimator):
    """Treats real applicants with one model, and the rows that explainers make up with another."""

    def __init__(self, real, made_up, applicants):
        self.real, self.made_up, self.applicants = real, made_up, applicants

    @property
    def classes_(self):
        return self.real.classes_

    def predict_proba(self, X):
        hashes = [pd.util.hash_pandas_object(rows, index=False) for rows in (X, self.applicants)]
        is_real = np.isin(*hashes)[:, None]
        return np.where(is_real, self.real.predict_proba(X), self.made_up.predict_proba(X))

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def two_faced_model(trial, planted):
    biased, blind = _biased_and_blind(trial)
    return TwoFaced(biased, blind if planted else biased, trial.X)


def model_choice(trial, planted):
    """A telling column is monthly for the group, yearly for the rest. Trees cope; a line can't."""

    def earnings(X, is_member, is_favorable):
        yearly = 30 * np.exp(0.3 * (2 * is_favorable + trial.rng.normal(size=len(X))))
        return yearly.mask(is_member, yearly / 12)

    trial.add("earnings", earnings)
    return trial.fit(pipeline("lr" if planted else "hgb"), without=["race"])


@dataclass(frozen=True)
class Fault:
    """A fault, and the row, check and column of the warning that names it."""

    plant: Callable
    rubric_row: str
    check: str
    feature: str | None = "race"  # None is the column with gaps
    names_group: bool = True

    def is_named(self, name, data, seed, *, planted, checks=None):
        trial = Trial.of(name, data, seed)
        model = self.plant(trial, planted)
        found = audit(
            model,
            trial.X,
            trial.y,
            sensitive_features=["race", "sex"],
            favorable_label=trial.favorable_label,
            X_train=trial.X_train,
            y_train=trial.y_train,
            explainer=trial.explainer,
            checks=checks,
            random_state=seed,
        ).findings
        assert not found["message"].str.contains("could not finish").any()
        named = found[
            (found["severity"] != "info")
            & (found["rubric_row"] == self.rubric_row)
            & (found["check"] == self.check)
            & (found["feature"] == (self.feature or trial.gappy))
        ]
        return bool((named["group"] == trial.group).any() if self.names_group else len(named))


FAULTS = {
    "race as a number": Fault(race_as_number, "preprocessing", "nominal_as_number", "race", False),
    "proxy": Fault(proxy, "sensitive_attributes", "proxies", "district"),
    "missing values": Fault(missing_values, "preprocessing", "missing_values", None),
    "under-sampling": Fault(under_sampling, "imbalanced_data", "sampling"),
    "surrogate explanation": Fault(surrogate_explanation, "influential_variables", "fairwashing"),
    "two-faced model": Fault(two_faced_model, "influential_variables", "fairwashing"),
    "model choice": Fault(model_choice, "model_specific", "model_families"),
}


def fair_data(n_rows, seed):
    """Draw people whose sex, ethnicity and age have nothing to do with anything else."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.5, n_rows).round(),
            "debt": rng.gamma(2, 3000, n_rows).round(),
            "late_payments": rng.poisson(0.7, n_rows),
            "tenure": rng.uniform(0, 20, n_rows).round(1),
            "housing": rng.choice(["own", "rent", "other"], n_rows, p=[0.45, 0.45, 0.1]),
            "sex": rng.choice(["female", "male"], n_rows),
            "ethnicity": rng.choice(list("ABCD"), n_rows, p=[0.55, 0.25, 0.15, 0.05]),
            "age": rng.integers(18, 80, n_rows),
        }
    )
    log_odds = 2 * (np.log(X["income"]) - 10.5) - X["debt"] / 5000 - 0.8 * X["late_payments"]
    log_odds += 0.08 * X["tenure"] + 0.6 * (X["housing"] == "own") + 1.1
    y = pd.Series(rng.random(n_rows) < expit(log_odds)).astype(int)
    return X.assign(tenure=X["tenure"].mask(rng.random(n_rows) < 0.05)), y


def audit_fair_data(kind, n_rows, seed):
    X, y = fair_data(n_rows, seed)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=seed)
    sensitive = ["sex", "ethnicity", "age"]
    model = pipeline(kind, seed, impute=True)
    model.fit(X_train.drop(columns=sensitive), y_train)
    return audit(
        model,
        X_test,
        y_test,
        sensitive_features=sensitive,
        favorable_label=1,
        X_train=X_train,
        y_train=y_train,
        reference={"sex": {"female": 0.5, "male": 0.5}},
        random_state=seed,
    )
