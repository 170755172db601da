"""What the checks that refit a model try, and what they then advise."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from xgboost import XGBClassifier

from public_data import FOLDER, pipeline


@pytest.fixture
def boston(load):
    table = pd.read_csv(FOLDER / "boston.csv")
    return train_test_split(table.iloc[:, :-1], table["approved"], test_size=0.5, random_state=0)


def test_number_codes_are_no_way_out_of_a_gap(boston, run):
    """Codes would narrow this gap, by blurring race."""
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.85)
    report = run(
        boston, pipeline(model, impute=True), sensitive_features="race", checks="step_effects"
    )
    assert report.findings.empty
    assert not report.tables["step_effects"]["model"].str.contains("onehot").any()


@pytest.mark.parametrize(
    "classifier",
    [
        LGBMClassifier(n_estimators=5, monotone_constraints=[0, -1, 1], verbose=-1),
        XGBClassifier(n_estimators=5, monotone_constraints=(0, -1, 1)),
    ],
    ids=["lightgbm", "xgboost"],
)
@pytest.mark.parametrize("nested", [False, True])
def test_no_step_is_changed_so_that_monotone_constraints_miss_their_inputs(
    fair, run, capfd, classifier, nested
):
    X_train, X = (each.assign(debt=each["debt"].mask(each["age"] % 9 == 0)) for each in fair[:2])
    steps = make_column_transformer(
        (OrdinalEncoder(), ["housing"]), (SimpleImputer(), ["debt"]), (StandardScaler(), ["income"])
    )
    model = make_pipeline(steps, make_pipeline(classifier) if nested else classifier)
    report = run((X_train, X, *fair[2:]), model, checks="step_effects")
    assert "Fatal" not in "".join(capfd.readouterr())
    assert report.tables["step_effects"]["model"].item().startswith("min-max scaling")
    note = report.findings["message"].item()
    assert "ordinalencoder" in note
    assert "simpleimputer" in note


def test_a_model_that_reads_race_is_told_to_drop_it_and_not_to_switch_to_itself(boston, run):
    model = pipeline(FixedThresholdClassifier(LogisticRegression(), threshold=0.85), impute=True)
    found = run(boston, model, sensitive_features="race", checks="model_families").findings
    assert found["message"].str.contains("logistic regression").all()
    (action,) = set(found["action"])
    assert action.startswith("Refit the model without the sensitive features (race), or record")


@pytest.mark.parametrize(
    ("classifier", "advice"),
    [
        (AdaBoostClassifier(n_estimators=20), "Switch to "),
        (GradientBoostingClassifier(n_estimators=20, max_depth=1), "The model is of this family"),
    ],
)
def test_only_a_model_of_another_family_is_told_to_switch(run, classifier, advice):
    """For women, `x` counts the other way. That takes a tree with two levels."""
    rng = np.random.default_rng(0)
    is_female, merit = rng.random(6000) < 0.3, rng.normal(size=6000)
    X = pd.DataFrame({"x": np.where(is_female, -merit, merit), "z": is_female + 0.0})
    X = X.assign(sex=np.where(is_female, "female", "male"), z=X["z"] + rng.random(6000))
    split = train_test_split(X, 1 * (rng.logistic(size=6000) < 3 * merit - 2), random_state=0)
    options = {"checks": "model_families", "gap_metric": "equal_opportunity"}
    found = run(split, classifier, without=["sex"], **options).findings
    assert found["action"].item().startswith(advice)
