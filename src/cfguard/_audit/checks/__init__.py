"""The built-in checks, one in each module, in the order of the rubric."""

from importlib import import_module

from cfguard._audit.findings import Check

_MODULES = (
    "class_balance",
    "group_sizes",
    "base_rates",
    "label_bias",
    "sampling",
    "permutation_importance",
    "model_weights",
    "leakage",
    "local_explanations",
    "fairwashing",
    "nominal_as_number",
    "missing_values",
    "imputation",
    "information_loss",
    "step_effects",
    "direct_use",
    "proxies",
    "similar_people",
    "alternatives",
    "model_families",
    "seeds",
    "thresholds",
    "mitigation",
    "group_metrics",
    "four_fifths",
    "scores",
    "slices",
    "ranking",
    "calibration",
    "recourse",
    "promises",
)
CHECKS: tuple[Check, ...] = tuple(import_module(f"{__name__}.{name}").CHECK for name in _MODULES)
