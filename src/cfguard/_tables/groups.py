"""The groups that `sensitive_features` puts people in."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cfguard._tables.frames import as_frame, container_of, per_row, require_columns
from cfguard._values import as_floats, as_python, holds_numbers

MISSING = "(missing)"
MAX_GROUPS = 1000
# A numeric attribute with more distinct values than this is an amount, and is cut into bands.
MAX_CODES = 12
# The privacy floor: a figure about fewer people than this, or their label, tells of individuals.
FEWEST_SHOWN = 5
# Under this many rows a group is small: its figures are marked, and its mean is not tested.
SMALL_GROUP = 30

Bands = Mapping[Hashable, Sequence[float]]


@dataclass(frozen=True, eq=False)
class Memberships:
    """Row i is in the group `codes[i, j]` with the probability `shares[i, j]`."""

    codes: np.ndarray
    shares: np.ndarray
    # The names of the columns that the probabilities were given in.
    columns: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Groups:
    """One way to split rows: row i is in the group `labels[codes[i]]`. No group is empty.

    Where only probabilities are known, they are in `memberships`, and `codes` is one draw from
    them. Sums weight each row by its probability. What needs one group for each row takes the
    draw, which has the same sums on average.
    """

    name: str
    codes: np.ndarray
    labels: tuple[str, ...]
    # Where a numeric attribute was cut, so that other rows can be cut alike.
    edges: tuple[float, ...] | None = None
    memberships: Memberships | None = None

    @property
    def sizes(self) -> np.ndarray:
        if self.memberships is None:
            return np.bincount(self.codes, minlength=len(self.labels))
        return np.asarray(self.sums(np.ones(len(self.codes)))[:, 0].round().clip(1), dtype=int)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names under which its values were given."""
        return self.memberships.columns if self.memberships else (self.name,)

    @property
    def spread(self) -> Memberships:
        """The memberships, also where they are certain."""
        certain = np.broadcast_to(1.0, (len(self.codes), 1))
        return self.memberships or Memberships(self.codes[:, None], certain)

    def sums(
        self,
        values: np.ndarray,
        *,
        rows: np.ndarray | slice = slice(None),
        cells: np.ndarray | int = 0,
        n_cells: int = 1,
        power: int = 1,
    ) -> np.ndarray:
        """Add up the `values` of some rows by group and cell. Squared weights need `power` 2."""
        spread = self.spread
        bins = spread.codes[rows] * n_cells + np.reshape(cells, (-1, 1))
        terms = values[:, None]
        if self.memberships is not None:
            terms = terms * spread.shares[rows] ** power
        totals = np.bincount(bins.ravel(), terms.ravel(), len(self.labels) * n_cells)
        return totals.reshape(-1, n_cells).astype(float)

    def shares_in(self, label: str, rows: np.ndarray) -> np.ndarray:
        """Return how much of each of these rows is in a group, from 0 to 1."""
        spread, code = self.spread, self.labels.index(label)
        return np.asarray((spread.shares[rows] * (spread.codes[rows] == code)).sum(axis=1))

    @property
    def row_labels(self) -> np.ndarray:
        return np.asarray(self.labels, dtype=object)[self.codes]


def read_groups(sensitive_features: Any, X: Any, bands: Bands | None = None) -> Groups:
    """Read `sensitive_features` as one split. Several attributes give their intersections."""
    return intersect(read_attributes(sensitive_features, X, bands))


def read_attributes(
    sensitive_features: Any, X: Any, bands: Bands | None = None
) -> tuple[Groups, ...]:
    """Read `sensitive_features` as one split for each attribute.

    Missing values are a group. A numeric attribute is cut at the edges that `bands` gives for
    its name or, if it has more than `MAX_CODES` values, at its quartiles.
    """
    columns = sensitive_columns(sensitive_features, X)
    edges = read_bands(bands, columns)
    return tuple(split(name, values, edges.get(name)) for name, values in columns.items())


def read_bands(bands: Bands | None, columns: Mapping[str, Any]) -> dict[str, Sequence[float]]:
    if not isinstance(bands, Mapping | None):
        raise TypeError(
            f"bands must name its attribute, as in {{{next(iter(columns))!r}: [25, 45]}}."
        )
    edges = {str(name): cuts for name, cuts in (bands or {}).items()}
    if unknown := edges.keys() - columns.keys():
        raise ValueError(
            f"bands names {min(unknown)!r}, which is not among the sensitive features "
            f"{list(columns)}."
        )
    return edges


def sensitive_columns(sensitive_features: Any, X: Any) -> dict[str, pd.Series]:
    """Return the values of each attribute, by its name.

    `sensitive_features` is a column of X or a list of them, one value per row, a table of such
    values, or a dict from a name to a column of X or to values.
    """
    given = sensitive_features
    is_table = container_of(X) != "numpy" or not hasattr(X, "shape")
    index = as_frame(X).index if is_table else pd.RangeIndex(X.shape[0])
    if given is None or (hasattr(given, "__len__") and not len(given)):
        raise ValueError(
            "sensitive_features is empty. Name a column of X, or pass one value a row."
        )
    if types.is_scalar(given):
        given = {given: given}
    elif isinstance(given, list | tuple) and _are_names(given, X, len(index)):
        given = {name: name for name in given}
    elif not isinstance(given, Mapping):
        given = _named_values(given, len(index))
    columns = {}
    for name, values in given.items():
        if types.is_scalar(values):
            frame = as_frame(X)
            require_columns([values], frame.columns, "sensitive_features")
            values = frame[values]
        columns[str(name)] = per_row(values, index, "sensitive_features")
    return columns


def _are_names(given: Sequence[Any], X: Any, n_rows: int) -> bool:
    if not all(types.is_scalar(item) for item in given) or len(set(given)) < len(given):
        return False
    if len(given) != n_rows:
        return True
    return all(isinstance(item, str) and item in getattr(X, "columns", ()) for item in given)


def _named_values(given: Any, n_rows: int) -> dict[Hashable, Any]:
    if container_of(given) != "numpy":
        return dict(as_frame(given).items())
    if isinstance(given, list | tuple) and all(getattr(v, "shape", 0) == (n_rows,) for v in given):
        names = [getattr(v, "name", None) or f"group_{i}" for i, v in enumerate(given)]
        if len(set(names)) < len(names):
            raise ValueError(f"sensitive_features repeats a name in {names}. Pass a dict instead.")
        return dict(zip(names, given, strict=True))
    nested = isinstance(given, list | tuple) and types.is_list_like(given[0])
    if nested or getattr(given, "ndim", 1) == 2:
        return {f"group_{i}": values.to_numpy() for i, values in as_frame(given).items()}
    return {getattr(given, "name", None) or "group": given}


def split(name: str, values: pd.Series, edges: Sequence[float] | None = None) -> Groups:
    """Split rows by one attribute's values."""
    if types.is_object_dtype(values):
        values = values.where(values.notna(), np.nan).infer_objects()
    numeric = holds_numbers(values)
    if edges is not None and not numeric:
        raise ValueError(f"bands has edges for {name!r}, but its values are not numbers.")
    if edges is None and numeric and values.nunique() > MAX_CODES:
        edges = _quartiles(as_floats(values))
    if edges is not None:
        return _banded(name, as_floats(values), edges)
    codes, levels = pd.factorize(values, sort=True)
    _require_few(name, len(levels))
    return _without_empty(name, codes, [label_of(level) for level in levels])


def intersect(attributes: Sequence[Groups]) -> Groups:
    """Split rows by every combination of the attributes that occurs."""
    joint, *others = attributes
    for other in others:
        width = len(other.labels)
        codes, pairs = pd.factorize(joint.codes * width + other.codes, sort=True)
        name = f"{joint.name} & {other.name}"
        _require_few(name, len(pairs))
        labels = [f"{joint.labels[pair // width]} & {other.labels[pair % width]}" for pair in pairs]
        joint = Groups(name, codes, tuple(labels), memberships=_jointly(joint, other, pairs))
    return joint


def _jointly(first: Groups, second: Groups, pairs: np.ndarray) -> Memberships | None:
    """Multiply two attributes' probabilities, for the sorted `pairs` of groups that occur."""
    if first.memberships is None and second.memberships is None:
        return None
    one, two, n_rows = first.spread, second.spread, len(first.codes)
    keys = (one.codes[:, :, None] * len(second.labels) + two.codes[:, None]).reshape(n_rows, -1)
    shares = (one.shares[:, :, None] * two.shares[:, None]).reshape(n_rows, -1)
    codes = np.searchsorted(pairs, keys).clip(max=len(pairs) - 1)
    return Memberships(codes, shares * (pairs[codes] == keys))


def label_of(value: Any) -> str:
    """Name a group. NaN turns whole numbers into floats, which must not rename their groups."""
    value = as_python(value)
    if value is None:
        return MISSING
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _quartiles(numbers: np.ndarray) -> list[float]:
    known = numbers[np.isfinite(numbers)]
    lowest = known.min()
    cuts = np.quantile(known, [0.25, 0.5, 0.75], method="higher")
    return np.unique(cuts[cuts > lowest]).tolist() or [float(known[known > lowest].min())]


def _banded(name: str, numbers: np.ndarray, edges: Sequence[float]) -> Groups:
    cuts = np.asarray(edges, dtype=float)
    if cuts.ndim != 1 or not len(cuts) or not (np.diff(cuts) > 0).all() or np.isnan(cuts).any():
        raise ValueError(f"bands[{name!r}] must be rising edges such as [25, 45], not {edges!r}.")
    shown = [f"{cut:.10g}" for cut in cuts]
    middle = [f"{low} to under {high}" for low, high in pairwise(shown)]
    labels = [f"under {shown[0]}", *middle, f"{shown[-1]} and over"]
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, side="right"))
    return _without_empty(name, codes, labels, tuple(cuts.tolist()))


def _without_empty(
    name: str, codes: np.ndarray, labels: list[str], edges: tuple[float, ...] | None = None
) -> Groups:
    """Give missing values (code -1) the last group, merge equal labels and drop unused ones."""
    merged, distinct = pd.factorize(np.asarray([*labels, MISSING], dtype=object))
    codes = merged[codes]
    used = np.bincount(codes, minlength=len(distinct)) > 0
    return Groups(name, (np.cumsum(used) - 1)[codes], tuple(distinct[used]), edges)


def _require_few(name: str, n_groups: int) -> None:
    if n_groups > MAX_GROUPS:
        raise ValueError(
            f"The sensitive feature {name!r} makes {n_groups:,} groups, and the limit is "
            f"{MAX_GROUPS:,}. If it is an ID, leave it out; otherwise merge its rare values."
        )
