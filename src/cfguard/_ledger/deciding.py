"""Deciding about people who come back, so that each commitment that is due is kept once."""

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from cfguard._commitments.cohorts import require_promised_class
from cfguard._ledger import codec, queries, records, tables
from cfguard._ledger.chain import Event
from cfguard._ledger.documents import fingerprint_from_document, read_documents
from cfguard._ledger.errors import decoding
from cfguard._ledger.judging import Fulfillment, judge, judge_what_remains
from cfguard._ledger.requests import Applications
from cfguard._tables.columns import Columns, columns_of, rows_of
from cfguard._values import as_python

# The same person with the same values is a retry within this time, and a new application after it.
RETRY_WINDOW = timedelta(hours=24)
REDEEMING = ("honored", "override")
# Table 1 of Ferrario and Loi, by whether the person, the model and the outcome changed.
CASES = {
    (False, False, False): 1,
    (True, False, False): 2,
    (False, True, False): 3,
    (True, True, False): 4,
    (False, False, True): 5,
    (True, False, True): 6,
    (False, True, True): 7,
    (True, True, True): 8,
}


class _JudgedCommitment(NamedTuple):
    """One commitment of a returning person, and how the return compares with it."""

    id: int
    status: str
    owed: bool
    label: Any
    model_changed: bool
    exclusive: bool  # it ends when the person redeems any other
    fulfillment: Fulfillment


class _Return(NamedTuple):
    """A return as the ledger records it."""

    commitment: int
    reason: str
    paper_case: int
    made_changes: bool
    met: bool
    presented: dict[str, Any]
    model_decision: Any


class _Answer(NamedTuple):
    """What one row is told."""

    decision: Any
    recorded: _Return
    detail: str
    retry: bool  # an earlier row or call had this very return recorded


def decide(connection: sa.Connection, given: Applications, moment: records.Moment) -> pd.DataFrame:
    """Decide each row, and record the returns and redemptions as one event."""
    theirs = queries.of_subjects(given.subjects.given.tolist())
    if not (held := records.load(connection, moment, theirs)):
        return _as_frame(given, {})
    supplied = columns_of(given.rows)
    seen_by_model = supplied if given.presented is given.rows else columns_of(given.presented)
    commitments = _judge_rows(connection, given, supplied, held)
    recent = _recent_returns(connection, theirs, moment) if commitments else {}
    rows = sorted(commitments)
    answers: dict[int, _Answer] = {}
    returns: list[_Return] = []
    ended: dict[int, str] = {}
    for row, presented in zip(rows, _encoded(seen_by_model, rows), strict=True):
        mine = {
            c.id: c._replace(status=ended[c.id]) if c.id in ended else c for c in commitments[row]
        }
        repeats = [r for n in mine for r in recent.get(n, ()) if _alike(r.presented, presented)]
        answer = next((r for r in repeats if _still_stands(r, mine[r.commitment])), None)
        if answer is None:
            answer = _answer(list(mine.values()), presented, as_python(given.predictions[row]))
            if answer.reason in REDEEMING:
                ended |= _endings(mine.values(), mine[answer.commitment].label)
        retry = answer in repeats
        if not retry:
            returns.append(answer)
            recent.setdefault(answer.commitment, []).append(answer)
        commitment, decision = mine[answer.commitment], answer.model_decision
        if answer.reason in REDEEMING:
            decision = commitment.label
            _require_same_favor(decision, given)
        require_promised_class(decision, given.classes)
        detail = _detail(answer.reason, commitment.fulfillment)
        answers[row] = _Answer(decision, answer, detail, retry)
    _record(connection, given, moment, returns, ended)
    return _as_frame(given, answers)


def _still_stands(earlier: _Return, commitment: _JudgedCommitment) -> bool:
    """Whether a recent return with the same values was a redemption that may be repeated."""
    # Under renamed columns, other values can look alike, so the fulfillment has a say too.
    fits = commitment.fulfillment.met
    return earlier.reason in REDEEMING and commitment.status == "redeemed" and fits


def _require_same_favor(label: Any, given: Applications) -> None:
    """Raise unless the promised label is, to this model, the outcome that people want."""
    require_promised_class(label, given.classes)
    if given.favorable_label is not None and label != given.favorable_label:
        raise ValueError(
            f"Commitments promise the label {label!r}, but this model has "
            f"favorable_label={given.favorable_label!r}, so keeping them could refuse people whom "
            "it approves. Fit it on the target as it was coded at issue, with "
            f"favorable_label={label!r}. Nothing was recorded."
        )


def _judge_rows(
    connection: sa.Connection, given: Applications, supplied: Columns, held: records.Records
) -> dict[int, list[_JudgedCommitment]]:
    """Judge each row against every commitment of its subject."""
    stored, columns = held.arrays, list(given.presented.columns)
    issuers = read_documents(connection, pd.unique(stored["model"]), fingerprint_from_document)
    # A recorded ending counts, however early `as_of` is and whatever this clock says.
    codes = np.where(stored["ending"] == records.OPEN, stored["status"], stored["ending"])
    statuses = np.array(records.STATUSES, dtype=object)[codes]
    commitments: dict[int, list[_JudgedCommitment]] = defaultdict(list)
    for layout, rows, regions in held.by_layout():
        old, new = given.subjects.pair_with(stored["subject"][rows].tolist())
        advised, returned = regions.take(old), rows_of(supplied, new)
        if any_open := (codes[rows] == records.OPEN).any():
            _require_same_favor(layout.favorable_label, given)
        try:
            fulfillments = judge(advised, returned, columns, given.column_map)
        except ValueError:
            if any_open:
                raise
            fulfillments = judge_what_remains(advised, returned)
        exclusive = layout.coverage.exclusive
        facts = (stored["id"], statuses, stored["owed"], stored["model"])
        for row, number, status, owed, model, fulfillment in zip(
            new.tolist(), *(f[rows[old]].tolist() for f in facts), fulfillments, strict=True
        ):
            changed = issuers[model] != given.model["fingerprint"]
            commitments[row].append(
                _JudgedCommitment(
                    number, status, owed, layout.favorable_label, changed, exclusive, fulfillment
                )
            )
    return commitments


def _answer(
    commitments: list[_JudgedCommitment], presented: dict[str, Any], prediction: Any
) -> _Return:
    """Answer by the commitment that the return comes closest to redeeming."""

    def closeness(commitment: _JudgedCommitment) -> tuple[Any, ...]:
        """Each fact outranks those after it, and the newest commitment wins a tie."""
        fulfillment, is_open = commitment.fulfillment, commitment.status == "open"
        due = _reason(commitment, prediction) in REDEEMING
        review = is_open and not fulfillment.short
        return due, review, fulfillment.met, is_open, fulfillment.made_changes, commitment.id

    best = max(commitments, key=closeness)
    reason, fulfillment = _reason(best, prediction), best.fulfillment
    case = CASES[fulfillment.person_changed, best.model_changed, prediction == best.label]
    facts = reason, case, fulfillment.made_changes, fulfillment.met
    return _Return(best.id, *facts, presented, prediction)


def _endings(commitments: Iterable[_JudgedCommitment], label: Any) -> dict[int, str]:
    """Say how a person's open commitments end when one that promises `label` is redeemed."""
    endings = {}
    for commitment in (c for c in commitments if c.status == "open"):
        if commitment.fulfillment.met and commitment.label == label:
            endings[commitment.id] = "redeemed"
        elif commitment.exclusive:
            endings[commitment.id] = "superseded"
    return endings


def _reason(commitment: _JudgedCommitment, prediction: Any) -> str:
    if commitment.status in ("redeemed", "superseded"):
        return "already_redeemed"
    if commitment.status != "open":
        return commitment.status
    if commitment.fulfillment.short:
        return "changes_not_made"
    if commitment.fulfillment.unknown:
        return "unverified"
    if commitment.fulfillment.drifted:
        return "drifted"
    if prediction == commitment.label:
        return "honored"
    return "override" if commitment.owed else "not_owed"


def _detail(reason: str, fulfillment: Fulfillment) -> str:
    columns = {
        "changes_not_made": fulfillment.short,
        "unverified": fulfillment.unknown,
        "drifted": fulfillment.drifted,
    }
    return ", ".join(map(str, columns.get(reason, ())))


def _encoded(columns: Columns, rows: list[int]) -> list[dict[str, Any]]:
    """Return these rows as a ledger records them."""
    chosen = rows_of(columns, np.array(rows, dtype=np.intp))
    encoded = [codec.encode_values(values, name) for name, values in chosen.items()]
    names = [str(name) for name in columns]
    return [dict(zip(names, values, strict=True)) for values in zip(*encoded, strict=True)]


def _alike(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether two returns agree in the columns that both have. Models may differ in theirs."""
    return all(value == second.get(name, value) for name, value in first.items())


@decoding()
def _recent_returns(
    connection: sa.Connection, theirs: queries.Filter, moment: records.Moment
) -> dict[int, list[_Return]]:
    dtypes: dict[str, Any] = dict.fromkeys(("at", *_Return._fields), object)
    stored = queries.read_related(connection, tables.returns, theirs, dtypes)
    recent: dict[int, list[_Return]] = {}
    for at, *facts, presented, decision in zip(*stored.values(), strict=True):
        if timedelta(microseconds=abs(at - moment.micros)) < RETRY_WINDOW:
            found = _Return._make([*facts, json.loads(presented), codec.loads(decision)])
            recent.setdefault(found.commitment, []).append(found)
    return recent


def _record(
    connection: sa.Connection,
    given: Applications,
    moment: records.Moment,
    returns: list[_Return],
    ended: dict[int, str],
) -> None:
    if not returns:
        return
    event = Event(connection, "decided")
    event.add(
        tables.returns,
        commitment=[r.commitment for r in returns],
        at=moment.micros,
        model=event.document(given.model),
        reason=[r.reason for r in returns],
        paper_case=[r.paper_case for r in returns],
        made_changes=[int(r.made_changes) for r in returns],
        met=[int(r.met) for r in returns],
        presented=[codec.dumps(r.presented) for r in returns],
        model_decision=[codec.dumps(codec.encode(r.model_decision)) for r in returns],
    )
    numbers = sorted(ended)
    statuses = [ended[number] for number in numbers]
    event.add(tables.closures, commitment=numbers, at=moment.micros, status=statuses, note=None)
    event.close()


def _as_frame(given: Applications, answers: dict[int, _Answer]) -> pd.DataFrame:
    count = len(given.rows)
    decisions, predictions = given.predictions.astype(object), given.predictions.astype(object)
    reasons, details = ["no_commitment"] * count, [""] * count
    ids, cases = np.full(count, None), np.full(count, None)
    retries = np.zeros(count, dtype=bool)
    for row, (decision, answer, detail, retry) in answers.items():
        decisions[row], predictions[row] = decision, answer.model_decision
        reasons[row], details[row], retries[row] = answer.reason, detail, retry
        ids[row], cases[row] = answer.commitment, answer.paper_case
    if given.predictions.dtype.kind in "biuf":
        decisions, predictions = (
            v.astype(given.predictions.dtype) for v in (decisions, predictions)
        )
    columns = {
        "decision": decisions,
        "model_decision": predictions,
        "reason": reasons,
        "detail": details,
        "commitment_id": pd.array(ids, dtype="Int64"),
        "case": pd.array(cases, dtype="Int64"),
        "retry": retries,
    }
    return pd.DataFrame(columns, index=given.rows.index)
