"""Documents, which are stored once and referred to by number, and terms as such a document.

Every key is spelled out here. Keys and their order are part of the format, and the names of fields
in the code are not.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

import sqlalchemy as sa

from cfguard._commitments.selection import ByCertainty, Lottery, Selection, ShareByKind
from cfguard._commitments.terms import Condition, Terms
from cfguard._ledger import codec, tables
from cfguard._ledger.errors import decoding

_MICROSECOND = timedelta(microseconds=1)
_MOST_PARAMETERS = 10_000
_BODIES = sa.select(tables.documents.c.id, tables.documents.c.body).where(
    tables.documents.c.id.in_(sa.bindparam("ids", expanding=True))
)

T = TypeVar("T")


def in_chunks(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Split values into lists that any database takes as the parameters of one statement."""
    for start in range(0, len(values), _MOST_PARAMETERS):
        yield values[start : start + _MOST_PARAMETERS]


@decoding()
def read_documents(
    connection: sa.Connection, ids: Iterable[Any], decode: Callable[[Any], T]
) -> dict[int, T]:
    """Read documents by number. What `decode` returns is shared, and must not be changed."""
    wanted = [int(number) for number in ids]
    bodies = {
        number: body
        for chunk in in_chunks(wanted)
        for number, body in connection.execute(_BODIES, {"ids": chunk})
    }
    return {number: _decoded(bodies[number], decode) for number in wanted}


@lru_cache(maxsize=128)
def _decoded(body: str, decode: Callable[[Any], Any]) -> Any:
    # The key is the text just read, so nothing stale is served. No document holds personal values.
    return decode(codec.loads(body))


def fingerprint_from_document(document: Mapping[str, Any]) -> str | None:
    return document["fingerprint"]


def terms_document(terms: Terms) -> dict[str, Any]:
    return {
        "expires_in": None if terms.expires_in is None else terms.expires_in // _MICROSECOND,
        "expires_at": codec.encode(terms.expires_at),
        "rate": terms.rate,
        "conditions": [
            {
                "indicator": condition.indicator,
                "above": condition.above,
                "below": condition.below,
                "rate": condition.rate,
                "description": condition.description,
            }
            for condition in terms.conditions
        ],
        "selection": _rule_document(terms.selection),
    }


def terms_from_document(document: Mapping[str, Any]) -> Terms:
    duration = document["expires_in"]
    return Terms(
        None if duration is None else duration * _MICROSECOND,
        expires_at=document["expires_at"],
        rate=document["rate"],
        conditions=[
            Condition(
                c["indicator"],
                above=c["above"],
                below=c["below"],
                rate=c["rate"],
                description=c["description"],
            )
            for c in document["conditions"]
        ],
        selection=_rule_from_document(document["selection"]),
    )


def _rule_document(rule: Selection) -> dict[str, Any]:
    if isinstance(rule, ShareByKind):
        shares = [[codec.encode(name), share] for name, share in rule.shares.items()]
        return {"rule": "share_by_kind", "shares": shares, "seed": rule.seed}
    if isinstance(rule, Lottery):
        return {"rule": "lottery", "seed": rule.seed}
    return {"rule": "by_certainty", "threshold": rule.threshold}


def _rule_from_document(document: Mapping[str, Any]) -> Selection:
    match document["rule"]:
        case "share_by_kind":
            return ShareByKind(dict(document["shares"]), document["seed"])
        case "lottery":
            return Lottery(document["seed"])
        case "by_certainty":
            return ByCertainty(document["threshold"])
    raise KeyError(document["rule"])
