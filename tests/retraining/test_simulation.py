import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cfguard import simulate
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from public_data import pipeline

OPTIONS = {"favorable_label": 1, "constraints": LENDING_CONSTRAINTS, "max_advised": 30}


@pytest.fixture(scope="module")
def dated():
    X, y = make_lending(1800)
    return X.assign(day=pd.date_range("2020-01-01", periods=len(X))), y


def test_adaptive_retraining_prevents_most_uces():
    options = {"n_rounds": 3, "max_advised": 100, "follow_through": 1, "open_for": 1}
    strategies = {"adaptive": {}, "unlimited": {"max_decision_change": None}}
    simulation = simulate(pipeline("lr"), durability=None, strategies=strategies, **options)
    summary = simulation.to_frame()
    assert list(summary.index) == ["plain", "adaptive", "unlimited"]
    assert summary["returned"].between(280, 300).all()
    assert summary.loc["unlimited", "worst_honor_rate"] >= 0.99
    assert summary.loc["unlimited", "uces"] <= 10 < 50 < summary.loc["plain", "uces"]
    assert summary["kept_by_decide"].equals(summary["uces"])
    assert summary.loc["plain", "approval_creep"] == summary.loc["plain", "newly_approved"] == 0
    assert (
        summary.loc["adaptive", "newly_approved"]
        < 0.025
        < summary.loc["unlimited", "newly_approved"]
    )
    net = summary["newly_approved"] - summary["newly_refused"]
    np.testing.assert_allclose(net, summary["approval_creep"], atol=1e-12)
    assert simulation.reports["adaptive"][-1].stopped_by == "max_decision_change"
    durable = simulate(pipeline("lr"), strategies=[], **options).to_frame()
    assert durable.loc["plain", "uces"] < summary.loc["plain", "uces"] / 2

    matplotlib.use("agg")
    uces = simulation.plot().axes[1]
    assert [line.get_ydata()[-1] for line in uces.lines] == summary["uces"].tolist()


def test_a_dated_table_is_replayed_in_time_order_whatever_its_form(dated):
    X, y = dated
    scale = make_column_transformer((StandardScaler(), ["income", "savings", "card_debt"]))
    steps = make_pipeline(scale, LogisticRegression())
    options = {**OPTIONS, "dates": "day", "n_rounds": 2, "strategies": {"loose": {"max_refits": 6}}}
    rounds = simulate(steps, X, y, **options).rounds
    assert rounds["start"].unique().tolist() == X["day"][[600, 1000, 1400]].tolist()
    first = steps.fit(X[:600], y[:600])
    assert rounds["accuracy"][0] == first.score(X[600:1000], y[600:1000])

    shuffled = X.sample(frac=1, random_state=0).astype({"day": str})
    again = simulate(steps, pl.from_pandas(shuffled), y[shuffled.index].to_numpy(), **options)
    pd.testing.assert_frame_equal(again.rounds.drop(columns="start"), rounds.drop(columns="start"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "pass y and dates"),
        ({"dates": "days"}, "Did you mean 'day'"),
        ({"dates": ["3/1/2020"] * 1800}, "'3/1/2020'"),
        ({"dates": np.zeros(1800)}, "fewer than three"),
        ({"dates": "day", "strategies": ["paper"]}, "no strategy 'paper'"),
        ({"dates": "day", "follow_through": 60}, "follow_through must be"),
        ({"dates": "day", "n_rounds": 0}, "n_rounds must be"),
    ],
)
def test_bad_input_is_named(options, message, dated):
    with pytest.raises(ValueError, match=message):
        simulate(pipeline("lr"), *dated, **OPTIONS, **options)
