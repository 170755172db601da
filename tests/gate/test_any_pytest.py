"""The plugin under any pytest. tox also runs this file under pytest 6 and 7, with pluggy 1.0."""

import pytest

IS_TOO_OLD = int(pytest.__version__.partition(".")[0]) < 7
GATE_TEST = """
import pandas as pd

class Model:
    def predict(self, X):
        return X["score"] > 0

def test_it(cfguard_gate):
    X = pd.DataFrame({"score": [0, 1]})
    cfguard_gate.assert_consistent(Model(), X, [False, True], min_accuracy=1)
"""


def test_a_project_that_does_not_use_cfguard_runs(pytester):
    pytester.makepyfile("import sys\ndef test_it(): assert 'cfguard' not in sys.modules")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize("flags", [[], ["--cfguard-update"]])
def test_the_gate_works_or_says_which_pytest_it_needs(pytester, flags):
    pytester.makepyfile(GATE_TEST)
    result = pytester.runpytest_subprocess(*flags)
    assert bool(result.ret) == IS_TOO_OLD
    assert ("needs pytest 7 or later" in f"{result.stdout}{result.stderr}") == IS_TOO_OLD
