"""What a ledger raises when its storage, and not the caller's input, is at fault."""


class LedgerError(Exception):
    """The ledger can't be opened, read or written. Nothing was changed."""


class LedgerNotFoundError(LedgerError, FileNotFoundError):
    """There is no ledger at this address."""


class LedgerExistsError(LedgerError, FileExistsError):
    """There is a ledger at this address already."""


class TamperedError(LedgerError):
    """The ledger's history is not as it was written."""
