"""What a retraining did: promises kept, and at what price."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from cfguard._commitments.honoring import GroupBy, HonorRates, grouped
from cfguard._tables.groups import FEWEST_SHOWN, MAX_GROUPS, Bands
from cfguard._tables.plain_state import PlainState
from cfguard._wording import count, printable, shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = [
    "commitment_id", "advice", "honored_before", "honored", "region_rate_before", "region_rate",
    "certainty_before", "certainty",
]  # fmt: skip
_ROWS_SHOWN, _COLUMNS_SHOWN = 10, 2
_SCORES = ["auc", "brier_score"]  # figures that are no shares


class BrokenCommitmentsWarning(UserWarning):
    """A budget stopped retraining before it reached `target_honor_rate`.

    Examples
    --------
    To fail a training job, where it would otherwise warn and go on:

    >>> import warnings
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import BrokenCommitmentsWarning, CommitmentClassifier, Constraints, Ledger
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])
    >>> try:
    ...     with warnings.catch_warnings(action="error", category=BrokenCommitmentsWarning):
    ...         model.fit(X, [0] * 80 + [1] * 20)
    ... except BrokenCommitmentsWarning:
    ...     print("The previous model stays.")
    The previous model stays.
    """


@dataclass(frozen=True, repr=False, eq=False)
class RetrainReport(HonorRates, PlainState):
    """What `CommitmentClassifier.fit` did. "Before" is the plain fit on the same data.

    The report travels with the pickled model, so it holds no subject IDs, and of people's values
    only the immutable columns and the groups recorded at issue.

    Attributes
    ----------
    newly_approved, newly_refused : float
        The shares of applicants whose decision differs from the plain fit's.
    refit_noise : float
        How much of either share a refit causes without any commitment, if that was allowed for.
    commitments : DataFrame
        One row per open commitment: its kind of advice and, before and after, whether it is
        honored, the share of its region that is, and the model's score at it (`certainty`).
    history : DataFrame
        One row per model that was tried, the plain fit first.
    class_balance : DataFrame
        Each class's share of the training weight, without and with any added rows.
    as_of, ledger_head
        The time that the ledger was read for, and the hash of its last event.
    estimated_on : str
        Where decisions were measured: "training rows", "look-alikes" or "holdout rows".
    strategy : str
        The name of the strategy.
    stopped_by : str
        Why the search ended: "target met", "no commitments", "max_decision_change",
        "max_accuracy_loss", "max_refits" or "strategy".
    n_refits : int
        How many models were tried after the plain fit.
    accuracy_before, accuracy, accuracy_loss : float
        The accuracy of the plain fit and of the retrained model, and the first less the second.
    approval_rate_before, approval_rate : float
        The share of applicants that each of the two approves.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import CommitmentClassifier, Constraints, Ledger
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])
    >>> y = [0] * 60 + [1] * 40
    >>> holdout = X.assign(branch=["north", "south"] * 50), y
    >>> model = model.set_params(max_decision_change=0.5).fit(X, y, holdout=holdout)
    >>> report = model.retrain_report_
    >>> report.rate_before, report.rate, report.stopped_by
    (0.0, 1.0, 'target met')
    >>> report.to_frame().loc["honor_rate"].to_dict()
    {'plain': 0.0, 'retrained': 1.0, 'change': 1.0}
    >>> report.by("advice")["rate"].to_dict()
    {'savings': 1.0}
    >>> report.decisions_by("branch")["n"].to_dict()
    {'north': 50, 'south': 50}
    >>> figure = report.plot()
    """

    strategy: str
    stopped_by: str
    as_of: datetime | None = None
    ledger_head: str | None = None
    n_refits: int = 0
    newly_approved: float = 0.0
    newly_refused: float = 0.0
    refit_noise: float = 0.0
    accuracy_before: float = np.nan
    accuracy: float = np.nan
    accuracy_loss: float = 0.0
    approval_rate_before: float = np.nan
    approval_rate: float = np.nan
    estimated_on: str | None = None
    commitments: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    history: pd.DataFrame = field(default_factory=pd.DataFrame)
    class_balance: pd.DataFrame = field(default_factory=pd.DataFrame)
    _figures: pd.DataFrame = field(default_factory=pd.DataFrame)
    _groups: pd.DataFrame = field(default_factory=pd.DataFrame)  # decisions by column and group
    _people: pd.DataFrame = field(default_factory=pd.DataFrame)  # each commitment's groups
    _own_groups: tuple[Hashable, ...] = ()  # recorded at issue, or added to the holdout

    @property
    def rate_before(self) -> float:
        """The share of commitments that the plain fit honors at the advised point."""
        return float(self.commitments["honored_before"].mean())

    @property
    def region_rate_before(self) -> float:
        """The share of likely returns that the plain fit accepts."""
        return float(self.commitments["region_rate_before"].mean())

    @property
    def budgets(self) -> pd.DataFrame:
        """What each `max_decision_change` would buy: the tried models that no cheaper one beats."""
        if self.history.empty:
            return pd.DataFrame()
        tried = self.history.sort_values("decision_change", kind="stable")
        # Ranks the models by their honor rate, and equal ones by their rate across regions.
        merit = tried.groupby(["honor_rate", "region_rate"]).ngroup()
        worthwhile = tried[(merit > merit.cummax().shift(fill_value=-1)) | tried["kept"]]
        return worthwhile.set_index("decision_change").rename_axis("max_decision_change")

    def by(self, columns: GroupBy, *, bands: Bands | None = None) -> pd.DataFrame:
        """Break the honor rates down by group.

        Parameters
        ----------
        columns : column or list of columns
            Immutable columns, groups recorded at issue, or "advice" for the kind of advice.
        bands : dict of column to edges, optional
            Where to cut an amount into groups, as in ``{"age": [30, 50]}``. By default, at its
            quartiles.
        """
        return grouped(self.commitments, self._people, columns, bands).agg(
            n=("honored", "size"),
            rate_before=("honored_before", "mean"),
            rate=("honored", "mean"),
            region_rate=("region_rate", "mean"),
        )

    def decisions_by(self, column: Hashable) -> pd.DataFrame:
        """Show who is newly approved and newly refused, in groups of five or more.

        Parameters
        ----------
        column : column
            An immutable column, a column of X that was recorded as a group at issue, or a column
            that only `holdout` has.
        """
        if column not in (known := self._grouped_columns()):
            raise ValueError(
                f"Decisions were not counted by {column!r}, only by {shorten(known) or 'nothing'}. "
                "Make it an immutable column, or add it to the rows of fit(..., holdout=(X, y))."
            )
        rows = self._groups[self._groups["column"] == column]
        return rows.drop(columns="column").set_index("group").rename_axis(column)

    def to_frame(self) -> pd.DataFrame:
        """The plain fit beside the retrained model. Bad rates are among those approved."""
        frame = self._figures.reindex(columns=["plain", "retrained"])
        return frame.assign(change=frame["retrained"] - frame["plain"])

    def plot(self) -> "Figure":
        """Draw `budgets`: what each one buys, and what it costs."""
        from matplotlib import pyplot, ticker

        if not self.n_commitments:
            raise ValueError("No commitments were open, so there are no budgets to compare.")
        budgets = self.budgets
        figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.4), sharex=True, layout="constrained")
        panels = {
            "Commitments honored": {"honor_rate": "at the point", "region_rate": "across regions"},
            "Decisions changed": {
                "newly_approved": "newly approved",
                "newly_refused": "newly refused",
            },
            "Bad rate among the approved": {"bad_rate": "bad rate"},
        }
        for ax, (title, lines) in zip(axes, panels.items(), strict=True):
            for column, label in lines.items():
                ax.plot(budgets.index, budgets[column], "o-", ms=4, label=label)
            ax.axvline(budgets.index[budgets["kept"]][0], color="gray", ls=":", label="this model")
            ax.set(title=title, xlabel="max_decision_change")
            ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))
            ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
            ax.legend(frameon=False)
        return figure

    def __repr__(self) -> str:
        tables = (f"{title}\n{table.to_string()}" for title, table in self._tables())
        return "\n\n".join(filter(None, [self._headline(), *tables, "\n".join(self._notes())]))

    def _repr_html_(self) -> str:
        tables = (f"<h4>{escape(title)}</h4>{t.to_html(border=0)}" for title, t in self._tables())
        notes = (f"<p><small>{escape(note)}</small></p>" for note in self._notes())
        return "".join([f"<p><b>{escape(self._headline())}</b></p>", *tables, *notes])

    def _grouped_columns(self) -> list[Hashable]:
        return list(dict.fromkeys(self._groups.get("column", ())))

    def _headline(self) -> str:
        if not self.n_commitments:
            return "No open commitments: the model is the plain fit."
        n, broken = self.n_commitments, len(self.broken)
        return (
            f"Honors {n - broken:,} of {count(n, 'open commitment')}"
            f"{', and leaves the rest to decide()' * bool(broken)}. It newly approves "
            f"{self.newly_approved:.1%} of applicants, and newly refuses {self.newly_refused:.1%} "
            f"(strategy: {printable(self.strategy)}; stopped by: {self.stopped_by})."
        )

    def _tables(self) -> list[tuple[str, pd.DataFrame]]:
        if not self.n_commitments:
            return []
        figures = self.to_frame()
        overall = _percent(figures).assign(change=figures["change"].map("{:+z.1%}".format))
        overall.loc[_SCORES] = figures.loc[_SCORES].map("{:z.4f}".format)
        budgets = _percent(self.budgets.drop(columns=["approval_rate", "accuracy"]))
        tables = [
            ("Against the plain fit", overall),
            ("What other budgets would buy", budgets.rename(index="{:.2%}".format)),
        ]
        decisions = {name: self.decisions_by(name) for name in self._grouped_columns()}
        for name in self._most_telling(decisions, ["newly_approved", "newly_refused"]):
            tables.append((f"Decisions by {printable(name)}", _listed(decisions[name])))
        honored = {name: self.by(name) for name, v in self._people.items() if _has_groups(v)}
        for name in [*self._most_telling(honored, ["rate_before", "rate"]), "advice"]:
            tables.append((f"Honored by {printable(name)}", _listed(self.by(name))))
        if len(broken := self.broken):
            shown = broken.head(_ROWS_SHOWN).set_index("commitment_id")[["advice", "certainty"]]
            shown = shown.assign(advice=shown["advice"].map(printable)).round(3)
            tables.append((f"Not honored ({len(shown)} of {len(broken):,} in .broken)", shown))
        return tables

    def _most_telling(
        self, tables: Mapping[Hashable, pd.DataFrame], shares: list[str]
    ) -> list[Hashable]:
        """Choose the columns to print: the user's own groups, then those with the clearest gaps."""

        def interest(name: Hashable) -> tuple[bool, float]:
            table = tables[name]
            return name in self._own_groups, sum(_unevenness(table[s], table["n"]) for s in shares)

        comparable = (name for name in tables if (tables[name]["n"] >= FEWEST_SHOWN).sum() > 1)
        return sorted(comparable, key=interest, reverse=True)[:_COLUMNS_SHOWN]

    def _notes(self) -> list[str]:
        notes = []
        if self.estimated_on == "look-alikes":
            notes.append(
                "Measured on look-alikes of the training rows, which flatter both models' AUC and "
                "bad rate. For real figures, pass fit(..., holdout=(X, y))."
            )
        elif self.estimated_on:
            notes.append(f"Measured on {self.estimated_on}.")
        if len(columns := self._grouped_columns()) > _COLUMNS_SHOWN:
            notes.append(f"decisions_by() takes any of {shorten(columns)}.")
        if self.refit_noise:
            notes.append(
                f"A refit of this model flips {self.refit_noise:.1%} of decisions each way without "
                "any commitment. That does not count against max_decision_change."
            )
        if self.as_of:
            notes.append(f"Ledger as of {self.as_of:%Y-%m-%d %H:%M %Z}, head {self.ledger_head}.")
        return notes


def _has_groups(values: pd.Series) -> bool:
    """Whether people share their values, so that no group's name tells of one person."""
    return values.nunique() <= min(len(values) / FEWEST_SHOWN, MAX_GROUPS - 1)


def _unevenness(shares: pd.Series, sizes: pd.Series) -> float:
    """Say how clearly a share differs between groups: the gain in AIC over one share for all.

    So neither a few people in a tiny group nor a column's sheer number of groups makes it large.
    """
    overall = (shares * sizes).sum() / sizes.sum()
    divergence = rel_entr(shares, overall) + rel_entr(1 - shares, 1 - overall)
    return float(2 * (sizes * divergence).sum() - 2 * (len(sizes) - 1))


def _listed(groups: pd.DataFrame) -> pd.DataFrame:
    is_sizable = groups["n"] >= FEWEST_SHOWN
    groups = groups[is_sizable] if is_sizable.any() else groups
    largest = groups.nlargest(_ROWS_SHOWN, "n") if len(groups) > _ROWS_SHOWN else groups
    return _percent(largest.rename(index=printable)).rename_axis(None)


def _percent(frame: pd.DataFrame) -> pd.DataFrame:
    shares = frame.select_dtypes("float")
    return frame.assign(**{name: values.map("{:.1%}".format) for name, values in shares.items()})
