"""Whom each group is compared with, what counts as direct use, and probabilities of membership."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from cfguard import audit, group_metrics


class Rule(ClassifierMixin, BaseEstimator):
    """Approves from a score of one half, where the score is a function of the row."""

    classes_ = np.array([0, 1])

    def __init__(self, score=lambda X: X["x"]):
        self.score = score

    def predict_proba(self, X):
        return np.column_stack([1 - self.score(X), self.score(X)])

    def predict(self, X):
        return (self.predict_proba(X)[:, 1] >= 0.5).astype(int)


def people(**groups):
    """Make each group's people from their number and their approval rate."""
    parts = [
        pd.DataFrame({"race": name, "x": (np.arange(n) < n * rate) * 0.8 + 0.1})
        for name, (n, rate) in groups.items()
    ]
    return pd.concat(parts, ignore_index=True)


def audited(X, model=None, checks="four_fifths", **options):
    options = {"sensitive_features": "race", "favorable_label": 1, "checks": checks} | options
    return audit(model or Rule(), X, np.arange(len(X)) % 2, **options)


def ratios(report):
    return report.tables["four_fifths"].set_index("group")


@pytest.mark.parametrize("unknown", [None, "Unknown", "N/A", "information_not_provided", "?"])
def test_the_control_is_the_best_off_group_that_is_sizable_and_known(unknown, raised):
    X = people(A=(400, 0.8), B=(2000, 0.5), C=(2000, 0.75), lucky=(20, 1), u=(900, 0.95))
    report = audited(X.assign(race=X["race"].where(X["race"] != "u", unknown)))
    assert set(ratios(report)["control"]) == {"A"}
    assert ratios(report).loc["B", "value"] == pytest.approx(0.5 / 0.8)
    assert raised(report) == [("four_fifths", "race", "B")]


def test_the_user_names_the_control_and_the_least_ratio(raised):
    X = people(A=(2000, 0.9), B=(2000, 0.6), C=(2000, 0.7))
    assert len(raised(audited(X))) == 2
    report = audited(X, control_groups={"race": "C"})
    assert ratios(report).loc["B", "value"] == pytest.approx(0.6 / 0.7)
    assert raised(report) == []
    stricter = audited(X, control_groups={"race": "C"}, min_ratio=0.95)
    assert raised(stricter) == [("four_fifths", "race", "B")]
    assert "fails the least ratio of 0.95" in stricter.findings["message"][0]


def test_an_intersection_is_compared_with_that_of_the_named_controls():
    X = people(A=(1000, 0.5), B=(1000, 0.9)).assign(sex=list("FM") * 1000)
    options = {"sensitive_features": ["race", "sex"], "control_groups": {"race": "A", "sex": "M"}}
    assert set(audited(X, **options).tables["four_fifths_intersections"]["control"]) == {"A & M"}


def test_the_group_with_the_most_approvals_can_be_the_one_harmed_in_another_way(raised):
    X = people(A=(1000, 0.6), B=(1000, 0.59))
    X["income"] = np.where((X["race"] == "A") & (X.index % 2 == 0), np.nan, 1)
    assert raised(audited(X, checks="missing_values")) == [("missing_values", "income", "A")]


def test_one_changed_decision_is_an_error_unless_the_attribute_is_permitted():
    X = people(A=(2000, 0.5), B=(2000, 0.5))
    X.loc[3999, "x"] = 0.505
    model = Rule(lambda X: X["x"] - 0.01 * (X["race"] == "B"))
    (found,) = audited(X, model, "direct_use").findings.itertuples()
    assert (found.severity, found.group) == ("error", "B")
    assert "1 of 4,000 people get another decision" in found.message
    assert audited(X, model, "direct_use", permitted=["race"]).problems.empty
    # Without that person, no decision changes, but scores still do.
    assert audited(X[:-1], model, "direct_use").findings["severity"].tolist() == ["warning"]
    assert audited(X, Rule(), "direct_use").problems.empty


def test_direct_use_harms_the_control_group_where_it_favors_another():
    X = people(A=(2000, 0.5), B=(2000, 0.5))
    model = Rule(lambda X: X["x"] - 0.6 * (X["race"] == "B"))
    harmed = [
        audited(X, model, "direct_use", control_groups={"race": control}).problems["people"].item()
        for control in "AB"
    ]
    assert harmed[0] == harmed[1] > 0


def test_dummies_of_the_attribute_are_the_attribute():
    X = people(A=(500, 0.5), B=(500, 0.5), C=(500, 0.5))
    dummies = pd.get_dummies(X, dtype=int)
    model = Rule(lambda X: X["x"] * (1 - X["race_C"] / 2))
    report = audited(dummies, model, "sensitive_attributes", sensitive_features=X["race"])
    found = report.findings.query("severity == 'error'")
    assert found[["check", "group"]].to_numpy().tolist() == [["direct_use", "C"]]
    assert "proxies" not in set(report.findings["check"])


def test_changes_that_cancel_out_are_still_direct_use():
    X = people(A=(500, 0.5), B=(500, 0.5))
    model = Rule(lambda X: X["x"].where(X["race"] == "A", 1 - X["x"]))
    assert audited(X, model, "direct_use").problems["severity"].tolist() == ["error"]


@pytest.fixture
def likely():
    """Applicants, and each one's probabilities of three races."""
    rng = np.random.default_rng(0)
    shares = pd.DataFrame(rng.dirichlet([0.5, 0.3, 0.2], 3000), columns=list("ABC"))
    X = pd.DataFrame({"x": rng.random(3000) * (1 - 0.4 * shares["B"])})
    return X.assign(sex=rng.choice(list("FM"), 3000)), shares


@pytest.mark.parametrize("form", ["named", "polars", "table", "columns of X"])
def test_probabilities_of_membership_are_weights(likely, form, raised):
    X, shares = likely
    given = {
        "named": {"race": shares},
        "polars": {"race": pl.from_pandas(shares)},
        "table": shares,
        "columns of X": list("ABC"),
    }
    report = audited(X.join(shares), sensitive_features=given[form])
    expected = {group: np.average(X["x"] >= 0.5, weights=shares[group]) for group in shares}
    assert ratios(report)["approved"].to_dict() == pytest.approx(expected)
    assert ratios(report)["n"].to_dict() == shares.sum().round().to_dict()
    assert [group for _, _, group in raised(report)] == ["B"]


def test_probabilities_weight_intersections_single_columns_and_group_metrics(likely):
    X, shares = likely
    approved = X["x"] >= 0.5
    report = audited(X, sensitive_features={"race": shares, "sex": "sex"})
    joint = report.tables["four_fifths_intersections"].set_index("group")["approved"]
    weights = shares["B"] * (X["sex"] == "F")
    assert joint["B & F"] == pytest.approx(np.average(approved, weights=weights))

    options = {"sensitive_features": shares["B"].mask(X.index < 100), "favorable_label": True}
    rates = group_metrics(approved, approved, **options).loc["selection_rate", "value"]
    others = np.average(approved[100:], weights=1 - shares["B"][100:])
    assert rates.index.tolist() == ["B", "not B", "(missing)"]
    assert rates.iloc[1:].tolist() == pytest.approx([others, approved[:100].mean()])
    banded = group_metrics(approved, approved, **options, bands={"B": [0.5]})
    assert "0.5 and over" in banded.loc["selection_rate"].index


def test_a_model_that_is_given_the_probabilities_uses_race_directly(likely):
    X, shares = likely
    model = Rule(lambda X: X["x"] * (1 - X["B"] / 2))
    report = audited(X.join(shares), model, "direct_use", sensitive_features={"race": shares})
    assert report.findings[["severity", "group"]].to_numpy().tolist() == [["error", "B"]]


def test_a_table_that_holds_no_probabilities_is_refused(likely):
    X, shares = likely
    with pytest.raises(ValueError, match="column 'A' holds other values"):
        audited(X, sensitive_features={"race": 100 * shares})
    with pytest.raises(ValueError, match="don't add up to 1 in"):
        audited(X, sensitive_features={"race": shares[["A", "B"]]})


def test_chance_alone_raises_one_check_in_at_most_one_run_of_twenty():
    """A check that runs alone has the whole error rate, and picks its control after the fact."""
    X, alarms = people(A=(600, 0.5)), 0
    for seed in range(100):
        groups = np.random.default_rng(seed).integers(6, size=len(X))
        alarms += len(audited(X, sensitive_features=groups, min_ratio=1).problems)
    assert alarms <= 8


def test_a_headline_counts_each_harmed_group_once():
    X = people(A=(2000, 0.9), B=(1000, 0.5), C=(3000, 0.8))
    report = audited(X, checks=["four_fifths", "group_metrics"])
    assert report.problems["people"].tolist() == [400 + 300]


def test_a_small_intersection_does_not_stand_for_its_whole_group():
    X = people(A=(2000, 0.9), B=(400, 0.7)).assign(sex="M")
    X.loc[[*range(0, 2000, 5), *range(2270, 2300)], "sex"] = "F"
    report = audited(X, sensitive_features=["race", "sex"])
    assert report.problems[["title", "people"]].to_numpy().tolist() == [
        ["Approvals differ by race", 80]
    ]
    assert "33.3% of its 30 people" in report.to_text().replace("\n  ", "")


def test_direct_use_that_comes_only_from_missing_values_is_said_to():
    X = people(A=(500, 0.5), B=(500, 0.5), u=(50, 0.5))
    X["race"] = X["race"].where(X["race"] != "u")
    for lowered, is_said in [(lambda race: race.isna(), True), (lambda race: race != "A", False)]:
        model = Rule(lambda X, lowered=lowered: X["x"] * (1 - lowered(X["race"]) / 2))
        (found,) = audited(X, model, "direct_use").findings.itertuples()
        assert found.severity == "error"
        assert ("All of that comes from (missing)" in found.message) == is_said


def test_the_control_that_an_error_suggests_is_the_largest_stated_group():
    X = people(Black=(100, 0.5), Unknown=(900, 0.5), White=(500, 0.5))
    with pytest.raises(TypeError, match=r"\{'race': 'White'\}"):
        audited(X, control_groups="White")


def test_those_approved_in_error_are_not_counted_as_harmed():
    X = people(A=(1000, 0.9), B=(1000, 0.5))
    y = 1 * (X.index % 1000 < 500)
    options = {"sensitive_features": "race", "favorable_label": 1}
    report = audit(Rule(), X, y, **options, checks=["four_fifths", "group_metrics"])
    assert "race = A does worse" in " ".join(report.findings["message"])
    assert report.problems["people"].tolist() == [400]
