import importlib
import shutil

import pytest

import gate_kit

# pytester forgets what a run in this process imports, and compiled modules can't load twice.
for module in ("jinja2", "pytest_cfguard.item_gate", "pytest_cfguard.run_judge"):
    importlib.import_module(module)


@pytest.fixture
def project(pytester):
    """An empty project, whose tests and xdist workers can import gate_kit."""
    shutil.copy(gate_kit.__file__, pytester.path)
    pytester.makepyprojecttoml("[tool.pytest.ini_options]\n")
    return pytester
