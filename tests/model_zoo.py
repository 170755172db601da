"""Models as users really hold them, each with the table and the fit parameters that it takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from catboost import CatBoostClassifier
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier, early_stopping
from optbinning import BinningProcess, Scorecard
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    PredefinedSplit,
    TunedThresholdClassifierCV,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier
from xgboost.callback import EarlyStopping

from cfguard.datasets import make_lending

N_ROWS = 900
TEXT = ["region", "housing"]
NUMBERS = ["age", "income", "savings", "card_debt", "late_payments", "loan_amount"]


def numbers(X):
    return X[NUMBERS]


def with_text(X):
    return X[TEXT + NUMBERS]


def with_spaces(X):
    return numbers(X).rename(columns=lambda name: name.replace("_", " "))


def with_categories(X):
    regions = pd.CategoricalDtype(["rural", "suburb", "city"], ordered=True)
    return with_text(X).astype(
        {"region": regions, "housing": pd.CategoricalDtype(["own", "rent"], ordered=True)}
    )


def with_a_rare_level(X):
    return with_text(X).assign(region=X["region"].mask(X.index == 500, "island"))


def with_missing_values(X):
    return numbers(X).assign(savings=X["savings"].mask(X["income"] % 700 == 0))


def as_polars(X):
    def column(values):
        if isinstance(values.dtype, pd.CategoricalDtype):
            return pl.Series(values.tolist(), dtype=pl.Enum(values.cat.categories.tolist()))
        return pl.from_pandas(values)

    return pl.DataFrame({name: column(values) for name, values in X.items()})


def as_pandas(X):
    return X.to_pandas() if isinstance(X, pl.DataFrame) else X


def add_burden(X):
    if isinstance(X, pl.DataFrame):
        return X.with_columns(burden=pl.col("card_debt") / pl.col("income"))
    return X.assign(burden=X["card_debt"] / X["income"])


def log_income_in_place(X):
    if isinstance(X, pl.DataFrame):
        return X.replace_column(X.columns.index("income"), X["income"].log1p())
    X["income"] = np.log1p(X["income"])
    return X


def rank_levels(X):
    """Reads the order of the levels, which only the fit-time dtype has."""
    if isinstance(X, pl.DataFrame):
        return X.with_columns(pl.col("region") >= "suburb", pl.col("housing").to_physical())
    return X.assign(region=X["region"] >= "suburb", housing=X["housing"].cat.codes)


def logistic(**options):
    return make_pipeline(StandardScaler(), LogisticRegression(**options))


def encoded(classifier):
    encode = make_column_transformer((OneHotEncoder(), TEXT), (StandardScaler(), NUMBERS))
    return make_pipeline(encode, classifier)


def forest(**options):
    return RandomForestClassifier(12, random_state=0, **options)


def histogram_boosting(**options):
    return HistGradientBoostingClassifier(max_iter=20, max_depth=3, random_state=0, **options)


def xgboost(**options):
    return XGBClassifier(n_estimators=40, max_depth=3, n_jobs=1, **options)


def lightgbm(**options):
    return LGBMClassifier(n_estimators=30, max_depth=3, n_jobs=1, verbose=-1, **options)


def catboost(**options):
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return CatBoostClassifier(iterations=25, depth=3, **quiet, **options)


def scorecard():
    card = Scorecard(BinningProcess(NUMBERS, max_n_prebins=6), LogisticRegression())
    return make_pipeline(FunctionTransformer(as_pandas), card)  # it takes pandas only


def after(step, model):
    return make_pipeline(FunctionTransformer(step), model)


def grid(model, cv):
    return GridSearchCV(model, {"max_depth": [4, None]}, cv=cv)


def no_params(X, y):
    return {}


def eval_set(X, y):
    return {"eval_set": [(X, y)], "verbose": False}


def costly_defaults(X, y):
    return {"sample_weight": np.where(y == 1, 1.0, 3.0)}


@dataclass(frozen=True)
class Case:
    """`params` gets validation rows, as many as the training rows, or else those rows' labels."""

    model: Callable
    table: Callable = numbers
    params: Callable = no_params
    threshold: float | None = None
    frozen: bool = False
    path: str = "any model"

    def data(self, container, n_rows=N_ROWS, **options):
        X, y = make_lending(n_rows, **options)
        return container(self.table(X)), y.to_numpy(), X["sex"].to_numpy()

    def fit_params(self, container, y):
        X_val, y_val, _ = self.data(container, random_state=9)
        return self.params(X_val, y if self.params is costly_defaults else y_val)


ZOO = {
    "logistic pipeline": Case(lambda: encoded(LogisticRegression()), with_text, path="linear"),
    "logistic at a threshold": Case(logistic, threshold=0.8, path="linear"),
    "LogisticRegressionCV": Case(
        lambda: make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=3, cv=2)), path="linear"
    ),
    "linear SVM": Case(lambda: make_pipeline(StandardScaler(), LinearSVC()), path="linear"),
    "nested pipelines": Case(
        lambda: make_pipeline(make_pipeline(StandardScaler()), logistic()), path="linear"
    ),
    "undersampled": Case(
        lambda: after(
            as_pandas,
            make_sampling_pipeline(
                StandardScaler(), RandomUnderSampler(random_state=0), LogisticRegression()
            ),
        ),
        path="linear",
    ),
    "forest with a rare level": Case(lambda: encoded(forest()), with_a_rare_level, path="trees"),
    "forest at a threshold": Case(forest, threshold=0.75, path="trees"),
    "neighbors": Case(lambda: make_pipeline(StandardScaler(), KNeighborsClassifier(15))),
    "ratio step": Case(lambda: after(add_burden, logistic()), path="linear"),
    "step that edits in place": Case(lambda: after(log_income_in_place, logistic()), path="linear"),
    "step that reads ordered levels": Case(
        lambda: after(rank_levels, logistic()), with_categories, path="linear"
    ),
    "search": Case(lambda: grid(forest(), 2), path="trees"),
    "search with PredefinedSplit": Case(
        lambda: grid(forest(), PredefinedSplit(np.arange(N_ROWS) % 2)), path="trees"
    ),
    "search with a list of splits": Case(
        lambda: encoded(grid(forest(), list(KFold(2).split(range(N_ROWS))))),
        with_text,
        path="trees",
    ),
    "calibrated": Case(
        lambda: CalibratedClassifierCV(encoded(forest(max_depth=5)), cv=2), with_text
    ),
    "calibrated at a threshold": Case(
        lambda: CalibratedClassifierCV(make_pipeline(StandardScaler(), LinearSVC()), cv=2),
        threshold=0.8,
    ),
    "fixed threshold": Case(
        lambda: FixedThresholdClassifier(logistic(), threshold=0.7), path="linear"
    ),
    "tuned threshold": Case(lambda: TunedThresholdClassifierCV(logistic(), cv=2), path="linear"),
    "voting": Case(
        lambda: VotingClassifier([("a", logistic()), ("b", forest(max_depth=4))], voting="soft")
    ),
    "stacking": Case(lambda: StackingClassifier([("a", logistic()), ("b", lightgbm())], cv=2)),
    "frozen LightGBM at a threshold": Case(lightgbm, threshold=0.8, frozen=True, path="trees"),
    "frozen early-stopped XGBoost": Case(
        lambda: xgboost(callbacks=[EarlyStopping(3)]), params=eval_set, frozen=True, path="trees"
    ),
    "boosting with X_val": Case(
        lambda: histogram_boosting(early_stopping=True),
        with_missing_values,
        lambda X, y: {"X_val": X, "y_val": y},
        path="trees",
    ),
    "balanced boosting with weights": Case(
        lambda: histogram_boosting(class_weight="balanced"), params=costly_defaults, path="trees"
    ),
    "XGBoost with a callback, at a threshold": Case(
        lambda: xgboost(callbacks=[EarlyStopping(3)]), params=eval_set, threshold=0.8, path="trees"
    ),
    "XGBoost on categories": Case(
        lambda: xgboost(enable_categorical=True), with_categories, path="trees"
    ),
    "LightGBM with spaces in names": Case(lightgbm, with_spaces, path="trees"),
    "early-stopped LightGBM at a threshold": Case(
        lightgbm,
        with_missing_values,
        lambda X, y: {"eval_set": [(X, y)], "callbacks": [early_stopping(3, verbose=False)]},
        threshold=0.8,
        path="trees",
    ),
    "CatBoost with a list of categories": Case(
        lambda: catboost(cat_features=list(TEXT)), with_text, path="trees"
    ),
    "CatBoost with eval_set, at a threshold": Case(
        catboost, params=eval_set, threshold=0.8, path="trees"
    ),
    "scorecard at a threshold": Case(scorecard, threshold=0.8, path="linear"),
}
