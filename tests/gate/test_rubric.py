import pytest
from sklearn.linear_model import LogisticRegression

import public_data
from cfguard import audit
from cfguard.datasets import make_lending
from cfguard.gate import Gate, GateFailure, assert_rubric
from gate_kit import updated

X, y = make_lending(2000)
ROWS = ["imbalanced_data", "sensitive_attributes"]


def audited(y, checks=ROWS):
    model = public_data.pipeline(LogisticRegression()).fit(X, y)
    return audit(model, X, y, sensitive_features="sex", favorable_label=1, checks=checks)


@pytest.fixture(scope="module")
def usual():
    return audited(y)


@pytest.fixture(scope="module")
def biased():
    return audited(y.mask((X["sex"] == "female") & (X.index % 2 == 0), 0))


def test_all_nine_rows_must_be_covered_by_default(usual):
    with pytest.raises(GateFailure, match="The row model_specific was not assessed"):
        assert_rubric(usual)
    with pytest.raises(GateFailure, match="'proxies' is no rubric row"):
        assert_rubric(usual, rows=["proxies"])
    with pytest.raises(GateFailure, match="severity must be one of"):
        assert_rubric(usual, severity="high")


def test_without_a_baseline_every_finding_is_new(biased):
    with pytest.raises(GateFailure, match=r"New \w+ in sensitive_attributes"):
        assert_rubric(biased, rows=ROWS)
    with pytest.raises(GateFailure, match="New "):
        Gate({}, update=True).assert_rubric(biased, rows=ROWS, compare=False)


def test_known_findings_pass_and_new_ones_fail(usual, biased):
    before, after = (Gate(updated({}, "assert_rubric", r, rows=ROWS)) for r in (usual, biased))
    assert after.assert_rubric(biased, rows=ROWS).verdict == "pass"
    assert "Improved: No longer found" in str(after.assert_rubric(usual, rows=ROWS))
    with pytest.raises(GateFailure, match="New "):
        before.assert_rubric(biased, rows=ROWS)


def test_a_finding_that_grew_more_severe_is_new(biased):
    entries = updated({}, "assert_rubric", biased, rows=ROWS)
    entries["rubric"]["findings"] = dict.fromkeys(entries["rubric"]["findings"], "info")
    with pytest.raises(GateFailure, match="New "):
        Gate(entries).assert_rubric(biased, rows=ROWS)


def test_a_row_that_was_covered_must_stay_covered(usual):
    gate = Gate(updated({}, "assert_rubric", usual, rows=[]))
    with pytest.raises(GateFailure, match="sensitive_attributes was covered, and no longer is"):
        gate.assert_rubric(audited(y, ROWS[:1]), rows=[])
