"""Only what the user rules out, and what `predict` refuses, makes advice "impossible"."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from cfguard import Constraints, RecourseClassifier
from cfguard.datasets import make_lending
from public_data import pipeline

X, y = make_lending(2000)
X = X.select_dtypes("number")


def moving_only(column, estimator, **options):
    constraints = Constraints(immutable=X.columns.drop(column), **options)
    return RecourseClassifier(estimator, favorable_label=1, constraints=constraints).fit(X, y)


@pytest.mark.parametrize("better", [{}, {"income": "higher"}, "higher"])
def test_a_percentile_is_no_proof(better):
    model = moving_only("income", pipeline("lr"), better=better, steps={"income": 100})
    advice = model.explain(X)
    without = advice.status.isin(["impossible", "not_found"])
    at_the_top = model.predict(X[without].assign(income=X["income"].max())) == 1
    assert at_the_top.any()
    assert ((advice.status[without] == "not_found") == at_the_top).all()


def test_a_rare_level_is_no_proof():
    rng, grades = np.random.default_rng(0), ["a", "b", "c", "d"]
    ranks, fixed = rng.choice(4, 3000, p=[0.4, 0.4, 0.195, 0.005]), rng.normal(size=3000)
    table = pd.DataFrame({"grade": np.array(grades)[ranks], "fixed": fixed})
    encode = make_column_transformer((OrdinalEncoder(), ["grade"]), remainder="passthrough")
    model = RecourseClassifier(
        make_pipeline(encode, LogisticRegression()),
        favorable_label=1,
        constraints=Constraints(
            immutable=["fixed"], ordinal={"grade": grades}, better={"grade": "higher"}
        ),
    ).fit(table, 1 * (ranks + fixed + rng.logistic(size=3000) > 1))
    is_impossible = model.explain(table).status == "impossible"
    assert is_impossible.any()
    assert (is_impossible == (model.predict(table.assign(grade="d")) == 0)).all()


@pytest.mark.parametrize(
    ("limits", "says_so"),
    [
        ({}, True),
        ({"bounds": {"income": (None, 50_000)}}, False),
        ({"max_move": {"income": "10%"}}, False),
    ],
)
def test_a_proof_says_if_it_ends_with_the_training_data(limits, says_so):
    model = moving_only("income", pipeline("lr"), better={"income": "higher"}, **limits)
    advice = model.explain(X[:1].assign(card_debt=200_000))
    assert advice.status.item() == "impossible"
    assert ("beyond those seen at fit" in advice.reason.item()) == says_so


class WithAPolicy(ClassifierMixin, BaseEstimator):
    """Accepts a small loan to a saver, whatever the score."""

    def fit(self, X, y):
        self.model_ = pipeline("lr").fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        is_safe = (X["savings"] >= 20_000) & (X["loan_amount"] <= 5000)
        return np.where(is_safe, 1, self.model_.predict(X))


def test_a_rule_in_predict_counts_though_the_scores_hide_it():
    person = X[:1].assign(savings=20_000, late_payments=4, card_debt=25_000, income=25_000)
    advice = moving_only("loan_amount", WithAPolicy()).explain(person)
    assert advice.counterfactuals["loan_amount"].tolist() == [5000]
