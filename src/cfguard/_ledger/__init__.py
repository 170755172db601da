"""The append-only record of commitments. SQLAlchemy is imported when a ledger is first opened."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
