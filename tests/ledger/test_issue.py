import uuid
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from cfguard import Constraints, Linked, RecourseClassifier, Terms, honor_report
from cfguard._times import as_time
from ledger_cases import CONSTRAINTS, Cutoff, day, lender, people, training


def test_only_refused_rows_get_a_commitment(ledger):
    X = people([10, 80, 20]).set_axis([7, 3, 7])
    advice = lender(ledger).issue(X, subject_ids=[101, 102, 103], as_of=day(0))

    assert advice.commitment_ids.index.tolist() == [7, 3, 7]
    assert advice.commitment_ids.fillna(0).tolist() == [1, 0, 2]
    stored = ledger.commitments(day(1))
    assert stored["subject_id"].tolist() == [101, 103]
    assert stored["expires_at"].tolist() == [day(365)] * 2
    (cohort,) = ledger.in_force(day(1)).cohorts
    pd.testing.assert_frame_equal(
        cohort.regions.after, advice.counterfactuals.reset_index(drop=True)
    )


def test_nothing_to_promise_writes_nothing(file_ledger):
    head = file_ledger.head()
    assert lender(file_ledger).issue(people(80), subject_ids=[1]).commitment_ids.isna().all()
    assert file_ledger.head() == head


def test_a_repeat_adds_nothing_even_later_reordered_or_retrained(ledger):
    X = people([10, 20, 10])
    first = lender(ledger).issue(X, subject_ids=[1, 2, 1], as_of=day(0)).commitment_ids
    assert first.tolist() == [1, 2, 1]
    head = ledger.head()
    retyped = training().astype({"savings": float})[["city", "age", "savings"]]

    for model, when in [(lender(ledger), 0), (lender(ledger), 30), (lender(ledger, X=retyped), 31)]:
        again = model.issue(
            X[["age", "city", "savings"]], subject_ids=["1", "2", "1"], as_of=day(when)
        )
        assert again.commitment_ids.tolist() == [1, 2, 1]
    assert ledger.head() == head


def test_new_advice_leaves_the_earlier_promise_open(ledger):
    lender(ledger, 50).issue(people(10), subject_ids=[1])
    stricter = lender(ledger, 70)
    stricter.issue(people(10), subject_ids=[1])

    assert ledger.commitments()["status"].tolist() == ["open", "open"]
    assert stricter.decide(people(50), subject_ids=[1])["reason"].item() == "override"


@pytest.mark.parametrize(
    "options",
    [
        {"terms": Terms(timedelta(days=700))},
        {"constraints": Constraints(immutable=["age", "city"], tolerance={"age": 5})},
    ],
)
def test_the_same_advice_on_other_terms_is_another_promise(file_ledger, options):
    lender(file_ledger).issue(people(10), subject_ids=[1])
    assert (
        lender(file_ledger, **options).issue(people(10), subject_ids=[1]).commitment_ids.item() == 2
    )


def test_advice_is_promised_anew_once_it_has_ended(ledger):
    model = lender(ledger)

    def issue(when):
        return model.issue(people(10), subject_ids=[1], as_of=day(when)).commitment_ids.item()

    assert [issue(0), issue(365), issue(366)] == [1, 1, 2]
    model.decide(people(50), subject_ids=[1], as_of=day(400))
    assert [issue(366), issue(401)] == [2, 3]


@pytest.mark.parametrize("issued", [[7], [7.0], np.array([7]), ["7"], [" 7 "], ["7.0"]])
def test_spellings_of_an_id_are_one_person(file_ledger, issued):
    model = lender(file_ledger)
    model.issue(people(10), subject_ids=issued)
    returned = model.decide(people([10] * 4), subject_ids=[7, np.float32(7), "7", "007"])
    assert returned["commitment_id"].fillna(0).tolist() == [1, 1, 1, 0]


def test_large_and_textual_ids_stay_exact(ledger):
    ids = [2**53 + 1, 2.0, uuid.UUID(int=5), "O'Brien; DROP TABLE--", "Zoë"]
    lender(ledger).issue(people([10] * 5), subject_ids=ids)
    assert ledger.commitments()["subject_id"].tolist() == [str(2**53 + 1), "2", *map(str, ids[2:])]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subject_ids": [1]}, "1 values, but X has 2"),
        ({"subject_ids": [1, None]}, r"subject_ids\[1\] is missing"),
        ({"subject_ids": np.array([1, np.nan])}, "missing"),
        ({"subject_ids": ["a", " "]}, "missing"),
        ({"subject_ids": [1, 1.5]}, "1.5"),
        ({"subject_ids": [True, False]}, "True"),
        ({"subject_ids": np.array([1, 2.0**60])}, "lost digits"),
        ({"subject_ids": np.array([1, 2**25], dtype="float32")}, "lost digits"),
        ({"subject_ids": ["a", "b\0"]}, "one line"),
        ({"as_of": "01/02/2025"}, "ISO 8601"),
        ({"option": -1}, "option is -1"),
        ({"sensitive_features": "gender"}, "gender"),
    ],
)
def test_bad_input_leaves_the_ledger_untouched(file_ledger, path, arguments, message):
    content = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        lender(file_ledger).issue(people([10, 20]), **{"subject_ids": [1, 2]} | arguments)
    assert path.read_bytes() == content


@pytest.mark.parametrize("missing", ["favorable_label", "constraints", "ledger"])
def test_issue_names_what_it_needs(file_ledger, missing):
    model = lender(file_ledger).set_params(**{missing: None})
    with pytest.raises(ValueError, match=missing):
        model.issue(people(10), subject_ids=[1])


@pytest.mark.parametrize("method", ["issue", "decide"])
def test_an_unfitted_model_is_refused(file_ledger, method):
    model = RecourseClassifier(
        Cutoff(), favorable_label=1, constraints=CONSTRAINTS, ledger=file_ledger
    )
    with pytest.raises(NotFittedError, match="FrozenEstimator"):
        getattr(model, method)(people(10), subject_ids=[1])


def test_the_name_of_a_column_is_not_taken_for_ids(file_ledger):
    with pytest.raises(TypeError, match=r"X\['id'\]"):
        lender(file_ledger).issue(people([10, 20]).assign(id=[1, 2]), subject_ids="id")
    with pytest.raises(TypeError, match="column of IDs"):
        file_ledger.erase(pd.DataFrame({"id": [1, 2]}))


@pytest.mark.parametrize("seed", [None, 0])
def test_a_model_that_predicts_at_random_promises_nothing(file_ledger, seed):
    model = RecourseClassifier(
        DummyClassifier(strategy="uniform", random_state=seed),
        favorable_label=1,
        constraints=CONSTRAINTS,
        ledger=file_ledger,
    ).fit(training(), np.arange(101) % 2)
    with pytest.raises(ValueError, match="predicts at random"):
        model.issue(training()[:20], subject_ids=range(20))
    assert file_ledger.commitments().empty


def test_the_third_of_three_classes_is_promised_and_kept(file_ledger):
    X = training()[["savings"]]

    def fit(edges):
        model = RecourseClassifier(
            DecisionTreeClassifier(),
            favorable_label="c",
            constraints=Constraints(),
            ledger=file_ledger,
        )
        return model.fit(X, np.array(list("abc"))[np.digitize(X["savings"], edges)])

    back = fit([30, 60]).issue(X.iloc[[10, 40, 70]], subject_ids=[1, 2, 3]).counterfactuals
    got = fit([30, 80]).decide(back, subject_ids=[1, 2])
    assert got[["decision", "model_decision"]].to_numpy().tolist() == [["c", "b"]] * 2


def test_one_hot_groups_ordinal_levels_and_relations_are_judged_on_return(file_ledger):
    rng, schools = np.random.default_rng(0), ["none", "high", "college", "master"]
    X = pd.get_dummies(pd.Series(rng.choice(list("abc"), 300))).assign(
        school=rng.choice(schools, 300), age=rng.integers(20, 60, 300)
    )
    constraints = Constraints(
        one_hot=[list("abc")],
        ordinal={"school": schools},
        relations=[Linked("age", follows="school", per_unit=2)],
    )
    encode = make_column_transformer(
        (OrdinalEncoder(categories=[schools]), ["school"]), remainder="passthrough"
    )
    model = RecourseClassifier(
        make_pipeline(encode, DecisionTreeClassifier()),
        favorable_label=True,
        constraints=constraints,
        ledger=file_ledger,
    ).fit(X, X["c"] & X["school"].isin(schools[2:]))
    refused = pd.DataFrame({"a": [True], "b": False, "c": False, "school": "none", "age": 30})
    told = model.issue(refused, subject_ids=[1]).counterfactuals
    assert told.iloc[0].tolist() == [False, False, True, "college", 34]

    changes = [{"school": "high"}, {"b": True}, {"age": 400}, {"school": "master", "c": 1}]
    got = [model.decide(told.assign(**c), subject_ids=[1])["reason"].item() for c in changes]
    assert got == ["changes_not_made", "drifted", "drifted", "honored"]


def test_scaled_features_are_refused(file_ledger):
    X = StandardScaler().fit_transform(training()[["savings", "age"]])
    model = RecourseClassifier(
        LogisticRegression(), favorable_label=True, constraints=Constraints(), ledger=file_ledger
    )
    with pytest.raises(ValueError, match="Wrap the whole Pipeline"):
        model.fit(X, X[:, 0] > 0).issue(X[:1], subject_ids=[1])


def test_a_value_just_past_a_split_survives_the_round_trip(ledger):
    X = pd.DataFrame({"score": np.array([0.0, 0.5003, 0.5005, 1.1], dtype="float32")})
    model = RecourseClassifier(
        DecisionTreeClassifier(),
        favorable_label=1,
        constraints=Constraints(steps={"score": 0.01}, better="either"),
        durability=None,
        ledger=ledger,
    ).fit(X, [0, 0, 1, 1])
    model.issue(X[:1], subject_ids=[1])

    assert ledger.in_force().cohorts[0].regions.after["score"].item() == np.float32(0.51)
    assert honor_report(model, ledger).rate == 1
    assert (
        model.decide(pd.DataFrame({"score": [0.51]}), subject_ids=[1])["reason"].item() == "honored"
    )


def test_any_option_can_be_promised(file_ledger):
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 100, (300, 2)), columns=["a", "b"])
    model = RecourseClassifier(
        LogisticRegression(), favorable_label=True, constraints=Constraints(), ledger=file_ledger
    )
    refused = pd.DataFrame({"a": [40], "b": [40]})
    second = model.fit(X, X["a"] + X["b"] > 100).explain(refused, n_options=2).options[1]
    model.issue(refused, subject_ids=[1], option=1)
    pd.testing.assert_frame_equal(file_ledger.commitment(1).region.after, second.counterfactuals)


def test_many_small_calls_load_as_one_cohort(ledger):
    model = lender(ledger)
    for number in range(5):
        model.issue(people(number), subject_ids=[number], sensitive_features={"sex": ["f"]})
    (cohort,) = ledger.in_force().cohorts
    assert cohort.regions.before["savings"].tolist() == [0, 1, 2, 3, 4]
    assert cohort.groups["sex"].tolist() == ["f"] * 5


def test_a_clock_that_runs_ahead_hides_no_commitment(file_ledger):
    lender(file_ledger).issue(people(10), subject_ids=[1], as_of=as_time() + timedelta(hours=9))
    assert len(file_ledger.in_force()) == 1
    assert len(file_ledger.in_force(as_time())) == 0


@pytest.mark.parametrize(
    "given",
    [
        "2025-01-01",
        "2025-01-01T01:00+01:00",
        date(2025, 1, 1),
        datetime(2025, 1, 1),
        datetime(2025, 1, 1, 9, tzinfo=timezone(timedelta(hours=9))),
        np.datetime64("2025-01-01"),
        pd.Timestamp("2024-12-31 19:00", tz="America/New_York"),
    ],
)
def test_every_form_of_a_time_reads_alike(given):
    assert as_time(given).isoformat() == "2025-01-01T00:00:00+00:00"


@pytest.mark.parametrize("given", [2025, "now", "", pd.NaT, np.datetime64("NaT"), "9999-12-31"])
def test_what_is_no_time_is_refused(given):
    with pytest.raises(ValueError, match="not a time"):
        as_time(given)
