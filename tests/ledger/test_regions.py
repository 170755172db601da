"""Which returns a commitment covers: any file that got better, and nothing absurd."""

import io
import re
import shutil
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
    Ledger,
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
    GRADES,
    NO_DATA,
    applicants,
    is_covered,
    issuer,
    read_export,
    with_burden,
)

KEPT = ["honored", "override"]
AMOUNTS = ["income", "debt", "util", "late", "deposit", "value", "age"]


class Issued:
    """Commitments of one model. Each call of `decide` gets a fresh copy of the ledger."""

    def __init__(self, kind, folder):
        self.folder, self.ledger = folder, Ledger.create(folder / "ledger.db")
        self.model, X = issuer(self.ledger, kind), applicants(400, seed=1)[0]
        advice = self.model.issue(X, subject_ids=X.index)
        self.told, self.asked = advice.counterfactuals, advice.regions.asked
        self.asked.index = self.told.index
        self.levers = self.model.levers_
        # Its copy refuses everyone, and takes any value.
        self.judge = lender(None, np.inf, X=applicants(50)[0], column="age", constraints=None)

    def decide(self, back):
        copy = shutil.copy(self.folder / "ledger.db", self.folder / "copy.db")
        return self.judge.set_params(ledger=Ledger(copy)).decide(back, subject_ids=back.index)

    def kept(self, back):
        return self.decide(back)["reason"].isin(KEPT)


@pytest.fixture(scope="module", params=["lr", "hgb"])
def issued(request, tmp_path_factory):
    made = Issued(request.param, tmp_path_factory.mktemp("regions"))
    assert len(made.told) > 100
    return made


TRANSPORTS = {
    "as it is": lambda X: X,
    "JSON": lambda X: pd.read_json(io.StringIO(X.to_json(double_precision=15))).loc[X.index],
    "CSV": lambda X: pd.read_csv(io.StringIO(X.to_csv()), index_col=0),
    "text": lambda X: X.astype(str),
    "form": lambda X: X.astype(object).fillna("").astype(str),
}


@pytest.mark.parametrize("seed", range(3))
def test_a_file_that_is_nowhere_worse_is_covered(issued, seed):
    rng, back = np.random.default_rng(seed), issued.told.copy()
    for name in AMOUNTS:
        lever = issued.levers.loc[name]
        if lever["better"] in ("higher", "lower"):
            end, pick = (
                (lever["high"], np.maximum)
                if lever["better"] == "higher"
                else (lever["low"], np.minimum)
            )
            moved = back[name] + rng.choice([0, 0.1, 1], len(back)) * (end - back[name])
            moved = pick(back[name], moved.round(3 if name == "util" else 0))
            back[name] = moved.where(back[name] != NO_DATA, NO_DATA)
    back["deposit"] = back["deposit"].clip(upper=back["value"] / 2)
    back["grade"] = [rng.choice(GRADES[GRADES.index(grade) :]) for grade in back["grade"]]
    back["job"] = back["job"].where(rng.random(len(back)) < 0.5, "manager")
    assert (back != issued.told).mean(axis=None) > 0.3
    assert issued.kept(with_burden(back)).all()


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e12, -1e12, NO_DATA, np.nan])
def test_no_absurd_value_overrides_the_model(issued, value):
    names = np.resize([*AMOUNTS, "burden"], len(issued.told))
    back = issued.told.astype(dict.fromkeys(names, float))
    for name in set(names):
        back.loc[names == name, name] = value
    changed = ~((back == issued.told) | (back.isna() & issued.told.isna())).all(axis=1)
    got = issued.decide(back)[changed]
    assert len(got) > 100
    assert set(got["reason"]) <= {"drifted", "unverified", "changes_not_made"}
    assert (got["decision"] == got["model_decision"]).all()


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("debt", NO_DATA, "unverified"),
        ("income", 120_010, "unverified"),
        ("income", 120_000, "override"),
        ("deposit", lambda X: X["value"] / 2 + 100, "unverified"),
        ("util", np.nan, "changes_not_made"),
    ],
)
def test_an_asked_change_is_met_only_by_a_real_value(issued, name, value, reason):
    asked = issued.told[issued.asked[name]]
    got = issued.decide(with_burden(asked.assign(**{name: value})))
    assert set(got["reason"]) == {reason}
    assert reason == "override" or set(got["detail"]) == {name}


def test_a_ratio_must_follow_from_its_inputs(issued):
    assert set(issued.decide(issued.told.assign(burden=50.0))["reason"]) == {"drifted"}
    assert issued.kept(issued.told.assign(burden=issued.told["burden"].round(2))).all()


def test_a_setback_counts_only_where_the_rest_makes_up_for_it(issued):
    told = issued.told[(issued.told["late"] == 0) & (issued.told["util"] > 0.6)]
    setback = told.assign(late=2)
    assert len(told) > 5
    assert issued.kept(setback).mean() < 0.2
    assert issued.kept(setback.assign(util=0.0, grade="a")).all()
    assert not issued.kept(setback.assign(util=0.0, grade="a", late=30)).any()
    assert not issued.kept(told.assign(util=0.0, age=told["age"] + 2)).any()


def wandered(told, asked, seed):
    """Let some values become another person's, and others move a little."""
    rng, others = np.random.default_rng(seed), applicants(len(told), seed + 10)[0]
    back = told.copy()
    for name in told:
        swapped = rng.random(len(told)) < np.where(asked[name], 0.1, 0.2)
        if name in AMOUNTS:
            nudged = (told[name] * rng.normal(1, 0.02, len(told))).round(3 if name == "util" else 0)
            back[name] = nudged.where(~asked[name] & (told[name] != NO_DATA), told[name])
        back[name] = back[name].mask(swapped, others[name].to_numpy())
    return with_burden(back)


def test_it_covers_about_what_the_issuing_model_accepts(issued):
    returns = [wandered(issued.told, issued.asked, seed) for seed in range(4)]
    kept = np.concatenate([issued.kept(back) for back in returns])
    accepted = issued.model.predict(pd.concat(returns)) == 1
    assert 0.3 < kept.mean() < accepted.mean() < 0.97
    assert accepted[kept].mean() > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_an_auditor_gets_the_same_answers_from_the_format_page(issued, seed, tmp_path):
    issued.ledger.export(export := tmp_path / "export.jsonl")
    back = wandered(issued.told, issued.asked, seed)
    pairs = zip(read_export(export), back.to_dict("records"), strict=True)
    assert issued.kept(back).tolist() == [is_covered(*stored, row) for stored, row in pairs]


def as_number(text):
    return float(text.replace(",", ""))


def allowed_by(text):
    """Yield each column that a letter names, with the values at the ends of what it allows."""
    for line in re.findall("  - (.*)", text):
        if change := re.fullmatch(
            r"(\w+) (\w+) from .*? to (at \w+ )?(\S+)(?: \(\w+ to (\S+)\))?", line
        ):
            verb, name, is_open, goal, far = change.groups()
            end = "a" if name == "grade" else "0" if verb == "Lower" else "1e300"
            yield name, [goal, far or (end if is_open else goal)]
        elif not line.endswith(", as now"):
            name, values = line.split(": ")
            yield name, re.split(" or | to ", values.removeprefix("from "))


@pytest.mark.parametrize("own_template", [False, True])
def test_every_value_that_a_letter_allows_is_kept(issued, own_template, tmp_path):
    (template := tmp_path / "all").write_text(
        "{% for x in changes + keep %}  - {{ x }}\n{% endfor %}"
    )
    told, rng = issued.told[:40], np.random.default_rng(0)
    letters = [
        letter(issued.ledger, number + 1, template=template if own_template else None)
        for number in range(len(told))
    ]
    assert own_template or max(text.count("\n") for text in letters) < 30
    for transport in TRANSPORTS.values():
        rows = told.to_dict("records")
        for row, text in zip(rows, letters, strict=True):
            for name, values in allowed_by(text):
                value = str(rng.choice(values))
                row[name] = value if name in ("grade", "job") else as_number(value)
        back = with_burden(pd.DataFrame(rows, told.index))
        assert issued.kept(transport(back)).all()


def test_likely_returns_are_covered_and_vary(issued):
    (cohort,) = issued.ledger.in_force().cohorts
    drawn = cohort.regions.sample(np.random.default_rng(0)).set_axis(issued.told.index)
    assert issued.kept(drawn).all()
    assert (drawn["income"] != issued.told["income"]).mean() > 0.9
    assert (drawn["branch"] == issued.told["branch"]).all()
    assert (drawn["debt"].eq(NO_DATA) == issued.told["debt"].eq(NO_DATA)).all()
    # Some go beyond the drift that always counts, where the rest of the file makes up for it.
    assert (issued.told["income"] - drawn["income"]).max() > 0.05 * issued.levers["scale"]["income"]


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
    assert reasons_for(model, back) <= set(KEPT)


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


def test_a_code_that_goes_into_an_encoder_is_a_category(issued):
    good = issued.told[issued.told["branch"] == 101]
    assert not issued.kept(good.assign(branch=103)).any()
    assert issued.kept(good.assign(branch=102)).mean() < 0.1
    assert issued.kept(issued.told[issued.told["branch"] == 102].assign(branch=101)).all()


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


CODES = pd.Series(np.arange(101) % 3 + 1)


@pytest.mark.parametrize("transport", ["CSV", "text", "form", "JSON"])
@pytest.mark.parametrize(
    "column",
    [
        CODES.astype("category"),
        CODES.astype(str).astype(object),
        "0" + CODES.astype(str),
        CODES.map({1: "a", 2: "b"}),
        CODES.map({1: 1.0, 2: 2.0}),
        CODES > 1,
        CODES.map({1: True, 2: False}),
    ],
    ids=["category", "digits", "zeros", "text", "number", "flag", "flag with gaps"],
)
def test_a_retyped_file_is_judged_as_the_clean_one(file_ledger, column, transport):
    X = training().assign(extra=column)
    firm = Constraints(immutable=["age", "city", "extra"], tolerance={"extra": 0})
    told = lender(file_ledger, X=X, constraints=firm).issue(X[:6], subject_ids=range(6))
    back = told.counterfactuals.assign(extra=column[[0, 1, 2, 4, 5, 3]].array)
    stricter = lender(file_ledger, 70, X=X, constraints=firm)
    got = stricter.decide(TRANSPORTS[transport](back), subject_ids=range(6))
    unchanged = back["extra"].astype(str).fillna("") == X["extra"][:6].astype(str).fillna("")
    assert got["reason"].tolist() == np.where(unchanged, "override", "drifted").tolist()


def test_a_date_that_comes_back_as_a_number_is_refused(file_ledger):
    X = training().assign(opened=pd.Timestamp("2020-01-01"))
    model = lender(file_ledger, X=X)
    back = model.issue(X[:1], subject_ids=[1]).counterfactuals
    with pytest.raises(ValueError, match=r"'opened'.*1577836800000.*unit="):
        model.decide(back.assign(opened=1577836800000), subject_ids=[1])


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
