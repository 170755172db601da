"""Fitting the trend, and finding which way each column is better.

The trend is a logistic regression on ramps between quantiles and on indicators of levels. It is
fitted once without restraint. All else is read from the normal approximation around that fit:

1. Columns are dropped one by one until all that are left matter given the others (backward
   elimination). So of two twins one stays, and noise goes. As on a scorecard, a column also goes
   if its slope contradicts its own clear correlation with the outcome.
2. A column that is left is better in the direction of its slope.
3. The others keep a term only if their shape matters, as a U does.
4. Each term keeps its bends only as far as they stand out from noise (empirical Bayes).
5. The ramps of a column with a direction are held to that sign, by the least change to the fit.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from cfguard._constraints.basis import MOST_COLUMNS, Basis, bases_of, blocks_of, design_of, trend_of
from cfguard._constraints.kinds import Kinds
from cfguard._constraints.relations import Derived, Ratio
from cfguard._constraints.spread import Spread
from cfguard._constraints.trend import Trend
from cfguard._tables.columns import Columns, columns_of

# The chance that any column without an effect is taken for one that has it. On fewer rows
# than FEW_ROWS no column could pass so strict a test, and CONFIRMING takes its place.
FALSE_LEVER_RATE, FEW_ROWS = 0.005, 100
# A trend is clear from this rank correlation on, if it is significant.
CLEAR = 0.04
# The p-value that confirms, given the other columns, what a column clearly shows on its own.
CONFIRMING = 0.05
MOST_ROWS_PER_CLASS = 10_000
NEWTON_STEPS = 25


@dataclass(frozen=True, eq=False)
class TrendFit:
    """A trend, with what is needed at fit only."""

    trend: Trend
    # 1 or -1 for an amount or an order. 1 for a category whose levels differ. Absent if unclear.
    directions: dict[Hashable, int]
    # Columns with a clear trend of their own, which the other columns may account for.
    reserve: frozenset[Hashable]
    bases: Mapping[Hashable, Basis]
    covariance: np.ndarray  # of the coefficients, in the order of `design_of(bases, ...)`

    def standard_errors(self, rows: Columns) -> np.ndarray:
        """Return how unsure the trend is at each row, in log-odds."""
        design = design_of(self.bases, rows)
        return np.sqrt((self.covariance.astype(np.float32) @ design * design).sum(axis=0).clip(0))


def fit_trend(
    kinds: Kinds,
    spreads: Mapping[Hashable, Spread],
    table: pd.DataFrame,
    favorable: np.ndarray,
    weights: np.ndarray,
) -> TrendFit:
    sample, offset = _balanced_sample(favorable, weights)
    rows, y = columns_of(table.iloc[sample]), favorable[sample]
    weights = weights[sample] / weights[sample].mean()

    # A ratio would take the credit from the columns that a person changes in order to move it.
    ratios = {r.column for r in kinds.constraints.relations if isinstance(r, Derived | Ratio)}
    bases = bases_of(kinds, spreads, rows, (n for n in kinds.schema.columns if n not in ratios))
    alone = {name: _alone(basis, rows[name], y, weights) for name, basis in bases.items()}
    given = {name: way for name in bases if (way := _given_direction(kinds, name))}
    bar = FALSE_LEVER_RATE / max(len(bases), 1) if len(y) >= FEW_ROWS else CONFIRMING
    evidence = _Evidence(alone, bar, len(y))
    strongest = sorted(bases, key=lambda name: (name not in given, alone[name].p_value))
    chosen = set(strongest[:MOST_COLUMNS])
    bases = {name: basis for name, basis in bases.items() if name in chosen}
    fit = _Fit(bases, *_logistic(design_of(bases, rows), y, weights))

    slopes, reserve = _supported_slopes(fit, evidence, given)
    directions = _directions(fit, slopes, evidence.bar) | given
    fit = _straightened(_without_idle_terms(fit, keep=directions.keys() - reserve))
    held = {n: way for n, way in directions.items() if kinds.constraints._better_of(n) != "either"}
    trend = trend_of(fit.bases, _monotone(fit, held), offset)
    return TrendFit(trend, directions, reserve, fit.bases, linalg.inv(fit.hessian))


@dataclass(frozen=True, eq=False)
class _Fit:
    """The normal approximation around a logistic fit. The intercept is the first coefficient."""

    bases: Mapping[Hashable, Basis]
    coefficients: np.ndarray
    hessian: np.ndarray

    @cached_property
    def blocks(self) -> dict[Hashable, slice]:
        return blocks_of({name: basis.width for name, basis in self.bases.items()}, start=1)

    def ramps(self, name: Hashable) -> slice:
        start = self.blocks[name].start
        return slice(start, start + self.bases[name].n_ramps)


class _Evidence(NamedTuple):
    """What each column shows on its own, and the p-value that allows for how many there are."""

    alone: Mapping[Hashable, "_Alone"]
    bar: float
    n_rows: int

    def is_significant(self, name: Hashable) -> bool:
        return self.alone[name].p_value < self.bar

    def is_clear(self, name: Hashable) -> bool:
        return self.is_significant(name) and self.alone[name].correlation > CLEAR


def _supported_slopes(
    fit: _Fit, evidence: _Evidence, given: Collection[Hashable]
) -> tuple[dict[Hashable, float], frozenset[Hashable]]:
    """Return the slopes of the columns that matter, and which of those do so only on their own."""
    alone, clear = evidence.alone, set(filter(evidence.is_clear, fit.bases))
    # On many rows, a correlation too weak to be clear would otherwise pass as significant.
    strict = min(evidence.bar, special.chdtrc(1, CLEAR**2 * evidence.n_rows))
    contradicted = set()

    def doubt(name: Hashable, slope: float, p_value: float) -> float:
        contradicted.discard(name)
        is_opposed = fit.bases[name].n_ramps and alone[name].slope * slope < 0
        if is_opposed and evidence.is_significant(name):
            if p_value < CONFIRMING:
                contradicted.add(name)
            return 2 + p_value  # over 1, so it goes however significant its slope is
        return p_value / (CONFIRMING if name in clear else strict)

    contrasts = {n: _contrast(fit, n, alone[n].rises if n in clear else None) for n in fit.bases}
    slopes = _eliminate(contrasts, fit, doubt, keep=given)
    if not slopes and (significant := list(filter(evidence.is_significant, fit.bases))):
        # On a handful of rows, only a column's own test has any power.
        strongest = min(significant, key=lambda name: alone[name].p_value)
        slopes = {strongest: alone[strongest].slope}
    reserve = frozenset(clear - slopes.keys() - contradicted)
    return slopes | {name: alone[name].slope for name in fit.bases if name in reserve}, reserve


def _directions(fit: _Fit, slopes: Mapping[Hashable, float], bar: float) -> dict[Hashable, int]:
    """Return the sign of each slope, unless its term turns back. A category's is 1."""
    covariance, directions = linalg.inv(fit.hessian), {}
    for name, slope in slopes.items():
        way, ramps = int(np.sign(slope)), fit.ramps(name)
        if not fit.bases[name].n_ramps:
            directions[name] = 1
        elif not _turns_back(fit.coefficients[ramps] * way, covariance[ramps, ramps], bar):
            directions[name] = way
    return directions


def _without_idle_terms(fit: _Fit, keep: Collection[Hashable]) -> _Fit:
    """Drop the terms whose whole shape doesn't matter, and let the others make up for them."""
    identity, numbers = np.eye(len(fit.hessian)), np.arange(len(fit.hessian))
    whole = {name: identity[block] for name, block in fit.blocks.items()}
    kept = _eliminate(whole, fit, lambda name, slope, p_value: p_value / CONFIRMING, keep)
    used = np.concatenate([[0], *(numbers[fit.blocks[name]] for name in kept)])
    pull, hessian = (fit.hessian @ fit.coefficients)[used], fit.hessian[np.ix_(used, used)]
    return _Fit({name: fit.bases[name] for name in kept}, np.linalg.solve(hessian, pull), hessian)


def _straightened(fit: _Fit) -> _Fit:
    """Shrink each term toward those that are straight in the value or in its rank."""
    covariance, penalty = linalg.inv(fit.hessian), np.zeros_like(fit.hessian)
    for name, basis in fit.bases.items():
        if basis.n_ramps > 2:
            ramps = fit.ramps(name)
            widths = np.diff(basis.knots) / np.ptp(basis.knots)
            bends = linalg.null_space([np.ones(basis.n_ramps), widths])
            sizes = bends.T @ fit.coefficients[ramps]
            precision = linalg.inv(bends.T @ covariance[ramps, ramps] @ bends)
            # The variance of the true bends, by the method of moments.
            variance = max(sizes @ precision @ sizes - len(sizes), 0.5) / precision.trace()
            penalty[ramps, ramps] = bends @ bends.T / variance
    hessian = fit.hessian + penalty
    return _Fit(fit.bases, np.linalg.solve(hessian, fit.hessian @ fit.coefficients), hessian)


def _monotone(fit: _Fit, directions: Mapping[Hashable, int]) -> np.ndarray:
    """Return the coefficients, with each column's ramps held to its direction."""
    signs = np.zeros(len(fit.coefficients))
    for name in fit.bases:
        signs[fit.ramps(name)] = directions.get(name, 0)
    return with_signs(fit.coefficients, fit.hessian, signs)


def _balanced_sample(favorable: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Sample each class apart, since the rare one tells most. Also return the log-odds lost."""
    rng = np.random.default_rng(0)
    classes = [np.flatnonzero((favorable == side) & (weights > 0)) for side in (False, True)]
    kept = [rng.permutation(rows)[:MOST_ROWS_PER_CLASS] for rows in classes]
    thinned = [max(len(rows) / MOST_ROWS_PER_CLASS, 1) for rows in classes]
    return np.sort(np.concatenate(kept)), float(np.log(thinned[1] / thinned[0]))


def _given_direction(kinds: Kinds, name: Hashable) -> int:
    is_ordered = kinds.is_amount(name) or name in kinds.orders
    return is_ordered * {"higher": 1, "lower": -1}.get(kinds.constraints._better_of(name) or "", 0)


class _Alone(NamedTuple):
    """What a column shows of the outcome on its own."""

    slope: float
    p_value: float
    correlation: float  # its size
    rises: np.ndarray  # how much each ramp goes the way of the slope


def _alone(basis: Basis, values: Any, y: np.ndarray, weights: np.ndarray) -> _Alone:
    """Apply the score test: to the rank for an amount, and to all levels for a category."""
    design = basis.design(values)[: basis.n_ramps or None]
    design = design - np.average(design, axis=1, weights=weights)[:, None]
    rate = np.average(y, weights=weights)
    scores = design @ (weights * (y - rate))
    variance = (design * weights**2) @ design.T * rate * (1 - rate)
    effects = np.linalg.solve(variance + np.eye(len(scores)) * 1e-6, scores)
    if basis.n_ramps:
        statistic, freedom = scores.sum() ** 2 / max(variance.sum(), 1e-12), 1
    else:
        statistic, freedom = scores @ effects, max(len(scores) - 1, 1)
    statistic = max(statistic, 0)
    p_value = float(special.chdtrc(freedom, statistic))
    return _Alone(
        float(scores.sum()),
        p_value,
        np.sqrt(statistic / len(y)),
        (effects * np.sign(scores.sum())).clip(min=0),
    )


def _logistic(design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit by Newton's method, with a standard normal prior. Return coefficients and the Hessian."""
    prior = np.r_[1e-2, np.ones(len(design) - 1)]
    coefficients = np.zeros(len(design))
    for _ in range(NEWTON_STEPS):
        chances = special.expit((coefficients.astype(np.float32) @ design).astype(float))
        scaled = design * np.sqrt(weights * chances * (1 - chances), dtype=np.float32)
        hessian = (scaled @ scaled.T).astype(float) + np.diag(prior)
        gradient = design @ (weights * (y - chances)).astype(np.float32) - prior * coefficients
        step = np.linalg.solve(hessian, gradient)
        coefficients += step
        if step @ gradient < 1:  # the step was within one standard error
            break
    return coefficients, hessian


def _contrast(fit: _Fit, name: Hashable, shape: np.ndarray | None) -> np.ndarray:
    """Return the combinations of coefficients that are 0 for a column without an effect.

    For an amount that is one slope: on the `shape` that it shows alone, or else on its rank.
    """
    basis, hessian, ramps = fit.bases[name], fit.hessian, fit.ramps(name)
    contrast = np.zeros((1 if basis.n_ramps else basis.width, len(hessian)))
    if basis.n_ramps:
        centered = (
            hessian[ramps, ramps] - np.outer(hessian[0, ramps], hessian[0, ramps]) / hessian[0, 0]
        )
        rises = np.ones(basis.n_ramps) if shape is None else shape
        contrast[0, ramps] = rises @ centered / (rises @ centered @ rises)
    else:
        contrast[:, fit.blocks[name]] = np.eye(basis.width)
    return contrast


def _eliminate(
    contrasts: Mapping[Hashable, np.ndarray],
    fit: _Fit,
    doubt: Callable[[Hashable, float, float], float],
    keep: Collection[Hashable],
) -> dict[Hashable, float]:
    """Drop the most doubtful column while any doubt is over 1, and return the others' slopes.

    `doubt` gets a column, its slope and its p-value. Dropping one conditions the rest on its 0.
    """
    stacked = np.vstack([np.empty((0, len(fit.coefficients))), *contrasts.values()])
    values, variance = stacked @ fit.coefficients, stacked @ np.linalg.solve(fit.hessian, stacked.T)
    left = blocks_of({name: len(contrast) for name, contrast in contrasts.items()})

    def test(name: Hashable) -> float:
        own, spread = values[left[name]], variance[left[name], left[name]]
        scaled = own / spread[0] if len(own) == 1 else np.linalg.solve(spread, own)
        return doubt(name, own[0], special.chdtrc(len(own), own @ scaled))

    while doubts := {name: test(name) for name in left if name not in keep}:
        weakest = max(doubts, key=doubts.__getitem__)
        if doubts[weakest] <= 1:
            break
        block = left.pop(weakest)
        gain = np.linalg.solve(variance[block, block], variance[block]).T
        values, variance = values - gain @ values[block], variance - gain @ variance[block]
    return {name: float(values[block.start]) for name, block in left.items()}


def _turns_back(rises: np.ndarray, covariance: np.ndarray, bar: float) -> bool:
    """Whether a term clearly falls somewhere, and by about as much as it rises elsewhere."""
    precision = linalg.inv(covariance)
    rising = with_signs(rises, precision, np.ones(len(rises)))
    fall, rise = (each @ precision @ each for each in (rises - rising, rising))
    return bool(special.chdtrc(2, fall) < bar and fall > rise / 2)


def with_signs(coefficients: np.ndarray, hessian: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return the nearest coefficients with these signs. The dual is a least squares problem."""
    bound = np.flatnonzero(signs)
    if (coefficients * signs >= 0).all():
        return coefficients
    root = linalg.cholesky(hessian)
    pushes = linalg.solve_triangular(root, np.diag(signs)[:, bound], trans="T")
    multipliers = optimize.nnls(pushes, -root @ coefficients, maxiter=50 * len(bound))[0]
    moved = coefficients + linalg.solve_triangular(root, pushes @ multipliers)
    return np.where(moved * signs < 0, 0.0, moved)
