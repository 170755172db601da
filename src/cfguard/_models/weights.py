"""Two-class classifiers whose score is a weighted sum, and copies of them with other weights.

The weights are a linear model's coefficients, a network's last layer, or an ensemble's leaf values.
Each copy is built through its library's documented attributes or model format.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.utils import check_array

from cfguard._models.nesting import library_of
from cfguard._models.readers import AVERAGING

MAX_DENSE_FEATURES = 1000
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.asarray,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}


@dataclass(frozen=True)
class Weights:
    """The second class's score rises with `features(rows) @ values`.

    From `low` to `high`, values keep what the model guarantees: probabilities from 0 to 1,
    monotone constraints, and coefficients that a penalty set to 0.
    """

    kind: Literal["coefficients", "leaves"]
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    features: Callable[[Any], Any]  # of rows as the classifier receives them; sparse if wide
    classifier_with: Callable[[np.ndarray], Any]


class _Nodes(NamedTuple):
    """A tree, by node. Node 0 is the root, and leaves have left == -1."""

    feature: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray


def weights_of(classifier: Any) -> Weights | None:
    """Return None for a classifier of any other form."""
    if isinstance(classifier, (*AVERAGING, GradientBoostingClassifier)):
        return _sklearn_leaves(classifier)
    if isinstance(classifier, MLPClassifier):
        return _last_layer(classifier)
    if library := library_of(classifier):
        read = {"xgboost": _xgboost_leaves, "lightgbm": _lightgbm_leaves}
        return read.get(library, _catboost_leaves)(classifier)
    # A kernel machine's coef_ is derived, and can't be set.
    own = getattr(classifier, "__dict__", {})
    is_linear = isinstance(own.get("coef_"), np.ndarray) and "intercept_" in own
    return _coefficients(classifier) if is_linear else None


def _coefficients(classifier: Any) -> Weights:
    def classifier_with(values: np.ndarray) -> Any:
        edited = deepcopy(classifier)
        edited.coef_ = values[:-1].reshape(classifier.coef_.shape).astype(classifier.coef_.dtype)
        edited.intercept_ = np.full_like(classifier.intercept_, values[-1])
        return edited

    values = np.append(classifier.coef_, classifier.intercept_).astype(float)
    room = np.where(values == 0, 0, np.inf)
    return Weights("coefficients", values, -room, room, _with_ones, classifier_with)


def _last_layer(network: MLPClassifier) -> Weights:
    def features(rows: Any) -> Any:
        rows = as_numbers(rows)
        for weights, biases in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            rows = _ACTIVATIONS[network.activation](rows @ weights + biases)
        return _with_ones(rows)

    def classifier_with(values: np.ndarray) -> Any:
        edited = deepcopy(network)
        edited.coefs_[-1][:, 0] = values[:-1]
        edited.intercepts_[-1][:] = values[-1]
        return edited

    values = np.append(network.coefs_[-1], network.intercepts_[-1]).astype(float)
    room = np.full(len(values), np.inf)
    return Weights("coefficients", values, -room, room, features, classifier_with)


def as_numbers(rows: Any) -> Any:
    """Return a matrix of floats, as scikit-learn's classifiers make one of any table."""
    return check_array(rows, accept_sparse="csr", dtype=float, ensure_all_finite=False)


def _with_ones(rows: Any) -> Any:
    matrix = as_numbers(rows)
    ones = np.ones((matrix.shape[0], 1))
    if matrix.shape[1] > MAX_DENSE_FEATURES:
        return sparse.hstack([sparse.csr_array(matrix), sparse.csr_array(ones)], format="csr")
    return np.hstack([matrix.toarray() if sparse.issparse(matrix) else matrix, ones])


def _sklearn_leaves(classifier: Any) -> Weights:
    def trees_of(model: Any) -> list[Any]:
        members: Any = getattr(model, "estimators_", [model])
        return [member.tree_ for member in (members if averages else members[:, 0])]

    def classifier_with(by_tree: list[np.ndarray]) -> Any:
        edited = deepcopy(classifier)
        for tree, values in zip(trees_of(edited), by_tree, strict=True):
            tree.value[:, 0, -1] = values
            if averages:
                tree.value[:, 0, 0] = 1 - values
        return edited

    def reached(rows: Any) -> np.ndarray:
        # Boosting hands the rows on to trees that never saw their names.
        return np.asarray(classifier.apply(rows if averages else as_numbers(rows)))

    averages = isinstance(classifier, AVERAGING)
    trees = [
        _Nodes(tree.feature, tree.children_left, tree.children_right, tree.value[:, 0, -1])
        for tree in trees_of(classifier)
    ]
    signs = getattr(classifier, "monotonic_cst", None)
    span = (0, 1) if averages else (-np.inf, np.inf)
    return _leaves(trees, () if signs is None else signs, reached, classifier_with, span)


def _xgboost_leaves(classifier: Any) -> Weights | None:
    def classifier_with(by_tree: list[np.ndarray]) -> Any:
        for tree, nodes, values in zip(listed, trees, by_tree, strict=True):
            for key in ("split_conditions", "base_weights"):
                tree[key] = np.where(nodes.left < 0, values, tree[key]).tolist()
        edited = deepcopy(classifier)
        edited.get_booster().load_model(bytearray(json.dumps(document), "utf-8"))
        return edited

    booster = classifier.get_booster()
    document = json.loads(booster.save_raw("json"))
    if (ensemble := document["learner"]["gradient_booster"])["name"] != "gbtree":
        return None
    n_rounds = getattr(classifier, "best_iteration", booster.num_boosted_rounds() - 1) + 1
    listed = ensemble["model"]["trees"][: ensemble["model"]["iteration_indptr"][n_rounds]]
    keys = ("split_indices", "left_children", "right_children", "split_conditions")
    trees = [_Nodes(*(np.array(tree[key]) for key in keys)) for tree in listed]
    settings = json.loads(booster.save_config())["learner"]["gradient_booster"]["tree_train_param"]
    signs = [int(sign) for sign in re.findall(r"-?\d", settings["monotone_constraints"])]
    return _leaves(trees, signs, classifier.apply, classifier_with)


def _lightgbm_leaves(classifier: Any) -> Weights:
    def field(name: str, kind: type) -> list[np.ndarray]:
        return [np.array(line.split(), dtype=kind) for line in re.findall(f"\n{name}=(.*)", text)]

    def nodes(feature: np.ndarray, *rest: np.ndarray) -> _Nodes:
        """Number the leaves after the splits. The text format writes leaf k as ~k."""
        *children, values = rest
        ends = np.full(len(values), -1)
        left, right = (np.r_[np.where(c < 0, len(feature) + ~c, c), ends] for c in children)
        return _Nodes(np.r_[feature, ends], left, right, np.r_[np.zeros(len(feature)), values])

    def reached(rows: Any) -> np.ndarray:
        return np.asarray(classifier.predict(rows, pred_leaf=True) + n_splits)

    def classifier_with(by_tree: list[np.ndarray]) -> Any:
        edited = deepcopy(classifier)
        for number, values in enumerate(by_tree):
            for leaf, value in enumerate(values[n_splits[number] :].tolist()):
                edited.booster_.set_leaf_output(number, leaf, value)
        return edited

    text = classifier.booster_.model_to_string()
    links = [field(name, int) for name in ("split_feature", "left_child", "right_child")]
    trees = list(map(nodes, *links, field("leaf_value", float)))
    n_splits = np.array([len(features) for features in links[0]])
    signs = next(iter(field("monotone_constraints", int)), ())
    return _leaves(trees, signs, reached, classifier_with)


def _catboost_leaves(classifier: Any) -> Weights | None:
    def classifier_with(values: np.ndarray) -> Any:
        # CatBoost can't modify a copy, only a model that it has fitted or read from a file.
        with TemporaryDirectory() as folder:
            classifier.save_model(path := str(Path(folder, "model.cbm")))
            edited = classifier.copy().load_model(path)
        edited.set_leaf_values(values)
        return edited

    settings = classifier.get_all_params()
    if settings.get("monotone_constraints") or settings["grow_policy"] != "SymmetricTree":
        return None
    values = classifier.get_leaf_values()
    room = np.full(len(values), np.inf)
    features = _indicators(classifier.calc_leaf_indexes, classifier.get_tree_leaf_counts())
    return Weights("leaves", values, -room, room, features, classifier_with)


def _leaves(
    trees: Sequence[_Nodes],
    signs: Iterable[int],
    reached: Callable[[Any], np.ndarray],
    classifier_with: Callable[[list[np.ndarray]], Any],
    span: tuple[float, float] = (-np.inf, np.inf),
) -> Weights:
    """Line up the nodes of all trees. `reached` gives each row's node in each tree."""
    sizes = np.array([len(tree.value) for tree in trees])
    monotone = {feature: sign for feature, sign in enumerate(signs) if sign}
    low, high = np.hstack([_monotone_room(tree, monotone) for tree in trees]).clip(*span)
    return Weights(
        "leaves",
        np.concatenate([tree.value for tree in trees]),
        low,
        high,
        _indicators(reached, sizes),
        lambda values: classifier_with(np.split(values, np.cumsum(sizes)[:-1])),
    )


def _indicators(reached: Callable[[Any], np.ndarray], sizes: np.ndarray) -> Callable[[Any], Any]:
    """Give features with a column for each node of each tree, and a 1 where a row ends."""

    def features(rows: Any) -> sparse.csr_array:
        nodes = np.reshape(reached(rows), (-1, len(sizes))).astype(np.int32)
        nodes += (np.cumsum(sizes) - sizes).astype(np.int32)
        starts = np.arange(0, nodes.size + 1, len(sizes), dtype=np.int32)
        shape = (len(nodes), int(sizes.sum()))
        return sparse.csr_array((np.ones(nodes.size), nodes.ravel(), starts), shape=shape)

    return features


def _monotone_room(tree: _Nodes, signs: dict[int, int]) -> np.ndarray:
    """Bound each leaf, so that the two sides of a split on a monotone feature keep their order.

    Neither side may pass the middle of the gap between them. A leaf's own value is always allowed.
    """
    low, high = np.repeat([[-np.inf], [np.inf]], len(tree.value), axis=1)

    def leaves_under(node: int) -> list[int]:
        if tree.left[node] < 0:
            return [node]
        sides = [leaves_under(tree.left[node]), leaves_under(tree.right[node])]
        if sign := signs.get(tree.feature[node]):
            lower, upper = sides[:: int(sign)]
            top, bottom = tree.value[lower].max(), tree.value[upper].min()
            middle = (top + bottom) / 2
            high[lower] = np.minimum(high[lower], min(middle, bottom))
            low[upper] = np.maximum(low[upper], max(middle, top))
        return sides[0] + sides[1]

    if signs:
        leaves_under(0)
    return np.array([np.minimum(low, tree.value), np.maximum(high, tree.value)])
