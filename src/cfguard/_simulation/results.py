"""The outcome of a simulation, as frames and as a plot."""

from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLORS = ("#6b7480", "#e08e0b", "#1769aa", "#2a9d6f", "#d1495b", "#7d5ba6")
_PANELS = {
    "honor_rate": "Open commitments honored",
    "uces_so_far": "People refused after following advice, in all",
    "accuracy_change": "Accuracy against plain retraining, in points",
    "approval_creep": "Approvals against plain retraining, in points",
}


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """What each strategy did in each round.

    Attributes
    ----------
    rounds : DataFrame
        One row per strategy and round. Round 0 is the first model, and each later one a retrain.
        `uces` counts people who followed their advice and whom the model then refused. Accuracy
        and approvals are measured on that round's applicants, whom the model has not yet seen.
    """

    rounds: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """One row per strategy, over the rounds that follow a retrain."""
        retrained = self.rounds[self.rounds["round"] > 0]
        return retrained.groupby("strategy", sort=False).agg(
            returned=("returned", "sum"),
            uces=("uces", "sum"),
            honor_rate=("honor_rate", "mean"),
            worst_honor_rate=("honor_rate", "min"),
            accuracy=("accuracy", "mean"),
            accuracy_change=("accuracy_change", "mean"),
            approval_creep=("approval_creep", "mean"),
            final_approval_creep=("approval_creep", "last"),
        )

    def plot(self) -> "Figure":
        """Draw honor rate, UCEs, accuracy and approval creep by round, a line per strategy."""
        from matplotlib import pyplot, ticker

        figure, axes = pyplot.subplots(2, 2, figsize=(10, 6.5), sharex=True, layout="constrained")
        strategies = self.rounds.groupby("strategy", sort=False)
        for (name, rounds), color in zip(strategies, cycle(_COLORS)):
            shown = rounds.assign(
                uces_so_far=rounds["uces"].cumsum(),
                accuracy_change=100 * rounds["accuracy_change"],
                approval_creep=100 * rounds["approval_creep"],
            )
            for ax, column in zip(axes.flat, _PANELS, strict=True):
                ax.plot(shown["round"], shown[column], "o-", ms=4, color=color, label=name)
        for ax, title in zip(axes.flat, _PANELS.values(), strict=True):
            ax.set_title(title, loc="left", fontsize="medium")
            ax.spines[["top", "right"]].set_visible(False)
            ax.grid(alpha=0.25)
            ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes[0, 0].yaxis.set_major_formatter(ticker.PercentFormatter(1))
        axes[0, 0].set_ylim(-0.03, 1.03)
        for ax in axes[1]:
            ax.set_xlabel("round")
            # Without a least range, a tenth of a point would fill the panel.
            ax.set_ylim(min(ax.get_ylim()[0], -1), max(ax.get_ylim()[1], 1))
        lines = axes[0, 0].lines
        figure.legend(handles=lines, loc="outside upper center", ncols=len(lines), frameon=False)
        return figure

    def __repr__(self) -> str:
        return self.to_frame().round(4).to_string()

    def _repr_html_(self) -> str:
        return str(self.to_frame().round(4).to_html(border=0))
