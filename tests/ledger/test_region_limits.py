"""Where a region ends: at bounds, relations and codes, and in imports, draws and erasure."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)

from cfguard import (
    CommitmentClassifier,
    Constraints,
    Derived,
    Linked,
    Ratio,
    RecourseClassifier,
    honor_report,
    letter,
)
from cfguard.datasets import make_lending
from ledger_cases import day, lender, people, promise, training
from region_cases import (
    CONSTRAINTS,
    applicants,
    issuer,
    with_burden,
)


def test_the_bounds_of_one_applicant_end_their_region(file_ledger):
    lender(file_ledger).issue(
        people([10, 10]), subject_ids=[1, 2], bounds={"savings": (None, [60, 80])}
    )
    assert "at least 50 (up to 60)" in letter(file_ledger, 1)
    got = lender(file_ledger, 99).decide(people([70, 70]), subject_ids=[1, 2])
    assert got["reason"].tolist() == ["unverified", "override"]


def test_a_debt_may_be_paid_off_though_nobody_had_none(file_ledger):
    X, y = make_lending(1500)
    X = X[["income", "card_debt"]].clip(lower=1000)
    model = RecourseClassifier(
        make_pipeline(StandardScaler(), LogisticRegression()),
        favorable_label=1,
        constraints=Constraints(immutable=["income"]),
        ledger=file_ledger,
    ).fit(X, y)
    told = model.issue(X[:99], subject_ids=range(99)).counterfactuals
    for debt, reason in [(-1, "unverified"), (0, "honored")]:
        got = model.decide(told.assign(card_debt=debt), subject_ids=told.index)
        assert set(got["reason"]) == {reason}


def test_a_derived_column_may_be_whatever_its_inputs_give(file_ledger):
    def with_square(X):
        return X.assign(square=X["savings"] ** 2.0)

    X = with_square(training())
    constraints = Constraints(
        immutable=["age", "city"], relations=[Derived("square", "savings", np.square)]
    )
    lender(file_ledger, X=X, constraints=constraints).issue(X.iloc[[10] * 3], subject_ids=range(3))
    back = X.iloc[[10] * 3].assign(savings=100, square=[1e4, 1e6, np.nan])
    got = lender(file_ledger, 200, X=X).decide(back, subject_ids=range(3))
    assert got["reason"].tolist() == ["override", "drifted", "drifted"]


def fitted(ledger, X, y, **constraints):
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    options = {"favorable_label": True, "constraints": Constraints(**constraints), "ledger": ledger}
    return RecourseClassifier(model, **options).fit(X, y)


def uniform(**ends):
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.uniform(*each, 600) for name, each in ends.items()})


def reasons_for(model, back):
    return set(model.decide(back, subject_ids=back.index)["reason"])


@pytest.mark.parametrize("returned", ["float32", "float64"])
@pytest.mark.parametrize("stored", ["float32", "float64"])
def test_the_end_of_a_range_counts_in_either_precision(file_ledger, stored, returned):
    X = uniform(score=(0.1, 2)).astype(stored)
    model = fitted(file_ledger, X, X["score"] > 0.7, bounds={"score": (None, 1.1)})
    told = model.issue(X[:20], subject_ids=range(20)).counterfactuals
    assert "(up to 1.1)" in letter(file_ledger, 1)
    assert reasons_for(model, told.assign(score=1.1001).astype(returned)) == {"unverified"}
    assert reasons_for(model, told.assign(score=1.1).astype(returned)) == {"honored"}


def test_a_small_income_may_not_vanish_behind_a_ratio(file_ledger):
    X = uniform(debt=(0, 300), income=(0, 1)).assign(income=lambda X: 300 * 100 ** X["income"])
    X = with_burden(X)
    ratio = Ratio("burden", "debt", "income")
    model = fitted(file_ledger, X, X["burden"] < 0.2, immutable=["income"], relations=[ratio])
    told = model.issue(X, subject_ids=X.index).counterfactuals
    assert reasons_for(model, with_burden(told[told["debt"] > 5].assign(income=1.0))) == {"drifted"}


def test_a_linked_column_may_follow_as_far_as_the_letter_allows(file_ledger):
    X = uniform(tenure=(0, 30), age=(20, 60)).round()
    link = Linked("age", follows="tenure")
    model = fitted(file_ledger, X, X["tenure"] - X["age"] / 5 > 2, relations=[link])
    told = model.issue(X, subject_ids=X.index).counterfactuals
    assert "(up to 30)" in letter(file_ledger, 1)
    back = told.assign(tenure=30.0, age=told["age"] + 30 - told["tenure"])
    assert reasons_for(model, back) <= {"honored", "override"}


def test_the_letter_leaves_out_a_code_within_the_range(file_ledger):
    lender(
        file_ledger,
        constraints=Constraints(immutable=["age", "city"], special={"savings": [9, 98]}),
    ).issue(people(10), subject_ids=[1])
    assert "at least 50 (up to 100), other than 98\n" in letter(file_ledger, 1)


def test_dummies_are_one_category_in_the_letter_and_on_return(file_ledger):
    X = uniform(savings=(0, 1), home=(0, 1))
    X = X[["savings"]].assign(home_own=1 * (X["home"] > 0.5), home_rent=1 * (X["home"] <= 0.5))
    groups = [["home_own", "home_rent"]]
    model = fitted(file_ledger, X, X["savings"] + X["home_own"] > 1.3, one_hot=groups)
    told = model.issue(X, subject_ids=X.index).counterfactuals
    owners = told[X.loc[told.index, "home_own"] == 1]
    assert reasons_for(model, owners.assign(home_own=0, savings=1.0)) == {"drifted"}
    assert any("- Change home from rent to own\n" in letter(file_ledger, n) for n in range(1, 9))


def test_an_outlier_that_looks_like_a_code_is_erased_too(file_ledger, path):
    X = uniform(savings=(0, 100), income=(1000, 3000)).round()
    X.loc[:2, ["savings", "income"]] = 1, 123_457
    fitted(file_ledger, X, X["savings"] > 50).issue(X[:30], subject_ids=range(30))
    promise(file_ledger, X[:30], X[:30].assign(savings=200))
    assert b"123457" in path.read_bytes()
    file_ledger.erase([0, 1, 2])
    assert b"123457" not in path.read_bytes()


def test_an_imported_value_of_zero_may_get_better(file_ledger):
    before = people([10] * 3, age=[0, 40, 50])
    better = Constraints(better={"age": "higher"})
    promise(file_ledger, before, before.assign(savings=50), constraints=better)
    got = lender(file_ledger, 99).decide(people(50, age=60), subject_ids=[0], as_of=day(1))
    assert got["reason"].item() == "override"


def test_imported_advice_covers_nothing_absurd_either(file_ledger):
    before = people([10] * 6, age=[30.0] * 6)
    better = Constraints(better={"age": "higher"})
    promise(file_ledger, before, before.assign(savings=50), constraints=better)
    back = people([500, 1e12, np.inf, 50, 50, 50], age=[30, 30, 30, 60, 1e6, 20])
    got = lender(file_ledger, 99, column="age").decide(back, subject_ids=range(6), as_of=day(1))
    assert got["reason"].tolist() == [
        *("override", "unverified", "unverified"),
        *("override", "drifted", "drifted"),
    ]


def test_no_draw_invents_a_code_that_an_import_took_for_an_amount(file_ledger):
    X, y = applicants(500)
    X = X[["income", "branch"]]
    promise(file_ledger, X[:20], X[:20].assign(income=100_000.0), issued_at=pd.Timestamp.now())
    encode = make_column_transformer((OneHotEncoder(), ["branch"]), remainder=PowerTransformer())
    model = make_pipeline(encode, LogisticRegression())
    assert honor_report(model.fit(X, y), file_ledger).region_rate > 0.5


@pytest.mark.parametrize("step", [FunctionTransformer(np.log), PowerTransformer("box-cox")])
def test_draws_stay_where_a_log_can_take_them(file_ledger, step):
    X, y = make_lending(1500)
    X = X[["income", "savings", "card_debt", "loan_amount"]]
    model = CommitmentClassifier(
        make_pipeline(step, LogisticRegression()),
        favorable_label=1,
        constraints=Constraints(immutable=["income", "savings"]),
        ledger=file_ledger,
    ).fit(X, y)
    assert model.issue(X[:500], subject_ids=range(500)).found.sum() > 50
    assert honor_report(model.fit(X, y), file_ledger).region_rate > 0.9


def test_commitments_of_many_fits_are_read_together_and_judged_apart(file_ledger):
    for number, most in enumerate([60, 80, 100]):
        lender(file_ledger, X=training()[: most + 1]).issue(people(10), subject_ids=[number])
    assert len(file_ledger.in_force().cohorts) == 1
    got = lender(file_ledger, 99).decide(people([70, 90, 90]), subject_ids=range(3))
    assert got["reason"].tolist() == ["unverified", "unverified", "override"]


def test_the_same_advice_keeps_its_commitment_unless_a_tolerance_was_changed(file_ledger):
    X = applicants(30, seed=1)[0]
    model = issuer(file_ledger)
    first = model.issue(X, subject_ids=X.index).commitment_ids
    assert model.issue(X, subject_ids=X.index).commitment_ids.equals(first)
    model.set_params(constraints=replace(CONSTRAINTS, tolerance={"age": 3}))
    assert model.issue(X, subject_ids=X.index).commitment_ids.min() > first.max()


def test_the_rule_holds_no_value_of_one_person(file_ledger, tmp_path):
    X, y = make_lending(300)
    X = X[["income", "savings", "card_debt"]] + np.random.default_rng(0).random((300, 3)).round(4)
    X["town"] = ["Ab Kettleby", *np.resize(["Leeds", "York"], 299)]
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder=PowerTransformer())
    RecourseClassifier(
        make_pipeline(encode, LogisticRegression()),
        favorable_label=1,
        constraints=Constraints(),
        ledger=file_ledger,
    ).fit(X, y).issue(X, subject_ids=X.index)
    file_ledger.erase(X.index)
    file_ledger.export(export := tmp_path / "export")
    assert "Leeds" in export.read_text()
    assert not [
        value
        for value in X.to_numpy().ravel()[:-1]
        if value not in ("Leeds", "York") and str(value) in export.read_text()
    ]
