"""What the templates of letters and notices are told about commitments."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import pandas as pd

from cfguard._applicant_wording import Wording
from cfguard._commitments.selection import ByCertainty, Lottery, Selection
from cfguard._commitments.terms import Condition, Terms
from cfguard._ledger import amending, database, views
from cfguard._ledger.handle import Ledger
from cfguard._ledger.records import Moment, as_times, last_moments
from cfguard._ledger.region_words import RegionWords
from cfguard._times import When
from cfguard._wording import column_in_words, day_in_words, describe_value, printable


def letter_values(
    ledger: Ledger, commitment_ids: Sequence[int], wording: Wording, as_of: When, *, keep: bool
) -> Iterator[dict[str, Any]]:
    """Read commitments in one transaction, and yield each one's values, in no given order.

    With `keep`, they list the limits of every column, which only users' own templates show.
    """
    ids, moment = amending.as_commitment_ids(commitment_ids), Moment.of(as_of)
    with database.reading(ledger.address) as connection:
        held = amending.load_known(connection, moment, ids)
        ends = as_times(pd.Series(last_moments(connection, held, moment)))
        table = views.commitments_frame(connection, held).assign(ends_at=ends).astype(object)
    facts = table.where(table.notna(), None).to_dict("records")
    for erased in (fact for fact in facts if fact["status"] == "erased"):
        raise ValueError(f"Commitment {erased['commitment_id']} was erased, so it has no letter.")
    for _, positions, regions in held.by_layout():
        words, caps = RegionWords(regions, wording), views.most_promised(held, positions, regions)
        for row, place in enumerate(positions.tolist()):
            fact, terms = facts[place], held.terms[held.arrays["terms"][place]]
            yield {
                "commitment_id": fact["commitment_id"],
                "status": fact["status"],
                "subject_id": printable(fact["subject_id"]),
                "issued": _in_words(fact["issued_at"]),
                "expires": fact["ends_at"] and _in_words(fact["ends_at"]),
                "outcome": printable(wording.outcome),
                "changes": list(words.changes(row)),
                "keep": list(words.keep(row)) if keep else None,
                "limits": list(words.keep(row, only_firm=True)),
                "others": words.others(row),
                "exclusive": words.rule(row).exclusive,
                **_guarantee(terms, fact["promised_rate"], caps[row]),
            }


def _guarantee(terms: Terms, rate_now: float, most_promised: float) -> dict[str, Any]:
    def percent(rate: float) -> str | None:
        return f"{100 * min(rate, most_promised):.10g}%" if rate and most_promised else None

    return {
        "unconditional": not terms.conditions and min(terms.rate, most_promised) == 1,
        "rate": percent(terms.rate),
        "rate_now": percent(rate_now),
        "conditions": [{"when": _when(c), "rate": percent(c.rate)} for c in terms.conditions],
        "selection": _selection_in_words(terms.selection),
    }


def _in_words(at: datetime) -> str:
    return f"{day_in_words(at)}, {at:%H:%M} UTC"


def _when(condition: Condition) -> str:
    limits = (("above", condition.above), ("below", condition.below))
    sides = [f"{side} {describe_value(limit)}" for side, limit in limits if limit is not None]
    name = condition.description or column_in_words(condition.indicator)
    return f"{printable(name)} is {' or '.join(sides)}"


def _selection_in_words(rule: Selection) -> str:
    if isinstance(rule, ByCertainty):
        words = "by how certain our model is of each at the time, the most certain first"
        if rule.threshold is None:
            return words
        return (
            f"{words}, and always those of which it is at least {100 * rule.threshold:g}% certain"
        )
    within = (
        "" if isinstance(rule, Lottery) else " among people who were given the same kind of advice"
    )
    return f"by lottery{within}"
