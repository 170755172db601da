"""Default advice: its form, its durability, its cost in fits, and how it is reported."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from advice_oracle import Opaque
from cfguard import Constraints, Ledger, RecourseClassifier, recourse_quality

N = 2500
EFFECTS = pd.Series({"a": 1.2, "b": -1.0, "c": 0.8, "d": -0.7, "e": 0.6, "f": 0.6, "noise": 0})
rng = np.random.default_rng(0)
STANDARD = pd.DataFrame(rng.normal(size=(N, len(EFFECTS))), columns=EFFECTS.index)
X = STANDARD * 1000 + 5000
y = (STANDARD @ EFFECTS + rng.logistic(size=N) > 0).astype(int)
PEOPLE = X[:120]
MODELS = {
    "linear": make_pipeline(StandardScaler(), LogisticRegression()),
    "boosting": HistGradientBoostingClassifier(max_iter=40, max_depth=3, random_state=0),
    "forest": RandomForestClassifier(15, max_depth=5, random_state=0),
}


def fitted(estimator=MODELS["linear"], **options):
    return RecourseClassifier(estimator, **{"favorable_label": 1, **options}).fit(X, y)


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return fitted(MODELS[request.param])


def test_changes_are_round_few_sizable_and_go_the_right_way(model):
    advice = model.explain(PEOPLE)
    assert set(advice.status) == {"found", "already_favorable"}
    changes = advice.to_frame()
    levers = model.levers_.loc[changes["feature"]].set_axis(changes.index)
    moves = (changes["advised"] - changes["current"]).astype(float)
    assert (np.sign(moves) == np.sign(changes["feature"].map(EFFECTS))).all()
    assert (changes["advised"] % 100 == 0).all()
    assert changes["advised"].between(levers["low"], levers["high"]).all()
    assert (moves.abs() >= 0.05 * levers["scale"]).all()
    assert advice.to_table()["n_changes"].max() <= 4


def test_advice_survives_retrains_and_really_helps(model):
    advice = model.explain(PEOPLE)
    samples = np.random.default_rng(1).integers(N, size=(5, N))
    retrains = (clone(model.estimator).fit(X.iloc[rows], y.iloc[rows]) for rows in samples)
    survival = np.mean([each.predict(advice.counterfactuals) for each in retrains])
    assert survival >= 0.9
    assert advice.durability.mean() == pytest.approx(survival, abs=0.08)
    assert ((advice.counterfactuals - 5000) @ EFFECTS > 0).mean() >= 0.9


# Hidden, a forest has its margin in log-odds, and so gets other forecasts.
@pytest.mark.parametrize("name", ["linear", "boosting"])
def test_both_paths_state_the_same_durability_for_the_same_advice(name):
    ours, theirs = (fitted(m).explain(PEOPLE[:60]) for m in (MODELS[name], Opaque(MODELS[name])))
    same = (ours.to_text() == theirs.to_text()) & ours.found
    assert same.sum() >= 5
    assert set(theirs.path[same]) == {"any model"} != set(ours.path[same])
    np.testing.assert_allclose(ours.durability[same], theirs.durability[same], atol=1e-4)


@pytest.mark.parametrize("estimator", [*MODELS.values(), Opaque(MODELS["boosting"])])
@pytest.mark.parametrize("floor", [0.3, 0.8, 0.99])
def test_a_number_is_a_strict_floor(estimator, floor):
    limits = Constraints(immutable=list("cdef"), max_move={"a": 1000, "b": 1000})
    advice = fitted(estimator, durability=floor, constraints=limits).explain(PEOPLE, n_options=2)
    assert advice.found.any()
    for option in advice.options:
        assert (option.durability[option.found] >= floor).all()
        assert option.durability[~option.found].isna().all()


def test_auto_serves_whoever_has_any_advice():
    limits = Constraints(immutable=list("cdef"), max_move={"a": 600, "b": 600})
    auto, cheapest, strict = (
        fitted(MODELS["boosting"], durability=each, constraints=limits).explain(X[:300])
        for each in ("auto", None, 0.9)
    )
    assert auto.status.equals(cheapest.status)
    assert auto.durability.min() < 0.9
    assert cheapest.durability.isna().all()
    assert set(strict.status[auto.found & ~strict.found]) == {"not_found"}


@pytest.mark.parametrize(
    ("frozen", "options", "expected"),
    [
        (False, {}, 3),
        (False, {"durability": None}, 1),
        (False, {"favorable_label": None}, 1),
        (True, {}, 0),
        (True, {"durability": 0.9}, 2),
        (True, {"durability": 0.9, "favorable_label": None}, 0),
    ],
)
def test_how_often_the_model_is_fitted(frozen, options, expected, monkeypatch):
    estimator, fits, fit = MODELS["linear"], [], LogisticRegression.fit
    if frozen:
        estimator = FrozenEstimator(clone(estimator).fit(X, y))
    monkeypatch.setattr(LogisticRegression, "fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    model = fitted(estimator, **options)
    if model.favorable_label is None:
        assert not hasattr(model, "levers_")
    else:
        assert model.explain(PEOPLE).found.any()
    assert len(fits) == expected


def test_the_table_follows_issue_choose_and_pickling(tmp_path):
    model = fitted(constraints=Constraints(), ledger=Ledger.create(tmp_path / "ledger.db"))
    picks = np.arange(len(PEOPLE)) % 2
    advice = model.explain(PEOPLE, n_options=2)
    chosen = advice.choose(picks)
    table = chosen.to_table()
    after = model.predict_proba(chosen.counterfactuals)[:, 1]
    np.testing.assert_allclose(table["probability_after"].dropna(), after)
    assert not table["changes"].equals(advice.to_table()["changes"])
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(advice)).choose(picks).to_table(), table
    )

    issued = model.issue(PEOPLE, subject_ids=[f"p{k}" for k in PEOPLE.index], option=picks)
    for each in (issued.to_table(), pickle.loads(pickle.dumps(issued)).to_table()):
        assert list(each.columns[:2]) == ["subject_id", "commitment_id"]
        assert (each["commitment_id"].notna() == chosen.found).all()
        pd.testing.assert_frame_equal(each.iloc[:, 2:], table)


def test_the_table_without_probabilities_or_rows():
    model = fitted(make_pipeline(StandardScaler(), LinearSVC()))
    table = model.explain(PEOPLE).to_table()
    assert table.filter(like="probability").isna().all(axis=None)
    assert (table["durability"][table["status"] == "found"] > 0.9).all()
    assert list(model.explain(PEOPLE[:0]).to_table()) == list(table)


@pytest.mark.parametrize("durability", ["auto", None])
@pytest.mark.parametrize(
    ("estimator", "limits", "why"),
    [
        (Opaque(MODELS["linear"]), {}, "Opaque is neither linear nor"),
        (MODELS["linear"], {"near_data": True}, "near_data"),
    ],
)
def test_a_slow_model_says_why(estimator, limits, why, durability):
    model = fitted(estimator, constraints=Constraints(**limits), durability=durability)
    assert why in model.explain(PEOPLE[:4]).why_slow


def test_the_cheapest_advice_is_slow_where_features_combine_columns():
    model = fitted(make_pipeline(PCA(4), LogisticRegression()), durability=None)
    assert "from several columns" in model.explain(PEOPLE[:4]).why_slow


def test_a_fast_model_has_nothing_to_explain(model):
    assert model.explain(PEOPLE[:4]).why_slow is None


def test_quality_counts_changes_against_the_trend_and_asks_a_second_model():
    model, people = clone(MODELS["boosting"]).fit(X, y), X[:50]
    right = people.assign(a=people["a"] + 800, b=people["b"] - 800, noise=0.0)
    wrong = people.assign(a=people["a"] - 800, b=people["b"] + 800)

    def judged(advised, **given):
        return recourse_quality(model, people, advised, X_train=X, favorable_label=1, **given)

    good, bad = judged(right, y_train=y), judged(wrong, y_train=y.to_numpy())
    assert (set(good["n_against_trend"]), set(bad["n_against_trend"])) == ({0}, {2})
    assert bad["independent_gain"].mean() < -0.1 < 0.1 < good["independent_gain"].mean()
    assert not bad["violations"].str.contains("better").any()
    assert judged(right)[["n_against_trend", "independent_gain"]].isna().all(axis=None)

    second = clone(MODELS["linear"]).fit(X, y)
    gain = second.predict_proba(right)[:, 1] - second.predict_proba(people)[:, 1]
    np.testing.assert_allclose(judged(right, independent_model=second)["independent_gain"], gain)
    with pytest.raises(TypeError, match="independent_model needs predict_proba"):
        judged(right, independent_model=LinearSVC().fit(STANDARD, y))
