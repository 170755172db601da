"""What a fitted model wants to be given: its columns, and any arguments of `predict`."""

import inspect
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from cfguard._errors import PersonalValueError
from cfguard._models.nesting import layers, library_of, transformers_of
from cfguard._tables.frames import Container
from cfguard._tables.groups import label_of
from cfguard._wording import shorten


def feature_names(fitted: Any, known: Collection[Hashable]) -> list[Hashable] | None:
    """Return the columns that a model was fitted on, in order and spelled as in `known`.

    None if it was fitted on an array, or doesn't tell.
    """
    for layer in layers(fitted, through_calibration=True):
        if steps := transformers_of(layer):
            layer = steps[0]
            break
    while isinstance(layer, Pipeline):
        layer = next(iter(transformers_of(layer)), layer.steps[-1][1])
    is_catboost = library_of(layer) == "catboost"
    names = getattr(layer, "feature_names_" if is_catboost else "feature_names_in_", None)
    if names is None:
        return None
    # The boosting libraries turn names into text, LightGBM's with underscores for spaces.
    spelled = {str(name).replace(" ", "_"): name for name in known} if library_of(layer) else {}
    spelled |= {name: name for name in known if isinstance(name, str)}
    invented = ([f"{prefix}{i}" for i in range(len(names))] for prefix in ("Column_", ""))
    if list(names) in invented and not all(name in spelled for name in names):
        return None
    return [spelled.get(name, str(name)) for name in names]


def input_columns(
    fitted: Any, known: list[Hashable], container: Container
) -> tuple[list[Hashable], Container]:
    """Return the columns and container to give a bare model, for rows that are held in these."""
    if (names := feature_names(fitted, known)) is not None:
        return names, "pandas" if container == "numpy" else container
    # CatBoost counts 0 columns once it has been pickled.
    if not (n_features := getattr(fitted, "n_features_in_", 0)):
        return known, container
    is_named = isinstance(known[0], str)
    names = known if is_named and n_features == len(known) else list(range(n_features))
    return names, "numpy" if any(isinstance(name, str) for name in known) else container


def predict_parameters(fitted: Any) -> Mapping[str, inspect.Parameter]:
    """Return what the innermost `predict` takes besides X."""
    *_, classifier = layers(fitted)
    return dict(list(inspect.signature(classifier.predict).parameters.items())[1:])


def groups_asked_for(fitted: Any, columns: Mapping[str, pd.Series]) -> list[str]:
    """Return the attributes that `predict` needs. fairlearn refuses all in a group new to it."""
    if "sensitive_features" not in predict_parameters(fitted):
        return []
    *_, classifier = layers(fitted)
    thresholder = getattr(classifier, "interpolated_thresholder_", None)
    if thresholder is None:
        return list(columns)
    known = {label_of(key) for key in thresholder.interpolation_dict}
    for names in [*([name] for name in columns), list(columns)]:
        seen = pd.DataFrame({name: columns[name].array for name in names}).drop_duplicates()
        if {",".join(map(label_of, row)) for row in seen.itertuples(index=False)} <= known:
            return names
    raise PersonalValueError(
        f"The model has thresholds for the groups {shorten(sorted(known))}, but "
        "sensitive_features holds others. Pass the attributes that it was fitted with."
    )
