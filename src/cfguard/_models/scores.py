"""Reading a model's scores: for the favorable class, and as a margin over its cut-off."""

import numpy as np

from cfguard._models.parts import TIE, Cutoff


def favorable_scores(scores: np.ndarray, favorable: int) -> np.ndarray:
    """Pick one class from `predict_proba` or `decision_function`. A lone column is the second's."""
    return scores[:, favorable] if scores.ndim == 2 else scores * (2 * favorable - 1)


def margins_of(
    scores: np.ndarray,
    favorable: int,
    on_probability: bool,
    cutoff: Cutoff | None,
    *,
    as_log_odds: bool,
) -> np.ndarray:
    """Return how far each row is past the cut-off, or else past its best other class.

    Above 0 means accepted.
    """
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    own, others = scores[:, [favorable]], np.delete(scores, favorable, axis=1)
    if not others.shape[1]:  # the only class always wins
        return np.ones(len(scores))
    if cutoff is not None and on_probability:
        others = others.sum(axis=1, keepdims=True)
    leads = _log(own) - _log(others) if on_probability and as_log_odds else own - others
    if cutoff is None:
        return np.asarray((leads + tie_breaks(scores.shape[1], favorable)).min(axis=1))
    return np.asarray(leads[:, 0] - cutoff.least_lead(as_log_odds))


def tie_breaks(n_classes: int, favorable: int) -> np.ndarray:
    """What to add to the lead over each other class, since a tie goes to the earlier one."""
    return np.where(favorable < np.delete(np.arange(n_classes), favorable), TIE, -TIE)


def turning_point(scores: np.ndarray, accepted: np.ndarray, usual: float) -> float:
    """Return the score at which real rows begin to be accepted: `usual`, if they allow it."""
    low, high = scores[~accepted].max(initial=-np.inf), scores[accepted].min(initial=np.inf)
    return usual if low <= usual <= high or np.isinf(high - low) else float(low + high) / 2


def _log(probabilities: np.ndarray) -> np.ndarray:
    # An exact 0 counts as just below the least that 1 - p can show.
    return np.log(np.where(probabilities > 0, probabilities, 1e-17))
