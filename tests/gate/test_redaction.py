"""No error takes a person's value into a log, whoever raised it and whoever passed it on."""

import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression

from cfguard import Constraints, Ledger, RecourseClassifier, audit, group_metrics, import_advice
from cfguard._gate.redaction import describe_error
from cfguard.gate import Gate
from gate_kit import FAIR, Approves, holdout, outcome_of

NAME = """Jane "J" O'Doe"""
X, y = holdout(400)
NUMBERS = pd.DataFrame({"score": X["score"], "owner": X["group"] == "a"})
MODEL = RecourseClassifier(LogisticRegression(), favorable_label=1).fit(NUMBERS, y)
ROW = NUMBERS[:1]


class Picky(LogisticRegression):
    def decision_function(self, X):
        if not X["score"].isin(NUMBERS["score"]).all():
            raise ValueError(f"No record of {NAME!r}\nin the bureau's file")
        return super().decision_function(X)


def imported(ledger, before, after, subject_id=1, **options):
    options |= {"subject_ids": [subject_id], "favorable_label": 1, "issued_at": "2025-01-01"}
    import_advice(ledger, before, after, **options)


CALLS = {
    "a number": lambda _: MODEL.predict(ROW.assign(score=NAME)),
    "a flag": lambda _: MODEL.predict(ROW.assign(owner=NAME)),
    "an unlisted level": lambda ledger: imported(
        ledger,
        X[:1].assign(group=NAME),
        X[:1],
        constraints=Constraints(ordinal={"group": ["a", "b"]}),
    ),
    "an index label": lambda _: MODEL.explain(ROW.set_axis([NAME]), bounds={"score": ([1], [0])}),
    "a subject ID": lambda ledger: imported(ledger, ROW, ROW.assign(score=1), NAME * 30),
    "a true label": lambda _: group_metrics(
        [NAME, 1], [0, 1], sensitive_features=["a", "b"], favorable_label=1
    ),
    "passed on by an import": lambda ledger: imported(ledger, ROW, ROW.assign(score=NAME)),
    "passed on by the audit": lambda _: audit(
        MODEL,
        NUMBERS,
        y,
        sensitive_features="owner",
        favorable_label=1,
        X_train=ROW.assign(score=NAME),
        y_train=[1],
    ),
    "passed on by the search": lambda _: (
        RecourseClassifier(
            Picky(), favorable_label=1, constraints=Constraints(steps={"score": 7e-5})
        )
        .fit(NUMBERS, y)
        .explain(ROW)
    ),
    "compiled code": lambda _: group_metrics(
        [0, 1], [0, 1], sensitive_features=[1, 2], favorable_label=1, bands={"group": [NAME]}
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_value_in_an_error_is_shown_only_on_request(call, tmp_path):
    with pytest.raises(ValueError, match="Doe") as raised:
        call(Ledger.create(tmp_path / "ledger.db"))
    hidden = "\n".join(describe_error(raised.value))
    assert "Jane" not in hidden
    assert "Doe" not in hidden
    assert "Values are hidden" in hidden
    assert "Doe" in "\n".join(describe_error(raised.value, show_values=True))


def test_the_gate_hides_cells_and_keeps_the_name_of_their_column():
    in_x = str(outcome_of(Gate().assert_consistent, MODEL, NUMBERS.assign(score=NAME), y))
    assert "Column 'score' held numbers at fit, but now holds ***." in in_x
    in_y = str(outcome_of(Gate().assert_fair, Approves(), X, [NAME] * len(X), **FAIR))
    assert "y holds ***," in in_y


def test_an_error_about_an_option_is_shown_whole():
    check = outcome_of(Gate().assert_fair, Approves(), X, y, **FAIR, max_gap=5)
    assert "from 0 to 1, such as 0.05 for 5%, not 5." in str(check)


@pytest.mark.parametrize("model", [None, 3, LogisticRegression(), CalibratedClassifierCV()])
def test_what_is_no_fitted_model_fails_the_check(model):
    assert outcome_of(Gate().assert_consistent, model, X, y).summary == "could not be checked"
