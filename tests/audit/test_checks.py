"""Each check speaks up about its own fault, and is silent on the same data without it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

from cfguard import audit
from cfguard.datasets import make_lending
from public_data import pipeline


def changed(split, **columns):
    """Set columns of both tables to `make(X, y, rng)`."""
    X_train, X, y_train, y = split
    rng = np.random.default_rng(1)
    X_train, X = (
        table.assign(**{name: make(table, labels, rng) for name, make in columns.items()})
        for table, labels in [(X_train, y_train), (X, y)]
    )
    return X_train, X, y_train, y


def against_women(split):
    X_train, X, y_train, y = split
    turned = [(table["sex"] == "female") & (table["income"] % 2 == 0) for table in (X_train, X)]
    return X_train, X, y_train.mask(turned[0], 0), y.mask(turned[1], 0)


def encoded(encoder, column, classifier=None):
    steps = make_column_transformer((encoder, [column]), (StandardScaler(), ["income", "debt"]))
    return make_pipeline(steps, LogisticRegression() if classifier is None else classifier)


def test_biased_labels_show_in_the_data_the_model_and_the_outcomes(fair, run, raised):
    assert raised(run(fair, without=["sex"])) == []
    report = run(against_women(fair))
    checks = {"base_rates", "direct_use", "similar_people", "group_metrics", "four_fifths"}
    checks |= {"label_bias", "scores"}
    assert {(check, "sex", "female") for check in checks} <= set(raised(report))
    errors = report.findings.query("severity == 'error'")["check"]
    assert errors.tolist() == ["direct_use", "four_fifths"]
    mitigated = report.tables["mitigation"].iloc[0]
    assert mitigated["value"] < 0.1 < mitigated["audited_model"]
    agreement = report.tables["nearest_neighbors"].set_index("neighbor")["value"]
    assert agreement["in another group"] < agreement["in the same group"] - 0.1


def test_a_fault_only_at_an_intersection(fair, run, raised):
    X_train, X, y_train, y = fair
    options = {"sensitive_features": ["sex", "ethnicity"], "checks": "base_rates"}
    is_b, is_female = X["ethnicity"] == "B", X["sex"] == "female"
    y = y.mask(is_b & is_female, 0).mask(is_b & ~is_female, 1)
    found = raised(run((X_train, X, y_train, y), **options))
    assert ("base_rates", "sex & ethnicity", "female & B") in found


def test_a_rare_class(fair, run, raised):
    X_train, X, y_train, y = fair
    rare = y_train.mask(np.arange(len(y_train)) > 60, 1)
    assert ("class_balance", None, "0") in raised(
        run((X_train, X, rare, y), checks="class_balance")
    )


def test_a_constant_model_does_not_pass_as_fair(fair, run, raised):
    found = raised(run(fair, DummyClassifier()))
    assert found == [("class_balance", None, None), ("ranking", None, None)]


@pytest.mark.parametrize(("share", "word"), [(150, "under"), (1.5, "over")])
def test_sampling_against_a_population(fair, run, raised, share, word):
    options = {"sensitive_features": "ethnicity", "checks": "sampling"}
    population = {"A": 55, "B": 25, "C": 15, "D": 5}
    assert raised(run(fair, **options, reference=population)) == []
    assert raised(run(fair, **options, reference=pd.Series(population))) == []
    report = run(fair, **options, reference={"ethnicity": population | {"C": share}})
    assert raised(report) == [("sampling", "ethnicity", "C")]
    assert f"{word}-sampled" in report.findings["message"][0]


def test_influence_has_a_direction_and_original_names(fair, run):
    model = pipeline("lr", impute=True)
    tables = run(fair, model, checks="influential_variables").tables
    direction = tables["permutation_importance"].set_index("feature")["direction"]
    assert direction[["income", "debt"]].tolist() == ["higher values help", "higher values hurt"]
    assert direction["housing"].startswith("own helps most")
    weights = tables["model_weights"].set_index("term")["value"]
    own = pd.Series(model["clf"].coef_[0], model["encode"].get_feature_names_out())
    assert weights["housing = rent"] == own["onehotencoder__housing_rent"]
    assert weights["debt"] == own["pipeline__debt"]
    flipped = run(fair, model, favorable_label=0, checks="model_weights").tables["model_weights"]
    assert flipped.set_index("term")["value"]["debt"] == -weights["debt"]


def test_importances_are_summed_by_column(fair, run):
    model = encoded(OneHotEncoder(), "housing", RandomForestClassifier(5, random_state=0))
    table = run(fair, model, checks="model_weights").tables["model_weights"].set_index("feature")
    assert table.loc["housing", "value"] == pytest.approx(model[-1].feature_importances_[:3].sum())
    assert table.loc["age", "value"] == 0


def test_random_explanations_are_neither_faithful_nor_stable(fair, run, raised):
    def explainer(rows):
        return np.random.normal(size=rows.shape)  # noqa: NPY002

    found = raised(run(fair, explainer=explainer, checks="local_explanations"))
    assert [feature for _, feature, _ in found] == ["fidelity", "stability"]


def test_honest_explanations_that_credit_a_proxy_are_no_fairwashing(fair, run, raised):
    split = changed(
        fair, height=lambda X, y, rng: rng.normal(size=len(X)) + 4 * (X["sex"] == "male")
    )
    options = {"without": ["sex"], "checks": ["fairwashing", "proxies"]}
    assert [found[:2] for found in raised(run(split, **options))] == [("proxies", "height")]
    assert [f[:2] for f in raised(run(against_women(split), **options))] == [("proxies", "height")]


def test_columns_that_are_a_proxy_only_together(fair, run, raised):
    split = changed(fair, a=lambda X, y, rng: rng.random(len(X)) < 0.5)
    split = changed(split, b=lambda X, y, rng: X["a"] ^ (X["sex"] == "male"))
    ((check, feature, _),) = raised(run(split, checks="proxies"))
    assert (check, feature) == ("proxies", "a & b")


def test_a_small_difference_between_two_amounts_is_a_proxy(fair, run, raised):
    split = changed(fair, a=lambda X, y, rng: 30 * rng.normal(size=len(X)))
    split = changed(split, b=lambda X, y, rng: X["a"] + (X["sex"] == "male") + rng.random(len(X)))
    ((_, feature, _),) = raised(run(split, checks="proxies"))
    assert feature == "a & b"


def test_a_column_that_settles_half_of_the_bad_outcomes_is_a_leak(fair, run, raised):
    split = changed(fair, written_off=lambda X, y, rng: (y == 0) * X["debt"] * (X["age"] % 2))
    assert raised(run(split, checks="leakage")) == [("leakage", "written_off", None)]
    assert raised(run(split, without=["written_off"], checks="leakage")) == []


def test_a_slice_of_amounts_is_named_with_rounded_ends(fair, run):
    def debt(X, y, rng):
        return X["debt"] + 20_000 * ((X["sex"] == "female") & (X["age"] > 63))

    X_train, _, y_train, y = fair
    report = run((X_train, changed(fair, debt=debt)[1], y_train, y), checks="slices")
    assert report.findings["message"].str.match(r"Among people with age from 6\d whose").any()


@pytest.mark.parametrize(
    ("model", "column", "is_fault"),
    [
        (encoded(OrdinalEncoder(), "housing"), "housing", True),
        (
            encoded(OrdinalEncoder(categories=[["rent", "other", "own"]]), "housing"),
            "housing",
            False,
        ),
        (encoded(TargetEncoder(), "ethnicity"), "ethnicity", False),
        (encoded(OrdinalEncoder(), "sex"), "sex", False),
        (encoded(StandardScaler(), "code"), "code", True),
        (encoded(OneHotEncoder(), "code"), "code", False),
        (
            encoded(
                "passthrough", "code", HistGradientBoostingClassifier(categorical_features=[0])
            ),
            "code",
            False,
        ),
    ],
)
def test_categories_as_numbers(fair, run, raised, model, column, is_fault):
    split = changed(fair, code=lambda X, y, rng: X["ethnicity"].map("CABD".index).astype(int))
    report = run(split, model, sensitive_features="ethnicity", checks="nominal_as_number")
    assert raised(report) == [("nominal_as_number", column, None)] * is_fault


def test_preprocessing_done_outside_the_model_is_seen_in_x_raw(fair, raised):
    _, raw, _, y = fair
    raw = raw.assign(debt=raw["debt"].mask((raw["sex"] == "female") & (raw["income"] % 2 == 0)))
    X = raw[["debt", "housing"]].assign(housing=raw["housing"].factorize()[0]).fillna(0)
    model = LogisticRegression(max_iter=1000).fit(X, y)
    options = {"sensitive_features": raw["sex"], "favorable_label": 1, "checks": "preprocessing"}
    assert raised(audit(model, X, y, **options)) == []
    assert raised(audit(model, X, y, X_raw=raw, **options)) == [
        ("nominal_as_number", "housing", None),
        ("missing_values", "debt", "female"),
        ("imputation", "debt", "female"),
    ]


def test_a_step_that_blurs_one_group_and_widens_its_gap(fair, run, raised):
    split = changed(
        fair, merit=lambda X, y, rng: y + 0.3 * rng.normal(size=len(X)) - 9 * (X["sex"] == "female")
    )

    def model(floor):
        clip = FunctionTransformer(np.clip, kw_args={"min": floor})
        steps = make_column_transformer((clip, ["merit"]))
        return make_pipeline(steps, HistGradientBoostingClassifier(max_iter=10))

    checks = ["information_loss", "step_effects"]
    assert raised(run(split, model(-99), checks=checks)) == []
    found = raised(run(split, model(-3), checks=checks))
    assert found[0] == ("information_loss", "merit", "female")
    assert found[1][:2] == ("step_effects", "columntransformer__functiontransformer")


def test_a_gap_that_no_refit_repeats(fair, raised):
    X_train, X, y_train, y = fair
    model = pipeline("lr", impute=True).fit(X_train, against_women(fair)[2])
    options = {"sensitive_features": "sex", "favorable_label": 1, "checks": "seeds"}
    report = audit(model, X, y, X_train=X_train, y_train=y_train, **options)
    assert raised(report) == [("seeds", "sex", "female")]


def test_probabilities_that_mean_less_for_one_group(fair, run, raised):
    report = run(against_women(fair), without=["sex"], checks="calibration")
    assert raised(report) == [("calibration", "sex", "male")]


def test_a_users_metric_is_compared_by_group(fair, run, raised):
    def approvals(y_true, y_pred):
        return y_pred.mean()

    options = {"metrics": approvals, "checks": "group_metrics"}
    assert raised(run(fair, **options)) == []
    assert ("group_metrics", "sex", "female") in raised(run(against_women(fair), **options))


def test_a_low_ratio_in_a_small_group_is_inconclusive(fair, raised):
    X_train, X, y_train, y = fair
    model = pipeline("lr", impute=True).fit(X_train, y_train)
    approved = model.predict(X) == 1
    groups = np.full(len(X), "many", dtype=object)
    groups[[*np.flatnonzero(approved)[:2], *np.flatnonzero(~approved)[:6]]] = "few"
    report = audit(model, X, y, sensitive_features=groups, favorable_label=1, checks="four_fifths")
    assert raised(report) == []
    assert "may fail" in report.findings["message"][0]


@pytest.mark.parametrize("case", ["blanks", "corrected", "rare", "renamed", "scaled"])
def test_direct_use_is_found_where_the_column_is_no_exact_copy(case):
    X, y = make_lending(1000)
    attribute, X = X["sex"].copy(), X[["income", "savings"]].assign(flag=1 * (X["sex"] == "male"))
    if case == "blanks":
        attribute[:30] = None
    elif case == "corrected":
        attribute[0] = "female" if attribute[0] == "male" else "male"
    elif case == "rare":
        attribute[:3], X["flag"] = "other", 1 * (X.index < 3)
    else:
        attribute = pd.Series(np.arange(1000) % 50 + 20, name="age")
        X["flag"] = attribute if case == "renamed" else (attribute - 45) / 14
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    model[-1].coef_[0, -1] = 0.5
    options = {"sensitive_features": attribute, "favorable_label": 1, "checks": ["direct_use"]}
    assert audit(model, X, y, **options).findings["severity"].tolist() == ["error"]


def test_one_lucky_refit_does_not_put_a_gap_down_to_the_audited_fit(fair, raised):
    class Moody(LogisticRegression):
        """Its second refit, alone, ignores the first column."""

        refits = itertools.count()

        def fit(self, X, y):
            super().fit(X, y)
            self.coef_[0, 0] *= next(self.refits) != 2
            return self

    X_train, X, _, y = fair
    train, test = (
        pd.DataFrame({"male": 1 * (each["sex"] == "male"), "late": each["late_payments"]})
        for each in (X_train, X)
    )
    y_train = against_women(fair)[2]
    options = {"sensitive_features": X["sex"], "favorable_label": 1, "checks": "seeds"}
    report = audit(Moody().fit(train, y_train), test, y, X_train=train, y_train=y_train, **options)
    assert report.tables["seeds"]["value"].min() < report.tables["seeds"]["audited_model"][0] / 2
    assert raised(report) == []


@pytest.mark.parametrize("n_areas", [10, 200])
@pytest.mark.parametrize("reads_race", [False, True])
def test_what_postal_codes_do_is_not_put_down_to_race(n_areas, reads_race, raised):
    rng = np.random.default_rng(0)
    is_b = rng.random(6000) < 0.3
    area = 2 * rng.integers(n_areas // 2, size=6000) + (rng.random(6000) < 0.1 + 0.7 * is_b)
    X = pd.DataFrame({"zip": 60_000 + area, "x": rng.normal(size=6000), "race": 1 * is_b})
    y = rng.logistic(size=6000) < X["x"] + 1 - 2 * (area % 2)
    odd = FunctionTransformer(lambda codes: codes % 2)
    steps = make_column_transformer((odd, ["zip"]), ("passthrough", ["x"]))
    model = make_pipeline(steps, LogisticRegression())
    model.fit(X if reads_race else X.drop(columns="race"), y)
    options = {"sensitive_features": "race", "favorable_label": True, "X_train": X, "y_train": y}
    report = audit(model, X, y, **options, checks=["sensitive_attributes", "label_bias"])
    assert raised(report) == [("proxies", "zip", "1")]


def test_a_calibrated_group_is_not_blamed_for_anothers_low_probabilities(raised):
    rng = np.random.default_rng(0)
    X, is_b = pd.DataFrame({"x": rng.uniform(-0.5, 1.5, 20_000)}), rng.random(20_000) < 0.3
    model = LogisticRegression().fit(X, X["x"] > 1)
    model.coef_[:], model.intercept_[:] = 1, 0
    y = rng.random(20_000) < model.predict_proba(X)[:, 1] + is_b * np.where(X["x"] > 0, 0.12, -0.04)
    options = {"sensitive_features": {"race": np.where(is_b, "B", "A")}, "favorable_label": True}
    report = audit(model, X, y, **options, checks="calibration")
    assert raised(report) == [("calibration", "race", "B")]


def test_nobody_is_told_to_be_rid_of_a_permitted_attribute(fair, run):
    split = changed(
        fair, height=lambda X, y, rng: rng.normal(size=len(X)) + 2 * (X["sex"] == "male")
    )
    found = run(against_women(split), permitted=["sex"], checks="sensitive_attributes").findings
    assert set(found["check"]) == {"direct_use", "proxies", "similar_people"}
    assert not found["action"].str.contains("Drop|close that route").any()
