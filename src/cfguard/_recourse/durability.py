"""Learning the `Outlook` at fit, from a bootstrap retrain or, for a frozen model, from none.

Refused people get made-up changes, and these trials stand in for advice.

- The retrain's forecast blends the model's margin with the retrain's own margins, smoothed into a
  trend. The model counts as far as the retrain repeats its departures from such a trend.
- The outcome's forecast is a regression of real outcomes, in the rows that the retrain didn't see,
  on the retrain's margin and the trend of the data.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from cfguard._constraints.rules import Rules
from cfguard._constraints.smoothing import smoothed
from cfguard._constraints.trend import Trend
from cfguard._constraints.trend_fitting import TrendFit
from cfguard._models.fitting import Training
from cfguard._models.model import Model
from cfguard._models.scores import turning_point
from cfguard._models.thawing import is_frozen, thawed
from cfguard._recourse.margins import Margin, ModelMargin
from cfguard._recourse.outlook import Forecast, Outlook
from cfguard._recourse.probes import N_PROBES
from cfguard._recourse.problem import Problem
from cfguard._tables.columns import columns_of, frame_of
from cfguard._tables.schema import Schema

N_PEOPLE = 4000
N_TRIALS = 3000
MOST_CELLS = 2_000_000  # of either table
# Up to this many rows there are two retrains, since one alone varies too much.
FEW_ROWS = 10_000
# How much of a model's departure from its smoothed self a retrain is trusted to repeat.
REPEATED = 0.6
# With no retrain to go by, its error is taken to be this multiple of that departure.
ERROR_PER_DEPARTURE = 1.2
# No model errs much less than the trend does, however close one or two retrains happen to come.
ERROR_PER_TREND_ERROR = 0.7
LEAST_ERROR = 1e-6


def learn_outlook(
    model: Model,
    label: Any,
    rules: Rules,
    trend_fit: TrendFit,
    training: Training,
    *,
    may_refit: bool,
    seed: int,
) -> Outlook:
    rng, trend = np.random.default_rng(seed), rules.learned.trend
    n_people = min(N_PEOPLE, max(MOST_CELLS // len(rules.schema.columns), N_PROBES))
    sample = training.on_rows(np.sort(rng.permutation(np.flatnonzero(training.weights))[:n_people]))
    people = rules.schema.conform(sample.X)
    margin = ModelMargin.of(model, label, people.head(N_PROBES))
    real_margins, real_trends = margin(people), trend(columns_of(people))
    trials, margins = people, real_margins
    with suppress(Exception):  # a model may fail on made-up rows, and then real ones must do
        made_up = _trials(rules, people, real_margins <= 0, rng)
        trials, margins = made_up, margin(made_up)

    retrains = _retrains(model, training, rng) if may_refit else []
    others = [ModelMargin.of(each, label, people.head(N_PROBES)) for each, _ in retrains]
    again = np.array([other(trials) for other in others] or [margins])
    # Advice lands about two errors past the cut-off.
    near = _nearest(margins, 2 * (again - margins)[:, _nearest(margins, 0.0)].std())
    trend_error = math.sqrt(np.mean(trend_fit.standard_errors(columns_of(trials.iloc[near])) ** 2))
    units = real_margins.std() / max(real_trends.std(), LEAST_ERROR)
    least_error = max(ERROR_PER_TREND_ERROR * trend_error * units, LEAST_ERROR)
    retrain = _forecast_retrain(rules, people, trials, margins, again if others else None, near)
    retrain = replace(retrain, error=max(retrain.error, least_error))

    intercept, on_margin, on_trend = 0.0, 0.0, 1.0
    if retrains:
        unseen = training.on_rows(retrains[0][1][: 2 * n_people])
        intercept, on_margin, on_trend = _stack(others[0], trend, unseen, label, rules.schema)
    intercept -= _cutoff(model, label, sample, real_margins > 0, real_trends)
    error = max(on_margin * retrain.error + on_trend * trend_error, LEAST_ERROR)
    return Outlook(retrain, Forecast(intercept, on_margin, on_trend, trend, error))


def _forecast_retrain(
    rules: Rules,
    people: pd.DataFrame,
    trials: pd.DataFrame,
    margins: np.ndarray,
    retrained: np.ndarray | None,
    near: np.ndarray,
) -> Forecast:
    """Forecast from the margins of the trials: the model's, and a row for each retrain, if any."""
    rows, again = columns_of(trials), margins[None] if retrained is None else retrained
    own, theirs = smoothed(rules, columns_of(people), rows, np.array([margins, again.mean(axis=0)]))
    smooth, smooth_again = own(rows), theirs(rows)
    departures = (margins - smooth)[near]
    repeated, error = REPEATED, ERROR_PER_DEPARTURE * departures.std()
    if retrained is not None:
        repeated = _repeated(departures, (again.mean(axis=0) - smooth_again)[near])
        # Judged against the model's own smoothed margins, which know nothing of the retrain.
        error = (again[:, near] - smooth[near] - repeated * departures).std()
        # The search picks departures that a retrain doesn't repeat, unless it repeats nearly all.
        repeated = min(repeated, max(REPEATED, repeated**2))
    rest = (again - repeated * margins - (1 - repeated) * smooth_again)[:, near].mean()
    return Forecast(float(rest), repeated, 1 - repeated, theirs, float(error))


def _trials(
    rules: Rules, people: pd.DataFrame, refused: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Make up advice for refused people: one to four changes, each of a random size."""
    problem = Problem.pose(rules, columns_of(people), {})
    n_trials = min(N_TRIALS, 10 * len(people), max(MOST_CELLS // people.shape[1], N_PROBES))
    rows = rng.choice(np.flatnonzero(refused) if refused.any() else len(people), n_trials)
    origin, low, high = problem.origin[rows], problem.low[rows], problem.high[rows]
    turn = np.where(low <= high, rng.random(origin.shape), 2).argsort(axis=1).argsort(axis=1)
    moved = (turn <= rng.integers(4, size=(len(rows), 1))) & (low <= high)
    far = low + np.floor(rng.random(origin.shape) * (high - low + 1))
    nearer = np.round(origin + (far - origin) * rng.random(origin.shape) ** 0.5).clip(low, high)
    states = np.where(moved, np.where(problem.ordered, nearer, far), origin)
    return frame_of(problem.write(rows, states))


def _nearest(margins: np.ndarray, aim: float) -> np.ndarray:
    """Pick the third of the trials that is nearest to a margin."""
    return np.argsort(np.abs(margins - aim), kind="stable")[: len(margins) // 3 + 1]


def _retrains(
    model: Model, training: Training, rng: np.random.Generator
) -> list[tuple[Model, np.ndarray]]:
    """Fit on bootstrap samples. Each fit comes with the rows that it didn't see, shuffled."""
    n, retrains = len(training.labels), []
    kept = training.rows_to_keep(model.encoded_columns())
    if is_frozen(model.estimator):
        training = replace(training, estimator=thawed(model.estimator))
    for _ in range(2 if n <= FEW_ROWS else 1):
        rows = np.r_[kept, rng.integers(n, size=max(n - len(kept), 0))]
        unseen = rng.permutation(np.flatnonzero(np.bincount(rows, minlength=n) == 0))
        retrains.append((model.holding(training.on_rows(rows).fit()), unseen))
    return retrains


def _repeated(departures: np.ndarray, again: np.ndarray) -> float:
    """Return the slope of the retrain's departures on the model's, from 0 to 1."""
    (variance, covariance), _ = np.cov(departures, again, ddof=0)
    return float(np.clip(covariance / variance, 0, 1)) if variance else 1.0


def _stack(
    margin: Margin, trend: Trend, unseen: Training, label: Any, schema: Schema
) -> tuple[float, float, float]:
    """Regress outcomes on a margin and the trend. Where rows are few, the trend alone prevails."""
    if not len(unseen.labels):
        return 0.0, 0.0, 1.0
    rows, y = schema.conform(unseen.X), unseen.labels == label
    weights = unseen.weights / (unseen.weights.mean() or 1)
    margins, prior = margin(rows), np.array([0.0, 0.0, 1.0])
    units = np.array([1.0, 1 / max(margins.std(), 1e-9), 1.0])
    design = np.column_stack([np.ones(len(y)), margins, trend(columns_of(rows))]) * units

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        odds, offset = design @ coefficients, coefficients - prior
        gradient = design.T @ (weights * (special.expit(odds) - y)) + offset
        return weights @ (np.logaddexp(0, odds) - y * odds) + offset @ offset / 2, gradient

    fit = optimize.minimize(loss, prior, jac=True, bounds=[(None, None), (0, None), (0, None)])
    # The trend has seen all rows, so it knows the overall rate better than these outcomes do.
    shift = _shift(design @ fit.x, special.expit(design[:, 2]), weights)
    intercept, on_margin, on_trend = (fit.x * units).tolist()
    return intercept + shift, on_margin, on_trend


def _cutoff(
    model: Model, label: Any, sample: Training, accepted: np.ndarray, trends: np.ndarray
) -> float:
    """Return the real log-odds of the favorable outcome that the model's cut-off stands for."""
    if not model.has_probabilities:
        return float(np.quantile(trends, 1 - accepted.mean()))
    odds = special.logit(model.scores(sample.X, label).clip(1e-6, 1 - 1e-6))
    y, weights = sample.labels == label, sample.weights / (sample.weights.mean() or 1)
    # Class weights and resampling shift all probabilities.
    return turning_point(odds, accepted, 0.0) + _shift(odds, y, weights)


def _shift(odds: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return what to add to log-odds to match the rate of y. A prior settles separable data."""
    return float(
        optimize.brentq(lambda s: weights @ (special.expit(odds + s) - y) + s, -len(y), len(y))
    )
