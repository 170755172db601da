"""Reading and checking what `audit` is given, before any check runs."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_is_fitted

from cfguard.auditing.context import AuditContext, Training
from cfguard.auditing.lineage import wrapper_in
from cfguard.auditing.predictor import Predictor, last_step, predict_takes
from cfguard.features.evaluation import (
    fitted_columns,
    read_labels,
    require_own_favorable,
    require_same_labels,
)
from cfguard.features.groups import (
    Bands,
    Groups,
    intersect,
    label_of,
    read_attributes,
    sensitive_columns,
    split,
)
from cfguard.features.outcomes import favorable_index
from cfguard.features.schema import Schema
from cfguard.features.tables import as_frame, container_of, same_values, shorten
from cfguard.ledger import as_ledger
from cfguard.metrics import fairness
from cfguard.metrics.by_group import (
    DEFAULT_METRICS,
    Metrics,
    read_metrics,
    read_row_weights,
)

MAX_COLUMNS = 2000
MAX_ATTRIBUTES = 8


def read_inputs(
    model: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    favorable_label: Any,
    X_train: Any,
    y_train: Any,
    sensitive_features_train: Any,
    X_raw: Any,
    bands: Bands | None,
    reference: Mapping[Hashable, Any] | None,
    sample_weight: Any,
    metrics: Metrics | None,
    gap_metric: str,
    tolerance: float,
    ledger: Any,
    random_state: int,
    **options: Any,
) -> AuditContext:
    """Check `audit`'s arguments, and ask the model for its decisions."""
    _check_options(model, gap_metric, tolerance, random_state, options["explainer"])
    given = as_frame(X)
    if given.empty or given.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has the shape {given.shape}, but an audit takes at least one row and from 1 to "
            f"{MAX_COLUMNS:,} columns."
        )
    labels = read_labels(y, given.index, "y").reset_index(drop=True)
    favorable_index(getattr(model, "classes_", labels.unique()), favorable_label)
    require_own_favorable(wrapper_in(model), favorable_label)
    columns = sensitive_columns(sensitive_features, X)
    attributes = read_attributes(columns, X, bands)
    _check_attributes(attributes)

    schema = _schema(model, X)
    frame = schema.conform(X).reset_index(drop=True)
    own_columns = _own_columns(columns, frame, named=container_of(X) != "numpy")
    asked_for = _groups_asked_for(model, columns)
    for name in asked_for:
        if name not in own_columns:
            frame[name], own_columns[name] = columns[name].array, name
    predictor = Predictor(
        _own_copy(model),
        favorable_label,
        list(schema.columns),
        schema.container,
        int(random_state),
        [own_columns[name] for name in asked_for],
    )
    decisions = predictor.labels(frame)
    require_same_labels(model, pd.unique(decisions), labels.unique())
    head = frame.head(2000)
    reseeded = replace(predictor, seed=predictor.seed ^ 1)
    is_random = bool((predictor.labels(head) != reseeded.labels(head)).any())

    training = None
    if any(part is not None for part in (X_train, y_train, sensitive_features_train)):
        groups = _training_groups(attributes, columns, given, X_train, sensitive_features_train)
        training = _training(predictor, schema, X_train, y_train, groups)
        require_same_labels(model, pd.unique(decisions), training.y.unique(), "y_train")
    return AuditContext(
        predictor=replace(predictor, is_random=is_random),
        X=frame,
        index=given.index,
        raw=_raw(frame, X_raw, given.index),
        y=labels,
        actual=(labels == favorable_label).to_numpy(bool),
        accepted=np.asarray(decisions == favorable_label, dtype=bool),
        scores=predictor.scores(frame),
        weights=read_row_weights(sample_weight, given.index),
        attributes=attributes,
        intersections=_intersections(attributes),
        own_columns=own_columns,
        training=training,
        reference=_reference(reference or {}, attributes),
        metrics=read_metrics(DEFAULT_METRICS if metrics is None else metrics),
        gap_metric=gap_metric,
        tolerance=tolerance,
        ledger=None if ledger is None else as_ledger(ledger),
        **options,
    )


def _check_options(model: Any, gap_metric: str, tolerance: Any, seed: Any, explainer: Any) -> None:
    is_sklearn = isinstance(model, BaseEstimator)
    if not hasattr(model, "predict") or (is_sklearn and is_regressor(model)):
        raise TypeError(f"model must be a fitted classifier, not a {type(model).__name__}.")
    if is_sklearn and type(last_step(model)).__module__.startswith(("sklearn", "cfguard")):
        check_is_fitted(model)
    fairness.rates_of(gap_metric)
    if not isinstance(tolerance, Real) or not 0 < float(tolerance) < 1:
        raise ValueError(f"tolerance must be a share such as 0.05, not {tolerance!r}.")
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**31:
        raise ValueError(f"random_state must be a whole number from 0 to 2**31 - 1, not {seed!r}.")
    if explainer is not None and not callable(explainer):
        raise TypeError("explainer must be a function from rows of X to one weight for each value.")


def _check_attributes(attributes: tuple[Groups, ...]) -> None:
    if len(attributes) > MAX_ATTRIBUTES:
        raise ValueError(
            f"sensitive_features has {len(attributes)} attributes, and the limit is "
            f"{MAX_ATTRIBUTES}. Audit them in several runs."
        )
    for groups in attributes:
        if len(groups.labels) < 2:
            raise ValueError(
                f"Every row has {groups.name} = {groups.labels[0]!r}, so there is nobody to "
                "compare with. Audit data that holds at least two groups."
            )


def _schema(model: Any, X: Any) -> Schema:
    """Find the columns that the model takes. X may hold others, and in another order."""
    if (wrapper := wrapper_in(model)) is not None:
        return wrapper.adviser_.schema
    schema = Schema.learn(X)
    names = fitted_columns(model, schema.columns)
    return replace(schema, columns={name: schema.columns[name] for name in names})


def _own_copy(model: Any) -> Any:
    """Copy the model, since predicting may advance a generator that it holds."""
    try:
        return copy.deepcopy(model)
    except TypeError:  # It holds a lock or a connection.
        return model


def _own_columns(
    columns: Mapping[str, pd.Series], frame: pd.DataFrame, *, named: bool
) -> dict[str, Hashable]:
    """Find the column that holds each attribute: by name or, where there is none, by value."""
    found: dict[str, Hashable] = {}
    for name, values in columns.items():
        if named and isinstance(values.name, str):
            matches: Iterable[Hashable] = [values.name] if values.name in frame else []
        else:
            matches = (column for column in frame if same_values(values, frame[column]).all())
        if (column := next(iter(matches), None)) is not None:
            found[name] = column
    return found


def _groups_asked_for(model: Any, columns: Mapping[str, pd.Series]) -> list[str]:
    """Return the attributes that `predict` needs. fairlearn refuses all in a group new to it."""
    if not predict_takes(model, "sensitive_features"):
        return []
    thresholder = getattr(last_step(model), "interpolated_thresholder_", None)
    if thresholder is None:
        return list(columns)
    known = {label_of(key) for key in thresholder.interpolation_dict}
    for names in [*([name] for name in columns), list(columns)]:
        seen = pd.DataFrame({name: columns[name].array for name in names}).drop_duplicates()
        if {",".join(map(label_of, row)) for row in seen.itertuples(index=False)} <= known:
            return names
    raise ValueError(
        f"The model has thresholds for the groups {shorten(sorted(known))}, but "
        "sensitive_features holds others. Pass the attributes that it was fitted with."
    )


def _training_groups(
    attributes: tuple[Groups, ...],
    columns: Mapping[str, pd.Series],
    X: pd.DataFrame,
    X_train: Any,
    given: Any,
) -> tuple[Groups, ...]:
    if X_train is None:
        return ()
    if given is None:
        # An attribute that was derived from a column, as by pd.cut, can't be read from X_train.
        held = _own_columns(columns, X, named=not isinstance(X.columns, pd.RangeIndex))
        given = {
            name: column
            for name, column in held.items()
            if column in as_frame(X_train) and same_values(columns[name], X[column]).all()
        }
        if len(given) < len(attributes):
            return ()
    found = sensitive_columns(given, X_train)
    if len(found) != len(attributes):
        raise ValueError(
            f"sensitive_features_train has {list(found)}, but sensitive_features has "
            f"{list(columns)}. Pass the same attributes."
        )
    values = [found[name] for name in columns] if found.keys() == columns.keys() else found.values()
    return tuple(
        split(groups.name, each if groups.edges else each.astype("category"), groups.edges)
        for groups, each in zip(attributes, values, strict=True)
    )


def _training(
    predictor: Predictor,
    schema: Schema,
    X_train: Any,
    y_train: Any,
    attributes: tuple[Groups, ...],
) -> Training:
    if X_train is None or y_train is None:
        raise ValueError("Pass X_train and y_train together, or neither.")
    try:
        frame = schema.conform(X_train)
        labels = read_labels(y_train, frame.index, "y_train").reset_index(drop=True)
    except ValueError as error:
        raise ValueError(f"The training data doesn't fit the audited data: {error}") from None
    actual = (labels == predictor.favorable_label).to_numpy(bool)
    return Training(frame.reset_index(drop=True), labels, actual, attributes)


def _raw(frame: pd.DataFrame, X_raw: Any, index: pd.Index) -> pd.DataFrame:
    if X_raw is None:
        return frame
    raw = as_frame(X_raw)
    if len(raw) != len(frame):
        raise ValueError(
            f"X_raw has {len(raw)} rows, but X has {len(frame)}. Pass the same people."
        )
    if not raw.index.equals(index) and raw.index.isin(index).all():
        raise ValueError("X_raw has the rows of X in another order. Pass X_raw.loc[X.index].")
    return pd.DataFrame(dict(frame.items()) | dict(raw.reset_index(drop=True).items()))


def _intersections(attributes: tuple[Groups, ...]) -> tuple[Groups, ...]:
    """Return each pair of attributes, and all of them together, unless too finely split."""
    found = []
    for chosen in [*combinations(attributes, 2), *([attributes] if len(attributes) > 2 else [])]:
        with suppress(ValueError):
            found.append(intersect(chosen))
    return tuple(found)


def _reference(
    reference: Mapping[Hashable, Any], attributes: tuple[Groups, ...]
) -> dict[str, dict[str, float]]:
    """Read each attribute's shares or counts in the population, as shares."""
    known = {groups.name: groups for groups in attributes}
    if len(known) == 1 and len(reference) and all(np.isscalar(v) for _, v in reference.items()):
        reference = {attributes[0].name: reference}
    found = {}
    for name, amounts in reference.items():
        if str(name) not in known or not hasattr(amounts, "items"):
            raise ValueError(
                f"reference has the entry {name!r}, but it must map a sensitive feature "
                f"({shorten(known)}) to shares, as in {{'sex': {{'female': 0.51, ...}}}}."
            )
        shares = {label_of(label): amount for label, amount in amounts.items()}
        if not all(isinstance(v, Real) and 0 < float(v) < np.inf for v in shares.values()):
            raise ValueError(f"reference[{name!r}] must hold positive shares or counts: {shares}.")
        needed = [label for label in known[str(name)].labels if label != label_of(None)]
        if absent := [label for label in needed if label not in shares]:
            raise ValueError(f"reference[{name!r}] has no share for {shorten(absent)}. Add it.")
        total = sum(shares.values())
        found[str(name)] = {label: amount / total for label, amount in shares.items()}
    return found
