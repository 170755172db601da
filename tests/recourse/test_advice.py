"""Options, durability, exports and the quality of counterfactuals."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from advice_oracle import scale
from cfguard import Constraints, Ledger, RecourseClassifier, recourse_quality
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from public_data import pipeline

X, y = make_lending(1500)
PEOPLE = X[:60]


def fitted(estimator, **options):
    model = RecourseClassifier(estimator, favorable_label=1, constraints=LENDING_CONSTRAINTS)
    return model.set_params(**options).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fitted(pipeline("lr"))


@pytest.mark.parametrize("kind", ["lr", "hgb"])
def test_options_pull_different_levers(kind):
    model = fitted(pipeline(kind))
    advice = model.explain(PEOPLE, n_options=3)
    assert advice.counterfactuals.equals(model.explain(PEOPLE).counterfactuals)
    assert advice.options[2].found.any()
    for option in advice.options:
        assert (model.predict(option.counterfactuals) == 1).all()
    for _, changes in advice.to_frame().groupby(level=0):
        main = changes.sort_values("cost").groupby("option")["feature"].last()
        for number, lever in main.items():
            assert lever not in set(changes.query(f"option > {number}")["feature"])


def test_any_option_can_be_chosen_and_issued(tmp_path):
    model = fitted(pipeline("lr"), ledger=Ledger.create(tmp_path / "ledger.db"))
    picks = PEOPLE.index.to_numpy() % 2
    first, second = (o.counterfactuals for o in model.explain(PEOPLE, n_options=2).options)
    expected = pd.concat([first[first.index % 2 == 0], second[second.index % 2 == 1]]).sort_index()
    issued = model.issue(PEOPLE, subject_ids=PEOPLE.index, option=picks)
    pd.testing.assert_frame_equal(issued.counterfactuals, expected)
    assert len(model.ledger.commitments()) == len(expected)
    with pytest.raises(ValueError, match="option is 2, but this advice has the options 0 to 1"):
        model.explain(PEOPLE, n_options=2).choose(2)


@pytest.mark.parametrize("wrap", [clone, lambda model: FrozenEstimator(clone(model).fit(X, y))])
def test_durable_advice_survives_refits_as_stated(wrap):
    advice = fitted(wrap(pipeline("lr")), durability=0.9).explain(PEOPLE)
    samples = (np.random.default_rng(seed).integers(len(X), size=len(X)) for seed in range(1, 41))
    refits = [pipeline("lr").fit(X.iloc[rows], y.iloc[rows]) for rows in samples]

    def survival(answers):
        return np.mean([refit.predict(answers) == 1 for refit in refits])

    cheapest = fitted(pipeline("lr"), durability=None).explain(PEOPLE)
    assert advice.found.sum() == cheapest.found.sum()
    assert survival(cheapest.counterfactuals) < 0.7
    assert survival(advice.counterfactuals) >= 0.9
    assert advice.durability.mean() == pytest.approx(survival(advice.counterfactuals), abs=0.05)
    assert "survives" in repr(advice)
    assert "survives 100%" not in repr(advice)


def test_durability_needs_a_share_and_a_fit(model):
    with pytest.raises(ValueError, match=r"durability must be a share .* not 90"):
        fitted(pipeline("lr"), durability=90)
    with pytest.raises(ValueError, match="durability was set after fit"):
        fitted(pipeline("lr"), durability=None).set_params(durability=0.9).explain(PEOPLE)


def test_the_frame_text_and_json_tell_the_same_story(model, tmp_path):
    advice = pickle.loads(pickle.dumps(model.explain(PEOPLE)))
    changes = advice.to_frame()
    rebuilt = PEOPLE[advice.found].copy()
    for label, change in changes.iterrows():
        assert rebuilt.loc[label, change["feature"]] == change["current"]
        assert f"from {change['current']:,} to {change['advised']:,}" in advice.to_text()[label]
        rebuilt.loc[label, change["feature"]] = change["advised"]
    pd.testing.assert_frame_equal(rebuilt, advice.counterfactuals)
    np.testing.assert_allclose(changes.groupby(level=0)["cost"].sum(), advice.cost.dropna())
    advice.to_json(tmp_path / "advice.json")
    records = json.loads((tmp_path / "advice.json").read_text())
    assert [record["status"] for record in records] == advice.status.tolist()
    assert [c["advised"] for r in records for c in r["changes"]] == changes["advised"].tolist()


def test_advice_is_unmoved_by_later_edits_of_the_table(model):
    people = PEOPLE.copy()
    advice = model.explain(people)
    people.loc[:, "savings"] = 0
    assert advice.to_frame().equals(model.explain(PEOPLE).to_frame())


def test_users_text_stays_text():
    table = X[["savings"]].rename(columns={"savings": "<b>\x1b[2J"})
    model = RecourseClassifier(pipeline("lr"), favorable_label=1).fit(table, y)
    advice = model.explain(table[:200].rename(index=lambda k: f"<i>{k}"))
    assert "<b>\\x1b[2J" in repr(advice)
    assert "&lt;b&gt;" in advice._repr_html_()
    assert "<i>" not in advice._repr_html_()


def test_quality_names_what_is_wrong_with_another_tools_answers(model):
    person = X[model.predict(X) == 0][:1]
    answers = pd.concat([
        person.assign(savings=60_000),
        person.assign(sex="other", card_debt=person["card_debt"] + 0.5),
        person.assign(income=10**7),
    ])  # fmt: skip
    rules = Constraints(immutable=["sex"], decrease_only=["card_debt"], max_changes=1)
    quality = recourse_quality(model, X, answers, X_train=X, favorable_label=1, constraints=rules)
    assert quality["valid"].tolist() == [True, False, True]
    assert quality["n_changes"].tolist() == [1, 2, 1]
    assert quality["cost"].iloc[0] == (60_000 - person["savings"].item()) / scale(X["savings"])
    assert quality["violations"].tolist() == [
        "",
        "immutable: sex; decrease_only: card_debt; steps: card_debt; max_changes",
        "bounds: income",
    ]
    assert quality["plausibility"].iloc[2] == 0 < quality["plausibility"].iloc[1]
    with pytest.raises(ValueError, match="labels -1, which X lacks"):
        recourse_quality(model, X, person.set_axis([-1]), X_train=X, favorable_label=1)
