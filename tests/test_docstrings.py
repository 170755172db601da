"""Every public callable describes its parameters and has an example, and every example runs."""

import doctest
import importlib
import inspect
import pkgutil
import re

import pytest
from matplotlib import pyplot

import cfguard

MODULES = [
    importlib.import_module(name)
    for name in ["cfguard", *(m.name for m in pkgutil.walk_packages(cfguard.__path__, "cfguard."))]
    if not name.endswith("__main__")
]
# Users are handed these, and their constructors take internal types.
BUILT_BY_CFGUARD = {"AuditContext", "AuditReport", "Retraining"}


def public_callables():
    """Map each public function, class and method to the public classes that it is a method of."""
    found = {}
    for module in (module for module in MODULES if "._" not in module.__name__):
        own = (n for n, v in vars(module).items() if inspect.getmodule(v) is module)
        for name in getattr(module, "__all__", own):
            value = getattr(module, name)
            if name[0] != "_" and (inspect.isclass(value) or inspect.isroutine(value)):
                found[getattr(value, "__func__", value)] = []
    for owner in filter(inspect.isclass, list(found)):
        for name, member in inspect.getmembers(owner, inspect.isroutine):
            method = inspect.unwrap(getattr(member, "__func__", member))
            is_ours = (getattr(method, "__module__", None) or "").startswith("cfguard")
            if is_ours and name[0] != "_" and inspect.isfunction(method):
                found.setdefault(method, []).append(owner)
    return found


PUBLIC = public_callables()
every_callable = pytest.mark.parametrize("value", PUBLIC, ids=lambda value: value.__qualname__)


def section(value, title):
    """Return one numpydoc section of an object's own docstring, or "" if there is none."""
    parts = re.split(r"^(\w+)\n---+\n", inspect.cleandoc(value.__doc__ or ""), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")


def described(value, title):
    """Return the names in a section that have a description under them."""
    heads = re.findall(r"^(\S.*?)(?: : .*)?\n    \S", section(value, title), re.MULTILINE)
    return {name.strip("* ") for head in heads for name in head.split(",")}


def parameters(value):
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function) or value.__name__ in BUILT_BY_CFGUARD:
        return set()
    names = set(inspect.signature(function).parameters) - {"self", "cls"}
    return {name for name in names if name[0] != "_"}


@every_callable
def test_each_parameter_is_described(value):
    listed = described(value, "Parameters")
    assert parameters(value) - listed - described(value, "Attributes") == set(), "not described"
    assert listed - parameters(value) == set(), "described, but not in the signature"


@every_callable
def test_there_is_an_example(value):
    shown_by_a_class = any(f".{value.__name__}(" in section(c, "Examples") for c in PUBLIC[value])
    assert ">>> " in section(value, "Examples") or shown_by_a_class
    assert "+SKIP" not in value.__doc__


EXAMPLES = [test for m in MODULES for test in doctest.DocTestFinder().find(m) if test.examples]
PUBLIC_NAMES = {f"{value.__module__}.{value.__qualname__}" for value in PUBLIC}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    if example.name in PUBLIC_NAMES:
        example.globs = {"__name__": "example"}  # a reader has only what the example imports
    failed = doctest.DocTestRunner(verbose=False).run(example).failed
    pyplot.close("all")
    assert not failed
