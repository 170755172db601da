"""Reading and checking what `audit` is given, before any check runs."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from cfguard._audit.attribute_columns import columns_by_attribute
from cfguard._audit.context import TrainingData
from cfguard._audit.controls import require_attributes
from cfguard._audit.predictor import Predictor
from cfguard._models.inputs import groups_asked_for
from cfguard._models.model import Model
from cfguard._tables.frames import as_frame, container_of
from cfguard._tables.groups import Groups, label_of, split
from cfguard._tables.labels import read_labels
from cfguard._tables.memberships import columns_and_tables, from_probabilities
from cfguard._types import Label, Table
from cfguard._values import is_number, same_values
from cfguard._wording import shorten

MAX_COLUMNS = 2000
MAX_ATTRIBUTES = 8
# Shares by attribute and group. With one attribute, those by group will do.
Reference: TypeAlias = Mapping[Hashable, Mapping[Hashable, float] | pd.Series | float]


def read_table(X: Table) -> pd.DataFrame:
    given = as_frame(X)
    if given.empty or given.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has the shape {given.shape}, but an audit takes at least one row and from 1 to "
            f"{MAX_COLUMNS:,} columns."
        )
    return given


def prepare_model(
    model: Model, X: Table, columns: Mapping[str, pd.Series], favorable_label: Label, seed: int
) -> tuple[Predictor, pd.DataFrame, dict[str, Hashable]]:
    """Return the model ready to call, its inputs, and the input that holds each attribute."""
    frame = model.require_schema().conform(X).reset_index(drop=True)
    own_columns = columns_by_attribute(columns, frame, named=container_of(X) != "numpy")
    asked_for = groups_asked_for(model.estimator, columns)
    for name in asked_for:
        if name not in own_columns:
            frame[name], own_columns[name] = columns[name].array, name
    predictor = Predictor(model, favorable_label, seed, [own_columns[name] for name in asked_for])
    head = frame.head(2000)
    is_random = (predictor.labels(head) != replace(predictor, seed=seed ^ 1).labels(head)).any()
    return replace(predictor, is_random=bool(is_random)), frame, own_columns


def check_attributes(attributes: tuple[Groups, ...]) -> None:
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


def own_copy(model: Any) -> Any:
    """Copy the model, since predicting may advance a generator that it holds."""
    try:
        return copy.deepcopy(model)
    except TypeError:  # It holds a lock or a connection.
        return model


def training_groups(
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
        held = columns_by_attribute(columns, X, named=not isinstance(X.columns, pd.RangeIndex))
        given = {
            name: column
            for name, column in held.items()
            if column in as_frame(X_train) and same_values(columns[name], X[column]).all()
        }
        if len(given) < len(columns):
            return ()
    found, _ = columns_and_tables(given, X_train)
    if len(found) != len(columns):
        raise ValueError(
            f"sensitive_features_train has {list(found)}, but sensitive_features has "
            f"{list(columns)}. Pass the same attributes."
        )
    if found.keys() != columns.keys():
        found = dict(zip(columns, found.values(), strict=True))
    return tuple(_split_alike(groups, found) for groups in attributes)


def _split_alike(groups: Groups, columns: Mapping[str, pd.Series]) -> Groups:
    if groups.memberships:
        return from_probabilities(groups.name, {name: columns[name] for name in groups.columns})
    values = columns[groups.name]
    return split(groups.name, values if groups.edges else values.astype("category"), groups.edges)


def read_training(
    predictor: Predictor, X_train: Any, y_train: Any, attributes: tuple[Groups, ...]
) -> TrainingData:
    if X_train is None or y_train is None:
        raise ValueError("Pass X_train and y_train together, or neither.")
    try:
        frame = predictor.model.require_schema().conform(X_train)
        labels = read_labels(y_train, frame.index, "y_train").reset_index(drop=True)
    except ValueError as error:
        raise ValueError(f"The training data doesn't fit the audited data: {error}") from None
    actual = (labels == predictor.favorable_label).to_numpy(bool)
    return TrainingData(frame.reset_index(drop=True), labels, actual, attributes)


def read_raw(frame: pd.DataFrame, X_raw: Any, index: pd.Index) -> pd.DataFrame:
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


def read_permitted(permitted: Any, attributes: tuple[Groups, ...]) -> frozenset[str]:
    names = [str(name) for name in (permitted if is_list_like(permitted) else [permitted])]
    require_attributes(names, attributes, "permitted")
    return frozenset(names)


def read_reference(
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
        if not all(is_number(v) and 0 < float(v) < np.inf for v in shares.values()):
            raise ValueError(f"reference[{name!r}] must hold positive shares or counts: {shares}.")
        needed = [label for label in known[str(name)].labels if label != label_of(None)]
        if absent := [label for label in needed if label not in shares]:
            raise ValueError(f"reference[{name!r}] has no share for {shorten(absent)}. Add it.")
        total = sum(shares.values())
        found[str(name)] = {label: amount / total for label, amount in shares.items()}
    return found
