"""The release gate: assertions about a model, and the baseline that they compare it with."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
