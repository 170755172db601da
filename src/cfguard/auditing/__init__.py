"""The checks of the fairness rubric, and what it takes to write another."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
