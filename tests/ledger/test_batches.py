"""Who is who in a batch, and the batches that `decide` refuses whole."""

import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cfguard import RecourseClassifier
from cfguard._ledger import subjects
from ledger_cases import day, lender, people, promise, training

KEY = uuid.UUID("c0ffee00-dead-beef-abcd-0123456789ab")
MIXED = str(KEY).title()
SPELLINGS = [KEY, str(KEY).upper(), KEY.hex, KEY.hex.upper(), MIXED]


@pytest.mark.parametrize("issued", SPELLINGS)
def test_spellings_of_a_uuid_are_one_person(ledger, issued):
    model = lender(ledger)
    model.issue(people([10, 10]), subject_ids=[issued, KEY])
    assert set(model.issue(people([10] * 5), subject_ids=SPELLINGS).commitment_ids) == {1}
    shown = ledger.commitments(subject_id=KEY.hex)["subject_id"].item()
    assert shown == str(KEY if issued == MIXED else issued)

    got = lender(ledger, 70).decide(people([50] * 5), subject_ids=SPELLINGS)
    assert set(got["reason"]) == {"override"}
    assert got["retry"].tolist() == [False, True, True, True, True]
    assert ledger.erase(str(KEY).upper()) == 1


def test_uuids_that_release_0_1_stored_as_they_came(ledger, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(subjects, "_in_one_spelling", list)
        promise(ledger, people([10] * 5), people([50, 51, 52, 53, 20]), subject_ids=SPELLINGS)
    assert ledger.commitments()["subject_id"].tolist() == list(map(str, SPELLINGS))

    model = lender(ledger, 70)
    model.decide(people([20, 53]), subject_ids=[MIXED, KEY], as_of=day(1))
    assert ledger.returns()["commitment_id"].iloc[0] == 5
    assert ledger.erase(KEY) == 5


def test_case_tells_other_ids_apart(file_ledger):
    lender(file_ledger).issue(people([10, 10]), subject_ids=["ab-c", "AB-C"])
    assert (file_ledger.erase("abc"), file_ledger.erase("AB-C")) == (0, 1)


def test_one_call_takes_a_hundred_rows_of_one_person(file_ledger):
    model, X = lender(file_ledger), people([10] * 101, np.arange(101) * 3)
    ids = (SPELLINGS * 21)[:101]
    for call in (model.issue, model.decide):
        with pytest.raises(ValueError, match=f"'{KEY}' in 101 rows.* at most 100"):
            call(X, subject_ids=ids)
    assert file_ledger.commitments().empty

    assert model.issue(X[:100], subject_ids=ids[:100]).commitment_ids.nunique() == 100
    got = model.decide(X[:100], subject_ids=ids[:100])
    assert set(got["reason"]) == {"changes_not_made"}


@pytest.mark.parametrize("savings", [10, 50])
def test_the_other_favorable_label_is_an_error(file_ledger, savings):
    lender(file_ledger).issue(people(10), subject_ids=[1], as_of=day(0))
    recoded, head = lender(file_ledger, 70, favorable_label=0), file_ledger.head()
    with pytest.raises(ValueError, match=r"promise the label 1, but .* favorable_label=0"):
        recoded.decide(people(savings), subject_ids=[1], as_of=day(1))
    assert file_ledger.head() == head

    lender(file_ledger).decide(people(50), subject_ids=[1], as_of=day(1))
    with pytest.raises(ValueError, match="favorable_label=0"):  # as a retry
        recoded.decide(people(50), subject_ids=[1], as_of=day(1))
    later = recoded.decide(people(50), subject_ids=[1], as_of=day(3))
    assert later["reason"].item() == "already_redeemed"


@pytest.fixture
def encoding(file_ledger):
    encode = make_column_transformer((OneHotEncoder(), ["city"]), remainder=StandardScaler())
    model = RecourseClassifier(make_pipeline(encode, LogisticRegression()), ledger=file_ledger)
    return model.fit(training(), training()["savings"] >= 50)


@pytest.mark.parametrize(
    ("column", "value", "rows", "message"),
    [
        ("city", "Hull", [107, 140], r"rows 107, 140 of X.*'city' has 'Hull', unseen"),
        ("city", "Hull", range(100, 160), r"rows 100, .*, 119 and more of X.*'Hull'"),
        ("age", np.nan, [159], r"row 159 of X.*NaN"),
    ],
)
def test_an_error_names_the_rows_that_the_model_fails_on(encoding, column, value, rows, message):
    promise(encoding.ledger, people(10), people(50), subject_ids=[100])
    X = people([50] * 60, 30.0).set_axis(pd.RangeIndex(100, 160))
    X.loc[rows, column] = value
    with pytest.raises(ValueError, match=message):
        encoding.decide(X, subject_ids=X.index, as_of=day(1))
    assert encoding.ledger.returns().empty


def test_a_model_that_fails_on_everyone_keeps_its_own_error(encoding):
    with pytest.raises(ValueError, match=r"^Input X contains NaN"):
        encoding.decide(people([50] * 30, np.nan), subject_ids=range(30))
