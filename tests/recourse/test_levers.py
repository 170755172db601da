"""What fit learns about each column, and the options that override it."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from cfguard import AtMost, Constraints, Ledger, Linked, Ratio, RecourseClassifier, Terms
from public_data import pipeline

N = 3000
rng = np.random.default_rng(0)
JOBS = {"temp": -1, "clerk": 0, "manager": 1.2, "astronaut": 4, "unknown": -0.5, "other": -0.7}
GRADES = ["low", "mid", "high", "top"]
X = pd.DataFrame(
    {
        "income": rng.lognormal(10.5, 0.4, N).round(),
        "late": rng.integers(0, 8, N),
        "years": rng.integers(0, 30, N),
        "job": rng.choice(list(JOBS), N, p=[0.3, 0.25, 0.2, 0.005, 0.145, 0.1]),
        "grade": rng.choice(GRADES, N),
        "phone": rng.random(N) < 0.5,
        "branch": rng.choice([7, 12, 30], N),
        "noise": rng.normal(size=N),
    }
)
SCORE = (
    3 * (np.log(X["income"]) - 10.5)
    - 0.5 * (X["late"] - 3.5)
    + 0.1 * (X["years"] - 15)
    + X["job"].map(JOBS)
    + 0.7 * (X["grade"].map(GRADES.index) - 1.5)
    + X["phone"]
    + X["branch"].map({7: 0, 12: 1, 30: -1})
    + rng.logistic(size=N)
)
y = (SCORE > 0).astype(int)
NUMBERS = X[["income", "late", "years", "noise"]]
LINEAR = make_pipeline(StandardScaler(), LogisticRegression())
LR = pipeline("lr")


def fitted(X=X, y=y, estimator=LR, *, options=None, weights=None, **limits):
    options = {"favorable_label": 1, "constraints": Constraints(**limits), **(options or {})}
    return RecourseClassifier(estimator, **options).fit(X, y, weights)


def only(*names, X=X):
    return [name for name in X if name not in names]


def changes_of(model, name, X=X):
    changes = model.explain(X[:400]).to_frame()
    assert (changes["feature"] == name).any()
    return changes[changes["feature"] == name]


def test_levers_shows_what_was_learned():
    levers = fitted(immutable=["years"], ordinal={"grade": GRADES}, categorical=["branch"]).levers_
    assert list(levers.index) == list(X)
    roles = dict.fromkeys(X, "lever") | {"years": "immutable", "noise": "no clear effect"}
    assert levers["role"].to_dict() == roles
    ways = levers["better"][["income", "late", "years", "grade", "noise"]]
    assert ways.tolist() == ["higher", "lower", "higher", "higher", None]
    income, shares = levers.loc["income"], X["income"].quantile([0.01, 0.05, 0.95, 0.99])
    assert income["step"] == 1000
    assert income["scale"] == pytest.approx(shares[0.95] - shares[0.05], rel=0.01)
    assert [income["low"], income["high"]] == pytest.approx(shares[[0.01, 0.99]].tolist(), rel=0.01)
    assert levers.loc["job", "levels"] == ("temp", "clerk", "manager")  # worst first
    assert levers.loc["branch", "levels"] == (30, 7, 12)


def mixed(values, codes, share=0.05):
    return np.where(rng.random(N) < share, rng.choice(codes, N), values)


COLUMNS = {
    "bureau codes in a count": (mixed(rng.integers(0, 12, N), [-9, -8, -7]), (-9, -8, -7)),
    "bureau codes in money": (mixed(rng.lognormal(8, 1, N).round(), [-9, -8, -7]), (-9, -8, -7)),
    "96 and 98": (mixed(rng.poisson(0.5, N), [96, 98], 0.01), (96, 98)),
    "96 and 98 beside few values": (mixed(rng.integers(0, 5, N), [96, 98]), (96, 98)),
    "no score": (mixed(rng.integers(600, 850, N), [1, 2]), (1, 2)),
    "999": (mixed(rng.integers(0, 200, N), [999]), (999,)),
    "99999 above a tail": (mixed(rng.lognormal(7, 1, N).round(), [99999]), (99999,)),
    "both ends": (mixed(rng.integers(0, 40, N), [-9, 999]), (-9, 999)),
    "in a flag": (mixed(rng.integers(0, 2, N), [-9]), (-9,)),
    "any number far away": (mixed(-rng.integers(0, 9000, N), [365243]), (365243,)),
    "zero": (mixed(rng.normal(50_000, 5000, N).round(), [0], 0.3), ()),
    "loan terms": (rng.choice([12, 24, 36, 48, 60, 360], N), ()),
    "many loan terms": (rng.choice([6, 12, 18, 24, 36, 48, 60, 120, 180, 240, 360], N), ()),
    "statuses": (rng.integers(-2, 9, N), ()),
    "overdrafts": (mixed(rng.lognormal(7, 1, N).round(), [-100, -200, -500]), ()),
    "a full hundred percent": (mixed(rng.integers(0, 30, N), [100], 0.2), ()),
    "a heavy tail": ((rng.pareto(1, N) * 10).round(), ()),
    "constant": (np.full(N, 999), ()),
    "empty": (np.full(N, np.nan), ()),
}


def test_codes_are_found_and_real_values_are_not_taken_for_codes():
    table = pd.DataFrame({name: values for name, (values, _) in COLUMNS.items()})
    tree, options = DecisionTreeClassifier(max_depth=2), {"durability": None}
    found = fitted(table, y, tree, options=options).levers_["special"]
    assert found.to_dict() == {name: codes for name, (_, codes) in COLUMNS.items()}
    assert set(fitted(table, y, tree, options=options, special=[]).levers_["special"]) == {()}


@pytest.mark.parametrize("durability", ["auto", None])
@pytest.mark.parametrize("better", ["higher", "either"])
def test_declared_codes_in_the_middle_of_the_range(durability, better):
    codes = [14, 15, 20]
    limits = {"immutable": only("years"), "better": {"years": better}, "special": {"years": codes}}
    model = fitted(options={"durability": durability}, **limits)
    assert model.levers_.loc["years", "special"] == tuple(codes)
    changes = changes_of(model, "years")
    assert not changes[["current", "advised"]].isin(codes).any(axis=None)
    assert ((changes["current"] < 14) & (changes["advised"] > 15)).any()

    # A bound that ends on a code leaves exactly the values short of it.
    people = X[(model.predict(X) == 0) & (X["years"] < 13)][:300]
    advice = model.explain(people, bounds={"years": (None, 15)})
    reachable = model.predict(people.assign(years=13)) == 1
    assert advice.status.tolist() == np.where(reachable, "found", "impossible").tolist()


@pytest.mark.parametrize("durability", ["auto", None])
def test_advice_leads_to_no_rare_or_vague_level_and_not_from_unknown(durability):
    changes = changes_of(fitted(immutable=only("job"), options={"durability": durability}), "job")
    assert set(changes["advised"]) <= {"clerk", "manager"}
    assert set(changes["current"]) == {"temp", "clerk", "other"}


def test_either_frees_every_level():
    model = fitted(immutable=only("job"), better={"job": "either"}, options={"durability": None})
    assert set(model.levers_.loc["job", "levels"]) == set(JOBS)
    assert "unknown" in set(changes_of(model, "job")["current"])


@pytest.mark.parametrize(
    ("name", "levels", "limits"),
    [
        ("job", ["astronaut"], {}),
        ("grade", ["mid", "top"], {"ordinal": {"grade": GRADES}}),
        ("branch", [12, 7], {"categorical": ["branch"]}),
        ("phone", [True], {}),
    ],
)
def test_bounds_list_the_levels_to_advise(name, levels, limits):
    model = fitted(immutable=only(name), bounds={name: levels}, **limits)
    assert set(model.levers_.loc[name, "levels"]) == set(levels)
    assert set(changes_of(model, name)["advised"]) <= set(levels)


@pytest.mark.parametrize(
    ("name", "right", "limits"),
    [
        ("late", "lower", {}),
        ("grade", "higher", {"ordinal": {"grade": GRADES}}),
        ("phone", "higher", {}),
    ],
)
def test_better_overrides_the_data(name, right, limits):
    wrong = {"higher": "lower", "lower": "higher"}[right]
    for way in (right, wrong, "either"):
        model = fitted(immutable=only(name), better={name: way}, **limits)
        assert model.levers_.loc[name, "better"] == way
        assert model.explain(X[:200]).found.any() == (way != wrong)


def test_better_makes_a_lever_of_a_column_without_clear_effect():
    assert fitted(better={"noise": "higher"}).levers_.loc["noise", "role"] == "lever"


def test_a_column_that_can_only_get_worse_is_no_lever():
    model = fitted(increase_only=["late"])
    assert model.levers_.loc["late", "role"] == "no way to improve"
    assert "late" not in set(model.explain(X[:200]).to_frame()["feature"])


def test_dummies_move_together_and_obey_the_rules_for_levels():
    table = pd.get_dummies(X, columns=["job"], dtype=int)
    group = [name for name in table if name.startswith("job_")]
    model = fitted(table, immutable=only(*group, X=table), one_hot=[group])
    advice = model.explain(table[:400])
    assert (advice.counterfactuals[group].sum(axis=1) == 1).all()
    assert set(advice.counterfactuals[group].idxmax(axis=1)) <= {"job_clerk", "job_manager"}
    assert set(X["job"][:400][advice.found]) == {"temp", "clerk", "other"}
    assert set(advice.to_table()["n_changes"]) == {0, 1}


def test_relations_hold_under_the_defaults():
    table = X.assign(age=X["years"] + 20 + X.index % 9, burden=1e4 * X["late"] / X["income"])
    relations = [
        Linked("age", follows="years"),
        Ratio("burden", "late", "income", scale=1e4),
        AtMost("income", "age", times=2000),
    ]
    model = fitted(table, relations=relations, immutable=["job", "grade", "phone", "branch"])
    assert set(model.levers_["role"][["age", "burden"]]) == {"follows"}
    advice = model.explain(table[:40])
    after = advice.counterfactuals
    moves = after[["age", "years", "income"]] - table.loc[after.index, ["age", "years", "income"]]
    assert len(after) >= 0.8 * (advice.status != "already_favorable").sum()
    assert (moves["age"] == moves["years"]).all()
    assert ((after["income"] <= 2000 * after["age"]) | (moves["income"] == 0)).all()
    np.testing.assert_allclose(after["burden"], 1e4 * after["late"] / after["income"])
    assert advice.why_slow is None
    assert "relations" in model.set_params(durability=None).explain(table[:4]).why_slow


@pytest.mark.parametrize("durability", ["auto", None])
@pytest.mark.parametrize(
    ("name", "limit", "days", "most"),
    [
        ("income", 5000, 365, lambda own: 5000),
        ("income", "20%", 30, lambda own: 0.2 * own),
        ("income", "2%/month", 365, lambda own: 0.24 * own),
        ("years", "1/year", 365, lambda own: 1),
        ("years", "1 per year", 3 * 365, lambda own: 3),
    ],
)
def test_max_move_limits_a_change(name, limit, days, most, durability):
    options = {"terms": Terms(timedelta(days)), "durability": durability}
    model = fitted(immutable=only(name), max_move={name: limit}, options=options)
    changes = changes_of(model, name)
    used = (changes["advised"] - changes["current"]) / most(changes["current"])
    assert 0.8 < used.max() <= 1

    step, people = model.levers_.loc[name, "step"], X[model.predict(X) == 0][:200]
    furthest = np.minimum(people[name] + most(people[name]), model.levers_.loc[name, "high"])
    reachable = model.predict(people.assign(**{name: furthest // step * step})) == 1
    assert (model.explain(people).found == reachable).all()


@pytest.mark.parametrize("per_row", [False, True])
def test_a_limit_between_two_steps_makes_nothing_falsely_impossible(per_row):
    model = fitted(immutable=only("income"), max_move={} if per_row else {"income": 900})
    low, high = model.levers_.loc["income", ["low", "high"]]
    people = X[(model.predict(X) == 0) & X["income"].between(low, high - 2000)]
    furthest = people["income"] + 900
    advice = model.explain(people, bounds={"income": (None, furthest)} if per_row else None)
    reachable = model.predict(people.assign(income=furthest)) == 1
    assert "impossible" not in set(advice.status[reachable])
    assert (advice.status[~reachable] == "impossible").mean() > 0.95
    assert per_row or advice.found[reachable].mean() > 0.8


def test_durable_advice_uses_a_slow_lever_along_with_others():
    model = fitted(immutable=only("years", "late"), max_move={"years": "1/year"}, costs={"late": 9})
    advice = model.explain(X[:400])
    durable = advice.to_frame().join(advice.durability).query("durability > 0.95")
    assert (durable["feature"] == "years").sum() > 10


@pytest.mark.parametrize("special", [None, [99.99]])
def test_a_fractional_code_in_a_float32_column(special):
    table = NUMBERS.assign(income=(X["income"] / 1e5).mask(X.index % 9 == 0, 99.99))
    income = fitted(table.astype("float32"), y, LINEAR, special=special).levers_.loc["income"]
    assert income["special"] == pytest.approx((99.99,))
    assert income["high"] < 1


def test_max_move_counts_the_levels_of_an_order():
    model = fitted(immutable=only("grade"), ordinal={"grade": GRADES}, max_move={"grade": 1})
    ranks = changes_of(model, "grade")[["current", "advised"]].map(GRADES.index)
    assert set(ranks["advised"] - ranks["current"]) == {1}


@pytest.mark.parametrize(
    ("terms", "most"),
    [
        (Terms(expires_at=datetime(2024, 1, 1, tzinfo=UTC)), 4),
        (Terms(timedelta(days=180)), 0),
        (Terms(None), 29),
    ],
)
def test_a_pace_counts_over_the_term_of_the_commitment(terms, most, tmp_path):
    options = {"terms": terms, "ledger": Ledger.create(tmp_path / "ledger.db")}
    model = fitted(immutable=only("years"), max_move={"years": "1/year"}, options=options)
    as_of = datetime(2020, 1, 1, tzinfo=UTC)
    changes = model.issue(X[:400], subject_ids=range(400), as_of=as_of).to_frame()
    longest = max(changes["advised"] - changes["current"], default=0)
    assert 0.8 * most <= longest <= most


def test_of_twins_one_is_asked_and_noise_never():
    noise = np.random.default_rng(1).normal(size=(N, 21))
    table = NUMBERS.assign(twin=X["years"] + 2 * noise[:, 0], copy=X["late"])
    table = table.join(pd.DataFrame(noise[:, 1:]).add_prefix("noise"))
    roles = fitted(table, y, LINEAR).levers_["role"]
    assert set(roles.filter(like="noise")) == {"no clear effect"}
    assert roles[["years", "twin"]].tolist() == ["lever", "reserve"]
    assert sorted(roles[["late", "copy"]]) == ["lever", "reserve"]


def test_a_column_that_matters_only_given_another_is_a_lever():
    debt, spare, luck = np.random.default_rng(1).normal(size=(3, N))
    table = pd.DataFrame({"debt": debt, "assets": debt + spare})
    levers = fitted(table, 1 * (spare + luck > 0), LINEAR).levers_
    assert levers["better"].tolist() == ["lower", "higher"]


def test_a_u_shape_has_no_better_way():
    table = NUMBERS.assign(years=X["years"] - 14.5)
    levers = fitted(table, 1 * (SCORE - X["years"] / 10 + table["years"].abs() > 5), LINEAR).levers_
    assert levers.loc["years", "better"] is None


WHOLE = NUMBERS.drop(columns="noise")
FORMS = {
    "text labels": (WHOLE, y.map({0: "refuse", 1: "approve"}), "approve"),
    "boolean labels": (WHOLE, y == 0, False),
    "categorical labels": (WHOLE, y.map({0: "b", 1: "a"}).astype("category"), "a"),
    "a list of labels": (WHOLE, (1 - y).tolist(), 0),
    "polars": (pl.from_pandas(WHOLE), pl.from_pandas(y), 1),
    "array": (WHOLE.to_numpy(), y.to_numpy(), 1),
    "float32": (WHOLE.astype("float32"), y, 1),
    "nullable": (WHOLE.astype("Int64"), y, 1),
    "small integers": (WHOLE.astype({"late": "uint8", "years": "int8"}), y, 1),
    "arrow": (WHOLE.astype("double[pyarrow]"), y, 1),
    "objects": (WHOLE.astype(object), y, 1),
    "repeated index": (WHOLE.set_axis([0] * N), y.to_numpy(), 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_data_changes_nothing(form):
    table, labels, favorable = FORMS[form]
    usual = fitted(WHOLE, y, LINEAR)
    model = fitted(table, labels, LINEAR, options={"favorable_label": favorable})
    pd.testing.assert_frame_equal(model.levers_.set_axis(usual.levers_.index), usual.levers_)
    ours, theirs = model.explain(table[:100]), usual.explain(WHOLE[:100])
    np.testing.assert_allclose(ours.cost, theirs.cost, rtol=0.01)  # rounding may break a tie
    np.testing.assert_allclose(ours.durability, theirs.durability, atol=0.02)


@pytest.mark.parametrize(("favorable", "way"), [(2, "higher"), (0, "lower")])
def test_of_several_classes_the_favorable_one_sets_the_direction(favorable, way):
    model = fitted(y=np.digitize(SCORE, [-1, 1]), options={"favorable_label": favorable})
    assert model.levers_.loc["income", "better"] == way
    advice = model.explain(X[:100])
    assert advice.found.sum() >= 0.9 * (advice.status != "already_favorable").sum()
    assert set(model.predict(advice.counterfactuals)) == {favorable}


def test_rows_without_weight_teach_nothing_and_the_unit_of_weights_is_free():
    tree = DecisionTreeClassifier(max_depth=3)
    table, labels = pd.concat([NUMBERS, 3 * NUMBERS]), np.r_[y, 1 - y]
    weighted = fitted(table, labels, tree, weights=np.repeat([1000, 0], N))
    pd.testing.assert_frame_equal(weighted.levers_, fitted(NUMBERS, y, tree).levers_)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"better": {"income": "up"}}, r"better\['income'\] is 'up'.*'higher'"),
        ({"better": {"income": ["higher"]}}, r"better\['income'\].*'higher'"),
        ({"better": ["income"]}, r"better.*dict"),
        ({"better": {"incme": "higher"}}, r"better.*incme"),
        ({"better": {"job": "higher"}}, r"better.*'job'.*ordinal="),
        ({"special": {"late": ["n/a"]}}, r"special\['late'\].*'n/a'"),
        ({"special": [np.nan]}, r"special.*nan"),
        ({"special": {"job": [9]}}, r"special.*'job'.*Remove"),
        ({"bounds": {"job": ["boss"]}}, r"bounds\['job'\].*'boss'.*List"),
        ({"bounds": {"job": "clerk"}}, r"bounds\['job'\] is 'clerk'.*list"),
        ({"bounds": {"branch": [7, 12, 30]}}, r"bounds\['branch'\].*30.*categorical"),
        ({"max_move": {"income": "a lot"}}, r"max_move\['income'\] is 'a lot'.*'20%'"),
        ({"max_move": {"income": 0}}, r"max_move\['income'\] is 0.*above 0"),
        ({"max_move": {"job": 1}}, r"max_move.*'job'.*ordinal="),
        ({"max_move": {"grade": "20%"}, "ordinal": {"grade": GRADES}}, r"'grade'.*'20%'.*levels"),
    ],
)
def test_a_mistake_is_named_with_its_fix(limits, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fitted(**limits)
