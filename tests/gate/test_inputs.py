"""The gate reads a holdout as users have it, or says why it can't."""

import numpy as np
import polars as pl
import pytest

from cfguard.gate import assert_fair
from gate_kit import FAIR, Approves, Gate, holdout, outcome_of, run_gate, write_tests

X, y = holdout(400)


class Blind:
    """Like XGBoost, takes exactly the columns that it was fitted on."""

    feature_names_in_ = np.array(["score"])
    classes_ = np.array([0, 1])

    def predict(self, X):
        assert list(X.columns) == ["score"]
        return np.asarray(X["score"] >= 0.5).astype(int)


@pytest.mark.parametrize("table", [X, pl.from_pandas(X)], ids=["pandas", "polars"])
def test_the_model_need_not_take_the_sensitive_column(table):
    assert assert_fair(Blind(), table, y.to_frame(), **FAIR, max_gap=0).verdict == "pass"


@pytest.mark.parametrize("labels", [y + 1, 2 * y - 1])
def test_labels_in_another_coding_fail(labels):
    result = outcome_of(assert_fair, Blind(), X, labels, **FAIR, max_gap=1)
    assert result.verdict == "fail"
    assert "Give both the same class labels" in str(result)


def test_a_pass_says_when_no_limit_was_set():
    result = Gate({}, update=True).assert_fair(Approves(0.9, 0.1), X, y, **FAIR)
    assert "gap 0.800 (no max_gap set)" in result.summary


def test_an_error_in_a_test_is_worded_plainly(project):
    write_tests(project, "def test_it(cfguard_gate):\n    raise OSError('gone')\n")
    assert "test_it: the test failed\n" in run_gate(project).text
