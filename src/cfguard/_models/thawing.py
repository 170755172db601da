"""An estimator to refit, for a model that comes fitted and without its fit parameters."""

from copy import copy, deepcopy
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from cfguard._models.fitting import fresh_copy, parameters_of
from cfguard._models.nesting import OwnWrapper, is_search, layers, library_of, members


def thawed(fitted: Any) -> Any:
    """Return an unfitted estimator that learns as `fitted` did, from X and y alone.

    Frozen classifiers are unfrozen, since they would come out of every refit the same. A search
    keeps its winner, and early stopping its number of rounds, since the rows that they were chosen
    on are gone. A wrapper of cfguard's is taken off, with its threshold.
    """
    if isinstance(fitted, FrozenEstimator):
        return thawed(fitted.estimator)
    if is_search(fitted):
        return thawed(fitted.best_estimator_)
    if isinstance(fitted, OwnWrapper):
        return thawed(fitted.estimator_)
    if library := library_of(fitted):
        return _without_early_stopping(fitted, library)
    if isinstance(fitted, Pipeline):
        *steps, (name, last) = fitted.steps
        shell = copy(fitted)
        shell.steps = [*steps, (name, thawed(last))]
        return fresh_copy(shell)
    # A calibrator's folds share one name, and the first stands for them all.
    inner = {name: thawed(member) for name, member in dict(reversed(members(fitted))).items()}
    return fresh_copy(fitted).set_params(**inner) if inner else fresh_copy(fitted)


def _without_early_stopping(fitted: Any, library: str) -> Any:
    params = deepcopy(fitted.get_params())
    if library == "xgboost" and hasattr(fitted, "best_iteration"):
        callbacks = [c for c in params["callbacks"] or () if not hasattr(c, "stopping_history")]
        params |= {"n_estimators": fitted.best_iteration + 1, "callbacks": callbacks or None}
        params["early_stopping_rounds"] = None
    elif library == "lightgbm" and fitted.best_iteration_:
        stopping = ("early_stopping", "n_iter_no_change")
        params = {name: value for name, value in params.items() if not name.startswith(stopping)}
        params["n_estimators"] = fitted.best_iteration_
    elif library == "catboost":
        rounds = ("n_estimators", "num_boost_round", "num_trees", "use_best_model")
        params = {name: value for name, value in params.items() if name not in rounds}
        # By default, the learning rate follows from the number of rounds.
        params |= {"iterations": fitted.tree_count_, "learning_rate": fitted.learning_rate_}
    return type(fitted)(**params)


def has_frozen_part(unfitted: Any) -> bool:
    """Whether anything within an estimator is frozen. Unlike `is_frozen`, it needs no fit."""
    parts = [unfitted, *parameters_of(unfitted).values()]
    return any(isinstance(part, FrozenEstimator) for part in parts)


def is_frozen(fitted: Any) -> bool:
    """Whether a classifier within it is frozen."""
    nested = list(layers(fitted))
    inside = (member for _, member in members(nested[-1]))
    return any(isinstance(layer, FrozenEstimator) for layer in nested) or any(
        map(is_frozen, inside)
    )
