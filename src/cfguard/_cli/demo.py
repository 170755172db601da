"""`cfguard demo`: advise, commit and retrain, on synthetic applicants in a temporary folder."""

import warnings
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
from cfguard._recourse.advice import Advice
from cfguard._retraining.report import BrokenCommitmentsWarning
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending

_SHOWN = {
    "honor_rate": "promises kept",
    "newly_approved": "newly approved",
    "newly_refused": "newly refused",
    "bad_rate": "bad rate",
    "predicted_bad_rate": "predicted",
    "auc": "AUC",
}


def run_demo() -> None:
    with TemporaryDirectory() as folder:
        ledger = Ledger.create(Path(folder) / "commitments.db")
        model, advice = _advise(ledger)
        _retrain(model)
        _decide(model, advice)


def _advise(ledger: Ledger) -> tuple[CommitmentClassifier, Advice]:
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
    return model, advice


def _retrain(model: CommitmentClassifier) -> None:
    print("3. The economy turns, and the model is retrained on new data in three ways.\n")
    X, y = make_lending(10_000, drift=0.2, downturn=0.03, random_state=2)
    holdout = make_lending(10_000, drift=0.2, downturn=0.03, random_state=3)
    with warnings.catch_warnings(action="ignore", category=BrokenCommitmentsWarning):
        paper = clone(model).set_params(strategy="augment").fit(X, y, holdout=holdout)
        ours = model.fit(X, y, holdout=holdout).retrain_report_
    figures = {
        "plain retraining": ours.to_frame()["plain"],
        "the paper's method": paper.retrain_report_.to_frame()["retrained"],
        "cfguard": ours.to_frame()["retrained"],
    }
    table = pd.DataFrame(figures).T[list(_SHOWN)].rename(columns=_SHOWN)
    text = table.to_string(float_format="{:.1%}".format, formatters={"AUC": "{:.3f}".format})
    print("\n".join(f"   {line}" for line in text.splitlines()))
    print(
        "\n   A promise is kept if the retrained model approves someone who followed the advice."
        "\n   The paper's method (Ferrario and Loi) adds each piece of advice as one training row."
        f"\n   cfguard may change {model.max_decision_change:.0%} of other decisions each way."
        "\n   The bad rate is among the approved, beside the one that the model predicts.\n"
    )


def _decide(model: CommitmentClassifier, advice: Advice) -> None:
    back = advice.counterfactuals
    decided = model.decide(back, subject_ids=back.index)
    by_model, in_all = (decided[["model_decision", "decision"]] == 1).sum()
    print(
        f"4. All {len(back)} come back as advised. The model approves {by_model}, and decide()"
        f"\n   keeps the promise to {in_all - by_model} more: {in_all} of {len(back)} in all."
    )
