"""The audit takes the models and the data that users have, and leaves both as they were."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from cfguard import Constraints, Ledger, RecourseClassifier, audit
from public_data import pipeline

NUMBERS = ["income", "debt", "late_payments"]
OPTIONS = {"sensitive_features": "sex", "favorable_label": 1}


@pytest.fixture
def few(fair):
    return [part[:500] for part in fair]


def by_name(classifier):
    steps = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), ["housing"]))
    return make_pipeline(steps, classifier)


def with_text():
    steps = make_column_transformer(
        (TfidfVectorizer(), "housing"), (StandardScaler(), NUMBERS), sparse_threshold=1
    )
    return make_pipeline(steps, LogisticRegression())


@pytest.mark.parametrize(
    "model",
    [
        by_name(LinearSVC()),
        GridSearchCV(by_name(LogisticRegression()), {"logisticregression__C": [1]}, cv=2),
        CalibratedClassifierCV(by_name(LinearSVC()), cv=2),
        make_sampling_pipeline(RandomUnderSampler(), *by_name(LogisticRegression())),
        with_text(),
    ],
    ids=["no probabilities", "search", "calibrated", "sampler", "sparse text"],
)
def test_any_pipeline_is_audited_on_all_rows(few, run, model):
    assert run(few, model).rubric["covered"].all()


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=5, verbose=-1),
        XGBClassifier(n_estimators=5, enable_categorical=True),
    ],
    ids=["lightgbm", "xgboost"],
)
def test_native_categories_are_not_taken_for_numbers(few, run, model):
    text = dict.fromkeys(["housing", "sex", "ethnicity"], "category")
    report = run([few[0].astype(text), few[1].astype(text), *few[2:]], model)
    assert report.rubric["covered"].all()
    assert report.rubric.loc["preprocessing", "warnings"] == 0


def test_pandas_polars_and_arrays_give_the_same_figures(few):
    X_train, X = (t[NUMBERS].assign(sex=(t["sex"] == "male") * 1.0) for t in few[:2])
    figures = []
    for convert, sex in [(pd.DataFrame, "sex"), (pl.from_pandas, "sex"), (np.asarray, 3)]:
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(convert(X_train), few[2])
        training = {"X_train": convert(X_train), "y_train": few[2].tolist()}
        options = OPTIONS | training | {"sensitive_features": {"sex": sex}}
        report = audit(model, convert(X), few[3].to_numpy(), **options)
        assert report.rubric["covered"].all()
        figures.append(report.findings["value"])
    np.testing.assert_allclose(figures[0], figures[1])
    np.testing.assert_allclose(figures[0], figures[2])


def test_column_order_index_and_label_type_change_nothing(few, run):
    expected = run(few).findings
    X_train, X, y_train, y = few
    X = X[X.columns[::-1]].assign(unused=0).set_axis(np.arange(len(X)) % 7)
    y_train, y = (labels.map({0: "bad", 1: "good"}).to_numpy() for labels in (y_train, y))
    found = run((X_train, X, y_train, y), favorable_label="good").findings
    pd.testing.assert_frame_equal(found, expected)


def test_every_call_gets_the_fit_time_dtypes(few, run):
    dtypes = {
        "late_payments": "int8",
        "age": "Int64",
        "debt": "float32",
        "housing": "category",
        "ethnicity": "string[pyarrow]",
        "sex": object,
    }
    day = pd.Timestamp("2020-01-01")
    X_train, X = (
        t.astype(dtypes).assign(old=t["age"] > 50, day=day + pd.to_timedelta(t["age"], "D"))
        for t in few[:2]
    )

    def strict(rows):
        assert rows.dtypes.equals(X_train.dtypes)
        return rows

    model = make_pipeline(FunctionTransformer(strict), by_name(LogisticRegression()))
    report = run((X_train, X, *few[2:]), model)
    assert report.rubric["covered"].all()
    assert len(report.explain(X.iloc[[0]]).reasons)


def test_the_third_of_three_classes_is_favorable(few, run):
    X_train, X = few[:2]
    y_train, y = (pd.cut(t["debt"], [0, 3e3, 7e3, 1e6], labels=list("cba")) for t in (X_train, X))
    report = run((X_train, X, y_train, y), favorable_label="c")
    assert report.rubric["covered"].all()
    assert report.tables["permutation_importance"]["direction"][0] == "higher values hurt"
    assert report.tables["model_weights"].set_index("term")["value"]["debt"] < 0


@pytest.mark.parametrize("kind", ["thresholds", "reduction", "own generator", "global generator"])
def test_a_random_model_is_audited_repeatably_and_left_untouched(few, kind):
    X_train, X, y_train, y = few
    tree = DecisionTreeClassifier(max_depth=2)
    if kind.endswith("generator"):
        seed = np.random.RandomState(0) if kind == "own generator" else None
        model = DummyClassifier(strategy="uniform", random_state=seed).fit(
            X_train[NUMBERS], y_train
        )
    else:
        model = (
            ThresholdOptimizer(estimator=tree, constraints="equalized_odds")
            if kind == "thresholds"
            else ExponentiatedGradient(tree, DemographicParity(), max_iter=3)
        )
        model.fit(X_train[NUMBERS], y_train, sensitive_features=X_train["sex"])
    options = {"sensitive_features": X[["ethnicity", "sex"]], "favorable_label": 1}
    before = joblib.hash((model, X, np.random.get_state()))  # noqa: NPY002
    first, second = (audit(model, X[NUMBERS], y, **options) for _ in range(2))
    assert joblib.hash((model, X, np.random.get_state())) == before  # noqa: NPY002
    assert first.to_json() == second.to_json()
    assert first.rubric["covered"].sum() == 8
    if kind == "thresholds":
        assert "uses sex directly" in " ".join(first.findings["message"])


def test_a_model_that_needs_the_groups_is_audited_with_training_data(few):
    X_train, X, y_train, y = few
    model = ThresholdOptimizer(estimator=DecisionTreeClassifier(max_depth=2))
    model.fit(X_train[NUMBERS], y_train, sensitive_features=X_train["sex"])
    groups = ["ethnicity", "sex"]
    options = {"sensitive_features": X[groups], "sensitive_features_train": X_train[groups]}
    options |= {"X_train": X_train[NUMBERS], "y_train": y_train, "favorable_label": 1}
    report = audit(model, X[NUMBERS], y, **options)
    assert "failed" not in set(report.checks["status"])
    assert report.checks.loc["label_bias", "status"] == "ran"


def test_jobs_and_subsets_change_no_result(few, run):
    model = pipeline(RandomForestClassifier(5, random_state=0), impute=True)
    whole = run(few, model)
    with joblib.parallel_config(backend="threading"):
        assert run(few, model, n_jobs=2).to_json() == whole.to_json()
    for name, table in run(few, model, checks=["seeds", "proxies"], n_jobs=2).tables.items():
        pd.testing.assert_frame_equal(table, whole.tables[name])


def test_a_wrapper_adds_recourse_promises_and_advice(fair, tmp_path, raised):
    X_train, X, y_train, y = fair
    constraints = Constraints(immutable=["sex", "ethnicity", "age", "housing", "late_payments"])
    ledger = Ledger.create(tmp_path / "ledger.db")
    model = RecourseClassifier(
        pipeline("lr", impute=True), favorable_label=1, constraints=constraints, ledger=ledger
    ).fit(X_train, y_train)
    model.issue(X[:300], subject_ids=range(300))
    n_issued = len(ledger.commitments())
    report = audit(model, X, y, **OPTIONS, permitted="sex")
    assert raised(report) == []
    assert {"recourse_offered", "recourse_cost", "promises"} <= report.tables.keys()
    refused = X.index[model.predict(X) == 0][0]
    advice = model.explain(X.loc[[refused]]).to_text().iloc[0]
    assert advice.replace("_", " ") in report.to_html(applicant=refused)
    with pytest.raises(ValueError, match="the model was built with favorable_label=1"):
        audit(model, X, y, **OPTIONS | {"favorable_label": 0})
    assert len(ledger.commitments()) == n_issued

    (tmp_path / "model.pickle").write_bytes(pickle.dumps((model, X)))
    code = (
        "import pickle; m, X = pickle.load(open('model.pickle', 'rb')); print(m.predict(X).sum())"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert int(output) == model.predict(X).sum()

    model.fit(X_train, y_train.mask((X_train["sex"] == "female") & (X_train["debt"] % 3 > 0), 0))
    found = raised(audit(model, X, y, **OPTIONS, checks=["recourse", "promises"]))
    assert {("promises", "sex", "female"), ("recourse", "cost", "female")} <= set(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"favorable_label": "1"}, "not one of the classes"),
        ({"favorable_label": None}, "Set favorable_label"),
        ({"sensitive_features": "gender"}, "'gender', which X doesn't have"),
        ({"sensitive_features": ["f"] * 500}, "nobody to compare with"),
        ({"sensitive_features": {str(i): "sex" for i in range(9)}}, "the limit is 8"),
        ({"y": ["yes", "no"] * 250}, "y holds 'no', 'yes', but the model predicts 0, 1"),
        ({"y": [1, 2] * 250}, "y holds 1, 2, but the model predicts 0, 1"),
        ({"y": [0, 0.4, 0.9, 1] * 125}, "Give both the same class labels"),
        ({"y": [1, None] * 250}, r"missing \(NaN\) for 250"),
        ({"y": [1, 0]}, "2 values, but X has 500"),
        ({"y_train": [1, 0]}, "together"),
        ({"X": pd.DataFrame()}, "at least one row"),
        ({"X_raw": np.zeros((3, 2))}, "X_raw has 3 rows"),
        ({"reference": {"sex": {"female": 1}}}, "no share for 'male'"),
        ({"reference": {"race": {"a": 1}}}, "entry 'race'"),
        ({"sample_weight": [-1] * 500}, "not negative"),
        ({"metrics": "acuracy"}, "Did you mean 'accuracy'"),
        ({"checks": "proxy"}, "no check or rubric row named 'proxy'"),
        ({"checks": [len]}, "is not a check"),
        ({"control_groups": {"sex": "mael"}}, "Did you mean 'male'"),
        ({"control_groups": {"race": "A"}}, "'race', which is no sensitive feature"),
        ({"control_groups": "male"}, "must map an attribute to one of its groups"),
        ({"permitted": ["age"]}, "permitted names 'age'"),
        ({"min_ratio": 80}, "min_ratio must be a share"),
        ({"tolerance": 5}, "such as 0.05"),
        ({"ledger": "absent.db"}, "absent.db"),
        ({"model": LogisticRegression()}, "not fitted"),
        ({"model": LinearRegression()}, "must be a fitted classifier"),
    ],
)
def test_bad_input_is_refused_with_its_cause(few, change, message):
    model = by_name(LogisticRegression()).fit(few[0], few[2])
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        audit(**{"model": model, "X": few[1], "y": few[3]} | OPTIONS | change)


def test_a_handful_of_rows_is_not_called_fair(few):
    model = by_name(LogisticRegression()).fit(few[0], few[2])
    report = audit(model, few[1][:6], few[3][:6], **OPTIONS, X_train=few[0], y_train=few[2])
    assert "failed" not in set(report.checks["status"])
    assert report.verdict.startswith("Incomplete")
    assert not report.rubric.loc["accuracy_equity", "covered"]


def test_an_applicant_reads_column_names_as_words(fair):
    X_train, X, y_train, y = fair
    constraints = Constraints(immutable=list(X.columns.drop("late_payments")))
    model = RecourseClassifier(
        pipeline("lr", impute=True), favorable_label=1, constraints=constraints
    ).fit(X_train, y_train)
    report = audit(model, X, y, **OPTIONS, checks="four_fifths")
    applicant = model.explain(X[:200]).counterfactuals.index[0]
    assert report.explain(applicant).advice.startswith("lower late payments from ")


@pytest.mark.parametrize("groups_apart", [False, True])
def test_auditing_the_training_rows_is_a_warning(fair, run, groups_apart):
    X, _, y, _ = fair
    groups = np.arange(len(X)) % 2 if groups_apart else "sex"
    report = run((X, X, y, y), checks="sampling", sensitive_features=groups)
    assert "The audited rows are the training rows" in report.to_text()
    assert "training rows, so" not in run(fair, checks="sampling").to_text()
