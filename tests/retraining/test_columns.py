"""Commitments meet models whose columns, dtypes or container are not the issuer's."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cfguard import ColumnMap, CommitmentClassifier, Constraints, Ledger, honor_report
from public_data import pipeline


def by_name():
    text = ["sex", "region", "housing"]
    encode = make_column_transformer((OneHotEncoder(), text), remainder=StandardScaler())
    return make_pipeline(encode, LogisticRegression())


def numbers(X):
    return X.select_dtypes("number")


@pytest.fixture(scope="module")
def points(issuer):
    return issuer.ledger.in_force().cohorts[0].regions.after


CHANGES = {
    "reordered": lambda X: X[X.columns[::-1]],
    "int to float": lambda X: X.astype({"income": "float32", "age": float}),
    "nullable": lambda X: X.astype({"age": "Int64", "sex": "category"}),
    "dropped": lambda X: X.drop(columns="years_employed"),
    "repeated index": lambda X: X.set_axis(np.arange(len(X)) % 3),
    "polars": pl.from_pandas,
}


@pytest.mark.parametrize("name", CHANGES)
def test_commitments_still_apply(name, issuer, later, points):
    change, (X, y) = CHANGES[name], later
    model = (
        clone(issuer).set_params(estimator=by_name(), constraints=None).fit(change(X), y.to_numpy())
    )
    assert (model.predict(change(points)) == 1).all()
    bare = by_name().fit(change(X), y.to_numpy())
    assert honor_report(bare, issuer.ledger).rate == bare.predict(change(points)).mean() < 0.9


def test_a_renamed_column_is_an_error_until_it_is_mapped(issuer, later, points):
    X, y = later[0].rename(columns={"income": "gross_income"}), later[1]
    bare = pipeline("lr").fit(X, y)
    for attempt in (lambda: clone(issuer).fit(X, y), lambda: honor_report(bare, issuer.ledger)):
        with pytest.raises(ValueError, match=r"ColumnMap\(renamed={'income': 'gross_income'}\)"):
            attempt()
    mapping = ColumnMap(renamed={"income": "gross_income"})
    renamed = points.rename(columns=dict(mapping.renamed))
    model = clone(issuer).set_params(column_map=mapping, constraints=None).fit(X, y)
    assert (model.predict(renamed) == 1).all()
    assert honor_report(model, issuer.ledger).rate == 1
    rate = honor_report(bare, issuer.ledger, column_map=mapping).rate
    assert rate == bare.predict(renamed).mean()


def test_an_added_column_serves_old_and_new_commitments(promise, later):
    def burden(X):
        return X["card_debt"] / X["income"]

    model = promise(pipeline("lr"))
    old = model.ledger.in_force().cohorts[0].regions.after
    X, y = later[0].assign(burden=burden), later[1]
    with pytest.raises(ValueError, match=r"added={'burden'"):
        model.fit(X, y)
    model.set_params(column_map=ColumnMap(added={"burden": burden})).fit(X, y)
    new = model.issue(X[:50], subject_ids=[f"new-{i}" for i in range(50)]).counterfactuals
    model.fit(X[500:], y[500:])
    assert (model.predict(pd.concat([old.assign(burden=burden), new])) == 1).all()


def test_a_model_that_cannot_read_an_old_level_says_where_it_met_it(issuer, later):
    X, y = later
    with pytest.raises(ValueError, match=r"(?s)rural.*open commitments"):
        clone(issuer).set_params(estimator=by_name()).fit(X.replace("rural", "city"), y)


def test_a_column_map_must_be_one(issuer, later):
    with pytest.raises(TypeError, match="must be a ColumnMap"):
        clone(issuer).set_params(column_map={"income": "salary"}).fit(*later)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("issued_on_arrays", [False, True])
@pytest.mark.parametrize("refitted_on_arrays", [False, True])
def test_arrays_go_by_position(issued_on_arrays, refitted_on_arrays, promise, later):
    def prepare(on_arrays):
        return lambda X: numbers(X).to_numpy() if on_arrays else numbers(X)

    steps = make_pipeline(StandardScaler(), LogisticRegression())
    model = promise(steps, prepare=prepare(issued_on_arrays), constraints=Constraints())
    X, y = prepare(refitted_on_arrays)(later[0]), later[1]
    assert model.fit(X, y).retrain_report_.rate == 1
    assert honor_report(steps.fit(X, y), model.ledger).rate == model.retrain_report_.rate_before
    with pytest.raises(ValueError, match="7 columns and the model has 6"):
        model.fit(np.asarray(X)[:, 1:], y)


def test_lightgbm_respells_columns(promise, later):
    def spaced(X):
        return numbers(X).rename(columns={"card_debt": "card debt"})

    boosting = LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    model = promise(boosting, prepare=spaced, constraints=Constraints())
    assert honor_report(model.estimator_, model.ledger).rate == 1


def test_any_object_with_predict_is_judged_by_the_stored_label(promise):
    class Rule:
        def predict(self, X):
            return np.where(X["sex"] == "male", "yes", "no")

    ledger = promise(pipeline("lr"), labels=("no", "yes")).ledger
    report = honor_report(Rule(), ledger)
    by_sex = report.by("sex")
    assert by_sex["rate"].to_dict() == {"female": 0, "male": 1}
    assert len(report.broken) == by_sex.loc["female", "n"]
    assert report.by(["sex", "age"], bands={"age": [40]}).loc[("male", "under 40"), "rate"] == 1
    with pytest.raises(ValueError, match="no column 'gender'"):
        report.by("gender")


def test_a_search_is_judged_like_its_best_estimator(issuer, later, points):
    search = GridSearchCV(pipeline("lr"), {"clf__C": [1]}, cv=2)
    with pytest.raises(NotFittedError):
        honor_report(search, issuer.ledger)
    assert honor_report(search.fit(*later), issuer.ledger).rate == search.predict(points).mean()


def test_no_commitments_is_no_rate(later, tmp_path):
    model = CommitmentClassifier(pipeline("lr")).fit(*later)
    report = honor_report(model, Ledger.create(tmp_path / "empty.db"))
    assert np.isnan([report.rate, report.region_rate]).all()
    assert report.broken.empty
    assert report.by("sex").empty
