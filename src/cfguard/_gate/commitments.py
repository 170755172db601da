"""The commitment check: the model's own `predict` honors the commitments in the ledger."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cfguard._commitments.column_map import ColumnMap
from cfguard._gate.baseline import FEWEST_KEPT, Entry
from cfguard._gate.evidence import (
    MOST_LISTED,
    Comparison,
    Evidence,
    Remembered,
    below,
    require_shares,
)
from cfguard._gate.figures import Figure
from cfguard._gate.redaction import name_group
from cfguard._ledger import Ledger, as_ledger
from cfguard._ledger.errors import TamperedError
from cfguard._ledger.opening import LedgerLike
from cfguard._times import When
from cfguard._types import Classifier
from cfguard._wording import count, first_few, listing
from cfguard.metrics import honor_report

_MOST_IDS = 20
_SHOWN = (
    Figure("commitments", "Open commitments", unit="count"),
    Figure("rate", "Honored at the advised point"),
    Figure("region_rate", "Honored across regions"),
    Figure("worst_group_rate", "Honored in the group that fares worst"),
)


def measure_commitments(
    model: Classifier,
    ledger: LedgerLike,
    min_rate: float,
    *,
    by: Any,
    min_group_rate: float | None,
    min_region_rate: float | None,
    as_of: When,
    column_map: ColumnMap | None,
    show_values: bool,
    last_entry: Callable[[], Entry | None],
) -> Evidence:
    require_shares(
        min_rate=min_rate, min_group_rate=min_group_rate, min_region_rate=min_region_rate
    )
    if min_group_rate is not None and by is None:
        raise ValueError("min_group_rate needs groups. Name their column with `by`.")
    ledger = as_ledger(ledger)
    # Deleting a broken commitment from the database must not make the gate pass.
    seen = _SeenLedger.verified(ledger, last_entry())
    report = honor_report(model, ledger, as_of=as_of, column_map=column_map)
    total, refused = report.n_commitments, report.broken
    evidence = partial(
        Evidence,
        "Commitments" if by is None else f"Commitments by {listing(np.atleast_1d(by))}",
        remembered=seen,
        shown=_SHOWN,
        without_entry=seen.compare_with_nothing(),
    )
    if not total:
        summary = f"no open commitment in {ledger!r} on {report.as_of:%Y-%m-%d}, so no honor rate"
        return evidence(summary, {"commitments": 0}, [], empty=True)

    figures = {
        "commitments": total,
        "broken": len(refused),
        "rate": report.rate,
        "region_rate": report.region_rate,
    }
    of_few = ["broken", "rate", "region_rate"] if total < FEWEST_KEPT else []
    broken = below("The honor rate", report.rate, "min_rate", min_rate)
    broken += below(
        "The honor rate across regions", report.region_rate, "min_region_rate", min_region_rate
    )
    if by is not None:
        groups = report.by(by).sort_values("rate", kind="stable")
        figures["worst_group_rate"] = groups["rate"].iloc[0]
        of_few += ["worst_group_rate"] if groups["n"].iloc[0] < FEWEST_KEPT else []
        floor = min_rate if min_group_rate is None else min_group_rate
        short = []
        for label, n, honored, rate in groups[["n", "honored", "rate"]].itertuples():
            what = f"The honor rate for {name_group(label, n, show_values)} ({honored:,} of {n:,})"
            short += below(what, rate, "min_group_rate", floor)
        broken += first_few(short)

    notes = _name_broken(refused, show_values) if len(refused) else []
    if broken:
        notes.append(
            "Next: retrain with CommitmentClassifier(..., ledger=ledger). To see one commitment, "
            "run `cfguard ledger show LEDGER ID`; for all, honor_report(model, ledger).broken."
        )
    summary = (
        f"{total - len(refused):,} of {count(total, 'open commitment')} honored "
        f"({report.region_rate:.1%} across regions)"
    )
    return evidence(summary, figures, broken, notes=notes, of_few=of_few)


@dataclass(frozen=True)
class _SeenLedger(Remembered):
    """The head of a ledger's hash chain. A later ledger is the same one if it still holds that."""

    ledger: Ledger
    head: str
    earlier_head: str | None = None  # one that the chain was found to hold

    @classmethod
    def verified(cls, ledger: Ledger, last: Entry | None) -> "_SeenLedger":
        """Check the chain and the baseline's head in one pass over the ledger."""
        if last is not None and "ledger_head" in last:
            with suppress(TamperedError):
                return cls(ledger, ledger.verify(last["ledger_head"]), last["ledger_head"])
        # After a failure, this tells an altered ledger, which raises, from another one.
        return cls(ledger, ledger.verify())

    def entry(self, metrics: dict[str, float]) -> Entry:
        return Entry(metrics=metrics, ledger_head=self.head)

    def compare(self, last: Entry, error_rate: float) -> Comparison:
        if last["ledger_head"] == self.earlier_head:
            return Comparison()
        was, now = _events(last["ledger_head"]), _events(self.head)
        cause = "It is another ledger, or an older copy, or it was cut short"
        if now == 1:
            cause = "It is new and empty"
        elif now >= was:
            cause = "It is another ledger, or its history was rewritten"
        breaches = [
            f"This is not the ledger that the baseline saw. {cause}: that one had "
            f"{count(was, 'event')}, and {self.ledger!r} has {now:,}.",
            "Next: give the gate the real ledger. An update won't accept another. If you "
            "started a new one on purpose, delete this check's entry from the baseline first.",
        ]
        return Comparison(breaches=breaches)

    def compare_with_nothing(self) -> Comparison:
        doubt = "The ledger is new and empty, and the baseline can't tell whether the real one is."
        return Comparison(
            doubts=[doubt] if _events(self.head) == 1 else [],
            additions=["which ledger the gate saw, and how far"],
        )


def _events(head: str) -> int:
    return int(head.partition(":")[0])


def _name_broken(refused: pd.DataFrame, show_values: bool) -> list[str]:
    kinds = refused["advice"].value_counts().head(3)
    lines = [
        f"Broken commitments, by ID, worst first: {listing(refused['commitment_id'], _MOST_IDS)}.",
        f"They most often ask to change {'; '.join(f'{k} ({n:,})' for k, n in kinds.items())}.",
    ]
    if show_values:
        lines += [
            f"Commitment {row.commitment_id} was made to {row.subject_id} on "
            f"{row.issued_at:%Y-%m-%d} and asks to change {row.advice}."
            for row in refused.head(MOST_LISTED).itertuples()
        ]
    return lines
