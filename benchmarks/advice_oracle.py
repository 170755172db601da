"""Brute force and plain restatements of the rules, to judge advice without cfguard's own code."""

import itertools
import os

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if


class Opaque(ClassifierMixin, BaseEstimator):
    """Hides what a model is, and all of its scores but the one named."""

    def __init__(self, model, shows="predict_proba"):
        self.model = model
        self.shows = shows

    def fit(self, X, y):
        self.model_ = clone(self.model).fit(X, y)
        self.classes_ = self.model_.classes_
        self.seen_ = []
        return self

    def _call(self, method, X):
        self.seen_.append((len(X), getattr(X, "dtypes", None)))
        return getattr(self.model_, method)(X)

    def predict(self, X):
        return self._call("predict", X)

    @available_if(lambda self: self.shows == "predict_proba")
    def predict_proba(self, X):
        return self._call("predict_proba", X)

    @available_if(lambda self: self.shows == "decision_function")
    def decision_function(self, X):
        return self._call("decision_function", X)


class CountsItsTravels(Opaque):
    """Notes each process that unpickles it."""

    def __init__(self, model, shows="predict_proba", log=None):
        super().__init__(model, shows)
        self.log = log

    def __setstate__(self, state):
        super().__setstate__(state)
        with open(self.log, "a") as arrivals:
            print(os.getpid(), file=arrivals)


def allowed_values(name, value, train, constraints):
    """List what a column may become: its own value first."""
    if name in constraints.immutable or pd.isna(value):
        return [value]
    if name in constraints.ordinal:
        values, rank = list(constraints.ordinal[name]), constraints.ordinal[name].index
    elif pd.api.types.is_numeric_dtype(train[name]) and name not in constraints.categorical:
        low, high = constraints.bounds.get(name, (train[name].min(), train[name].max()))
        step, rank = constraints.steps.get(name, 1), float
        grid = np.round(np.arange(np.floor(low / step), high / step + 1) * step, 9)
        values = grid[(grid >= low) & (grid <= high)].tolist()
    else:
        values, rank = train[name].dropna().unique().tolist(), None
    if name in constraints.increase_only:
        values = [v for v in values if rank(v) > rank(value)]
    if name in constraints.decrease_only:
        values = [v for v in values if rank(v) < rank(value)]
    return [value, *(v for v in values if v != value)]


def scale(values):
    """The span of the middle 90% of a column, but at most 3.5 interquartile ranges."""
    shares = [0.05, 0.25, 0.75, 0.95]
    low, lower, upper, high = np.quantile(values.dropna(), shares, method="inverted_cdf")
    return min(high - low, 3.5 * (upper - lower) or np.inf)


def costs(row, answers, train, constraints):
    """Return each column's cost in each answer."""
    table = {}
    for name in train:
        old, new = row[name], answers[name]
        if name in constraints.ordinal:
            order = constraints.ordinal[name]
            cost = (new.map(order.index).astype(float) - order.index(old)).abs() / (len(order) - 1)
        elif pd.api.types.is_numeric_dtype(train[name]) and name not in constraints.categorical:
            cost = (new - old).abs().fillna(0) / scale(train[name])
        else:
            cost = (new != old) & new.notna()
        table[name] = cost * constraints.costs.get(name, 1)
    return pd.DataFrame(table).astype(float)


def optimum(model, row, train, constraints, favorable_label):
    """Try every allowed state, and return the least cost of an accepted one, or NaN."""
    choices = [allowed_values(name, row[name], train, constraints) for name in train]
    answers = pd.DataFrame(itertools.product(*choices), columns=train.columns).astype(train.dtypes)
    table = costs(row, answers, train, constraints)
    few = (table > 0).sum(axis=1) <= (constraints.max_changes or len(choices))
    return table.sum(axis=1)[few & (model.predict(answers) == favorable_label)].min()


def assert_sound(advice, model, X, train, constraints, favorable_label):
    """Every answer is accepted, allowed and rightly priced."""
    refused = model.predict(X) != favorable_label
    assert ((advice.status != "already_favorable") == refused).all()
    answers, people = advice.counterfactuals, X[advice.found]
    assert answers.dtypes.equals(X.dtypes)
    assert answers.index.equals(people.index)
    if answers.empty:
        return
    assert (model.predict(answers) == favorable_label).all()
    for k, (_, row) in enumerate(people.iterrows()):
        answer = answers.iloc[[k]]
        for name in X:
            new = answer[name].iloc[0]
            assert pd.isna(new) == pd.isna(row[name])
            assert pd.isna(new) or new in allowed_values(name, row[name], train, constraints)
        table = costs(row, answer, train, constraints)
        assert np.isclose(table.to_numpy().sum(), advice.cost[advice.found].iloc[k])
        assert np.count_nonzero(table) <= (constraints.max_changes or X.shape[1])


def assert_no_change_to_spare(advice, model, X, favorable_label):
    answers, people = advice.counterfactuals, X[advice.found]
    for name in X:
        changed = (answers[name] != people[name]) & people[name].notna()
        if changed.any():
            undone = answers.assign(**{name: people[name]})[changed]
            assert (model.predict(undone) != favorable_label).all()
