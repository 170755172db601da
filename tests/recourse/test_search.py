"""Which path a model takes, and what the search promises on all of them."""

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import LinearSVC

from advice_oracle import Opaque
from cfguard import AtMost, Constraints, RecourseClassifier, recourse_quality
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from public_data import pipeline

X, y = make_lending(1500)
NUMBERS = X.select_dtypes("number")
LINEAR = make_pipeline(StandardScaler(), LogisticRegression())
FOREST = RandomForestClassifier(20, max_depth=5, random_state=0)


class Stricter(LogisticRegression):
    def predict(self, X):
        return 1 * (self.predict_proba(X)[:, 1] > 0.8)


def fitted(estimator, X=X, y=y, constraints=LENDING_CONSTRAINTS, **options):
    model = RecourseClassifier(estimator, favorable_label=1, constraints=constraints, **options)
    return model.fit(X, y)


@pytest.mark.parametrize(
    ("estimator", "path"),
    [
        (make_pipeline(StandardScaler(), LinearSVC()), "linear"),
        (make_pipeline(FunctionTransformer(np.log1p), LINEAR), "linear"),
        (make_pipeline(FunctionTransformer(lambda X: X**0.5), FOREST), "trees"),
        (make_sampling_pipeline(RandomUnderSampler(random_state=0), FOREST), "trees"),
        (FixedThresholdClassifier(LINEAR, threshold=0.8), "linear"),
        (FixedThresholdClassifier(FOREST, threshold=0.3, pos_label=0), "trees"),
        (TunedThresholdClassifierCV(LINEAR, cv=2), "linear"),
        (FrozenEstimator(clone(FOREST).fit(NUMBERS, y)), "trees"),
        (GridSearchCV(FOREST, {"max_depth": [3, 4]}, cv=2), "trees"),
        (RecourseClassifier(LINEAR), "linear"),
        (make_pipeline(StandardScaler(), PCA(4), LogisticRegression()), "linear, any model"),
        (make_pipeline(PolynomialFeatures(), FOREST), "trees, any model"),
        (make_pipeline(Normalizer(), FOREST), "trees, any model"),
        (CalibratedClassifierCV(LINEAR, cv=2), "any model"),
        (FixedThresholdClassifier(Opaque(LINEAR), threshold=0.3), "any model"),
        (make_pipeline(StandardScaler(), Stricter()), "any model"),
        (Opaque(LINEAR, shows="decision_function"), "any model"),
        (Opaque(LINEAR, shows=None), "any model"),
    ],
)
def test_each_model_takes_its_path_and_gets_advice_on_its_own_boundary(estimator, path):
    model = fitted(estimator, NUMBERS, constraints=Constraints(immutable=["age"]))
    people = NUMBERS[model.predict(NUMBERS) == 0][:20]
    durable = model.explain(people)
    free = Constraints(immutable=["age"], better="either", steps=dict.fromkeys(NUMBERS, 1))
    cheapest = model.set_params(constraints=free, durability=None).explain(people)
    paths = path.split(", ")  # two, where the cheapest advice takes another
    for advice, taken in ((durable, paths[0]), (cheapest, paths[-1])):
        assert advice.found.all()
        assert set(advice.path) == {taken}
        assert (advice.why_slow is None) == (taken != "any model")
        assert (model.predict(advice.counterfactuals) == 1).all()
    answers = cheapest.counterfactuals
    single = (answers != people).sum(axis=1) == 1
    one_step_short = (answers - np.sign(answers - people))[single]
    assert (model.predict(one_step_short) == 0).all()


def log_of_headroom(rows):
    return np.log(rows[["limit"]].to_numpy() - rows[["balance"]].to_numpy())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_model_that_fails_on_unreal_rows_needs_only_a_relation():
    table = pd.DataFrame({"limit": 2 * X["card_debt"] + 900, "balance": X["card_debt"]})
    estimator = make_pipeline(FunctionTransformer(log_of_headroom), LogisticRegression())
    outcome = 1 * (X["card_debt"] > 6000)
    with pytest.raises(ValueError, match="failed on a change that the constraints allow"):
        fitted(estimator, table, outcome, None).explain(table[:20])
    related = Constraints(relations=[AtMost("balance", "limit", times=0.9)])
    model = fitted(estimator, table, outcome, related)
    assert model.explain(table[:20]).found.sum() == (model.predict(table[:20]) == 0).sum() > 0


def take_logs_in_place(rows):
    rows.loc[:, "savings"] = np.log(rows["savings"])
    return rows


def test_preprocessing_that_writes_into_its_input_changes_nothing():
    table = NUMBERS.astype(float)
    estimator = make_pipeline(FunctionTransformer(take_logs_in_place), LINEAR)
    frozen = FrozenEstimator(estimator.fit(table.copy(), y))
    people = table[:40].copy()
    advice = fitted(frozen, table, constraints=None).explain(people)
    assert people.equals(table[:40])
    assert advice.found.sum() == (frozen.predict(people) == 0).sum() > 0
    assert (frozen.predict(advice.counterfactuals.copy()) == 1).all()


def test_a_target_encoder_is_seen_through():
    table = X[["region", "housing"]]
    outcome = 1 * ((X["region"] == "city") & (X["housing"] == "own"))
    advice = fitted(make_pipeline(TargetEncoder(), FOREST), table, outcome, None).explain(
        table[:30]
    )
    assert set(advice.path[advice.found]) == {"trees"}
    assert advice.counterfactuals.drop_duplicates().to_numpy().tolist() == [["city", "own"]]


# Durable advice searches for its full aim and for its least one before it tries the cheapest.
@pytest.mark.parametrize(("durability", "most_calls"), [(None, 60), ("auto", 120)])
def test_one_impossible_row_costs_the_others_nothing(durability, most_calls):
    model = fitted(Opaque(pipeline("lr")), durability=durability)
    people = X[model.predict(X) == 0][:100].copy()
    people.iloc[50, people.columns.get_loc("late_payments")] = 1000
    model.estimator_.seen_.clear()
    advice = model.explain(people)
    assert advice.found.sum() == 99
    assert advice.status.iloc[50] == "not_found"
    assert "budget" in advice.reason.iloc[50]
    assert len(model.estimator_.seen_) < most_calls
    assert sum(rows for rows, _ in model.estimator_.seen_) < 100 * 300


def test_model_calls_do_not_grow_with_the_training_data():
    scored = []
    for n_samples in (500, 50_000):
        model = fitted(Opaque(pipeline("lr")), *make_lending(n_samples))
        found = model.explain(X[:200]).found.sum()
        scored.append(sum(rows for rows, _ in model.estimator_.seen_) / found)
    assert scored[1] < 1.5 * scored[0]


@pytest.mark.parametrize("durability", ["auto", None])
@pytest.mark.parametrize("estimator", [pipeline("hgb"), pipeline(CalibratedClassifierCV(cv=2))])
def test_answers_repeat_across_calls_and_jobs(estimator, durability):
    model = fitted(estimator, durability=durability)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first = model.explain(X[:250]).counterfactuals
    model.explain(X[250:300])
    pd.testing.assert_frame_equal(model.explain(X[:250]).counterfactuals, first)
    pd.testing.assert_frame_equal(
        model.set_params(n_jobs=2).explain(X[:250]).counterfactuals, first
    )
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize("hide", [Opaque, clone])
def test_advice_that_needs_dozens_of_changes_is_found(hide):
    table = pd.DataFrame(np.random.default_rng(0).random((2000, 80)))
    model = fitted(hide(LogisticRegression()), table, 1 * (table.mean(axis=1) > 0.5), None)
    advice = model.explain(table[:1] * 0.1)
    assert advice.found.all()
    assert 25 < len(advice.to_frame()) < 50


def test_a_progress_bar_is_shown_on_request(capsys):
    model = fitted(pipeline("lr"))
    model.explain(X)
    assert capsys.readouterr().err == ""
    model.explain(X, progress=True)
    assert "1500/1500" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["lr", "rf", "hgb"])
@pytest.mark.parametrize("name", ["german", "adult", "taiwan"])
def test_refusals_in_public_data_get_valid_advice(load, name, kind):
    data = load(name)
    X, X_test, y, _ = train_test_split(data.X[:4000], data.y[:4000], random_state=0)
    judged_by = {"favorable_label": data.favorable_label}
    judged_by["constraints"] = Constraints(immutable=data.immutable)
    model = RecourseClassifier(pipeline(kind), **judged_by).fit(X, y)
    advice = model.explain(X_test)
    undecided = (advice.status == "not_found") & ~advice.reason.str.contains("shows to help")
    assert undecided.sum() <= 0.01 * advice.found.sum()
    quality = recourse_quality(model, X_test, advice.counterfactuals, X_train=X, **judged_by)
    assert quality["valid"].all()
    assert quality["n_violations"].sum() == 0
