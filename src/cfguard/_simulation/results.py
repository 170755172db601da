"""The outcome of a simulation, as frames and as a plot."""

from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

import pandas as pd

from cfguard._retraining.report import RetrainReport

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLORS = ("#6b7480", "#e08e0b", "#1769aa", "#2a9d6f", "#d1495b", "#7d5ba6")
_AVERAGED = (
    "newly_approved", "newly_refused", "bad_rate", "predicted_bad_rate", "auc", "accuracy",
)  # fmt: skip
_PANELS = {
    "honor_rate": "Open commitments honored by the model",
    "uces_so_far": "People left to decide(), in all",
    "auc": "AUC",
    "newly_approved": "Newly approved",
    "newly_refused": "Newly refused",
    "bad_rate": "Bad rate among the approved",
}


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """What each strategy did in each round.

    Attributes
    ----------
    rounds : DataFrame
        One row per strategy and round. Round 0 is the first model, and each later one a retrain.
        `uces` counts people who followed their advice and whom the model then refused, and
        `kept_by_decide` those of them whom `decide` approved. The other figures are those of
        `RetrainReport.to_frame`, on that round's applicants, whom the model has not yet seen.
    reports : dict of strategy to list of RetrainReport
        One for each round, with the figures by group and what other budgets would have bought.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, simulate
    >>> X = pd.DataFrame({"savings": [*range(50)] * 6})
    >>> options = {"favorable_label": 1, "constraints": Constraints(), "n_rounds": 1}
    >>> y = (X["savings"] >= 20).astype(int)
    >>> simulation = simulate(LogisticRegression(), X, y, dates=X.index // 50, **options)
    >>> simulation.to_frame().index.tolist()
    ['plain', 'augment', 'adaptive']
    >>> figure = simulation.plot()
    """

    rounds: pd.DataFrame
    reports: dict[str, list[RetrainReport]]

    def to_frame(self) -> pd.DataFrame:
        """One row per strategy, over the rounds that follow a retrain."""
        retrained = self.rounds[self.rounds["round"] > 0]
        return retrained.groupby("strategy", sort=False).agg(
            returned=("returned", "sum"),
            uces=("uces", "sum"),
            kept_by_decide=("kept_by_decide", "sum"),
            honor_rate=("honor_rate", "mean"),
            worst_honor_rate=("honor_rate", "min"),
            **{name: (name, "mean") for name in _AVERAGED},
            accuracy_change=("accuracy_change", "mean"),
            approval_creep=("approval_creep", "mean"),
            final_approval_creep=("approval_creep", "last"),
        )

    def plot(self) -> "Figure":
        """Draw promises, changed decisions and risk by round, with a line per strategy."""
        from matplotlib import pyplot, ticker

        figure, axes = pyplot.subplots(2, 3, figsize=(12, 6.5), sharex=True, layout="constrained")
        strategies = self.rounds.groupby("strategy", sort=False)
        for (name, rounds), color in zip(strategies, cycle(_COLORS)):
            shown = rounds.assign(uces_so_far=rounds["uces"].cumsum())
            for ax, column in zip(axes.flat, _PANELS, strict=True):
                ax.plot(shown["round"], shown[column], "o-", ms=4, color=color, label=name)
        for ax, title in zip(axes.flat, _PANELS.values(), strict=True):
            ax.set_title(title, loc="left", fontsize="medium")
            ax.spines[["top", "right"]].set_visible(False)
            ax.grid(alpha=0.25)
            ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        for ax in (axes[0, 0], *axes[1]):
            ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        axes[0, 0].set_ylim(-0.03, 1.03)
        for ax in axes[1]:
            ax.set_xlabel("round")
        for ax in axes[1, :2]:
            # Without a least range, a tenth of a point would fill the panel.
            ax.set_ylim(top=max(ax.get_ylim()[1], 0.025))
        lines = axes[0, 0].lines
        figure.legend(handles=lines, loc="outside upper center", ncols=len(lines), frameon=False)
        return figure

    def __repr__(self) -> str:
        return self.to_frame().round(4).astype(object).T.to_string()

    def _repr_html_(self) -> str:
        return str(self.to_frame().round(4).astype(object).T.to_html(border=0))
