"""Comparing each group with a control group, and deciding which differences to raise.

A difference is raised only if it is both large enough to matter and too large for chance. The
audit's one error rate is split evenly among its statistical checks, as `context.alpha`, and each
check splits its part among its comparisons (Bonferroni), which holds however they are correlated.

A comparison is a row with the group's mean `in_group`, the `control` group's `in_control`, their
difference `value` from `low` to `high`, and its two-sided `p`. The control's own row has no `p`.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Dots, Exhibit, Finding
from cfguard._stats.intervals import Z95, effective_size, estimate, one_share, two_shares
from cfguard._stats.rates import RATES, better_side, divide
from cfguard._tables.groups import FEWEST_SHOWN, SMALL_GROUP, Groups

MOST_GROUPS_NAMED = 3
MOST_FINDINGS = 20
EVERYONE_ELSE = "everyone else"


def against_control(
    context: AuditContext,
    values: np.ndarray,
    splits: Iterable[Groups],
    *,
    better: int = 1,
    rows: np.ndarray | slice = slice(None),
    weighted: bool = True,
    feature: Hashable = None,
    of_shares: Callable[..., dict[str, Any]] = two_shares,
) -> pd.DataFrame:
    """Compare each group's mean with the control group's, in a row for each group.

    `values` belong to the `rows` of X, by default all. High ones are good if `better` is 1, low
    ones if it is -1. With 0, or where no control has enough of these rows, each group is compared
    with everyone else. Groups too small to test are left out. Boolean values are compared by
    `of_shares`, and others by a normal test.
    """
    weight = context.weights[rows] if weighted else np.ones(len(values))
    is_share, tables = values.dtype == bool, []
    fewest = FEWEST_SHOWN if is_share else SMALL_GROUP
    for groups in splits:
        own = _sums(groups, values, weight, rows)
        others = own.sum(axis=1, keepdims=True) - own
        kept = np.flatnonzero(np.minimum(own[0], others[0]) >= fewest)
        if not len(kept):
            continue
        names = naming(groups, kept)
        mean, n, spread = _moments(own[:, kept])
        if is_share:
            surely = one_share(mean.clip(0, 1), n)["low" if better > 0 else "high"] * better
        else:
            surely = mean * better - Z95 * np.sqrt(spread / n)
        control, n_choices = pick_control(context, groups.name, names["group"], surely)
        if control is None or not better:
            control, n_choices = None, 1
        against = others[:, kept] if control is None else own[:, kept[[control] * len(kept)]]
        other, n_other, other_spread = _moments(against)
        if is_share:
            test = of_shares(mean.clip(0, 1), n, other.clip(0, 1), n_other)
        else:
            # A few rows may by chance hold no large value, so the wider spread stands for both.
            error = np.sqrt(np.maximum(spread, other_spread) * (1 / n + 1 / n_other))
            test = estimate(mean - other, error)
        sides = {"n": own[0, kept].round().astype(int), "in_group": mean, "in_control": other}
        columns = {"feature": feature} | names | sides | test
        tables.append(with_control(columns, control, n_choices))
    return stack(tables)


def rate_against_control(
    context: AuditContext, name: str, splits: Iterable[Groups]
) -> pd.DataFrame:
    """Compare one of the `RATES` of the audited decisions."""
    cells, (above, below) = 2 * context.actual + context.accepted, RATES[name]
    rows = np.flatnonzero(np.isin(cells, below))
    hits = np.isin(cells[rows], above)
    return against_control(context, hits, splits, better=better_side(name), rows=rows)


def pick_control(
    context: AuditContext, attribute: str, labels: Sequence[str], surely: np.ndarray
) -> tuple[int | None, int]:
    """Return the position of the best-off group that may be the control, and how many may.

    `surely` is the worse end of each group's interval, so a small group's luck doesn't decide.
    """
    allowed = np.flatnonzero(pd.Index(labels).isin(context.controls[attribute]))
    return (int(allowed[np.argmax(surely[allowed])]) if len(allowed) else None), len(allowed)


def with_control(columns: dict[str, Any], control: int | None, n_choices: int) -> pd.DataFrame:
    """Finish comparisons with the group at one position, which was the best of `n_choices`."""
    if control is None:
        return pd.DataFrame(columns | {"control": EVERYONE_ELSE})
    # Picking the best after the fact amounts to comparing every pair.
    p = np.minimum(columns["p"] * max(n_choices / 2, 1), 1)
    is_control = np.arange(len(p)) == control
    ends = {end: np.where(is_control, columns["value"], columns[end]) for end in ("low", "high")}
    named = {"p": np.where(is_control, np.nan, p), "control": columns["group"][control]}
    return pd.DataFrame(columns | ends | named)


def naming(groups: Groups, chosen: Any) -> dict[str, Any]:
    """Return the columns that name some groups, chosen by their codes or by a mask."""
    return {"attribute": groups.name, "group": np.asarray(groups.labels, dtype=object)[chosen]}


def _sums(groups: Groups, values: np.ndarray, weight: np.ndarray, rows: Any) -> np.ndarray:
    """Return five sums by group: rows, weights, squared weights, weighted values and squares."""
    terms = [(weight > 0, 1), (weight, 1), (weight**2, 2), (weight * values, 1)]
    terms.append((weight * values * values, 1))
    return np.array([groups.sums(term, rows=rows, power=power)[:, 0] for term, power in terms])


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the effective number of rows and the variance."""
    _, weight, squares, first, second = sums
    mean = divide(first, weight)
    return mean, effective_size(weight, squares), (divide(second, weight) - mean**2).clip(0)


def stack(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join comparisons. With none, the result is empty but can still be filtered."""
    filled = [table for table in tables if len(table)]
    if filled:
        return pd.concat(filled, ignore_index=True)
    names = pd.DataFrame(columns=["feature", "attribute", "group", "control"])
    return names.assign(**dict.fromkeys(["n", "value", "low", "high", "p"], np.empty(0)))


def beyond_chance(table: pd.DataFrame, alpha: float) -> pd.Series:
    """Test each comparison, with `alpha` split among all those of the table."""
    return table["p"] <= alpha / max(table["p"].count(), 1)


def confirmed(table: pd.DataFrame, alpha: float, at_least: Any, sign: int = 0) -> pd.DataFrame:
    """Keep the differences that matter and are not chance, the worst first.

    Worst is by the end of the interval that is nearer to 0, so a small group's luck doesn't decide.
    With a `sign` of -1 or 1, keep only those where the group lies below or above its control.
    """
    size = table["value"] * sign if sign else table["value"].abs()
    kept = table[(size >= at_least) & beyond_chance(table, alpha)]
    surely = kept["low"].where(kept["value"] > 0, -kept["high"])
    return kept.loc[surely.sort_values(ascending=False, kind="stable").index]


def worth_naming(found: pd.DataFrame, attributes: Iterable[Groups], margin: float) -> pd.DataFrame:
    """Keep a few groups of each attribute, and an intersection if it is worse off than them all."""
    single = found["attribute"].isin([groups.name for groups in attributes])
    named = found[single].groupby("attribute", sort=False).head(MOST_GROUPS_NAMED)
    bar = named["value"].abs().max() + margin if len(named) else 0
    return pd.concat([named, found[~single & (found["value"].abs() >= bar)].head(1)])


def finding(row: Any, severity: str, message: str, action: str, people: float = np.nan) -> Finding:
    """Make a finding from a row of a table, with whichever of its fields the row has."""
    known = ("attribute", "feature", "group", "value", "low", "high")
    fields = {name: getattr(row, name) for name in known if hasattr(row, name)}
    if pd.isna(fields.get("feature")):
        fields["feature"] = None
    return Finding(severity, message, action=action, people=people, **fields)


def shortfall(row: Any) -> float:
    """Count the group's people who would fare otherwise at the control group's rate."""
    return float(row.n * abs(row.value))


def exhibit(name: str, title: str, table: pd.DataFrame, *, percent: bool = True) -> Exhibit:
    """Plot differences around 0, in a panel for each attribute, or each column and attribute."""
    if "feature" not in table or table["feature"].isna().all():
        return Exhibit(name, title, table, Dots("group", "attribute", 0), percent)
    shown = table.assign(column=table["feature"].astype(str) + " by " + table["attribute"])
    return Exhibit(name, title, shown, Dots("group", "column", 0), percent)


def who(row: Any) -> str:
    return f"{row.attribute} = {row.group}"


def both_shares(row: Any) -> str:
    """Word a group's share beside its control's."""
    return (
        f"{row.in_group:.1%} of {who(row)} and {row.in_control:.1%} of {row.control}, a gap of "
        f"{points(row)}"
    )


def points(row: Any) -> str:
    """Word the size of a difference of shares, with its interval."""
    sign = -100 if row.value < 0 else 100
    low, high = sorted([sign * row.low, sign * row.high])
    return f"{sign * row.value:.1f} points (95% interval {low:.1f} to {high:.1f})"
