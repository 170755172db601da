"""Choosing among a search's candidates when there is more than one score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator

from cfguard._values import is_number
from cfguard._wording import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class _RefitWithin:
    score: str
    floors: Mapping[str, float]

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        scores = _mean_scores(cv_results, self.score)
        eligible = ~np.isnan(scores)
        for name, floor in self.floors.items():
            # A mean of folds that each equal the floor can round to just under it.
            eligible &= _mean_scores(cv_results, name) >= floor - 1e-12
        if not eligible.any():
            limits = {self.score: None, **self.floors}
            reached = "; ".join(_reach(cv_results, name, floor) for name, floor in limits.items())
            raise ValueError(
                f"No candidate is within all the limits: {reached}. Widen the search or a limit. "
                "Gap scorers are negated, so a gap of at most 0.05 is a floor of -0.05."
            )
        return int(np.flatnonzero(eligible)[scores[eligible].argmax()])


def refit_within(score: str, /, **floors: float) -> _RefitWithin:
    """Make a search's `refit`: the best `score` among the candidates that reach every floor.

    If no candidate reaches them all, the search's `fit` raises.

    Parameters
    ----------
    score : str
        The key of the search's `scoring` dict to maximize.
    **floors : float
        The least mean score allowed, for other keys of that dict. A NaN reaches no floor.

    Examples
    --------
    >>> from cfguard import refit_within
    >>> choose = refit_within("accuracy", honor=0.99)
    >>> choose({"mean_test_accuracy": [0.9, 0.8], "mean_test_honor": [0.5, 1.0]})
    1
    """
    for name, floor in floors.items():
        if not is_number(floor) or np.isnan(float(floor)):
            raise ValueError(f"The floor of {name!r} must be a number, not {floor!r}.")
    return _RefitWithin(score, floors)


def plot_tradeoff(
    search: BaseEstimator, *, x: str = "honor", y: str = "accuracy", ax: "Axes | None" = None
) -> "Axes":
    """Plot a fitted search's candidates by two of its scores, and label those not beaten on both.

    Parameters
    ----------
    search : fitted GridSearchCV or the like
        Its `scoring` must name several scores.
    x, y : str
        The scores to put on the two axes.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import GridSearchCV
    >>> from cfguard import plot_tradeoff
    >>> X, y = [[i] for i in range(20)], [0] * 10 + [1] * 10
    >>> search = GridSearchCV(
    ...     LogisticRegression(), {"C": [0.1, 1]}, scoring=["recall", "accuracy"], refit=False
    ... ).fit(X, y)
    >>> plot_tradeoff(search, x="recall").get_xlabel()
    'recall (mean over folds)'
    """
    from matplotlib import pyplot, ticker

    if not hasattr(search, "cv_results_"):
        raise ValueError("plot_tradeoff needs a search that has been fitted. Call its fit first.")
    results = search.cv_results_
    across, up = _mean_scores(results, x), _mean_scores(results, y)
    if ax is None:
        ax = pyplot.subplots(figsize=(8, 4.8), layout="constrained")[1]
    front = _frontier(across, up)
    ax.scatter(across, up, color="#b4bcc6", label="candidate")
    ax.plot(across[front], up[front], "o-", color="#1769aa", label="not beaten on both")
    if hasattr(search, "best_index_"):
        chosen = across[search.best_index_], up[search.best_index_]
        ax.scatter(*chosen, s=220, facecolor="none", edgecolor="#d1495b", lw=2, label="chosen")
    if (floor := getattr(search.refit, "floors", {}).get(x)) is not None:
        ax.axvline(floor, color="#d1495b", ls=":", lw=1, label=f"limit on {x}")
    for rank, position in enumerate(front, start=1):
        spot = across[position], up[position]
        ax.annotate(str(rank), spot, xytext=(7, 7), textcoords="offset points", color="#1769aa")
        ax.plot([], [], " ", label=f"{rank}: {_describe(results['params'][position])}")
    for axis, values in ((ax.xaxis, across), (ax.yaxis, up)):
        if not (np.abs(values) > 1).any():
            axis.set_major_formatter(ticker.PercentFormatter(1))
    ax.set(xlabel=f"{x} (mean over folds)", ylabel=f"{y} (mean over folds)")
    ax.margins(0.1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def _mean_scores(cv_results: Mapping[str, Any], name: str) -> np.ndarray:
    if f"mean_test_{name}" not in cv_results:
        known = [k.removeprefix("mean_test_") for k in cv_results if k.startswith("mean_test_")]
        raise ValueError(
            f"The search has no score named {name!r}. Its scoring has {shorten(known)}."
        )
    return np.asarray(cv_results[f"mean_test_{name}"], dtype=float)


def _reach(cv_results: Mapping[str, Any], name: str, floor: float | None) -> str:
    scores = _mean_scores(cv_results, name)
    if np.isnan(scores).all():
        return f"{name} is NaN for every candidate"
    limit = "" if floor is None else f" against a floor of {floor:g}"
    return f"the best {name} is {np.nanmax(scores):.6g}{limit}"


def _frontier(across: np.ndarray, up: np.ndarray) -> list[int]:
    """The candidates that no other beats on both scores, from left to right."""
    front: list[int] = []
    for position in np.lexsort((-up, -across)):
        defined = not np.isnan(across[position] + up[position])
        if defined and (not front or up[position] > up[front[-1]]):
            front.append(int(position))
    return front[::-1]


def _describe(params: Mapping[str, Any]) -> str:
    text = ", ".join(f"{name.rpartition('__')[2]}={value}" for name, value in params.items())
    return (text if len(text) <= 60 else text[:59] + "…").replace("$", r"\$")
