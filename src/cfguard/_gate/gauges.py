"""The figures that a check watches: their values now, and in an earlier release."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cfguard._gate.baseline import FEWEST_KEPT, Numbers, pack_numbers, unpack_numbers
from cfguard._gate.figures import Figure
from cfguard._gate.holdout import stable_label
from cfguard._gate.redaction import name_group
from cfguard._stats.chance import Chance
from cfguard._stats.folds import FOLDS, merged, most_folds, variance_of
from cfguard._stats.paired import chance_of_flips, confusions, paired_counts
from cfguard._stats.rates import divide, rate, support
from cfguard._tables.groups import Groups

# A refit also moves a group as a whole, and further the fewer of its people the model learns from.
# The variance of that is taken as this share of the variance of the group's rate over holdouts.
_REFIT_VARIANCE = 0.05


@dataclass(frozen=True)
class Whom:
    """The groups that a figure is measured in. Without `labels`, it is for all rows together."""

    identities: Sequence[str]  # what makes each the same group on another holdout
    labels: Sequence[str] | None = None  # as messages may show them

    @classmethod
    def of(cls, groups: Groups, show_values: bool) -> "Whom":
        sized = zip(groups.labels, groups.sizes, strict=True)
        labels = [name_group(label, size, show_values) for label, size in sized]
        # An amount is cut at its quartiles, which another holdout has elsewhere.
        banded = [f"band {position}" for position in range(len(labels))]
        return cls(groups.labels if groups.edges is None else banded, labels)

    def label(self, group: int | np.integer) -> str:
        return "the holdout" if self.labels is None else self.labels[int(group)]

    @cached_property
    def keys(self) -> list[str]:
        """Their names in the baseline, which doesn't spell out a group's label."""
        encoded = (stable_label(each).encode(errors="surrogatepass") for each in self.identities)
        return [hashlib.sha256(each).hexdigest()[:10] for each in encoded]


@dataclass(frozen=True)
class Snapshot:
    """What the baseline knows of one release on this holdout."""

    decided: np.ndarray | None  # each row's class
    folds: Mapping[str, Numbers]


class Gauge(ABC):
    """One figure of this release, with an element for each group. NaN is a group not measured."""

    figure: Figure
    whom: Whom
    sizes: np.ndarray  # the rows that each value rests on
    masses: np.ndarray  # their weight
    values: np.ndarray
    variances: np.ndarray  # of each value, over holdouts like this one

    @abstractmethod
    def earlier(self, snapshot: Snapshot) -> tuple[np.ndarray, Chance] | None:
        """Return that release's values and how far chance moves these from them, if it is known."""

    def kept(self) -> Numbers:
        """Return what a snapshot of this release needs, besides its decisions."""
        return {}

    def pack(self, rows: np.ndarray | Sequence[np.ndarray]) -> Numbers:
        """Write a row of numbers for each group that the baseline may keep."""
        finite = (i for i, row in enumerate(rows) if np.isfinite(row).all())
        shown = (i for i in finite if self.sizes[i] >= FEWEST_KEPT)
        return dict(sorted((self.whom.keys[i], pack_numbers(rows[i])) for i in shown))

    def unpack(self, numbers: Numbers, width: int) -> np.ndarray:
        """Read a row for each group, with NaN for those that the baseline lacks."""
        absent = np.full(width, np.nan)
        rows = [unpack_numbers(numbers[k]) if k in numbers else absent for k in self.whom.keys]
        return np.array(rows)


class RateGauge(Gauge):
    """A rate of `_stats.rates`, which the baseline's decisions give for any release.

    `hits` turns each row's class into the yes or no that the rate counts as the decision.
    `codes` has each row's group, and groups that are not `judged` get NaN. For `pooled`, see
    `chance_of_flips`.
    """

    def __init__(
        self,
        figure: Figure,
        whom: Whom,
        rate_name: str,
        *,
        codes: np.ndarray,
        actual: np.ndarray,
        decided: np.ndarray,
        hits: Callable[[np.ndarray], np.ndarray],
        weights: np.ndarray,
        judged: np.ndarray | bool = True,
        pooled: bool = True,
    ) -> None:
        self.figure, self.whom = figure, whom
        self.rate_name, self._rows, self._hits = rate_name, (codes, actual), hits
        self._new, self._weights, self._pooled = hits(decided), weights, pooled
        counts = self._counts(self._new, weights)
        self.sizes = support(rate_name, self._counts(self._new, weights > 0))
        self.masses = support(rate_name, counts)
        self.values = np.where(judged, rate(rate_name, counts), np.nan)
        squares = support(rate_name, self._counts(self._new, weights**2))
        # Agresti and Coull's share, so that 0 of 12 is not taken for certainty.
        share = (self.values * self.sizes + 2) / (self.sizes + 4)
        self.variances = share * (1 - share) * divide(squares, self.masses**2)

    def earlier(self, snapshot: Snapshot) -> tuple[np.ndarray, Chance] | None:
        if snapshot.decided is None:
            return None
        old = self._hits(snapshot.decided)
        chance = chance_of_flips(
            self.rate_name, *self._rows, old, self._new, self._weights, pooled=self._pooled
        )
        if chance.variance.any():
            chance = chance.widened(_REFIT_VARIANCE * self.variances)
        return rate(self.rate_name, self._counts(old, self._weights)), chance

    def _counts(self, hits: np.ndarray, weights: np.ndarray) -> np.ndarray:
        n_groups = len(self.whom.identities)
        return confusions(paired_counts(*self._rows, hits, hits, weights, n_groups))[0]


class FoldGauge(Gauge):
    """A figure of `_stats.folds`, which the baseline keeps as its value and its parts.

    `counts` has the rows that count toward it, by group and fold. A group with too few for parts
    is kept as its value and its variance. `evidence` counts the rows that each value mostly
    depends on, such as the rarer class for AUC.
    """

    def __init__(
        self,
        figure: Figure,
        whom: Whom,
        table: np.ndarray,
        counts: np.ndarray,
        evidence: np.ndarray | None = None,
    ) -> None:
        self.figure, self.whom = figure, whom
        self.sizes = self.masses = counts.sum(axis=1)
        evidence = self.sizes if evidence is None else evidence
        table = np.where(evidence[:, None] >= FEWEST_KEPT, _rounded(table), np.nan)
        self._freedom = np.clip(evidence, FEWEST_KEPT, FOLDS) - 1
        self.values, self.variances = table[:, 0], variance_of(table)
        self._rows = []
        for row, own, variance in zip(table, counts, self.variances, strict=True):
            n_folds = most_folds(own, FEWEST_KEPT)
            self._rows.append(
                _rounded(_with_folds(row, n_folds) if n_folds else [row[0], variance])
            )

    def earlier(self, snapshot: Snapshot) -> tuple[np.ndarray, Chance] | None:
        if (kept := snapshot.folds.get(self.figure.name)) is None:
            return None
        values, variances = np.full((2, len(self.values)), np.nan)
        freedom = self._freedom.copy()
        for i, (key, new) in enumerate(zip(self.whom.keys, self._rows, strict=True)):
            if key not in kept:
                continue
            old = unpack_numbers(kept[key])
            values[i], n_folds = old[0], min(len(old), len(new)) - 1
            if n_folds > 1:
                change = _with_folds(new, n_folds) - _with_folds(old, n_folds)
                variances[i] = variance_of(change[None])[0]
                freedom[i] = min(freedom[i], n_folds - 1)
            else:
                # Without parts, the two count as independent, which overstates chance.
                variances[i] = 0 if np.array_equal(old, new) else _variance(old) + _variance(new)
        return values, Chance(variances, np.zeros(len(values)), freedom)

    def kept(self) -> Numbers:
        return self.pack(self._rows)


def _rounded(numbers: np.ndarray | list[float]) -> np.ndarray:
    """Round as the baseline does, so that the same model shows no change at all."""
    return np.asarray(numbers, dtype=np.float32).astype(float)


def _with_folds(row: np.ndarray, n_folds: int) -> np.ndarray:
    """Merge the parts in a row of a value and its parts."""
    return np.append(row[0], merged(row[1:], n_folds))


def _variance(row: np.ndarray) -> float:
    """Read the variance from a row that holds a value and either its variance or its parts."""
    return float(abs(row[1]) if len(row) == 2 else variance_of(row[None])[0])
