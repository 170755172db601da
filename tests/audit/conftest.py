import pytest
from sklearn.model_selection import train_test_split

from cfguard import audit
from planted_faults import fair_data
from public_data import pipeline


@pytest.fixture
def fair():
    """X_train, X, y_train and y, of people whose groups have nothing to do with the rest."""
    return train_test_split(*fair_data(3000, 0), test_size=0.5, random_state=0)


@pytest.fixture
def run():
    """Fit a model to a split, by default a logistic regression, and audit it by sex."""

    def run(split, model=None, without=(), **options):
        X_train, X, y_train, y = split
        model = pipeline("lr", impute=True) if model is None else model
        model.fit(X_train.drop(columns=list(without)), y_train)
        defaults = {"sensitive_features": "sex", "favorable_label": 1}
        return audit(model, X, y, **defaults | {"X_train": X_train, "y_train": y_train} | options)

    return run


@pytest.fixture
def raised():
    """List the check, feature and group of a report's warnings and errors."""

    def raised(report):
        assert "failed" not in set(report.checks["status"])
        found = report.findings[report.findings["severity"] != "info"]
        return list(found[["check", "feature", "group"]].itertuples(index=False, name=None))

    return raised
