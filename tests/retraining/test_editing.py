"""Linear models, networks and tree ensembles are edited, and stay ordinary models of their kind."""

import pickle
import pickletools

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.base import clone
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import model_zoo as zoo
from cfguard import CommitmentClassifier, Constraints, Ledger
from cfguard.datasets import make_lending

pytestmark = pytest.mark.filterwarnings(
    "error::cfguard.BrokenCommitmentsWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
X, y = make_lending(1500, drift=0.2, downturn=0.05, random_state=2)
X, PEOPLE = zoo.numbers(X), zoo.numbers(make_lending(3000, drift=0.2, random_state=3)[0])
SIGNS = [0, 1, 1, -1, -1, -1]


@pytest.fixture(scope="module")
def retrain(tmp_path_factory):
    """Retrain any estimator for the cheapest advice of one logistic regression."""
    options = {
        "favorable_label": 1,
        "threshold": 0.7,
        "constraints": Constraints(immutable=["age", "late_payments"]),
        "ledger": Ledger.create(tmp_path_factory.mktemp("ledger") / "ledger.db"),
        "durability": None,
        "max_decision_change": None,
    }
    first, outcomes = make_lending(1500)
    issuer = CommitmentClassifier(zoo.logistic(), **options).fit(zoo.numbers(first), outcomes)
    points = issuer.issue(PEOPLE[:80], subject_ids=range(80)).counterfactuals

    def retrain(estimator, may_refit=False, **params):
        model = CommitmentClassifier(estimator, **options).fit(X, y, **params)
        assert (model.plain_estimator_.predict_proba(points)[:, 1] < 0.7).any()
        assert (model.estimator_.predict_proba(points)[:, 1] >= 0.7).all()
        balance = model.retrain_report_.class_balance
        assert may_refit or balance["plain"].equals(balance["retrained"]), "rows were added"
        return model

    return retrain


def scaled(classifier):
    return make_pipeline(StandardScaler(), classifier)


@pytest.mark.parametrize(
    "estimator",
    [
        scaled(SGDClassifier("log_loss", random_state=0)),
        scaled(MLPClassifier((8, 8), "tanh", learning_rate_init=0.02, max_iter=20, random_state=0)),
        zoo.forest(max_depth=5),
        GradientBoostingClassifier(n_estimators=20, random_state=0),
        zoo.histogram_boosting(early_stopping=True),
    ],
    ids=["linear", "network", "forest", "boosting", "histogram boosting"],
)
@pytest.mark.filterwarnings("error::UserWarning:sklearn.utils.validation")
def test_the_edit_needs_no_cfguard_and_leaves_the_plain_fit_alone(estimator, retrain):
    model = retrain(estimator)
    # Only the text counts, since the padding in a tree's nodes holds whatever was in memory.
    arguments = [each for _, each, _ in pickletools.genops(pickle.dumps(model.estimator_))]
    names = " ".join(each for each in arguments if isinstance(each, str))
    assert "sklearn" in names
    assert "cfguard" not in names
    assert repr(model.estimator_) == repr(estimator)
    plain = clone(estimator).fit(X, y).predict_proba(PEOPLE)
    np.testing.assert_array_equal(model.plain_estimator_.predict_proba(PEOPLE), plain)
    probabilities = model.predict_proba(PEOPLE)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_boosters_export_what_was_edited(retrain, tmp_path):
    path = str(tmp_path / "model.json")
    model = retrain(zoo.xgboost())
    model.estimator_.save_model(path)
    served = xgboost.Booster(model_file=path).inplace_predict(PEOPLE)
    np.testing.assert_allclose(served, model.predict_proba(PEOPLE)[:, 1])

    model = retrain(zoo.lightgbm())
    model.estimator_.booster_.save_model(path)
    served = lightgbm.Booster(model_file=path).predict(PEOPLE)
    np.testing.assert_allclose(served, model.predict_proba(PEOPLE)[:, 1])

    model = retrain(zoo.catboost())
    assert model.estimator_.get_params().items() >= zoo.catboost().get_params().items()
    model.estimator_.save_model(path)
    served = CatBoostClassifier().load_model(path).predict_proba(PEOPLE)
    np.testing.assert_allclose(served, model.predict_proba(PEOPLE))


def test_a_scorecards_points_follow_its_edit(retrain):
    scaling = {"pdo": 20, "odds": 1, "scorecard_points": 500}
    bins = BinningProcess(zoo.NUMBERS, max_n_prebins=8)
    card = Scorecard(bins, LogisticRegression(), "pdo_odds", scaling)
    edited = retrain(card, metric_missing="empirical").estimator_
    odds = edited.decision_function(PEOPLE)
    np.testing.assert_allclose(edited.score(PEOPLE), 500 - 20 * odds / np.log(2))
    assert b"cfguard" not in pickle.dumps(edited)


@pytest.mark.parametrize(
    "estimator",
    [
        zoo.xgboost(monotone_constraints=tuple(SIGNS)),
        zoo.lightgbm(monotone_constraints=SIGNS, monotone_constraints_method="advanced"),
        zoo.forest(max_depth=6, monotonic_cst=SIGNS),
        HistGradientBoostingClassifier(max_iter=20, monotonic_cst=SIGNS),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_monotone_constraints_still_hold(estimator, retrain):
    # A monotone forest's leaves sit at their bounds, and leave an edit no room.
    model = retrain(estimator, may_refit=hasattr(estimator, "bootstrap"))
    for name, sign in zip(zoo.NUMBERS, SIGNS, strict=True):
        values = np.quantile(X[name], np.linspace(0, 1, 30), method="nearest")
        grid = pd.concat([PEOPLE[:150].assign(**{name: value}) for value in values])
        chances = model.predict_proba(grid)[:, 1].reshape(len(values), -1)
        assert (sign * np.diff(chances, axis=0) >= -1e-6).all()


def test_people_whose_votes_tie_at_the_cut_off_stay_accepted(retrain):
    model = retrain(RandomForestClassifier(20, random_state=0))
    before, after = (m.predict_proba(PEOPLE)[:, 1] for m in (model.plain_estimator_, model))
    assert (before == 0.7).sum() > 30
    assert (after[before >= 0.7] >= 0.7).all()


def test_a_coefficient_that_the_penalty_removed_stays_removed(retrain):
    model = retrain(scaled(SGDClassifier("log_loss", penalty="l1", alpha=0.05, random_state=0)))
    removed = model.plain_estimator_[-1].coef_ == 0
    assert removed.any()
    assert not model.estimator_[-1].coef_[removed].any()


def test_an_edit_flips_fewer_decisions_than_a_lower_cut_off_that_honors_as_much(retrain):
    for estimator in (zoo.logistic(), zoo.xgboost(), zoo.histogram_boosting()):
        model = retrain(estimator)
        chances = model.plain_estimator_.predict_proba(PEOPLE)[:, 1]
        lowest = model.retrain_report_.commitments["certainty_before"].min()
        by_cut_off = ((chances >= lowest) != (chances >= 0.7)).mean()
        assert (model.predict(PEOPLE) != (chances >= 0.7)).mean() < by_cut_off


@pytest.mark.parametrize("estimator", [zoo.logistic(), zoo.histogram_boosting(), zoo.forest()])
def test_the_favorable_class_may_be_the_first(estimator, promise, later):
    levers = Constraints(immutable=["age", "late_payments"])
    model = promise(estimator, zoo.numbers, labels=(1, 0), constraints=levers, durability=None)
    report = model.fit(zoo.numbers(later[0]), 1 - later[1]).retrain_report_
    assert report.rate_before < 0.9 < 0.99 <= report.rate
