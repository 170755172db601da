"""Principal reasons, against coefficients, TreeSHAP and the model's own decisions."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from fairlearn.postprocessing import ThresholdOptimizer
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import DMatrix, XGBClassifier

import model_zoo as zoo
from cfguard import Constraints, RecourseClassifier, Wording, audit
from cfguard.datasets import make_lending
from public_data import pipeline

X, y = make_lending(1500)
PEOPLE = make_lending(150, random_state=1)[0].set_axis([f"p{k}" for k in range(150)])


def wrapped(estimator, X=X, y=y, **options):
    options = {"favorable_label": 1, "durability": None} | options
    return RecourseClassifier(estimator, **options).fit(X, y)


def refused(model, people):
    return people[model.predict(people) != model.favorable_label]


def normal_table(n_rows, names, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, len(names))), columns=list(names)), rng


class Opaque(ClassifierMixin, BaseEstimator):
    """Hides what kind of model is inside."""

    def __init__(self, inner):
        self.inner = inner

    def fit(self, X, y):
        self.inner_ = clone(self.inner).fit(X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)

    def predict(self, X):
        return self.inner_.predict(X)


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


def with_oddities(table):
    rows = np.arange(len(table))
    return table.assign(
        income=table["income"].mask(rows % 40 == 3),
        region=table["region"].mask((rows % 45 == 0) & (table["savings"] < 6000), "island"),
    )


def burden(table):
    return zoo.numbers(table).assign(burden=table["card_debt"] / table["savings"])


TREES = {
    "hgb": pipeline(HistGradientBoostingClassifier(max_iter=20)),
    "lightgbm": pipeline(
        LGBMClassifier(n_estimators=20, min_child_samples=3, verbose=-1, n_jobs=1)
    ),
    "a ratio inside": make_pipeline(
        FunctionTransformer(burden), XGBClassifier(n_estimators=20, n_jobs=1)
    ),
}


@pytest.mark.parametrize("groups", [{}, {"means": ["income", "savings", "region"]}])
@pytest.mark.parametrize("name", TREES)
def test_reading_the_trees_gives_the_reasons_of_asking_the_model(name, groups):
    table, people = with_oddities(X), with_oddities(PEOPLE)
    outcome = y.mask(table["region"] == "island", 0)
    options = {"threshold": 0.7, "wording": Wording(groups=groups)}
    read, asked = (
        wrapped(estimator, table, outcome, **options).reasons(people)
        for estimator in (TREES[name], Opaque(TREES[name]))
    )
    pd.testing.assert_frame_equal(read, asked, atol=1e-4)
    assert name == "a ratio inside" or read["text"].str.contains("island").any()


def test_trees_are_read_and_not_asked_about_each_swap(monkeypatch):
    model = wrapped(pipeline(RandomForestClassifier(10, random_state=0)), with_oddities(X))
    model.reasons(PEOPLE)
    asked, predict_proba = [], RandomForestClassifier.predict_proba
    monkeypatch.setattr(
        RandomForestClassifier,
        "predict_proba",
        lambda self, rows: asked.append(len(rows)) or predict_proba(self, rows),
    )
    model.reasons(with_oddities(PEOPLE))
    assert 0 < sum(asked) <= 2 * len(PEOPLE)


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


def test_gaps_and_codes_are_stated_as_such_and_never_in_the_words_for_an_amount():
    rng = np.random.default_rng(0)
    late, income = rng.poisson(1, 2000), rng.normal(5000, 1000, 2000).round()
    late[:60], income[60:160] = 98, np.nan
    table = pd.DataFrame({"late": late, "income": income})
    wording = Wording(
        units={"income": "${}"},
        codes={"late": "L1", "income": {"missing": "I0", "other": "I1"}},
        reasons={"late": "Too many late payments: {}", "income": "Income too low"},
    )
    tree = DecisionTreeClassifier(random_state=0)
    model = wrapped(tree, table, 1 * ((late < 3) & (income > 4000)), wording=wording)
    people = pd.DataFrame({"late": [98, 4, 0, 0], "income": [6000, 6000, None, 3000]})
    assert model.reasons(people)[["kind", "code", "text"]].to_numpy().tolist() == [
        ["special", "L1", "Late: no amount on record, only the code 98"],
        ["high", "L1", "Too many late payments: 4"],
        ["missing", "I0", "Income: not given"],
        ["low", "I1", "Income too low"],
    ]
    other = Wording(levels={"late": {98: "no file"}}, reasons={"income": {"missing": "No income"}})
    texts = model.reasons(people, wording=other)["text"]
    assert texts.tolist() == [
        "Late: no file",
        "Late: 4 (too high)",
        "No income",
        "Income: 3,000 (too low)",
    ]
    both = Wording(groups={"file": ["late", "income"]}, reasons={"file": "Weak file"})
    texts = model.reasons(people[2:], wording=both)["text"]
    assert texts.tolist() == ["Weak file (late: 0; income: not given)", "Weak file"]


def test_a_group_is_one_reason_and_decides_as_one():
    table, rng = normal_table(3000, ["late_a", "late_b", "debt"])
    outcome = 1 * (table.sum(axis=1) < rng.logistic(size=3000) / 4)
    person = pd.DataFrame([[1.5, 1.5, -1], [1.5, 1.5, 2]], columns=table.columns)
    model = wrapped(LogisticRegression(), table, outcome)
    assert not model.reasons(person)["decisive"].any()
    assert model.reasons(person).loc[1, "feature"].iloc[0] == "debt"
    model.set_params(
        wording=Wording(groups={"history": ["late_a", "late_b"]}, codes={"history": "H"})
    )
    first = model.reasons(person).query("rank == 1")
    assert first["text"].tolist() == ["History (late a: 1.5; late b: 1.5)"] * 2
    assert first[["code", "decisive"]].to_numpy().tolist() == [["H", True], ["H", False]]
    assert first["value"].iloc[0] == {"late_a": 1.5, "late_b": 1.5}
    backwards = model.reasons(person, wording=Wording(groups={"history": ["late_b", "late_a"]}))
    assert backwards["text"].iloc[0] == "History (late b: 1.5; late a: 1.5)"


def only_with_one_dummy(rows):
    assert (rows.filter(like="region_").sum(axis=1) == 1).all()
    return rows


def test_dummies_are_one_reason():
    table = pd.get_dummies(X[["savings", "region"]])
    model = wrapped(
        make_pipeline(FunctionTransformer(only_with_one_dummy), DecisionTreeClassifier()),
        table,
        1 * (X["region"] != "rural"),
        constraints=Constraints(one_hot=[list(table.columns[1:])]),
    )
    reasons = model.reasons(table[:50])
    assert set(zip(reasons["feature"], reasons["value"], reasons["text"], strict=True)) == {
        ("region", "region_rural", "Region: rural")
    }


def test_dates_and_free_text_can_be_reasons():
    days = np.arange(1200)
    words = np.where(days % 4, "fine", "fraud")
    table = pd.DataFrame(
        {
            "opened": pd.date_range("2020-01-01", periods=len(days), unit="ns"),
            "note": [f"{word} case{k}" for k, word in enumerate(words)],
        }
    )
    as_days = FunctionTransformer(lambda d: (d - pd.Timestamp("2020-01-01")) / pd.Timedelta("1D"))
    encode = make_column_transformer(
        (as_days, ["opened"]), (CountVectorizer(vocabulary=["fraud"]), "note")
    )
    estimator = make_pipeline(encode, DecisionTreeClassifier(random_state=0))
    model = wrapped(estimator, table, 1 * ((days < 1000) & (words == "fine")))
    texts = model.reasons(table.iloc[[4, 1101]])["text"]
    assert texts.tolist() == ["Note: fraud case4", "Opened: 2023-01-06"]


def test_any_container_order_and_labels_give_the_same_reasons():
    model = wrapped(pipeline("lr"))
    expected = model.reasons(PEOPLE.reset_index(drop=True))
    retyped = PEOPLE.iloc[:, ::-1].astype({"income": float, "region": "category"}).assign(extra=1)
    for people in (retyped.reset_index(drop=True), zoo.as_polars(PEOPLE)):
        pd.testing.assert_frame_equal(model.reasons(people), expected)
    renamed = wrapped(pipeline("lr"), X, y.map({1: "good", 0: "ugly"}), favorable_label="good")
    assert renamed.reasons(PEOPLE)["text"].tolist() == expected["text"].tolist()
    twice = model.reasons(refused(model, PEOPLE).iloc[[0, 0]])
    assert (twice["rank"] == 1).sum() == 2
    assert model.reasons(PEOPLE[:0]).dtypes.equals(expected.dtypes)
    array = zoo.numbers(X).to_numpy()
    assert wrapped(zoo.logistic(), array).reasons(array[:50])["text"].str.match(r"Column \d").all()


def test_three_classes_and_a_model_that_refuses_everyone():
    grades = np.where(y == 1, "a", np.where(X["age"] > 40, "b", "c"))
    model = wrapped(
        pipeline(HistGradientBoostingClassifier(max_iter=10)), X, grades, favorable_label="a"
    )
    assert set(model.reasons(PEOPLE).index) == set(refused(model, PEOPLE).index)
    assert wrapped(DummyClassifier(strategy="constant", constant=0)).reasons(PEOPLE).empty


def test_a_saved_model_holds_nobodys_row_and_keeps_its_wording():
    table, rng = normal_table(1500, "abcd")
    outcome = 1 * (table.sum(axis=1) > rng.logistic(size=1500))
    table["name"] = [f"Person{k}" for k in range(1500)]
    numbers = make_column_transformer(("passthrough", list("abcd")))
    wording = Wording(
        levels={"a": {None: "unknown", 98: "no file"}, "b": {False: "none", "x": "y"}},
        groups={"both": ["a", "b"]},
        codes={"both": {"other": "B1"}},
    )
    bare = make_pipeline(numbers, LogisticRegression()).fit(table, outcome)
    model = wrapped(FrozenEstimator(bare), table, outcome, wording=wording)
    reasons, saved = model.reasons(table[:40]), pickle.dumps(model)
    assert b"Person" not in saved
    held = table[list("abcd")].map(lambda v: np.float64(v).tobytes() in saved)
    assert 0 < held.sum(axis=1).max() <= 2
    assert held.sum().max() <= 20

    dumped = skops.io.dumps(model)
    loaded = skops.io.loads(dumped, trusted=skops.io.get_untrusted_types(data=dumped))
    assert loaded.wording == clone(model).wording == wording
    pd.testing.assert_frame_equal(loaded.reasons(table[:40]), reasons)


@pytest.mark.parametrize(
    ("wording", "message"),
    [
        (Wording(labels={"incom": "pay"}), r"labels=...\) names 'incom'.*Did you mean 'income'"),
        (Wording(groups={"g": ["income", "debts"]}), "names the column 'debts'"),
        (Wording(groups={"g": ["income"]}, codes={"income": "1"}), "part of a group"),
        (Wording(groups={"age": ["income"]}), "name of another column"),
        ({"labels": {}}, "must be a Wording"),
    ],
)
def test_a_wording_that_does_not_fit_the_table_fails_at_fit(wording, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wrapped(pipeline("lr"), X[:100], y[:100], wording=wording)


def test_bad_calls_say_what_is_wrong():
    with pytest.raises(ValueError, match="n must be a whole number from 1"):
        wrapped(pipeline("lr")).reasons(PEOPLE, n=0)
    with pytest.raises(ValueError, match="lacks the column 'age'"):
        wrapped(pipeline("lr")).reasons(PEOPLE.drop(columns="age"))
    with pytest.raises(ValueError, match="favorable_label"):
        wrapped(pipeline("lr"), favorable_label=None).reasons(PEOPLE)


def test_raw_credit_is_never_told_that_a_code_is_too_high(load):
    data = load("credit")
    booster = LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1)
    model = wrapped(booster, data.X[:50_000], data.y[:50_000], favorable_label=0, threshold=0.92)
    late = model.reasons(data.X[data.X["late90"] >= 96]).query("feature == 'late90'")
    assert len(late) > 200
    assert set(late["kind"]) == {"special"}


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
