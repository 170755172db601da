"""Recording advice as commitments, once."""

import math
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from cfguard._commitments.regions import Regions
from cfguard._ledger import codec, queries, records, tables
from cfguard._ledger.chain import Event
from cfguard._ledger.documents import terms_document
from cfguard._ledger.formats import set_version
from cfguard._ledger.layout import Layout, describe_columns, encode_changes
from cfguard._ledger.layout_document import layout_document
from cfguard._ledger.requests import AdviceBatch
from cfguard._tables.columns import columns_of, rows_of
from cfguard._values import same_values


def record(
    connection: sa.Connection,
    batch: AdviceBatch,
    issued: datetime | list[datetime] | None,
    kind: str,
) -> np.ndarray:
    """Record what is not recorded already, and return the commitment ID of each row."""
    count = len(batch.regions)
    if not count:
        return np.empty(0, dtype=np.int64)
    now = records.Moment.of(None)
    times = issued if isinstance(issued, list) else [issued or now.time]
    expiries = [batch.terms.expiry(time) for time in times]
    issued_at = np.broadcast_to([tables.micros(time) for time in times], count)
    expires_at = np.broadcast_to([end and tables.micros(end) for end in expiries], count)
    ids = _issued_already(connection, batch, now, None if issued is None else issued_at)
    first = _first_alike(batch, issued_at)
    fresh = np.flatnonzero((ids == 0) & (first == np.arange(count)))
    if len(fresh):
        set_version(connection)
        event = Event(connection, kind)
        ids[fresh] = event.next_id(tables.commitments) + np.arange(len(fresh))
        _write(event, batch, fresh, ids[fresh], issued_at, expires_at)
        event.close()
    return ids[first]


def _write(
    event: Event,
    batch: AdviceBatch,
    fresh: np.ndarray,
    ids: np.ndarray,
    issued_at: np.ndarray,
    expires_at: np.ndarray,
) -> None:
    layout = Layout(
        describe_columns(batch.regions, batch.levels),
        batch.regions.coverages[0],
        tuple(batch.groups.columns),
        batch.favorable_label,
        batch.container,
        batch.subjects.whole,
    )
    shared = {
        "layout": event.document(layout_document(layout)),
        "terms": event.document(terms_document(batch.terms)),
        "model": event.document(batch.model),
    }
    tickets = np.zeros(len(ids))
    if not batch.terms.unconditional:
        tickets = batch.terms.selection._draw(ids, batch.regions.asked.iloc[fresh])
    size, groups = layout.rows_per_chunk, columns_of(batch.groups)
    for start in range(0, len(fresh), size):
        rows = fresh[start : start + size]
        regions = batch.regions.take(rows)
        event.add(
            tables.commitments,
            **shared,
            issued_at=issued_at[rows].tolist(),
            expires_at=expires_at[rows].tolist(),
            ticket=tickets[start : start + size].tolist(),
            subject=batch.subjects.keys[rows].tolist(),
            refused=codec.encode_rows(regions.refused),
            advised=encode_changes(regions),
            attributes=codec.encode_rows(rows_of(groups, rows)) if groups else "[]",
            cost=_amounts(batch.cost[rows]),
            durability=_amounts(batch.durability[rows]),
        )


def _amounts(values: np.ndarray) -> list[float | None]:
    # abs(), since SQLite drops the sign of -0.0, which would change its hash.
    return [abs(value) if math.isfinite(value) else None for value in values.tolist()]


def _first_alike(batch: AdviceBatch, issued_at: np.ndarray) -> np.ndarray:
    """For each row, find the first of the batch with the same person, values, advice and time."""
    first = np.arange(len(issued_at))
    rows = np.flatnonzero(pd.Index(batch.subjects.keys, dtype=object).duplicated(keep=False))
    if len(rows):
        regions, seen = batch.regions.take(rows), dict[Any, Any]()
        values = codec.encode_rows(regions.refused), encode_changes(regions)
        keys = zip(batch.subjects.keys[rows], issued_at[rows], *values, strict=True)
        first[rows] = [seen.setdefault(key, row) for key, row in zip(keys, rows, strict=True)]
    return first


def _issued_already(
    connection: sa.Connection, batch: AdviceBatch, now: records.Moment, issued_at: np.ndarray | None
) -> np.ndarray:
    """For each row, return the ID of the same commitment if one is open at issue, or else 0."""
    ids = np.zeros(len(batch.regions), dtype=np.int64)
    held = records.load(connection, now, queries.of_subjects(batch.subjects.keys.tolist()))
    if not held:
        return ids
    same_terms = [number for number, terms in held.terms.items() if terms == batch.terms]
    held = held.keep(np.isin(held.arrays["terms"], same_terms))
    for layout, positions, regions in held.by_layout():
        same_columns = regions.tolerance.keys() == batch.regions.tolerance.keys()
        if not same_columns or layout.favorable_label != batch.favorable_label:
            continue
        old, row = batch.subjects.pair_with(held.arrays["subject"][positions].tolist())
        stored = held.keep(positions[old]).arrays
        stands = _is_open(stored, None if issued_at is None else issued_at[row])
        old, row = old[stands], row[stands]
        alike = _same_regions(regions.take(old), batch.regions.take(row))
        ids[row[alike]] = stored["id"][stands][alike]
    return ids


def _is_open(stored: queries.Arrays, then: np.ndarray | None) -> np.ndarray:
    """Whether each commitment is open now, or was at its time in `then`."""
    if then is None:
        return stored["status"] == records.OPEN
    unclosed = (stored["status"] == records.EXPIRED) | (then < stored["closed_at"])
    lasts = unclosed & (then <= stored["expires_at"])
    # At the very time of issue, the call is a repeat, whatever has become of the commitment since.
    return (then == stored["issued_at"]) | ((then > stored["issued_at"]) & lasts)


def _same_regions(old: Regions, new: Regions) -> np.ndarray:
    """Compare the advice, and what the user chose about it. What a fit learned may differ."""
    alike = np.ones(len(old), dtype=bool)
    for name, was in old.columns.items():
        now = new.columns[name]
        alike &= same_values(was.before, now.before) & same_values(was.after, now.after)
        alike &= was.asked | same_values(was.each("declared"), now.each("declared"))
        alike &= (was.kind.numeric, was.kind.order) == (now.kind.numeric, now.kind.order)
    return alike
