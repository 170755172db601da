"""What happens to commitments after issue: readings, rankings, withdrawal and erasure."""

from collections.abc import Mapping, Sequence
from itertools import filterfalse
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from cfguard._commitments.selection import ByCertainty
from cfguard._ledger import codec, queries, records, tables
from cfguard._ledger.chain import Event
from cfguard._ledger.documents import in_chunks
from cfguard._ledger.subjects import identity, is_uuid
from cfguard._values import as_python
from cfguard._wording import shorten


def as_commitment_ids(given: Any) -> list[int]:
    """Read one commitment ID, or several."""
    ids = [as_python(value) for value in (given if pd.api.types.is_list_like(given) else [given])]
    for value in ids:
        if (
            isinstance(value, bool)
            or not (isinstance(value, Real) and 0 < float(value) < 2**53)
            or value % 1
        ):
            raise ValueError(
                f"{value!r} is not a commitment ID. They are whole numbers from 1, as in "
                "advice.commitment_ids.dropna() or ledger.commitments()."
            )
    return [int(value) for value in ids]


def load_known(
    connection: sa.Connection, moment: records.Moment, ids: Sequence[int], *, values: bool = True
) -> records.Records:
    held = records.load(connection, moment, queries.with_ids(ids), values=values)
    if unknown := sorted(set(ids) - set(held.arrays["id"].tolist())):
        then = "" if moment.horizon == queries.NEVER else f" as of {moment.time:%Y-%m-%d %H:%M} UTC"
        raise ValueError(f"The ledger has no commitment {shorten(unknown)}{then}.")
    return held


def record_reading(
    connection: sa.Connection, name: str, value: float, source: str | None, moment: records.Moment
) -> None:
    event = Event(connection, "indicator")
    event.add(
        tables.readings, indicator=name, at=moment.micros, value=value, source=codec.dumps(source)
    )
    event.close()


def rank(held: records.Records, certainty: pd.Series) -> pd.Series:
    """Return tickets by ID, ranked within each set of terms that selects by certainty."""
    tickets = [pd.Series(index=pd.Index([], dtype=np.int64), dtype=float)]
    for number, rows in held.rows[held.rows["id"].isin(certainty.index)].groupby("terms"):
        rule = held.terms[number].selection
        if isinstance(rule, ByCertainty):
            ids = rows["id"].to_numpy()
            scores = certainty.loc[ids].to_numpy(dtype=float)
            if not np.isfinite(scores).all():
                raise ValueError("The model's certainty is NaN or infinite, so it ranks nothing.")
            tickets.append(pd.Series(rule.rank(ids, scores), index=ids))
    return pd.concat(tickets)


def record_ranking(
    connection: sa.Connection,
    certainty: pd.Series,
    model: Mapping[str, Any],
    moment: records.Moment,
) -> None:
    held = records.load(connection, moment, queries.OPEN, values=False)
    tickets = rank(held, certainty)
    if len(tickets):
        event = Event(connection, "ranked")
        event.add(
            tables.rankings,
            commitment=tickets.index.tolist(),
            at=moment.micros,
            model=event.document(model),
            ticket=tickets.tolist(),
            # + 0.0 turns -0.0 into 0.0, as SQLite would, which would change its hash.
            certainty=(certainty.loc[tickets.index] + 0.0).tolist(),
        )
        event.close()


def withdraw(
    connection: sa.Connection, ids: list[int], reason: str, moment: records.Moment
) -> None:
    rows = load_known(connection, moment, ids, values=False).rows
    statuses = rows["status"].mask(rows["ending"].isin(["redeemed", "superseded"]), rows["ending"])
    for number, status in zip(rows["id"], statuses, strict=True):
        if status not in ("open", "withdrawn"):
            raise ValueError(f"Commitment {number} is {status}, so there is nothing to withdraw.")
    event = Event(connection, "withdrawn")
    event.add(
        tables.closures,
        commitment=rows["id"][statuses == "open"].tolist(),
        at=moment.micros,
        status="withdrawn",
        note=codec.dumps(reason),
    )
    event.close()


def erase(connection: sa.Connection, keys: list[str]) -> int:
    """Blank every personal column of these people's rows, salts included, and record that."""
    ids = _commitments_of(connection, keys)
    event, now = Event(connection, "erased"), records.Moment.of(None)
    event.add(tables.closures, commitment=ids, at=now.micros, status="erased", note=None)
    event.close()
    for table in tables.PERSONAL:
        blanks = dict.fromkeys(tables.personal_columns(table))
        owner = table.c.get("commitment", table.c.id)
        for chunk in in_chunks(ids):
            connection.execute(table.update().where(owner.in_(chunk)).values(blanks))
    return len(ids)


def _commitments_of(connection: sa.Connection, keys: list[str]) -> list[int]:
    made = tables.commitments.c
    # Release 0.1 stored a UUID in any mix of cases, which only a scan can find.
    digits = sa.func.lower(sa.func.replace(made.subject, "-", ""))
    people = set(map(identity, keys))
    filters = [digits.in_(chunk) for chunk in in_chunks(sorted(filter(is_uuid, people)))]
    filters += [
        made.subject.in_(chunk) for chunk in in_chunks(sorted(filterfalse(is_uuid, people)))
    ]
    query = sa.select(made.id, made.subject)
    found = [row for where in filters for row in connection.execute(query.where(where))]
    return sorted({number for number, key in found if identity(key) in people})
