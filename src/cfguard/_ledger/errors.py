"""What a ledger raises when its storage, and not the caller's input, is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager


class LedgerError(Exception):
    """The ledger can't be opened, read or written. Nothing was changed, unless it says so."""


class LedgerNotFoundError(LedgerError, FileNotFoundError):
    """There is no ledger at this address."""


class LedgerExistsError(LedgerError, FileExistsError):
    """There is a ledger at this address already."""


class TamperedError(LedgerError):
    """The ledger's history is not as it was written."""


@contextmanager
def decoding() -> Iterator[None]:
    """Mark code that parses stored rows, which can fail only if they were damaged."""
    try:
        yield
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise TamperedError(
            "The ledger has a row that can't be read, so it is corrupt or was edited. Run verify "
            "to find it, and restore the ledger from a backup or an export."
        ) from error
