"""What it would cost to keep a share of the open commitments."""

from collections.abc import Hashable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cfguard import _ledger
from cfguard._commitments.column_map import ColumnMap
from cfguard._commitments.matching import rows_for
from cfguard._ledger import as_ledger
from cfguard._ledger.opening import LedgerLike
from cfguard._models.model import Model
from cfguard._models.replacing import without_commitments
from cfguard._tables.frames import require_columns
from cfguard._times import When
from cfguard._types import Classifier
from cfguard._validation import as_share
from cfguard._values import as_floats
from cfguard.metrics._follow_through import chances, read_history


def honoring_cost(
    model: Classifier,
    ledger: LedgerLike,
    *,
    loss: float | Hashable,
    shares: Sequence[float] = (1.0, 0.9, 0.7, 0.5),
    as_of: When = None,
    column_map: ColumnMap | None = None,
) -> pd.DataFrame:
    """Estimate the cost of keeping each of `shares`, chosen by the commitments' own rules.

    Nothing is recorded. Unconditional commitments are kept at every share above 0.

    Parameters
    ----------
    model : fitted classifier with `predict_proba`
        The best estimate of today's risk. A `CommitmentClassifier` counts as its plain fit, since
        keeping commitments in the model hides their cost.
    ledger : Ledger, path or URL
        The ledger that holds the commitments.
    loss : number, or name of a column
        What is lost when an approved case goes bad, such as "loan_amount".
    shares : list of float
        The shares of the open commitments to price, each from 0 to 1.
    as_of, column_map
        As in `honor_report`.

    Returns
    -------
    DataFrame indexed by share
        `owed` counts the commitments kept, and `refused` those of them that `model` would refuse.
        `expected_overrides` weights the latter by `follow_through`, and `expected_loss` also by
        `loss` and by the model's probability of a bad outcome.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import CommitmentClassifier, Constraints, Ledger, honoring_cost
    >>> X = pd.DataFrame({"savings": range(100)})
    >>> options = {"constraints": Constraints(), "ledger": Ledger.create("commitments.db")}
    >>> model = CommitmentClassifier(LogisticRegression(), favorable_label=1, **options)
    >>> advice = model.fit(X, [0] * 40 + [1] * 60).issue(X[:2], subject_ids=["ann", "bo"])
    >>> stricter = LogisticRegression().fit(X, [0] * 80 + [1] * 20)
    >>> honoring_cost(stricter, model.ledger, loss=5000, shares=[1, 0])["refused"].to_dict()
    {1.0: 2, 0.0: 0}
    """
    if not Model.of(model).has_probabilities:
        raise TypeError("A loss is estimated from probabilities, but model has no predict_proba.")
    wanted = [as_share(share, "A share") for share in np.ravel(shares).tolist()]
    opened = as_ledger(ledger)
    held = opened.in_force(as_of, owed_only=False)
    tickets, costs = np.empty(0), np.empty((0, 4))
    if held:
        matched, rows = rows_for(without_commitments(model), held, column_map)
        everyone = np.arange(len(held))
        certainty = rows.certainty(matched, rows.points, everyone)
        refused = ~rows.honored(matched, rows.points, everyone)
        follows = chances(read_history(opened, as_of)).reindex(held.ids, fill_value=0).to_numpy()
        at_risk = _amounts(loss, rows.points) * (1 - certainty)
        costs = np.column_stack(
            [np.ones(len(held)), refused, refused * follows, refused * follows * at_risk]
        )
        ranked = _ledger.tickets_if_ranked(opened, pd.Series(certainty, held.ids), as_of)
        tickets = ranked.reindex(held.ids).to_numpy()
    return pd.DataFrame(
        [costs[tickets < share].sum(axis=0) for share in wanted],
        index=pd.Index(wanted, name="share"),
        columns=["owed", "refused", "expected_overrides", "expected_loss"],
    ).astype({"owed": int, "refused": int})


def _amounts(loss: Any, points: pd.DataFrame) -> np.ndarray:
    if isinstance(loss, Real | Decimal):
        amounts = np.full(len(points), float(loss))
    elif not isinstance(loss, Hashable):
        raise TypeError(f"loss is a {type(loss).__name__}. Give one number, or a column's name.")
    else:
        require_columns([loss], points.columns, "loss")
        amounts = as_floats(pd.to_numeric(points[loss], errors="coerce"))
    if not np.isfinite(amounts).all():
        raise ValueError(f"loss={loss!r} must give a finite amount for every commitment.")
    return amounts
