"""Models and tables that once gave wrong results without a word, each with the right result."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost.callback import EarlyStopping

import model_zoo as zoo
from cfguard import (
    CommitmentClassifier,
    Constraints,
    Ledger,
    RecourseClassifier,
    audit,
    honor_report,
    recourse_gap_scorer,
)
from cfguard.datasets import make_lending
from cfguard.gate import GateFailure, assert_fair, assert_recourse

FIXED = Constraints(immutable=["age", "late_payments"])


def data(n_rows=900, table=zoo.numbers, **options):
    X, y = make_lending(n_rows, **options)
    return table(X), y.to_numpy()


X, y = data()
LATER = data(drift=0.3, downturn=0.05, random_state=2)
PEOPLE, OUTCOMES = data(400, random_state=1)
SEX = make_lending(400, random_state=1)[0]["sex"]


@pytest.fixture
def committed(tmp_path):
    """Fit an estimator, and issue commitments to the refused among some applicants."""

    def fit_and_issue(estimator, n_people=100, table=zoo.numbers, options=(), **params):
        ledger = Ledger.create(tmp_path / f"{len(list(tmp_path.iterdir()))}.db")
        options = {"max_decision_change": None, **dict(options)}
        model = CommitmentClassifier(
            estimator, favorable_label=1, constraints=FIXED, ledger=ledger, **options
        )
        model.fit(*data(table=table), **params)
        model.issue(data(400, table, random_state=1)[0][:n_people], subject_ids=range(n_people))
        return model

    return fit_and_issue


@pytest.mark.parametrize("save_best", [False, True])
def test_a_refit_gets_a_callback_that_is_not_spent(committed, save_best):
    booster = zoo.xgboost(learning_rate=0.1, callbacks=[EarlyStopping(5, save_best=save_best)])
    params = zoo.eval_set(*data(400, drift=0.3, downturn=0.05, random_state=3))
    model = committed(booster, options={"strategy": "augment"}, **params).fit(*LATER, **params)
    assert model.retrain_report_.n_refits > 0
    rounds = [
        m.get_booster().num_boosted_rounds() for m in (model.plain_estimator_, model.estimator_)
    ]
    assert rounds[1] > rounds[0] / 2
    assert model.predict(PEOPLE).mean() < model.plain_estimator_.predict(PEOPLE).mean() + 0.12


@pytest.mark.parametrize("frozen", [False, True])
def test_the_refits_behind_durable_advice_get_one_too(frozen):
    def durability(**stopping):
        booster, params = zoo.xgboost(learning_rate=0.1, **stopping), zoo.eval_set(PEOPLE, OUTCOMES)
        if frozen:
            booster, params = FrozenEstimator(booster.fit(X, y, **params)), {}
        model = RecourseClassifier(booster, favorable_label=1, constraints=FIXED, durability=0.8)
        return model.fit(X, y, **params).explain(PEOPLE[:30]).durability

    expected = durability(early_stopping_rounds=5)
    assert expected.notna().any()
    pd.testing.assert_series_equal(durability(callbacks=[EarlyStopping(5)]), expected)


def add_burden_in_place(rows):
    rows["burden"] = rows["card_debt"] / rows["income"]
    return rows


@pytest.mark.parametrize("step", [zoo.log_income_in_place, add_burden_in_place])
def test_a_step_that_edits_its_input_acts_as_one_that_copies(committed, step):
    results = []
    for each in (step, lambda rows: step(rows.copy())):
        model = committed(zoo.after(each, zoo.logistic()))
        advice = model.explain(PEOPLE).to_frame()
        results.append((advice, model.fit(*LATER).predict_proba(PEOPLE)))
    pd.testing.assert_frame_equal(results[0][0], results[1][0])
    np.testing.assert_array_equal(results[0][1], results[1][1])


@pytest.mark.parametrize(
    "classifier",
    [
        zoo.histogram_boosting(),
        zoo.lightgbm(),
        RandomForestClassifier(40, max_depth=3, random_state=0),
        DecisionTreeClassifier(max_depth=4, random_state=0),
        LogisticRegression(),
        LinearSVC(),
        RidgeClassifier(),
        SVC(),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_balanced_classes_stay_balanced_as_the_classifier_itself_does_it(committed, classifier):
    pipeline = make_pipeline(
        StandardScaler(), clone(classifier).set_params(class_weight="balanced")
    )
    weights = zoo.costly_defaults(X, y)
    model = committed(pipeline, 8, options={"strategy": "augment"}, **weights).fit(X, y, **weights)
    assert model.retrain_report_.n_refits == 1
    plain = model.plain_estimator_.predict(PEOPLE).mean()
    assert model.predict(PEOPLE).mean() == pytest.approx(plain, abs=0.06)


@pytest.mark.parametrize("table", [zoo.numbers, zoo.with_spaces])
@pytest.mark.parametrize("wrapped", [False, True])
def test_the_gate_and_the_audit_ignore_order_and_extra_columns(table, wrapped):
    model = RecourseClassifier(zoo.lightgbm(), favorable_label=1) if wrapped else zoo.lightgbm()
    model.fit(*data(table=table))
    rows = data(400, table, random_state=1)[0]
    gap = demographic_parity_difference(OUTCOMES, model.predict(rows), sensitive_features=SEX)
    groups = {"sensitive_features": SEX, "favorable_label": 1}
    for variant in (rows, rows.iloc[:, ::-1], rows.assign(sex=SEX)):
        with pytest.raises(GateFailure, match=f"is {gap:.3f}"):
            assert_fair(model, variant, OUTCOMES, max_gap=gap / 2, **groups)
        report = audit(model, variant, OUTCOMES, checks=["group_metrics"], **groups)
        rates = report.tables["metrics by sex"].query("metric == 'selection_rate'")["value"]
        assert np.ptp(rates) == pytest.approx(gap)


def test_a_column_that_the_model_drops_need_not_be_there_to_predict():
    keep = make_column_transformer((StandardScaler(), ["income", "savings"]))
    model = RecourseClassifier(make_pipeline(keep, LogisticRegression())).fit(X, y)
    np.testing.assert_array_equal(model.predict(X[["savings", "income"]]), model.predict(X))
    with pytest.raises(ValueError, match="income"):
        model.predict(X[["savings", "age"]])


def test_the_penalty_is_not_tuned_on_commitments(committed):
    pipeline = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=12, cv=3))
    model = committed(pipeline, 400, options={"strategy": "augment"}).fit(*LATER)
    assert model.retrain_report_.n_refits > 0
    np.testing.assert_allclose(model.estimator_[-1].C_, model.plain_estimator_[-1].C_)
    assert model.estimator_[-1].get_params() == model.plain_estimator_[-1].get_params()


@pytest.mark.parametrize("column", ["region", "late_payments"])
def test_hidden_folds_keep_a_level_that_one_row_has(committed, column):
    encode = make_column_transformer(
        (OneHotEncoder(), [*zoo.TEXT, "late_payments"]), remainder="passthrough"
    )
    model = committed(make_pipeline(encode, zoo.forest()), 60, zoo.with_text)
    rows, labels = data(2000, zoo.with_text, drift=0.3, random_state=2)
    rows.loc[:19, column] = [f"island {n}" if column == "region" else 50 + n for n in range(20)]
    model.fit(rows, labels)
    assert model.retrain_report_.estimated_on == "look-alikes"


def test_splits_from_a_generator_are_refused_with_the_fix():
    search = GridSearchCV(zoo.forest(), {"max_depth": [2]}, cv=KFold(2).split(X))
    with pytest.raises(TypeError, match=r"pass list\(\.\.\.\)"):
        RecourseClassifier(search).fit(X, y)


def test_catboost_with_a_list_is_searched_within_the_wrapper():
    model = RecourseClassifier(zoo.catboost(cat_features=list(zoo.TEXT)), favorable_label=1)
    search = GridSearchCV(model, {"threshold": [0.5, 0.95]}, cv=2, error_score="raise")
    assert search.fit(*data(table=zoo.with_text)).best_params_ == {"threshold": 0.5}


class ReadsTheIndex(ClassifierMixin, BaseEstimator):
    def __init__(self, to_predict=False):
        self.to_predict = to_predict

    def fit(self, X, y):
        weights = 1 + (X.index.get_level_values("sex") == "female")
        self.model_ = zoo.logistic().fit(X, y, logisticregression__sample_weight=weights)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        if self.to_predict:
            X.index.get_level_values("sex")
        return self.model_.predict(X)


def indexed(table):
    return zoo.numbers(table.set_index("sex", append=True))


def test_a_model_that_reads_a_level_of_the_index_is_told_to_read_a_column(committed):
    model = committed(ReadsTheIndex(), table=indexed)
    with pytest.raises(ValueError, match=r"reads 'sex' from the index.*reset_index"):
        model.fit(*data(table=indexed, drift=0.3, downturn=0.05, random_state=2))
    with pytest.raises(ValueError, match=r"reads 'sex' from the index.*reset_index"):
        committed(ReadsTheIndex(to_predict=True), table=indexed)


def test_a_model_that_looks_values_up_by_index_gives_no_advice():
    def join_bureau(rows):
        return rows.assign(bureau=y[rows.index])

    model = RecourseClassifier(zoo.after(join_bureau, zoo.logistic()), favorable_label=1).fit(X, y)
    with pytest.raises(ValueError, match="reads the index of X"):
        model.explain(X[100:200])


@pytest.mark.parametrize("wrapped", [False, True])
def test_the_gate_takes_a_threshold_optimizer_and_advice_refuses_it(wrapped):
    fair = ThresholdOptimizer(estimator=zoo.logistic(), predict_method="predict_proba")
    model = RecourseClassifier(fair, favorable_label=1) if wrapped else fair
    model.fit(PEOPLE, OUTCOMES, sensitive_features=SEX)
    decided = model.predict(PEOPLE, sensitive_features=SEX, random_state=0)
    result = assert_fair(
        model, PEOPLE, OUTCOMES, sensitive_features=SEX, favorable_label=1, max_gap=0.1
    )
    gap = demographic_parity_difference(OUTCOMES, decided, sensitive_features=SEX)
    assert result.figures["gap"] == pytest.approx(gap)
    if wrapped:
        with pytest.raises(TypeError, match="ThresholdOptimizer also needs 'sensitive_features'"):
            model.explain(PEOPLE)


@pytest.mark.parametrize(
    "around",
    [
        make_pipeline,
        lambda wrapper: zoo.after(zoo.add_burden, wrapper),
        lambda wrapper: GridSearchCV(wrapper, {"threshold": [0.7]}, cv=2),
        lambda wrapper: GridSearchCV(make_pipeline(wrapper), {}, cv=2),
    ],
    ids=["pipeline", "after a step", "search", "search of a pipeline"],
)
def test_a_wrapper_within_another_model_is_seen(around):
    wrapper = RecourseClassifier(
        zoo.logistic(), favorable_label=1, threshold=0.7, constraints=FIXED
    )
    model = around(wrapper).fit(X, y)
    with pytest.raises(GateFailure, match="built with favorable_label=1"):
        assert_fair(model, PEOPLE, OUTCOMES, sensitive_features=SEX, favorable_label=0, max_gap=1)
    with pytest.raises(ValueError, match="built with favorable_label=1"):
        audit(model, PEOPLE, OUTCOMES, sensitive_features=SEX, favorable_label=0)
    assert assert_recourse(model, PEOPLE).figures["refused"] == (model.predict(PEOPLE) == 0).sum()
    report = audit(
        model, PEOPLE, OUTCOMES, sensitive_features=SEX, favorable_label=1, checks=["recourse"]
    )
    assert report.checks.loc["recourse", "status"] == "ran"
    assert recourse_gap_scorer(sensitive_features=SEX)(model, PEOPLE) < 0


def test_a_wrapper_whose_decisions_are_overruled_gives_no_advice_for_them():
    wrapper = RecourseClassifier(zoo.logistic(), favorable_label=1)
    with pytest.raises(GateFailure, match="gives no advice"):
        assert_recourse(FixedThresholdClassifier(wrapper, threshold=0.9).fit(X, y), PEOPLE)


@pytest.mark.parametrize("seed", [np.random.default_rng, np.random.RandomState, np.int64])
def test_every_kind_of_seed_serves_every_use(committed, seed):
    options = {"random_state": seed(3), "durability": 0.8}
    model = committed(zoo.logistic(), 30, options=options).fit(*LATER)
    assert honor_report(model, model.ledger).rate == 1


@pytest.mark.parametrize(
    "name",
    ["target_honor_rate", "max_decision_change", "max_accuracy_loss", "threshold", "durability"],
)
@pytest.mark.parametrize("value", [True, "0.9", 90, -0.1, np.nan])
def test_every_share_follows_one_rule(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        CommitmentClassifier(zoo.logistic(), favorable_label=1, **{name: value}).fit(X, y)


def test_xgboost_takes_a_polars_categorical(committed):
    def table(rows):
        return pl.from_pandas(zoo.with_text(rows)).cast(dict.fromkeys(zoo.TEXT, pl.Categorical))

    try:
        zoo.xgboost(enable_categorical=True).fit(*data(table=table))
    except ValueError as error:
        if "polars.Enum" not in str(error):
            raise
        pytest.skip("this XGBoost refuses polars.Categorical on its own")
    model = committed(zoo.xgboost(enable_categorical=True), table=table)
    people = data(400, table, random_state=1)[0]
    refused = model.estimator_.predict(people) == 0
    np.testing.assert_array_equal(model.explain(people).status != "already_favorable", refused)
    model.fit(*data(table=table, drift=0.3, random_state=2))
    assert model.retrain_report_.rate == 1


def test_weights_reach_boosting_inside_a_threshold():
    X, y = make_lending(300)
    X, weights = X.select_dtypes("number"), 1.0 + 3 * (y == 0)
    boosting = HistGradientBoostingClassifier(max_iter=5)
    model = RecourseClassifier(FixedThresholdClassifier(boosting), favorable_label=1)
    expected = clone(boosting).fit(X, y, sample_weight=weights).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, y, sample_weight=weights).predict_proba(X), expected)
