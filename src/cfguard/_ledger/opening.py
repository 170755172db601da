"""Reading the `ledger` argument that many functions take."""

import re
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias, Union

if TYPE_CHECKING:
    from cfguard._ledger.handle import Ledger

# A Ledger, or its path or URL. The class is named in quotes, since importing it imports SQLAlchemy.
LedgerLike: TypeAlias = Union["Ledger", str, PathLike[str]]


def as_ledger(ledger: LedgerLike) -> "Ledger":
    """Return a Ledger as it is, or open the one at a path or URL. It is never created."""
    from cfguard._ledger.handle import Ledger

    return ledger if isinstance(ledger, Ledger) else Ledger(ledger)


def without_password(ledger: Any) -> Any:
    """Turn a URL that holds a password into a Ledger, which doesn't. Nothing is opened."""
    if not (isinstance(ledger, str) and re.search(r"://[^/]*:.*@|password=", ledger)):
        return ledger
    from cfguard._ledger.handle import unopened

    return unopened(ledger)
