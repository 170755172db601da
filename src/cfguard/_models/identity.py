"""Which model this is, for a report or a baseline."""

from typing import Any

from cfguard._models.fingerprint import fingerprint
from cfguard._models.nesting import OwnWrapper, layers


def identify(estimator: Any) -> tuple[str, str]:
    """Return a model's name, as in "Pipeline(LogisticRegression)", and its fingerprint."""
    *around, inner = (type(layer).__name__ for layer in layers(estimator))
    name = f"{around[0]}({inner})" if around else inner
    if isinstance(estimator, OwnWrapper):
        return name, estimator.fingerprint_  # type: ignore[attr-defined]
    # A class of the user's own may hold its rule in its code.
    return name, fingerprint([estimator, getattr(type(estimator), "predict", None)])
