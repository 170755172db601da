from .errors import LedgerError as LedgerError
from .errors import LedgerExistsError as LedgerExistsError
from .errors import LedgerNotFoundError as LedgerNotFoundError
from .errors import TamperedError as TamperedError
from .handle import Ledger as Ledger
from .opening import as_ledger as as_ledger
from .opening import without_password as without_password
