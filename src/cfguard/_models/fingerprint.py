"""A fingerprint of a fitted model, which changes when its decisions can."""

import hashlib
import json
import pickle
import secrets
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from sklearn.neighbors import BallTree, KDTree

from cfguard._models.catboost_trees import export
from cfguard._models.nesting import library_of


class _ContentPickler(pickle.Pickler):
    """Writes what an object holds, and nothing of how it lies in memory or was used since fit."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # no memo, which would record which equal objects are shared
        self._functions: set[FunctionType] = set()

    def reducer_override(self, obj: Any) -> Any:
        content = self._content(obj)
        return NotImplemented if content is None else (tuple, (content,))

    def _content(self, obj: Any) -> list[Any] | None:
        if isinstance(obj, np.ndarray):
            if obj.dtype.names:  # the padding between fields is arbitrary
                return [obj[name] for name in obj.dtype.names]
            return [
                obj.dtype.str,
                obj.shape,
                obj.tolist() if obj.dtype.hasobject else obj.tobytes(),
            ]
        if isinstance(obj, FunctionType):
            return self._function(obj)
        if isinstance(obj, CodeType):
            constants = [sorted(c, key=repr) if type(c) is frozenset else c for c in obj.co_consts]
            return [obj.co_code, constants, obj.co_names]
        if isinstance(obj, ModuleType):
            return [obj.__name__]
        if isinstance(obj, type):  # a class that is defined within a function has no other name
            return [obj.__module__, obj.__qualname__] if "<" in obj.__qualname__ else None
        if isinstance(obj, BallTree | KDTree):  # these count their queries
            return list(obj.get_arrays())
        is_catboost = library_of(obj) == "catboost" and hasattr(obj, "tree_count_")
        return _catboost(obj) if is_catboost and obj.is_fitted() else None

    def _function(self, function: FunctionType) -> list[Any]:
        """A user's function counts by its code and what that reads, a library's by its name."""
        name = [function.__module__, function.__qualname__]
        if function in self._functions or "site-packages" in function.__code__.co_filename:
            return name
        self._functions.add(function)
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        used = [function.__globals__.get(name) for name in _names(function.__code__)]
        plain = [value for value in used if isinstance(value, _SETTINGS)]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, plain]


# The globals that count as part of a function. Others, such as loggers, are not its settings.
_SETTINGS = (int, float, str, list, tuple, dict, np.ndarray, np.generic, FunctionType)


def _names(code: CodeType) -> list[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]


def _catboost(model: Any) -> list[Any]:
    """Its own pickles differ from one to the next, and hold the time of training."""
    rule = [model.classes_, model.get_probability_threshold()]
    return [json.dumps(export(model), sort_keys=True), *rule]


def fingerprint(model: Any) -> str:
    """Hash a model's state. One that can't be serialized gets a random mark of its own."""
    digest = hashlib.sha256()
    try:
        _ContentPickler(SimpleNamespace(write=digest.update)).dump(model)
    except Exception:  # a model's own pickling code may raise anything
        return secrets.token_hex(32)
    return digest.hexdigest()
