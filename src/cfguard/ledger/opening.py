"""Reading the `ledger` argument that many functions take."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cfguard.ledger.handle import Ledger


def as_ledger(ledger: Any) -> "Ledger":
    """Return a Ledger as it is, or open the one at a path or URL. It is never created."""
    from cfguard.ledger.handle import Ledger

    return ledger if isinstance(ledger, Ledger) else Ledger(ledger)


def without_password(ledger: Any) -> Any:
    """Turn a URL that holds a password into a Ledger, which doesn't. Nothing is opened."""
    if not (isinstance(ledger, str) and re.search(r"://[^/]*:.*@|password=", ledger)):
        return ledger
    from cfguard.ledger.handle import Ledger

    return Ledger._unopened(ledger)
