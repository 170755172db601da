"""On Taiwan's credit data few are refused, so commitments can outnumber the refused rows."""

import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

from cfguard import (
    BrokenCommitmentsWarning,
    CommitmentClassifier,
    Constraints,
    Ledger,
    honor_report,
)
from public_data import pipeline


@pytest.fixture
def crowded(load, tmp_path):
    """A forest with 600 hairline commitments, and 3,000 new rows to retrain it on."""
    data = load("taiwan")
    model = CommitmentClassifier(
        pipeline(RandomForestClassifier(20, max_depth=5, random_state=0)),
        favorable_label=data.favorable_label,
        constraints=Constraints(immutable=data.immutable),
        durability=None,
        ledger=Ledger.create(tmp_path / "ledger.db"),
    ).fit(data.X[:5000], data.y[:5000])
    applicants = data.X[5000:12000]
    refused = applicants[model.predict(applicants) != data.favorable_label].head(600)
    model.issue(refused, subject_ids=refused.index)
    return model, data.X[12000:15000], data.y[12000:15000]


def test_crowded_commitments_are_honored_without_approving_all_their_neighbors(crowded):
    model, X, y = crowded
    plain = clone(model.estimator).fit(X, y)
    model.set_params(max_accuracy_loss=None).fit(X, y)
    assert honor_report(model, model.ledger).rate >= 0.99
    refused = [(each.predict(X) != model.favorable_label).mean() for each in (model, plain)]
    assert refused[0] > 0.4 * refused[1]


def test_a_tight_budget_is_not_spent_on_holding_approvals_back(crowded):
    model, X, y = crowded
    with pytest.warns(BrokenCommitmentsWarning):
        model.set_params(max_accuracy_loss=0.01, random_state=2).fit(X, y)
    first_refit = model.retrain_report_.history.iloc[1]
    assert first_refit["accuracy_loss"] > 0.01
    assert honor_report(model, model.ledger).rate > first_refit["honor_rate"]
