"""`cfguard demo`: advise, commit and retrain, on synthetic applicants in a temporary folder."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cfguard._estimators.commitment import CommitmentClassifier
from cfguard._ledger import Ledger
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from cfguard.metrics import honor_report


def run_demo() -> None:
    with TemporaryDirectory() as folder:
        ledger = Ledger.create(Path(folder) / "commitments.db")
        _retrain(_advise(ledger), ledger)


def _advise(ledger: Ledger) -> CommitmentClassifier:
    encode = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(),
    )
    model = CommitmentClassifier(
        make_pipeline(encode, LogisticRegression()),
        favorable_label=1,
        constraints=LENDING_CONSTRAINTS,
        ledger=ledger,
    ).fit(*make_lending(10_000, random_state=0))
    applicants, _ = make_lending(1000, random_state=1)
    print(f"1. A lender's model decides on {len(applicants):,} synthetic applicants.", flush=True)

    advice = model.issue(applicants, subject_ids=applicants.index)
    refused = (advice.status != "already_favorable").sum()
    print(f"   It refuses {refused}, and tells {advice.found.sum()} of them what to change:\n")
    for applicant, words in advice.to_text()[advice.found].head(4).items():
        print(f"   applicant {applicant}: {words}")
    print("\n2. Each piece of advice is recorded in a ledger, as a commitment.\n")
    return model


def _retrain(model: CommitmentClassifier, ledger: Ledger) -> None:
    print("3. The economy turns, and the model is retrained on new data in three ways.\n")
    X, y = make_lending(10_000, drift=0.2, downturn=0.03, random_state=2)
    X_test, y_test = make_lending(10_000, drift=0.2, downturn=0.03, random_state=3)
    retrained = {
        "plain retraining": clone(model.estimator).fit(X, y),
        "the paper's method": clone(model).set_params(strategy="augment").fit(X, y),
        "cfguard": clone(model).fit(X, y),
    }
    figures = {
        name: {
            "promises kept": honor_report(fitted, ledger).rate,
            "accuracy": fitted.score(X_test, y_test),
            "approval rate": (fitted.predict(X_test) == 1).mean(),
        }
        for name, fitted in retrained.items()
    }
    table = pd.DataFrame(figures).T.to_string(float_format="{:.1%}".format, col_space=14)
    print("\n".join(f"   {line}" for line in table.splitlines()))
    print(
        "\n   A promise is kept if the retrained model approves someone who followed the advice."
        "\n   The paper's method (Ferrario and Loi) adds each piece of advice as one training row."
        "\n   Keeping promises has a price: the model approves more people than a plain one would."
    )
