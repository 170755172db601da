"""Codes that come back from a file as another type, and columns that are missing."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from cfguard import Constraints, Ledger, RecourseClassifier

rng = np.random.default_rng(0)
X = pd.DataFrame({"grade": rng.integers(1, 5, 600), "savings": rng.normal(5, 1, 600)})
y = (X["savings"] - X["grade"] + rng.logistic(size=600) > 2.5).astype(int)
TEXT = X["grade"].astype(str)
FORMS = {
    "text": TEXT,
    "objects": TEXT.astype(object),
    "category": TEXT.astype("category"),
    "padded": TEXT.str.zfill(2),
    "numbered category": X["grade"].astype("category"),
}
NUMBERS = {"int": X["grade"], "float": 1.0 * X["grade"], "object": X["grade"].astype(object)}


def fitted(grade, **options):
    encoder = OneHotEncoder(handle_unknown="ignore")
    encode = make_column_transformer((encoder, ["grade"]), remainder="passthrough")
    return RecourseClassifier(
        make_pipeline(encode, LogisticRegression()),
        favorable_label=1,
        constraints=Constraints(immutable=["grade"]),
        **options,
    ).fit(X.assign(grade=grade), y)


@pytest.mark.parametrize("form", FORMS)
def test_codes_read_as_numbers_are_the_same_levels(form):
    model, clean = fitted(FORMS[form]), X.assign(grade=FORMS[form])
    for grade in NUMBERS.values():
        people = X.assign(grade=grade)
        assert (model.predict_proba(people) == model.predict_proba(clean)).all()
        assert model.explain(people[:30]).to_table().equals(model.explain(clean[:30]).to_table())


def test_numbered_levels_may_come_as_text():
    model = fitted(FORMS["numbered category"])
    assert (model.predict_proba(X.assign(grade=TEXT)) == model.predict_proba(X)).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_commitment_holds_for_codes_read_as_numbers(form, tmp_path):
    ledger = Ledger.create(tmp_path / "ledger.db")
    model, people = fitted(FORMS[form], ledger=ledger), X.assign(grade=FORMS[form])[:30]
    back = model.issue(people, subject_ids=people.index).counterfactuals
    back = back.assign(grade=back["grade"].astype(int))
    assert len(back) > 5
    assert model.decide(back, subject_ids=back.index)["commitment_id"].notna().all()


def test_a_number_that_two_levels_spell_is_refused():
    model = fitted(TEXT.replace("2", "01"))
    with pytest.raises(ValueError, match=r"'grade'.*may be '01' or '1'\. Read the column as text"):
        model.predict(X)


def test_a_renamed_column_is_named():
    model = RecourseClassifier(LGBMClassifier(n_estimators=5, verbose=-1)).fit(X, y)
    with pytest.raises(ValueError, match=r"X lacks the column.*savings"):
        model.predict(X.rename(columns={"savings": "Savings"}))
