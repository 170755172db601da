"""A return is judged by its values, whatever types they come back in."""

import numpy as np
import pandas as pd
import pytest

from cfguard import (
    Constraints,
)
from ledger_cases import lender, training
from region_cases import (
    TRANSPORTS,
)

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
