"""Who will act on their advice, learned from the ledger's history.

Time runs in days from a commitment's issue. It is cut into *stages* that end at `edges`, the
deciles of the times at which people came back. A logistic regression gives each commitment's hazard
in each stage. Its chance is 1 - exp(-h), where h is the hazard that lies between its age and its
expiry.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from cfguard._ledger import as_ledger
from cfguard._ledger.opening import LedgerLike
from cfguard._times import When, as_time

_STAGES = 10
_MOST_HISTORY = 100_000
_COMMON_COLUMNS = 50
_LONGEST_DAYS = 3650
_INSTANT = 1e-9


def follow_through(ledger: LedgerLike, as_of: When = None) -> pd.Series:
    """Estimate each person's chance of coming back with the changes made, before expiry.

    This is a survival model in discrete time, on the cost of the advice and the columns that it
    asks to change. A commitment that is still open counts only for the time that it has been
    watched, so silence so far is not taken for giving up. Until somebody has followed through,
    there is nothing to learn from, and everyone is assumed to.

    Parameters
    ----------
    ledger : Ledger, path or URL
        The ledger that holds the commitments.
    as_of : time, default now
        Read the ledger as it stood at this time.

    Returns
    -------
    Series
        A probability for each commitment in force, indexed by `commitment_id`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, Ledger, RecourseClassifier, follow_through
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> ledger = Ledger.create("commitments.db")
    >>> model = RecourseClassifier(
    ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
    ... ).fit(X, y)
    >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
    >>> follow_through(ledger).to_dict()  # nobody has come back yet
    {1: 1.0, 2: 1.0}
    """
    history = read_history(ledger, as_of)
    return chances(history)[history["owed"]]


def read_history(ledger: LedgerLike, as_of: When) -> pd.DataFrame:
    """List commitments with their `age`, `life`, days `watched` and days until they were `done`."""
    opened, now = as_ledger(ledger), as_time(as_of)
    history = opened.commitments(as_of).set_index("commitment_id")
    history = history[history["status"] != "erased"]
    returns = opened.returns(as_of)
    counts = returns["made_changes"] & ~returns["reason"].isin(["expired", "withdrawn"])
    done = returns[counts].groupby("commitment_id")["at"].min().reindex(history.index)

    def days(times: Any) -> pd.Series:
        return ((times - history["issued_at"]) / pd.Timedelta(days=1)).clip(lower=_INSTANT)

    closed, age = days(history["closed_at"]), days(now)
    life = days(history["expires_at"]).fillna(age + _LONGEST_DAYS)
    # One return may redeem several commitments, but is recorded under one of them.
    done = days(done).fillna(closed.where(history["status"] == "redeemed"))
    # Once a commitment was ended for another cause, nothing more can be seen of it.
    cut_short = closed.where(history["status"].isin(["withdrawn", "superseded"]))
    done = done.mask(done > cut_short)
    watched = np.fmin(np.minimum(age, life), cut_short)
    return history.assign(age=age, life=life, done=done, watched=np.fmax(watched, done))


def chances(history: pd.DataFrame) -> pd.Series:
    """Return the chance of follow-through for each open commitment, owed or not."""
    is_open = (history["status"] == "open").to_numpy()
    waiting = history[is_open]
    result = pd.Series(1.0, index=waiting.index, name="follow_through")
    if history["done"].isna().all() or waiting.empty:
        return result
    edges = np.unique(history["done"].quantile(np.arange(1, _STAGES + 1) / _STAGES, "higher"))
    features = _features(history)
    hazards = _stage_hazards(history, features, edges)
    starts = np.append(0, edges[:-1])
    age, life = (waiting[name].to_numpy()[:, None] for name in ("age", "life"))
    # The share of each stage that each open commitment still has before it.
    ahead = (np.minimum(edges, life) - np.maximum(starts, age)).clip(min=0) / (edges - starts)
    # Later than anyone has yet come back, the last stage's pace goes on. It counts as the evidence
    # of one return, so it fades as soon as people have been seen to stay away that long.
    pace = hazards[:, -1] / (edges[-1] - starts[-1])
    silence = (history["watched"] - edges[-1]).clip(lower=0).where(history["done"].isna(), 0)
    pace = pace[is_open] / (1 + pace @ silence.to_numpy())
    beyond = pace * (life - np.maximum(edges[-1], age)).clip(min=0).ravel()
    total = (hazards[is_open] * ahead).sum(axis=1) + beyond
    return result.mask(waiting["done"].isna(), 1 - np.exp(-total))


def _features(history: pd.DataFrame) -> np.ndarray:
    """Describe each piece of advice: the columns that it changes, how many, and its log cost."""
    codes, kinds = pd.factorize(history["advice"])
    # Not str.get_dummies, whose separator pandas 2 reads as a regular expression.
    columns = [dict.fromkeys(kind.split(" + "), 1) for kind in kinds]
    asked = pd.DataFrame(columns).fillna(0).sort_index(axis=1)
    common = asked.mul(np.bincount(codes), axis=0).sum().nlargest(_COMMON_COLUMNS).index
    by_kind = np.column_stack([asked[common], asked.sum(axis=1) - 1]).astype(np.float32)
    cost = np.log(history["cost"].clip(lower=1e-6))
    cost = ((cost - cost.mean()) / max(1e-6, cost.std(ddof=0))).fillna(0)
    return np.column_stack([by_kind[codes], cost.to_numpy(np.float32)])


def _stage_hazards(history: pd.DataFrame, features: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each commitment's cumulative hazard within each stage, which ends at an edge."""
    rng = np.random.default_rng(0)
    sample = rng.permutation(len(history))[:_MOST_HISTORY]
    done, watched = (history[name].to_numpy()[sample, None] for name in ("done", "watched"))
    # A stage counts only if all of it could be watched, whatever the person did in it.
    rows, stages = np.nonzero((watched >= edges) & ~(done <= np.append(0, edges[:-1])))
    acted = done[rows, 0] <= edges[stages]
    if acted.all() or not acted.any():
        share = (acted.sum() + 1) / (len(acted) + 2)
        return np.full((len(history), len(edges)), -np.log1p(-share))
    # An effect may grow or fade with time. Stages are scaled up to escape most of the penalty.
    lateness, own = np.linspace(0, 1, len(edges)), features[sample[rows]]
    design = np.column_stack([own, own * lateness[stages, None], 3 * np.eye(len(edges))[stages]])
    fit = LogisticRegression(max_iter=1000).fit(design, acted)
    early, growth, by_stage = np.split(fit.coef_[0], [own.shape[1], 2 * own.shape[1]])
    log_odds = (features @ early)[:, None] + np.outer(features @ growth, lateness)
    return np.logaddexp(0, log_odds + 3 * by_stage + fit.intercept_)
