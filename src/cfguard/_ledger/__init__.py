"""The append-only record of commitments.

SQLAlchemy is imported when a name that needs it is first used. So other packages write
`_ledger.issue(...)`, and don't import `issue` itself.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
