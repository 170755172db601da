"""Is a group under- or over-sampled, against the population or between training and test?"""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import kl_div

from cfguard._audit import contrasts
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Dots, Exhibit, Finding, NotAssessed
from cfguard._stats.intervals import effective_size, one_share, two_shares
from cfguard._tables.groups import Groups

# A share must be off by this factor to matter.
FACTOR = 1.25


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    tables = list(_comparisons(context))
    if context.training and context.X.equals(context.training.X):
        yield Finding(
            "warning",
            "The audited rows are the training rows, so error rates look lower than they are.",
            action="Audit rows that the model was not fitted on.",
        )
    elif not tables:
        raise NotAssessed(
            "It needs reference= (the population's shares), or X_train with its groups "
            "(sensitive_features_train, if they are not columns of X)."
        )
    if tables:
        yield from _judge(context, contrasts.stack(tables))


def _judge(context: AuditContext, table: pd.DataFrame) -> Iterator[Finding | Exhibit]:
    shown = table.assign(
        comparison=table["attribute"] + ": " + table["data"] + " against " + table["against"]
    )
    shown = shown[["comparison", "group", "n", "share", "expected", "value", "low", "high"]]
    title = "Each group's share, less the share expected"
    yield Exhibit("sampling", title, shown, Dots("group", "comparison", 0), percent=True)
    table = table.assign(is_real=contrasts.beyond_chance(table, context.alpha))
    skewed = [label for _, rows in table.groupby(shown["comparison"]) for label in _skewed(rows)]
    found = table.loc[skewed].drop_duplicates(["attribute", "group"])
    for row in found.groupby("attribute").head(contrasts.MOST_GROUPS_NAMED).itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"{contrasts.who(row)} is {'under' if row.value < 0 else 'over'}-sampled: "
            f"{row.share:.1%} of {row.data} against {row.expected:.1%} of {row.against}, a "
            f"difference of {contrasts.points(row)}.",
            "Find out how the rows were collected or split. Resample, or refit with weights that "
            "restore each group's share.",
        )


def _comparisons(context: AuditContext) -> Iterator[pd.DataFrame]:
    trained = {g.name: g for g in context.training.attributes} if context.training else {}
    for groups in context.attributes:
        if shares := context.reference.get(groups.name):
            yield _against_population(groups, context.weights, shares, "the audited data")
            if groups.name in trained:
                yield _against_population(trained[groups.name], None, shares, "the training data")
        if groups.name in trained:
            yield _against_test(trained[groups.name], groups)


def _shares(
    groups: Groups, weights: np.ndarray | None, labels: list[str]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the rows and share of each label, and the effective number of rows among them."""
    weights = np.ones(len(groups.codes)) if weights is None else weights
    n, total, squares = (
        pd.Series(np.bincount(groups.codes, each), groups.labels).reindex(labels, fill_value=0)
        for each in (None, weights, weights**2)
    )
    return (
        n.to_numpy(),
        (total / total.sum()).to_numpy(),
        float(effective_size(total.sum(), squares.sum())),
    )


def _against_population(
    groups: Groups, weights: np.ndarray | None, population: Mapping[str, float], data: str
) -> pd.DataFrame:
    n, share, size = _shares(groups, weights, list(population))
    expected = np.array(list(population.values()))
    hits, draws = np.round(share * size), stats.binom(round(size), expected)
    names = {"attribute": groups.name, "group": list(population), "n": n}
    test = {part: values - expected for part, values in one_share(share, size).items()}
    return pd.DataFrame(names | {"share": share, "expected": expected} | test).assign(
        p=2 * np.minimum(draws.cdf(hits), draws.sf(hits - 1)), data=data, against="the population"
    )


def _against_test(trained: Groups, tested: Groups) -> pd.DataFrame:
    labels = list(dict.fromkeys(tested.labels + trained.labels))
    n, share, size = _shares(trained, None, labels)
    _, expected, test_size = _shares(tested, None, labels)
    names = {"attribute": tested.name, "group": labels, "n": n}
    test = two_shares(share, size, expected, test_size)
    return pd.DataFrame(names | {"share": share, "expected": expected} | test).assign(
        data="the training data", against="the audited data"
    )


def _skewed(table: pd.DataFrame) -> Iterator[Hashable]:
    """Yield the rows of the groups that are off, and not those that only make room for them.

    The group that fits worst is set aside, and the others' shares are compared anew without it.
    """
    while table["share"].any() and table["expected"].any():
        share, expected = (table[name] / table[name].sum() for name in ("share", "expected"))
        is_off = table["is_real"] & ((share >= FACTOR * expected) | (expected >= FACTOR * share))
        if not is_off.any():
            return
        worst = kl_div(share, expected)[is_off].idxmax()
        yield worst
        table = table.drop(worst)


CHECK = Check(
    "sampling",
    "imbalanced_data",
    run,
    method="Compares each group's share with the reference population's, and between training and "
    "audited data, by exact tests. Warns of a share that is off by a quarter or more.",
    kind="data",
)
