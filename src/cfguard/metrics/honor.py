"""How many open commitments a model honors."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from cfguard.features.alignment import ColumnMap, as_column_map, current_names
from cfguard.features.commitments import Commitments
from cfguard.features.groups import Bands
from cfguard.features.schema import cast_column
from cfguard.features.tables import to_container
from cfguard.features.times import When
from cfguard.ledger import as_ledger
from cfguard.retraining.outcomes import HonorRates, facts_of, grouped, measure, people_of
from cfguard.retraining.promises import Promises


@dataclass(frozen=True, repr=False, eq=False)
class HonorReport(HonorRates):
    """Whether a model's own `predict` gives each open commitment the label that was promised.

    Attributes
    ----------
    commitments : DataFrame
        One row per commitment in force, with `honored`, `region_rate`, `certainty` (the model's
        score at the advised point) and `advice` (the columns that it asks to change).
    as_of, ledger_head
        The time that the ledger was read for, and the hash of its last event.
    """

    commitments: pd.DataFrame
    as_of: datetime
    ledger_head: str
    _owed: Commitments

    @property
    def people(self) -> pd.DataFrame:
        """Each holder's values when refused, and the groups recorded at issue, row for row."""
        return people_of(self._owed)

    def by(self, columns: Any, *, bands: Bands | None = None) -> pd.DataFrame:
        """Break the rates down by columns of X, by groups recorded at issue, or by "advice".

        An amount such as age is cut at its quartiles, or at the edges in `bands`.
        """
        return grouped(self.commitments, self.people, columns, bands).agg(
            n=("honored", "size"),
            honored=("honored", "sum"),
            rate=("honored", "mean"),
            region_rate=("region_rate", "mean"),
        )

    def __repr__(self) -> str:
        if not self.n_commitments:
            return "HonorReport: no open commitments"
        return (
            f"HonorReport: {self.n_commitments - len(self.broken):,} of {self.n_commitments:,} "
            f"open commitments honored ({self.rate:.1%}; {self.region_rate:.1%} across regions)"
        )


def honor_report(
    model: Any, ledger: Any, *, as_of: When = None, column_map: ColumnMap | None = None
) -> HonorReport:
    """Check a model against the commitments in force. Overrides by `decide` don't count.

    Parameters
    ----------
    model : any fitted object with `predict`
    ledger : Ledger, path or URL
    as_of : datetime, default now
    column_map : ColumnMap
        For columns that were renamed or added. By default, that of a wrapper in `model`.
    """
    if not hasattr(model, "predict"):
        raise TypeError(f"model must have a predict method, but it is a {type(model).__name__}.")
    owed = as_ledger(ledger).in_force(as_of)
    if owed:
        (outcomes,) = measure(promises_for(model, owed, column_map), model)
    else:
        if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
            check_is_fitted(model)  # with commitments, its own `predict` says so
        outcomes = pd.DataFrame({"honored": np.empty(0, bool), "region_rate": [], "certainty": []})
    return HonorReport(pd.concat([facts_of(owed), outcomes], axis=1), owed.as_of, owed.head, owed)


def promises_for(model: Any, owed: Commitments, column_map: ColumnMap | None = None) -> Promises:
    """State commitments in the columns, dtypes and container that a fitted model expects."""
    mapping = as_column_map(column_map or setting_of(model, "column_map"))
    outermost = getattr(model, "best_estimator_", model)
    if hasattr(outermost, "adviser_"):
        schema = outermost.adviser_.schema
        columns = list(schema.columns)
        promises = Promises(
            owed, columns, mapping, lambda rows: schema.to_model(schema.conform(rows))
        )
    else:
        promises = _as_issued(model, owed, mapping)
    promises.require_labels(model)
    return promises


def setting_of(model: Any, name: str) -> Any:
    """Return a parameter of the cfguard wrapper that is, or is inside, `model`. None without."""
    values = (getattr(part, name, None) for part in _layers(model))
    return next((value for value in values if value is not None), None)


def _layers(model: Any) -> Iterator[Any]:
    yield model
    if isinstance(model, FrozenEstimator):
        yield from _layers(model.estimator)
    elif isinstance(model, Pipeline):
        yield from _layers(model.steps[-1][1])
    else:
        inner = (
            getattr(model, name, None) for name in ("best_estimator_", "estimator_", "estimator")
        )
        if (part := next((part for part in inner if part is not None), None)) is not None:
            yield from _layers(part)


def _as_issued(model: Any, owed: Commitments, mapping: ColumnMap) -> Promises:
    """A bare model tells its columns at most, so dtypes and container are the issuing model's."""
    newest = owed.cohorts[-1]
    stored = newest.regions.after
    container = newest.container
    columns: list[Hashable] = [mapping.renamed.get(name, name) for name in stored]
    columns += [name for name in mapping.added if name not in columns]
    if (names := _feature_names(model, columns)) is not None:
        columns, container = names, "pandas" if container == "numpy" else container
    elif hasattr(model, "n_features_in_"):
        if any(isinstance(name, str) for name in columns):
            container = "numpy"
        if model.n_features_in_ != len(columns) or not isinstance(columns[0], str):
            columns = list(range(model.n_features_in_))
    sources = current_names(list(stored.columns), columns, mapping)
    dtypes = {
        new: (stored[old].dtype, newest.regions.leeway[old].numeric) for old, new in sources.items()
    }

    def present(casts: Mapping[Hashable, tuple[Any, bool]], rows: pd.DataFrame) -> Any:
        rows = rows.copy(deep=False)
        for name, (dtype, numeric) in casts.items():
            # Categorical dtypes are equal in any order of their levels, but codes are not.
            if rows[name].dtype != dtype or isinstance(dtype, pd.CategoricalDtype):
                rows[name] = cast_column(rows[name], dtype, numeric=numeric or dtype.kind in "iuf")
        return to_container(rows, container)

    promises = Promises(owed, columns, mapping, partial(present, dtypes))
    padded = {
        sources[old]: (_with_stand_ins(levels), False)
        for old, levels in newest.levels.items()
        if old in sources and None in levels
    }
    if padded:
        # A model that reads codes needs each level in its place. One that checks names refuses.
        in_place = replace(promises, present=partial(present, dtypes | padded))
        with suppress(ValueError, TypeError):
            model.predict(in_place.present(promises.points[:1]))
            return in_place
    return promises


def _with_stand_ins(levels: tuple[Any, ...]) -> pd.CategoricalDtype:
    """Fill the places of withheld levels, so that the others keep their codes."""
    return pd.CategoricalDtype(
        [f"withheld level {code}" if level is None else level for code, level in enumerate(levels)]
    )


def _feature_names(model: Any, known: list[Hashable]) -> list[Hashable] | None:
    names = getattr(model, "feature_names_in_", None)
    if names is None and isinstance(model, Pipeline):
        steps = (step for _, step in model.steps if hasattr(step, "fit"))
        names = getattr(next(steps), "feature_names_in_", None)
    # LightGBM invents names for an array's columns, and writes spaces as underscores.
    if names is None or list(names) == [f"Column_{i}" for i in range(len(names))]:
        return None
    spelled = {str(name).replace(" ", "_"): name for name in known if isinstance(name, str)}
    is_lightgbm = hasattr(model, "booster_")
    return [spelled.get(name, str(name)) if is_lightgbm else str(name) for name in names]
