import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from cfguard import Constraints, RecourseClassifier, audit


@pytest.fixture(scope="module")
def lender():
    """A bankruptcy outweighs any savings, and is far more common in group B."""
    rng = np.random.default_rng(0)
    groups = rng.choice(list("AB"), 2000)
    X = pd.DataFrame(
        {
            "savings": rng.uniform(0, 10, 2000).round(1),
            "bankrupt": (rng.random(2000) < np.where(groups == "B", 0.3, 0.05)).astype(int),
            "years": rng.integers(0, 20, 2000),
        }
    )
    y = rng.logistic(size=2000) < X["savings"] - 4 - 12 * X["bankrupt"] + X["years"] / 50
    constraints = Constraints(immutable=["bankrupt", "years"], bounds={"savings": (0, 10)})
    model = RecourseClassifier(
        LogisticRegression(C=100), favorable_label=True, constraints=constraints, durability=None
    ).fit(X, y)
    options = {"sensitive_features": {"race": groups}, "favorable_label": True}
    return model, X.assign(race=groups), audit(model, X, y, **options, checks="recourse")


def test_who_has_no_way_out_and_because_of_which_column(lender):
    model, X, report = lender
    expected = X[~model.predict(X.drop(columns="race"))].groupby("race")["bankrupt"].mean()
    table = report.tables["no_way_out"]
    assert set(table["cause"]) == {"bankrupt"}
    shares = table.set_index("people")["value"]
    assert shares[["race = A", "race = B"]].tolist() == pytest.approx(expected.tolist())
    warning = report.findings.query("severity == 'warning' and feature == 'race'").iloc[0]
    assert warning["group"] == "B"
    assert f"bankrupt for {expected['B']:.1%}" in warning["message"]


def test_the_actions_that_cover_the_others(lender):
    *_, report = lender
    table = report.tables["recourse_actions"]
    assert sorted(table["people"]) == ["everyone", "race = A", "race = B"]
    assert table["action"].str.startswith("raise savings (typically by ").all()
    assert (table["value"] == 1).all()
    assert "100% of those who get any: raise savings" in report.to_html(view="compliance")


def test_the_causes_add_up_and_one_that_falls_on_a_group_is_named(raised):
    """Each group is shut out as often, but only B by the mark `f`."""
    rng, marks = np.random.default_rng(0), list("abcdef")
    groups = rng.choice(list("AB"), 1500)
    mark = np.where(groups == "A", rng.integers(5, size=1500), rng.integers(6, size=1500))
    mark = np.where((groups == "B") & (rng.random(1500) < 0.2), 5, mark)
    is_marked = rng.random(1500) < 0.3
    X = pd.DataFrame(1 * ((mark[:, None] == np.arange(6)) & is_marked[:, None]), columns=marks)
    X["savings"] = rng.uniform(0, 10, 1500).round(1)
    y = rng.logistic(size=1500) < X["savings"] - 4 - 20 * is_marked
    constraints = Constraints(immutable=marks, bounds={"savings": (0, 10)})
    model = RecourseClassifier(
        LogisticRegression(C=100), favorable_label=True, constraints=constraints, durability=None
    ).fit(X, y)
    options = {"sensitive_features": {"race": groups}, "favorable_label": True}
    report = audit(model, X, y, **options, checks="recourse")
    assert ("recourse", "f", "B") in raised(report)
    (message,) = (each for each in report.findings["message"] if "get no advice" in each)
    total, *parts = map(float, re.findall(r"([\d.]+)%", message))
    assert "other causes" in message
    assert sum(parts) == pytest.approx(total, abs=0.3)
