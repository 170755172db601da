"""What a ledger raises when its storage, and not the caller's input, is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager


class LedgerError(Exception):
    """The ledger can't be opened, read or written. Nothing was changed, unless it says so.

    Examples
    --------
    >>> from cfguard import Ledger, LedgerError
    >>> try:
    ...     Ledger("absent.db")
    ... except LedgerError as error:
    ...     print(type(error).__name__)
    LedgerNotFoundError
    """


class LedgerNotFoundError(LedgerError, FileNotFoundError):
    """There is no ledger at this address.

    Examples
    --------
    >>> from cfguard import Ledger, LedgerNotFoundError
    >>> try:
    ...     ledger = Ledger("commitments.db")
    ... except LedgerNotFoundError:
    ...     print("Mount the volume that holds the ledger.")
    Mount the volume that holds the ledger.
    """


class LedgerExistsError(LedgerError, FileExistsError):
    """There is a ledger at this address already.

    Examples
    --------
    >>> from cfguard import Ledger, LedgerExistsError
    >>> ledger = Ledger.create("commitments.db")
    >>> try:
    ...     Ledger.create("commitments.db")
    ... except LedgerExistsError:
    ...     print("Pass exist_ok=True to open it.")
    Pass exist_ok=True to open it.
    """


class TamperedError(LedgerError):
    """The ledger's history is not as it was written.

    Examples
    --------
    >>> from cfguard import Ledger, TamperedError
    >>> head = Ledger.create("original.db").head()
    >>> try:
    ...     Ledger.create("replacement.db").verify(head)
    ... except TamperedError:
    ...     print("This is not the ledger that we knew.")
    This is not the ledger that we knew.
    """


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
