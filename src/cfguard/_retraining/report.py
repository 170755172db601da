"""What a retraining did: promises kept, and at what price."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.cohorts import Commitments
from cfguard._commitments.honoring import GroupBy, HonorRates, facts_of, grouped, measure, people_of
from cfguard._models.added_rows import Added
from cfguard._retraining.strategies import Retraining, Stop
from cfguard._tables.groups import Bands
from cfguard._tables.plain_state import PlainState
from cfguard._wording import count, printable

_COLUMNS = [
    "commitment_id", "advice", "honored_before", "honored", "region_rate_before", "region_rate",
    "certainty_before", "certainty",
]  # fmt: skip
_SHOWN = 10


class BrokenCommitmentsWarning(UserWarning):
    """A budget stopped retraining before it reached `target_honor_rate`."""


@dataclass(frozen=True, repr=False, eq=False)
class RetrainReport(HonorRates, PlainState):
    """What `CommitmentClassifier.fit` did. "Before" is the plain fit on the same data.

    The report travels with the pickled model, so it holds no subject IDs, and of people's values
    only the immutable columns and the groups recorded at issue.

    Attributes
    ----------
    commitments : DataFrame
        One row per open commitment: its kind of advice and, before and after, whether it is
        honored, the share of its region that is, and the model's score at it (`certainty`).
    history : DataFrame
        One row per fit, the plain one first.
    class_balance : DataFrame
        Each class's share of the training weight, without and with the added rows.
    stopped_by : str
    n_refits, n_holdout_fits : int
        Fits with added rows, and further fits that served only to estimate the accuracy loss.
    as_of, ledger_head
        The time that the ledger was read for, and the hash of its last event.
    """

    strategy: str
    stopped_by: Stop
    as_of: datetime | None = None
    ledger_head: str | None = None
    n_refits: int = 0
    n_holdout_fits: int = 0
    accuracy_before: float = np.nan
    accuracy_loss: float = 0.0
    accuracy_loss_error: float = 0.0
    approval_rate_before: float = np.nan
    approval_rate: float = np.nan
    estimated_on: str | None = None
    commitments: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_COLUMNS))
    history: pd.DataFrame = field(default_factory=pd.DataFrame)
    class_balance: pd.DataFrame = field(default_factory=pd.DataFrame)
    _people: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def rate_before(self) -> float:
        return float(self.commitments["honored_before"].mean())

    @property
    def region_rate_before(self) -> float:
        return float(self.commitments["region_rate_before"].mean())

    @property
    def accuracy(self) -> float:
        return self.accuracy_before - self.accuracy_loss

    def by(self, columns: GroupBy, *, bands: Bands | None = None) -> pd.DataFrame:
        """Honor rates by "advice", immutable columns or recorded groups. Amounts are banded."""
        return grouped(self.commitments, self._people, columns, bands).agg(
            n=("honored", "size"),
            rate_before=("honored_before", "mean"),
            rate=("honored", "mean"),
            region_rate=("region_rate", "mean"),
        )

    def to_frame(self) -> pd.DataFrame:
        """The headline figures of the plain fit and of the retrained model."""
        figures = {
            "honor_rate": (self.rate_before, self.rate),
            "region_rate": (self.region_rate_before, self.region_rate),
            "accuracy": (self.accuracy_before, self.accuracy),
            "approval_rate": (self.approval_rate_before, self.approval_rate),
        }
        frame = pd.DataFrame.from_dict(figures, orient="index", columns=["plain", "retrained"])
        return frame.assign(change=frame["retrained"] - frame["plain"])

    def __repr__(self) -> str:
        tables = (f"{title}\n{table.to_string()}" for title, table in self._tables())
        return "\n\n".join([self._headline(), *tables, *self._notes()])

    def _repr_html_(self) -> str:
        tables = (f"<h4>{escape(title)}</h4>{t.to_html(border=0)}" for title, t in self._tables())
        notes = (f"<p><small>{escape(note)}</small></p>" for note in self._notes())
        return "".join([f"<p><b>{escape(self._headline())}</b></p>", *tables, *notes])

    def _headline(self) -> str:
        if not self.n_commitments:
            return "No open commitments: the model is the plain fit."
        return (
            f"Honors {self.n_commitments - len(self.broken):,} of {self.n_commitments:,} open "
            f"commitments after {count(self.n_refits, 'refit')} "
            f"(strategy: {self.strategy}; stopped by: {self.stopped_by})."
        )

    def _tables(self) -> list[tuple[str, pd.DataFrame]]:
        if not self.n_commitments:
            return []
        overall = _percent(self.to_frame())
        overall["change"] = self.to_frame()["change"].map("{:+.1%}".format)
        tables = [("Against the plain fit", overall)]
        few_levels = [name for name, values in self._people.items() if 1 < values.nunique() <= 6]
        for name in [*few_levels[:3], "advice"]:
            rates = self.by(name).nlargest(_SHOWN, "n").rename(index=printable)
            title = "By kind of advice, the most common" if name == "advice" else f"By {name}"
            tables.append((printable(title), _percent(rates).rename_axis(None)))
        tables.append(("Class balance", _percent(self.class_balance.rename(index=printable))))
        if len(broken := self.broken):
            shown = broken.head(_SHOWN).set_index("commitment_id")[["advice", "certainty"]]
            shown = shown.assign(advice=shown["advice"].map(printable)).round(3)
            tables.append((f"Not honored ({len(shown)} of {len(broken):,} in .broken)", shown))
        return tables

    def _notes(self) -> list[str]:
        notes = []
        if self.estimated_on:
            notes.append(
                f"Accuracy and approvals were measured on {self.estimated_on} rows; the change in "
                f"accuracy has a standard error of {self.accuracy_loss_error:.1%}."
            )
        if self.as_of:
            notes.append(f"Ledger as of {self.as_of:%Y-%m-%d %H:%M %Z}, head {self.ledger_head}.")
        return ["\n".join(notes)] if notes else []


def report_on(
    run: Retraining, *, strategy: str, stopped_by: Stop, y: Any, immutable: Iterable[Hashable]
) -> RetrainReport:
    owed, commitments = run.owed, run.owed.commitments
    before, after = measure(owed, run.plain, run.model)
    outcomes = pd.concat([facts_of(commitments), before.add_suffix("_before"), after], axis=1)
    compared, favorable = run.attempts[run.kept].comparison, owed.labels[-1]
    return RetrainReport(
        strategy=strategy,
        stopped_by=stopped_by,
        as_of=commitments.as_of,
        ledger_head=commitments.head,
        n_refits=len(run.attempts) - 1,
        n_holdout_fits=run.budget.extra_fits,
        accuracy_before=compared.share(compared.plain == compared.actual),
        accuracy_loss=compared.loss,
        accuracy_loss_error=compared.standard_error,
        approval_rate_before=compared.share(compared.plain == favorable),
        approval_rate=compared.share(compared.retrained == favorable),
        estimated_on=compared.rows,
        commitments=outcomes[_COLUMNS],
        history=_history(run),
        class_balance=_class_balance(y, run.added),
        _people=_groups_only(commitments, set(immutable)),
    )


def _history(run: Retraining) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "honor_rate": attempt.rate,
            "region_rate": attempt.region_rate,
            "accuracy_loss": attempt.comparison.loss,
            "added_weight": attempt.added_weight,
            "kept": position == run.kept,
        }
        for position, attempt in enumerate(run.attempts)
    ).rename_axis("refit")


def _class_balance(y: Any, added: Added | None) -> pd.DataFrame:
    real = pd.Series(np.asarray(y).ravel()).value_counts().sort_index().rename_axis(None)
    trained = real.astype(float)
    if added and not added.rebalance:
        extra = np.array([added.weights[added.y == label].sum() for label in real.index])
        others = real * (extra == 0)
        trained += extra + added.counterweight * extra.sum() * others / max(others.sum(), 1)
    return pd.DataFrame({"plain": real / real.sum(), "retrained": trained / trained.sum()})


def _groups_only(commitments: Commitments, immutable: set[Hashable]) -> pd.DataFrame:
    people = people_of(commitments)
    recorded = {name for cohort in commitments.cohorts for name in cohort.groups}
    return people[[name for name in people if name in recorded | immutable]]


def _percent(frame: pd.DataFrame) -> pd.DataFrame:
    shares = frame.select_dtypes("float")
    return frame.assign(**{name: values.map("{:.1%}".format) for name, values in shares.items()})
