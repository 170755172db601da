"""A fingerprint of a fitted model, which tells whether it has changed."""

import hashlib
import pickle
import secrets
from types import FunctionType
from typing import Any

import numpy as np


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.write = self.hash.update


class _ContentPickler(pickle.Pickler):
    """Writes what an object holds, and nothing of how it happens to lie in memory."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, np.ndarray):
            if obj.dtype.names:  # the padding between fields is arbitrary
                return tuple, ([obj[name] for name in obj.dtype.names],)
            content = obj.tolist() if obj.dtype.hasobject else obj.tobytes()
            return tuple, ([obj.dtype.str, obj.shape, content],)
        if isinstance(obj, FunctionType) and "<" in obj.__qualname__:  # lambdas have no name
            return tuple, ([obj.__qualname__, obj.__code__.co_code],)
        return NotImplemented


def fingerprint(model: Any) -> str:
    """Hash a model's state. One that can't be serialized gets a random mark of its own."""
    digest = _Digest()
    pickler = _ContentPickler(digest, protocol=4)
    pickler.fast = True  # no memo, which would record which equal objects are shared
    try:
        pickler.dump(model)
    except Exception:  # a model's own pickling code may raise anything
        return secrets.token_hex(32)
    return digest.hash.hexdigest()
