import pytest

from cfguard import CommitmentClassifier, Ledger
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from public_data import pipeline


@pytest.fixture(scope="package")
def later():
    """Training data after a downturn, on which a plain retrain breaks most promises."""
    return make_lending(2000, drift=0.3, downturn=0.1, random_state=2)


@pytest.fixture(scope="package")
def promise(tmp_path_factory):
    """Fit a model with no budget on early data, and have it advise 60 refused people."""

    def promise(estimator, prepare=lambda X: X, labels=(0, 1), **options):
        X, y = make_lending(1500, random_state=0)
        options = {"favorable_label": labels[1], "constraints": LENDING_CONSTRAINTS, **options}
        options.setdefault("max_decision_change", None)
        ledger = Ledger.create(tmp_path_factory.mktemp("ledger") / "ledger.db")
        model = CommitmentClassifier(estimator, ledger=ledger, **options)
        model.fit(prepare(X), y.map(dict(enumerate(labels))))
        applicants = make_lending(600, random_state=1)[0]
        refused = applicants[model.predict(prepare(applicants)) != labels[1]].head(60)
        model.issue(prepare(refused), subject_ids=refused.index)
        return model

    return promise


@pytest.fixture(scope="package")
def issuer(promise):
    """Shared by many tests: clone it before fitting, and write nothing to its ledger."""
    return promise(pipeline("lr"))
