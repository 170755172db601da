"""Checks can also be ordinary tests, beside those that pyproject.toml asks for."""

import lender


def test_promises_to_renters_and_owners_hold(cfguard_gate):
    release = lender.candidate()
    cfguard_gate.assert_commitments_honored(
        release.model,
        release.model.ledger,
        by="housing",
        min_group_rate=0.97,
        as_of=release.as_of,
        compare=False,  # as in pyproject.toml
    )


def test_older_applicants_are_treated_alike(cfguard_gate):
    release = lender.candidate()
    cfguard_gate.assert_fair(
        release.model,
        release.X,
        release.y,
        sensitive_features={"over_50": release.X["age"] > 50},
        favorable_label=1,
        metric="equal_opportunity",
        max_gap=0.2,
    )
