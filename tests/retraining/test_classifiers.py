"""Each kind of classifier gives its own advice, is retrained after a downturn, and keeps it."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline as SamplingPipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from cfguard import honor_report
from public_data import pipeline

pytestmark = pytest.mark.filterwarnings(
    "error::cfguard.BrokenCommitmentsWarning",
    "ignore::FutureWarning:sklearn.linear_model.*",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)
TEXT = ["sex", "region", "housing"]


def forest(**options):
    return RandomForestClassifier(20, random_state=0, **options)


def members():
    return [("lr", pipeline("lr")), ("rf", pipeline(forest(max_depth=6)))]


def sampled(sampler):
    return SamplingPipeline([pipeline("lr").steps[0], ("sample", sampler), pipeline("lr").steps[1]])


CLASSIFIERS = {
    "nested": Pipeline([("outer", Pipeline([("none", "passthrough"), ("inner", pipeline("lr"))]))]),
    "sparse": make_pipeline(
        make_column_transformer(
            (OneHotEncoder(), TEXT), remainder=StandardScaler(), sparse_threshold=1
        ),
        LogisticRegression(),
    ),
    "pandas output": pipeline("lr").set_output(transform="pandas"),
    "balanced": pipeline(LogisticRegression(class_weight="balanced")),
    "class weights": pipeline(LogisticRegression(class_weight={0: 2, 1: 1})),
    "tree": pipeline(DecisionTreeClassifier(random_state=0)),
    "forest": pipeline(forest()),
    "balanced forest": pipeline(forest(max_depth=8, class_weight="balanced_subsample")),
    "early stopping": pipeline(HistGradientBoostingClassifier(early_stopping=True, random_state=0)),
    "balanced boosting": pipeline(
        HistGradientBoostingClassifier(max_iter=20, class_weight="balanced")
    ),
    "inner cv": pipeline(LogisticRegressionCV(Cs=2, cv=2, scoring="neg_log_loss")),
    "bagging": pipeline(BaggingClassifier(DecisionTreeClassifier(max_depth=6), 25, random_state=0)),
    "calibrated": CalibratedClassifierCV(pipeline("lr"), cv=2),
    "calibrated knn": pipeline(CalibratedClassifierCV(KNeighborsClassifier(15), cv=2)),
    "stacked": StackingClassifier(members(), cv=2),
    "soft voting": VotingClassifier(members(), voting="soft"),
    "hard voting": VotingClassifier(members()),
    "fixed threshold": FixedThresholdClassifier(pipeline("lr"), threshold=0.6),
    "tuned threshold": TunedThresholdClassifierCV(pipeline("lr"), cv=2),
    "search": GridSearchCV(pipeline("lr"), {"clf__C": [0.1, 1]}, cv=2),
    "smote": sampled(SMOTE(random_state=0)),
    "undersampling": sampled(RandomUnderSampler(random_state=0)),
    "xgboost": pipeline(XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1)),
    "lightgbm": pipeline(LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1)),
    "mlp": pipeline(MLPClassifier(16, learning_rate_init=0.01, max_iter=40, random_state=0)),
    "discriminant": pipeline(LinearDiscriminantAnalysis()),
    "shallow tree": pipeline(DecisionTreeClassifier(max_depth=4, random_state=0)),
    "svc": pipeline(SVC()),
    "knn": pipeline(KNeighborsClassifier()),
}


def kept_share(model):
    """Ask `predict` directly, so that no test rests on the report alone."""
    (cohort,) = model.ledger.in_force().cohorts
    assert len(cohort) >= 50
    return np.mean(model.predict(cohort.regions.after) == cohort.favorable_label)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_honors_its_commitments(name, promise, later):
    # The cheapest advice, since durable advice may leave retraining nothing to do.
    model = promise(CLASSIFIERS[name], durability=None).fit(*later)
    assert model.retrain_report_.rate_before < 0.99
    assert kept_share(model) >= 0.99
    assert model.retrain_report_.region_rate >= 0.95


@pytest.mark.parametrize("name", ["stacked", "soft voting", "calibrated", "balanced boosting"])
def test_text_labels(name, promise, later):
    model = promise(CLASSIFIERS[name], labels=("refuse", "approve"), durability=None)
    assert kept_share(model.fit(later[0], later[1].map({0: "refuse", 1: "approve"}))) >= 0.99


def test_three_classes(promise, later):
    X, y = later
    model = promise(pipeline("lr"), labels=(0, 2))
    assert kept_share(model.fit(X, np.where(y == 1, 2, X["late_payments"] > 0))) >= 0.99


@pytest.mark.parametrize(
    "native",
    [
        XGBClassifier(n_estimators=20, max_depth=4, enable_categorical=True, n_jobs=1),
        LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
    ],
)
def test_native_categories_with_a_new_level(native, promise, later):
    def categorical(X):
        return X.astype(dict.fromkeys(TEXT, "category"))

    X, y = later
    X = categorical(X.assign(region=X["region"].mask(X.index < 100, "abroad")))
    model = promise(native, prepare=categorical).fit(X, y)
    assert model.retrain_report_.rate == 1
    assert honor_report(model.estimator_, model.ledger).rate == 1


@pytest.mark.parametrize("inner", ["lr", "hgb"])
def test_users_weights_and_groups_give_one_result_with_routing_on_and_off(inner, issuer, later):
    X, y = later
    params = {"sample_weight": np.where(X["sex"] == "male", 100.0, 300.0), "groups": X.index % 7}
    steps = pipeline(inner).set_params(clf__max_iter=30 if inner == "hgb" else 1000)
    scores = []
    for routing in (False, True):
        with config_context(enable_metadata_routing=routing):
            steps, scorer = clone(steps), make_scorer(accuracy_score)
            if routing:
                steps[0].transformers[0][1].set_fit_request(sample_weight=False)
                steps[-1].set_fit_request(sample_weight=True)
                scorer.set_score_request(sample_weight=True)
            search = GridSearchCV(steps, {}, scoring=scorer, cv=GroupKFold(2))
            model = clone(issuer).set_params(estimator=search).fit(X, y, **params)
            assert kept_share(model) >= 0.99
            scores.append(model.predict_proba(X))
    np.testing.assert_allclose(*scores)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["calibrated", "stacked", "tuned threshold", "search"])
def test_users_weights_need_no_prefix_and_no_routing(name, issuer, later):
    X, y = later
    model = clone(issuer).set_params(estimator=CLASSIFIERS[name])
    unweighted = model.fit(X, y).predict_proba(X)
    model.fit(X, y, sample_weight=np.where(X["sex"] == "male", 1.0, 3.0))
    assert kept_share(model) >= 0.99
    assert not np.allclose(model.predict_proba(X), unweighted)


def test_commitments_shape_neither_preprocessing_nor_tuning(issuer, later):
    tuned = CLASSIFIERS["tuned threshold"]
    plain = clone(tuned).fit(*later)
    retrained = clone(issuer).set_params(estimator=tuned).fit(*later).estimator_
    assert retrained.best_threshold_ == plain.best_threshold_
    ours, theirs = retrained.estimator_, plain.estimator_
    np.testing.assert_array_equal(ours[0].transform(later[0]), theirs[0].transform(later[0]))
    assert not np.allclose(ours[-1].coef_, theirs[-1].coef_)
