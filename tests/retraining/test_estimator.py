import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from cfguard import (
    CommitmentClassifier,
    Constraints,
    Ledger,
    RecourseClassifier,
    audit,
    honor_report,
)
from public_data import pipeline

WRAPPERS = [RecourseClassifier, CommitmentClassifier]


@parametrize_with_checks([wrap(LogisticRegression(random_state=0)) for wrap in WRAPPERS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("inner", ["lr", "hgb", RandomForestClassifier(10, random_state=0)])
def test_predicts_as_the_bare_estimator_without_commitments(wrap, inner, later, tmp_path):
    X, y = later
    bare = clone(pipeline(inner)).fit(X, y)
    model = wrap(pipeline(inner), ledger=Ledger.create(tmp_path / "empty.db")).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), bare.predict(X))
    np.testing.assert_array_equal(model.predict_proba(X), bare.predict_proba(X))
    assert list(model.feature_names_in_) == list(X.columns)
    assert model.n_features_in_ == X.shape[1]


def test_offers_only_the_methods_of_the_wrapped_estimator():
    model = CommitmentClassifier(LinearSVC())
    assert hasattr(model, "decision_function")
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "predict_log_proba")
    with pytest.raises(NotFittedError):
        model.predict([[0]])


def weighted_pipeline():
    with config_context(enable_metadata_routing=True):
        return make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            LogisticRegression().set_fit_request(sample_weight=True),
        )


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "nest",
    [
        lambda inner: inner,
        lambda inner: Pipeline([("inner", inner)]),
        lambda inner: VotingClassifier([("only", inner)], voting="soft"),
        lambda inner: FixedThresholdClassifier(inner),
    ],
)
def test_plain_sample_weight_reaches_the_classifier(nest, routing, later):
    X, y = later[0].select_dtypes("number"), later[1]
    weights = np.where(y == 1, 1.0, 4.0)
    expected = weighted_pipeline().fit(X, y, logisticregression__sample_weight=weights)
    with config_context(enable_metadata_routing=routing):
        model = CommitmentClassifier(nest(weighted_pipeline())).fit(X, y, sample_weight=weights)
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.filterwarnings("error")
def test_an_outer_calibrator_hands_weights_on(later):
    X, y = later
    weights = np.where(y == 1, 1.0, 4.0)
    outer = CalibratedClassifierCV(RecourseClassifier(pipeline("lr")), ensemble=False, cv=2)
    inner = outer.fit(X, y, sample_weight=weights).calibrated_classifiers_[0].estimator
    expected = pipeline("lr").fit(X, y, clf__sample_weight=weights)
    np.testing.assert_allclose(inner.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    "option",
    [
        {"strategy": "adaptve"},
        {"target_honor_rate": 99},
        {"max_accuracy_loss": -0.1},
        {"max_decision_change": 2},
        {"max_refits": 1.5},
        {"rebalance": "no"},
    ],
)
def test_a_bad_option_is_named(option, later):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        CommitmentClassifier(pipeline("lr"), **option).fit(*later)


def test_a_missing_ledger_is_no_empty_history(later, tmp_path):
    with pytest.raises(Exception, match=r"absent\.db"):
        CommitmentClassifier(pipeline("lr"), ledger=tmp_path / "absent.db").fit(*later)
    assert not list(tmp_path.iterdir())


def test_fitting_twice_and_sharing_constraints(issuer, later):
    constraints = Constraints(immutable=["age"], bounds={"savings": (0, 50_000)})
    before = pickle.dumps(constraints)
    first, second = (clone(issuer).set_params(constraints=constraints) for _ in range(2))
    first.fit(*later).fit(*later)
    second.fit(*later)
    np.testing.assert_array_equal(first.predict_proba(later[0]), second.predict_proba(later[0]))
    assert pickle.dumps(constraints) == before


def test_a_failed_fit_leaves_the_model_as_it_was(issuer, later):
    X, y = later
    model = clone(issuer).fit(X, y)
    state = dict(vars(model))
    for bad in [(X.assign(bureau_score=1), y), (X, y.map({0: "bad", 1: "good"})), (X, y[:-1])]:
        with pytest.raises(ValueError, match=r"bureau_score|not one of the classes|inconsistent"):
            model.fit(*bad)
        assert all(value is state[name] for name, value in vars(model).items())


def test_a_frozen_model_is_refused_only_if_it_breaks_commitments(issuer, later):
    keeps = clone(issuer).set_params(estimator=FrozenEstimator(issuer.estimator_)).fit(*later)
    assert keeps.retrain_report_.rate == 1
    breaks = FrozenEstimator(pipeline("lr").fit(*later))
    for frozen in (breaks, Pipeline([("model", breaks)]), FixedThresholdClassifier(breaks)):
        with pytest.raises(ValueError, match=r"frozen.*RecourseClassifier"):
            clone(issuer).set_params(estimator=frozen).fit(*later)


def test_a_frozen_committee_that_holds_at_the_points_is_not_refused(issuer, later):
    # This forest honors fewer of the likely returns than of the points.
    frozen = FrozenEstimator(pipeline(RandomForestClassifier(10, random_state=0)).fit(*later))
    rate = honor_report(frozen, issuer.ledger).rate
    committee = VotingClassifier([("only", frozen)], voting="soft")
    model = clone(issuer).set_params(estimator=committee, target_honor_rate=rate)
    assert model.fit(*later).retrain_report_.n_refits == 0


@pytest.mark.parametrize("nest", [lambda frozen: frozen, lambda frozen: Pipeline([("m", frozen)])])
def test_commitments_need_no_column_that_a_frozen_model_does_not_read(nest, issuer, later):
    X, y = later
    model = clone(issuer).set_params(estimator=nest(FrozenEstimator(issuer.estimator_)))
    assert model.fit(X.assign(branch=X.index % 7), y).retrain_report_.rate == 1


def test_as_a_last_step_it_fits_and_searches_but_refuses_to_promise(later, tmp_path):
    X, y = later[0].select_dtypes("number"), later[1]
    options = {"favorable_label": 1, "constraints": Constraints()}
    last = CommitmentClassifier(
        LogisticRegression(), ledger=Ledger.create(tmp_path / "l.db"), **options
    )
    steps = Pipeline([("scale", StandardScaler()), ("last", last)])
    best = GridSearchCV(steps, {"last__estimator__C": [0.1, 1]}, cv=2).fit(X, y).best_estimator_
    with pytest.raises(ValueError, match="exactly 0"):
        best[-1].issue(best[0].transform(X[:20]), subject_ids=range(20))

    CommitmentClassifier(pipeline("lr"), ledger=last.ledger, **options).fit(X, y).issue(
        X[:20], subject_ids=range(20)
    )
    with pytest.raises(ValueError, match="Wrap the whole Pipeline"):
        steps.fit(X, y)


def test_pickle_after_an_audit_loads_in_a_new_process_and_folder(issuer, later, tmp_path):
    X, y = later
    model = clone(issuer).fit(X, y)
    audit(model, X[:200], y[:200], sensitive_features="sex", favorable_label=1)
    expected = model.predict_proba(X), honor_report(model, model.ledger).commitments
    (tmp_path / "model.pkl").write_bytes(pickle.dumps((model, X, expected)))
    script = """if True:
        import pickle, cfguard
        model, X, (scores, commitments) = pickle.load(open("model.pkl", "rb"))
        assert (model.predict_proba(X) == scores).all()
        assert cfguard.honor_report(model, model.ledger).commitments.equals(commitments)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
