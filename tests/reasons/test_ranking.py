"""Which reasons are given, against coefficients, TreeSHAP and the model's own decisions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import DMatrix, XGBClassifier

import model_zoo as zoo
from cfguard import audit
from cfguard.datasets import make_lending
from public_data import pipeline
from reasons_kit import PEOPLE, Opaque, X, normal_table, refused, wrapped


class CutOffByRace(Opaque):
    def fit(self, X, y):
        return super().fit(X.drop(columns="race"), y)

    def predict_proba(self, X):
        return super().predict_proba(X.drop(columns="race"))

    def predict(self, X):
        return 1 * (self.predict_proba(X)[:, 1] > np.where(X["race"] == "B", 0.55, 0.5))


class KnockOuts(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return 1 * ((X["a"] > -1) & (X["b"] < 1)).to_numpy()


def test_a_linear_models_reasons_are_its_terms_below_the_average():
    table, rng = normal_table(4000, "abcdef")
    model = wrapped(
        LogisticRegression(), table, 1 * (table @ [1, -1, 2, 1, 0.5, 0] > rng.logistic(size=4000))
    )
    person = pd.DataFrame([[-1.5, 2.5, -2, 1, -1.6, -3]], columns=table.columns, index=["Ann"])
    terms = (table.mean() - person.iloc[0]) * model.estimator_.coef_[0]
    reasons = model.reasons(person)
    assert reasons.index.tolist() == ["Ann"] * 4
    assert reasons["rank"].tolist() == [1, 2, 3, 4]
    assert reasons["feature"].tolist() == ["c", "b", "a", "e"]
    assert reasons["value"].tolist() == [-2, 2.5, -1.5, -1.6]
    assert reasons["kind"].tolist() == ["low", "high", "low", "low"]
    np.testing.assert_allclose(reasons["weight"], terms.nlargest(4), atol=0.06)
    assert model.reasons(person, n=2)["feature"].tolist() == ["c", "b"]
    assert len(model.reasons(person, n=50)) == 4


def test_tree_shaps_most_harmful_column_is_among_the_first_two():
    table, people = zoo.numbers(X), zoo.numbers(make_lending(600, random_state=1)[0])
    model = wrapped(XGBClassifier(n_estimators=40, max_depth=3, n_jobs=1), table, threshold=0.7)
    people = refused(model, people)
    shap = model.estimator_.get_booster().predict(DMatrix(people), pred_contribs=True)[:, :-1]
    worst = pd.Series(people.columns[shap.argmin(axis=1)], people.index)
    first_two = model.reasons(people).query("rank <= 2")
    assert (first_two["feature"] == worst[first_two.index]).sum() >= 0.95 * len(people)


MODELS = {
    "lr": pipeline("lr"),
    "forest": pipeline(RandomForestClassifier(15, random_state=0)),
    "tree": pipeline(DecisionTreeClassifier(max_depth=4, random_state=0)),
    "calibrated": pipeline(CalibratedClassifierCV(LinearSVC(), cv=2)),
}


@pytest.mark.parametrize("threshold", [None, 0.92])
@pytest.mark.parametrize("name", MODELS)
def test_each_refusal_has_reasons_that_ignore_the_batch_and_name_what_decides(name, threshold):
    model = wrapped(MODELS[name], threshold=threshold)
    reasons, people = model.reasons(PEOPLE), refused(model, PEOPLE)
    assert reasons.index.unique().tolist() == people.index.tolist()
    assert reasons["rank"].max() <= 4

    fresh = pickle.loads(pickle.dumps(model))
    for batch in (people[-1:], people[::-3]):
        pd.testing.assert_frame_equal(fresh.reasons(batch), reasons.loc[batch.index], atol=1e-5)

    def flips(column):
        values = X[column]
        usual = [values.quantile(0.5, "higher")] if values.dtype.kind == "i" else values.unique()
        return np.any([model.predict(people.assign(**{column: v})) == 1 for v in usual], axis=0)

    deciding = pd.DataFrame({column: flips(column) for column in X}, people.index)
    assert deciding.any(axis=None)
    for label, alone in deciding.iterrows():
        given = reasons.loc[[label]].query("decisive")["feature"]
        assert alone[given].all()
        assert len(given) == min(alone.sum(), 4)


def test_whoever_is_refused_for_their_race_is_told_so():
    table, rng = normal_table(3000, "abcdefghij")
    outcome = 1 * (table.sum(axis=1) > rng.logistic(size=3000))
    table["race"] = rng.choice(["A", "B"], 3000)
    model = wrapped(CutOffByRace(LogisticRegression()), table, outcome)
    hit = refused(model, table[model.predict(table.assign(race="A")) == 1])
    reasons = model.reasons(hit)
    assert len(hit) > 15
    assert reasons.query("text == 'Race: B' and decisive").index.tolist() == hit.index.tolist()
    assert "race" not in set(model.reasons(table.drop(hit.index)[:500])["feature"])

    options = {"sensitive_features": "race", "favorable_label": 1, "checks": "group_sizes"}
    bare, own = (audit(each, table, outcome, **options) for each in (model.estimator_, model))
    for label in hit.index[:3]:
        assert "Race: B" in bare.explain(label).statements
        assert own.explain(label).statements == tuple(reasons.loc[[label], "text"])


def test_a_model_that_decides_at_random_gets_no_reason_by_luck():
    table, rng = normal_table(600, "abc")
    sex = rng.choice(["f", "m"], 600)
    outcome = 1 * (2 * table["a"] + (sex == "m") > rng.logistic(size=600))
    on_a = make_pipeline(make_column_transformer(("passthrough", ["a"])), LogisticRegression())
    model = ThresholdOptimizer(
        estimator=on_a.fit(table, outcome), prefit=True, constraints="equalized_odds"
    )
    model.fit(table, outcome, sensitive_features=sex)
    options = {"sensitive_features": {"sex": sex}, "favorable_label": 1, "checks": "group_sizes"}
    features = (
        audit(model, table, outcome, **options).explain(table["a"].idxmin()).reasons["feature"]
    )
    assert features[0] == "a"
    assert set(features) <= {"a", "sex"}


def test_two_faults_that_are_each_enough_are_both_given():
    table, _ = normal_table(500, "abc")
    model = wrapped(KnockOuts(), table, KnockOuts().predict(table))
    reasons = model.reasons(pd.DataFrame({"a": [-2, -2], "b": [2, 0], "c": [-3, -3]}))
    assert reasons.groupby(level=0)["feature"].agg(set).tolist() == [{"a", "b"}, {"a"}]
    assert reasons["decisive"].tolist() == [False, False, True]
    assert reasons.loc[0].set_index("feature")["kind"].to_dict() == {"a": "low", "b": "high"}


def test_having_none_of_what_a_few_have_can_be_a_reason():
    table, rng = normal_table(3000, "ab")
    table["gains"] = np.where(rng.random(3000) < 0.05, rng.integers(5000, 9000, 3000), 0)
    model = wrapped(DecisionTreeClassifier(), table, 1 * ((table["gains"] > 0) | (table["a"] > 1)))
    assert "Gains: 0 (too low)" in set(model.reasons(table[:1].assign(a=0, gains=0))["text"])


def test_someone_above_the_average_in_everything_still_gets_reasons():
    table, rng = normal_table(2000, "ab")
    outcome = 1 * (table @ [2, 1] > rng.logistic(size=2000))
    model = wrapped(LogisticRegression(), table, outcome, threshold=0.99)
    reasons = model.reasons(pd.DataFrame({"a": [0.3], "b": [0.3]}))
    assert reasons["text"].tolist() == ["A: 0.3 (too low)", "B: 0.3 (too low)"]


def test_the_best_amount_is_no_reason_because_a_gap_scores_better():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"late": rng.poisson(0.5, 2000) * 1.0, "savings": rng.normal(size=2000)})
    table.loc[::4, "late"] = np.nan
    good = table["savings"] - table["late"].fillna(-3) + rng.logistic(size=2000) > 0
    estimator = make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression())
    reasons = wrapped(estimator, table, 1 * good).reasons(table)
    late = reasons[reasons["feature"] == "late"]
    assert late["value"].min() == 1
    assert set(late["kind"]) == {"high"}
