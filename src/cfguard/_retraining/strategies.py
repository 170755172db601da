"""The two built-in strategies: the least change within the budgets, and the paper's method.

`adaptive` chooses which rows to demand, and a *repair* makes a model that accepts them: `Editing`
where the model allows it, and else `Reweighting`. Both have:

- `add(rows, owners)`, for rows that may be demanded: the advised points first, and then draws.
- `shortfalls`, how far the plain fit scores each of them below the cut-off, and `costs`, which
  ranks the refused ones by how much accepting them would disturb.
- `accepting(chosen)`, which returns a model for a mask over those rows.
- `has_settled`, which is False while asking again would give a better model.
"""

import math

import numpy as np
import pandas as pd

from cfguard._commitments.rows import draws_each
from cfguard._models.replacing import can_change
from cfguard._retraining.editing import Editing
from cfguard._retraining.retraining import Attempt, Retraining, Strategy
from cfguard._retraining.reweighting import Reweighting

FIRST_DRAWS, FEWEST_DRAWS_EACH = 2000, 3
HALVINGS = 6  # of the range of ambitions, once a budget binds
# An ambition of 0 to 1 asks for that share of the refused points, and 1 to 2 adds the draws.
POINTS, REGIONS = 1.0, 2.0


def augment(retraining: Retraining) -> Attempt:
    """Add each advised point once as a training row, and keep that fit whatever it costs.

    This is the method of Ferrario and Loi.

    Parameters
    ----------
    retraining : Retraining
        The fit in progress, which `CommitmentClassifier.fit` passes.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import CommitmentClassifier, Constraints, Ledger
    >>> from cfguard.retraining import augment
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])
    >>> model.set_params(strategy=augment).fit(X, [0] * 60 + [1] * 40).retrain_report_.n_refits
    1
    """
    return retraining.attempt(retraining.refit(retraining.points, retraining.labels))


def adaptive(retraining: Retraining) -> None:
    """Change the plain fit's decisions as little as it takes for the commitments to hold.

    Where that overruns a budget, it first gives up the wider regions around the advised points, and
    then the points themselves, the costliest first.

    Parameters
    ----------
    retraining : Retraining
        The fit in progress, which `CommitmentClassifier.fit` passes.

    Examples
    --------
    A strategy of your own can build on it:

    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import CommitmentClassifier, Constraints, Ledger
    >>> from cfguard.retraining import adaptive
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])
    >>> def logged(retraining):
    ...     adaptive(retraining)
    ...     print(retraining.stopped_by)
    >>> model = model.set_params(strategy=logged, max_decision_change=0.5)
    >>> model = model.fit(X, [0] * 60 + [1] * 40)
    target met
    """
    plain = retraining.attempts[0]
    if plain.meets_target or not retraining.attempts_left:
        return
    if plain.rate >= retraining.goal.honor_rate and not can_change(plain.estimator):
        return  # a frozen model that holds at the points is no error
    editing = Editing.of(retraining)
    if not (editing and _search(retraining, editing)):
        _search(retraining, Reweighting(retraining))


BUILT_IN: dict[str, Strategy] = {"adaptive": adaptive, "augment": augment}


def _search(retraining: Retraining, repair: Editing | Reweighting) -> bool:
    """Bisect for the highest ambition within the budgets. False if the repair can't get there."""
    demands = _Demands(retraining, repair)
    affordable, too_costly, ambition = 0.0, np.inf, REGIONS
    while retraining.attempts_left and too_costly - affordable > REGIONS / 2**HALVINGS:
        attempt = demands.attempt(ambition)
        if attempt.overruns:
            too_costly = ambition
        elif attempt.meets_target:
            break
        elif not repair.has_settled:
            continue
        elif ambition < REGIONS:
            affordable = ambition
        elif attempt.rate < retraining.goal.honor_rate:  # with all demanded, and budget to spare
            return False
        else:  # it accepts the draws that it saw, but too few others
            demands.draw_more()
            continue
        ambition = (affordable + too_costly) / 2
    if isinstance(repair, Editing) and np.isinf(too_costly):
        # An edit is quick enough to show what smaller budgets would buy.
        for ambition in (POINTS, POINTS / 2)[: retraining.attempts_left]:
            demands.attempt(ambition)
    return True


class _Demands:
    """The rows that a model should accept: every advised point, and then draws from the regions."""

    def __init__(self, retraining: Retraining, repair: Editing | Reweighting) -> None:
        self._retraining, self._repair, n = retraining, repair, len(retraining.labels)
        self._n_each = max(draws_each(n, FIRST_DRAWS), FEWEST_DRAWS_EACH)
        draws, owners = retraining.draw(self._n_each)
        rows = pd.concat([retraining.points, draws], ignore_index=True)
        repair.add(rows, np.r_[np.arange(n), owners])
        self._latest: tuple[np.ndarray, Attempt] | None = None

    def draw_more(self) -> None:
        self._repair.add(*self._retraining.draw(2 * self._n_each))

    def attempt(self, ambition: float) -> Attempt:
        chosen = self._chosen(ambition)
        if self._latest and self._repair.has_settled and np.array_equal(chosen, self._latest[0]):
            return self._latest[1]
        self._latest = chosen, self._retraining.attempt(self._repair.accepting(chosen))
        return self._latest[1]

    def _chosen(self, ambition: float) -> np.ndarray:
        """Mark what the plain fit accepts, which must stay so, and the cheapest of the rest."""
        shortfalls, goal = self._repair.shortfalls, self._retraining.goal
        is_point = np.arange(len(shortfalls)) < len(self._retraining.labels)
        chosen = (shortfalls <= 0) & (is_point | (ambition > POINTS))
        for kind, share in ((is_point, min(ambition, 1)), (~is_point, max(ambition - 1, 0))):
            refused = np.flatnonzero(kind & (shortfalls > 0))
            # The target lets the costliest go. Unrounded, 1% of 100 could come to under 1.
            spare = int(round((1 - goal.honor_rate) * kind.sum(), 6))
            n_wanted = math.ceil(share * max(len(refused) - spare, 0))
            cheapest_first = refused[np.argsort(self._repair.costs[refused], kind="stable")]
            chosen[cheapest_first[:n_wanted]] = True
        return chosen
