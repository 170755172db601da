"""Recording advice that another tool gave."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from cfguard import _ledger
from cfguard._commitments.column_regions import ColumnRegions, Interval
from cfguard._commitments.coverage import LARGEST, Tolerance
from cfguard._commitments.defaults import coverage_of, within_bounds
from cfguard._commitments.regions import Regions
from cfguard._commitments.terms import Terms, as_terms
from cfguard._constraints.constraints import Constraints
from cfguard._constraints.kinds import Kinds
from cfguard._constraints.learned import Learned
from cfguard._constraints.rules import Rules
from cfguard._errors import PersonalValueError
from cfguard._ledger import as_ledger
from cfguard._ledger.codec import encode_column
from cfguard._ledger.opening import LedgerLike
from cfguard._ledger.requests import AdviceBatch, groups_frame, impersonal_levels
from cfguard._ledger.subjects import Subjects
from cfguard._tables.casting import cast_like
from cfguard._tables.frames import as_frame, container_of, per_row
from cfguard._tables.schema import Schema
from cfguard._times import When, as_time
from cfguard._types import Label, PerRow, SensitiveFeatures, Table
from cfguard._values import as_floats, as_python
from cfguard._wording import shorten

MAX_COLUMNS = 10_000
MAX_VALUES = 50_000_000
# With no training data to go by, a value may drift by this share of itself, and real values are
# taken to end at this multiple of a person's own, or of the column's usual size if that is more.
DRIFT_SHARE, REACH = 0.05, 10


def import_advice(
    ledger: LedgerLike,
    X: Table,
    counterfactuals: Table,
    *,
    subject_ids: PerRow,
    favorable_label: Label,
    issued_at: When | PerRow,
    terms: Terms | None = None,
    constraints: Constraints | None = None,
    sensitive_features: SensitiveFeatures = None,
    source: str = "import",
) -> pd.Series:
    """Record advice that was given earlier as commitments, all or none, and never twice.

    Parameters
    ----------
    ledger : Ledger, path or URL
        The ledger to record the advice in.
    X : table
        The people as they were refused. Repeat a person's row for each piece of advice.
    counterfactuals : table
        What each row was told to become. Columns that X lacks, such as an outcome, are ignored.
    subject_ids : one ID per row
        Who was given each piece of advice: text, whole numbers or UUIDs.
    favorable_label : class label
        The outcome that was promised.
    issued_at : time, or one per row
        When the advice was given. Expiry counts from then.
    terms : Terms or None
        What was promised. By default, the outcome unconditionally for 365 days.
    constraints : Constraints or None
        Its `better`, `bounds`, `relations`, `special`, `tolerance` and kinds of column shape the
        regions. By default a number that the advice leaves alone may drift by 5% of itself, and a
        category not at all. A value counts as real up to ten times the person's own, or ten times
        the column's usual size if that is more.
    sensitive_features : columns of X, or values per row
        Groups to record for reports.
    source : str
        The name of the tool that gave the advice.

    Returns
    -------
    Series
        The commitment IDs, on X's index.

    Examples
    --------
    >>> import pandas as pd
    >>> from cfguard import Ledger, import_advice
    >>> ledger = Ledger.create("commitments.db")
    >>> X, told = pd.DataFrame({"savings": [100, 200]}), pd.DataFrame({"savings": [900, 800]})
    >>> import_advice(
    ...     ledger, X, told, subject_ids=["ann", "bo"], favorable_label=1, issued_at="2025-01-10"
    ... ).tolist()
    [1, 2]
    """
    opened, before = as_ledger(ledger), as_frame(X)
    _require_size(before)
    if not pd.api.types.is_scalar(favorable_label) or as_python(favorable_label) is None:
        raise ValueError(f"favorable_label is {favorable_label!r}. Give the promised class label.")
    if before.empty:
        return pd.Series(index=before.index, dtype="Int64", name="commitment_id")
    after = _advised(before, counterfactuals)
    regions = _regions(before.reset_index(drop=True), after, constraints)
    _require_advice(regions)
    ordered = [bool(getattr(dtype, "ordered", False)) for dtype in before.dtypes]
    batch = AdviceBatch(
        regions=regions,
        subjects=Subjects.read(subject_ids, before.index),
        groups=groups_frame(sensitive_features, X),
        cost=np.full(len(before), np.nan),
        durability=np.full(len(before), np.nan),
        favorable_label=as_python(favorable_label),
        terms=as_terms(terms),
        model={"fingerprint": None, "name": str(source)},
        container=container_of(X),
        levels=impersonal_levels(before.loc[:, ordered]),
    )
    ids = _ledger.issue(opened, batch, _times(issued_at, before.index), "imported")
    return pd.Series(ids, index=before.index, dtype="Int64", name="commitment_id")


def _require_size(before: pd.DataFrame) -> None:
    rows, columns = before.shape
    if not 0 < columns <= MAX_COLUMNS or before.size > MAX_VALUES:
        raise ValueError(
            f"X has {rows:,} rows of {columns:,} columns. One import takes 1 to {MAX_COLUMNS:,} "
            f"columns and up to {MAX_VALUES:,} values, so split the rows among several calls."
        )


def _advised(before: pd.DataFrame, counterfactuals: Any) -> pd.DataFrame:
    given = as_frame(counterfactuals)
    if len(given) != len(before):
        raise ValueError(
            f"counterfactuals has {len(given)} rows and X has {len(before)}. Give them row for "
            "row, as in X.loc[counterfactuals.index]."
        )
    per_row(pd.Series(0, index=given.index), before.index, "counterfactuals")
    if container_of(counterfactuals) == "numpy" and given.shape == before.shape:
        given = given.set_axis(before.columns, axis=1)
    if missing := [name for name in before.columns if name not in given.columns]:
        raise ValueError(f"counterfactuals lacks the column {shorten(missing)} of X. Add it.")
    advised = {}
    for name, old in before.reset_index(drop=True).items():
        new = given[name].reset_index(drop=True)
        for values in (old, new):
            if values.dtype == object:
                encode_column(values)  # names the column of a value that can't be stored
        try:
            advised[name] = cast_like(new, old)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(
                f"Column {name!r} of counterfactuals can't be read as {old.dtype}: {error}"
            ) from None
    return pd.DataFrame(advised)


def _regions(before: pd.DataFrame, after: pd.DataFrame, constraints: Constraints | None) -> Regions:
    """The usual regions, less what they take from training data, which these rows are not."""
    rows = pd.concat([before, after], ignore_index=True)
    kinds = Kinds.resolve(Schema.learn(rows), constraints)
    # Each person is here twice or more, so a repeated value is no sign of a code.
    codes = {n: kinds.constraints._special_of(n) or () for n in rows if kinds.is_amount(n)}
    kinds = replace(kinds, constraints=replace(kinds.constraints, special=codes))
    rules = Rules.of(kinds, Learned.without_labels(kinds, rows))
    usual = coverage_of(rules)
    tolerance = {
        name: _without_training_data(each, rows[name]) if each.numeric else each
        for name, each in usual.tolerance.items()
    }
    regions = Regions.under(replace(usual, tolerance=tolerance), before, after)
    ranges = {
        name: _reach(column)
        for name, column in regions.columns.items()
        if column.kind.numeric
        and not column.kind.follows
        and (column.kind.better or column.asked.any())
    }
    return within_bounds(replace(regions, own_ranges=ranges), rules, {})


def _without_training_data(tolerance: Tolerance, values: pd.Series) -> Tolerance:
    if not tolerance.firm:
        tolerance = replace(tolerance, amount=LARGEST, share=DRIFT_SHARE)
    return replace(tolerance, unit=int(values.dtype.kind in "iu"), low=-LARGEST, high=LARGEST)


def _reach(column: ColumnRegions) -> Interval:
    """Return how far a value that was asked for, or that gets better, is taken to be real."""
    own = np.array([column.old, column.new])
    size = np.fmax(*np.abs(own)).clip(max=LARGEST / REACH**3)
    # As a power of ten, which tells nothing of the other people.
    usual = 10 ** np.ceil(np.log10(np.median(size[size > 0]))) if (size > 0).any() else 1
    far = np.where(column.asked | bool(column.kind.better), REACH * np.maximum(size, usual), np.nan)
    return np.where((own < 0).any(axis=0), -far, 0 * far), far


def _require_advice(regions: Regions) -> None:
    for name, new in regions.after.items():
        void = ~np.isfinite(as_floats(new)) if regions.tolerance[name].numeric else new.isna()
        for row in np.flatnonzero(regions.asked[name] & void)[:1]:
            raise PersonalValueError(
                f"Row {row} of counterfactuals has {new.iloc[row]} in {name!r}, which nobody can "
                "reach. Where the advice leaves a value alone, repeat it from X."
            )
    for row in np.flatnonzero(~regions.asked.any(axis=1))[:1]:
        raise ValueError(
            f"Row {row} of counterfactuals asks for no change, so it would promise the outcome "
            "for nothing. Leave out the people who got no advice."
        )


def _times(issued_at: Any, index: pd.Index) -> datetime | list[datetime]:
    several = pd.api.types.is_list_like(issued_at)
    given = per_row(issued_at, index, "issued_at").tolist() if several else [issued_at]
    if any(time is None for time in given):
        raise ValueError("issued_at is missing. Say when the advice was given.")
    times = [as_time(time, "issued_at") for time in given]
    return times if several else times[0]
