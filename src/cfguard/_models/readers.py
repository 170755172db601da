"""Reads a fitted classifier: its coefficients or trees, and how it takes its input."""

import json
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn import ensemble
from sklearn.compose import ColumnTransformer
from sklearn.tree import DecisionTreeClassifier

from cfguard._models.catboost_trees import CatBoostExport
from cfguard._models.nesting import library_of
from cfguard._models.parts import Cutoff
from cfguard._models.scores import tie_breaks
from cfguard._models.trees import Tree
from cfguard._tables.frames import as_frame, container_of
from cfguard._values import as_floats

# XGBoost adds up its trees in float32.
TOLERANCE = 1e-4
# These average their trees' probabilities, where others add up log-odds.
AVERAGING = (DecisionTreeClassifier, ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
_TREELITE_LESS_THAN = 2
_TREELITE_CATEGORICAL = 2
# The decision types of numeric splits whose missing values go right, and left.
_LIGHTGBM_ZERO_TO_NAN = {"4": "8", "6": "10"}


class Untranslatable(Exception):
    """The model is not of a form that a fast path can stand in for. The message says why."""


@dataclass(frozen=True)
class Reading:
    """A classifier's scores as a sum over `trees` or as `weights`, up to a constant."""

    classifier: Any
    score_method: str = "decision_function"
    score_options: dict[str, Any] = field(default_factory=dict)
    weights: np.ndarray | None = None  # (features, score columns)
    trees: tuple[Tree, ...] = ()
    precision: type = np.float64
    absent_is_missing: bool = False  # in a sparse matrix
    zero_is_missing: bool = False
    reads_codes: bool = False  # of a categorical dtype, and not its levels
    levels: dict[int, pd.Index] = field(default_factory=dict)  # of natively categorical features
    own_features: Callable[[Any], np.ndarray] | None = None  # if those are not its input's columns
    combining: str | None = None  # how the classifier itself makes features of several columns

    def scores(self, transformed: Any) -> np.ndarray:
        scores = getattr(self.classifier, self.score_method)(transformed, **self.score_options)
        return np.asarray(scores, dtype=float).reshape(len(scores), -1)

    def leads(
        self, transformed: Any, n_classes: int, favorable: int, cutoff: Cutoff | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `rivals` and `constant`: it accepts where all `scores @ rivals + constant` > 0."""
        scores = self.scores(transformed)
        if n_classes < 2 or scores.shape[1] not in ((1, 2) if n_classes == 2 else (n_classes,)):
            raise Untranslatable("it has no score for each class")
        # A single column scores the second class against a first that stays at 0.
        identity = np.eye(n_classes)[-scores.shape[1] :]
        own, others = identity[:, [favorable]], np.delete(identity, favorable, axis=1)
        if cutoff is None:
            return own - others, tie_breaks(n_classes, favorable)
        rivals = own - others.sum(axis=1, keepdims=True)
        as_log_odds = self.score_method != "predict_proba"
        if as_log_odds and cutoff.on_probability:
            probabilities = self.classifier.predict_proba(transformed)[:, favorable]
            if not np.allclose(expit(scores @ rivals)[:, 0], probabilities, atol=TOLERANCE):
                raise Untranslatable("its probability is not the logistic function of one score")
        return rivals, np.array([-cutoff.least_lead(as_log_odds)])

    def matrix(self, transformed: Any) -> np.ndarray:
        """Return the numbers that the classifier makes of its input."""
        if self.own_features is not None:
            matrix = self.own_features(transformed)
        elif sparse.issparse(transformed):
            entries = transformed.tocoo()
            matrix = np.full(entries.shape, np.nan if self.absent_is_missing else 0.0)
            matrix[entries.row, entries.col] = entries.data
        elif self.levels or container_of(transformed) != "numpy":
            frame = (
                pd.DataFrame(transformed)
                if isinstance(transformed, np.ndarray)
                else as_frame(transformed)
            )
            matrix = np.column_stack(
                [self._numbers(k, v) for k, (_, v) in enumerate(frame.items())]
            )
        else:
            matrix = np.asarray(transformed)
        matrix = np.ascontiguousarray(matrix.astype(self.precision, copy=False), dtype=float)
        return np.where(matrix == 0, np.nan, matrix) if self.zero_is_missing else matrix

    def _numbers(self, feature: int, values: pd.Series) -> np.ndarray:
        if feature in self.levels:
            codes = self.levels[feature].get_indexer(values.astype(object))
        elif isinstance(values.dtype, pd.CategoricalDtype) and self.reads_codes:
            codes = values.cat.codes.to_numpy()
        else:
            return as_floats(values)
        return np.where(codes < 0, np.nan, codes)


def read(classifier: Any, transformed: Any) -> Reading:
    library = library_of(classifier)
    if isinstance(classifier, AVERAGING):
        members = getattr(classifier, "estimators_", [classifier])
        trees = tuple(_sklearn_tree(m.tree_, m.tree_.value[:, 0] / len(members)) for m in members)
        return Reading(classifier, "predict_proba", trees=trees, precision=np.float32)
    if isinstance(classifier, ensemble.GradientBoostingClassifier):
        columns = np.eye(classifier.estimators_.shape[1]) * classifier.learning_rate
        trees = tuple(
            _sklearn_tree(member.tree_, member.tree_.value[:, 0] * columns[k])
            for (_, k), member in np.ndenumerate(classifier.estimators_)
        )
        return Reading(classifier, trees=trees, precision=np.float32)
    if isinstance(classifier, ensemble.HistGradientBoostingClassifier):
        return _read_histogram_boosting(classifier)
    if library == "xgboost" and classifier.booster != "gblinear":
        return _read_xgboost(classifier, sparse.issparse(transformed))
    if library == "lightgbm":
        return _read_lightgbm(classifier)
    if library == "catboost":
        return _read_catboost(classifier)
    if hasattr(classifier, "coef_") and hasattr(classifier, "decision_function"):
        weights = (
            classifier.coef_.toarray() if sparse.issparse(classifier.coef_) else classifier.coef_
        )
        return Reading(classifier, weights=np.atleast_2d(weights).T.astype(float))
    raise Untranslatable(
        f"a {type(classifier).__name__} is neither linear nor a known tree ensemble"
    )


def _sklearn_tree(tree: Any, scores: np.ndarray) -> Tree:
    sides = (tree.children_left, tree.children_right, tree.missing_go_to_left)
    return Tree(tree.feature, tree.threshold, *sides, scores, {})


def _read_histogram_boosting(classifier: Any) -> Reading:
    levels = {}
    model = classifier
    if classifier.is_categorical_ is not None:
        # treelite takes only integer categories, so it gets a copy that has codes for them.
        model = deepcopy(classifier)
        inner = [part for part in vars(model).values() if isinstance(part, ColumnTransformer)]
        if not inner:
            raise Untranslatable("its categories can't be read")
        encoder = inner[0].transformers_[0][1]
        seen = [pd.Index(categories, dtype=object).dropna() for categories in encoder.categories_]
        levels = dict(zip(np.flatnonzero(classifier.is_categorical_).tolist(), seen, strict=True))
        encoder.categories_ = [np.arange(len(categories)) for categories in encoder.categories_]
    return Reading(
        classifier, trees=_through_treelite("sklearn", "import_model", model), levels=levels
    )


def _read_xgboost(classifier: Any, is_sparse: bool) -> Reading:
    if not np.isnan(classifier.missing):
        raise Untranslatable("it takes another value than NaN as missing")
    booster = classifier.get_booster()
    if hasattr(classifier, "best_iteration"):
        booster = booster[: classifier.best_iteration + 1]
    dump = json.loads(booster.save_raw("json"))
    # treelite refuses the names of categories, and rows reach it as fit-time codes anyway.
    dump["learner"]["gradient_booster"].get("model", {}).pop("cats", None)
    trees = _through_treelite("frontend", "from_xgboost_json", json.dumps(dump))
    options = {"output_margin": True}
    return Reading(
        classifier,
        "predict",
        options,
        trees=trees,
        precision=np.float32,
        absent_is_missing=is_sparse,
        reads_codes=True,
    )


def _read_lightgbm(classifier: Any) -> Reading:
    booster = classifier.booster_
    as_missing = bool(booster.params.get("zero_as_missing"))
    if as_missing:
        booster = type(booster)(model_str=_with_nan_as_missing(booster.model_to_string()))
    return Reading(
        classifier,
        "predict",
        {"raw_score": True},
        trees=_through_treelite("frontend", "from_lightgbm", booster),
        reads_codes=True,
        zero_is_missing=as_missing,
    )


def _with_nan_as_missing(text: str) -> str:
    """Rewrite a LightGBM model, since treelite keeps a split's default way only for NaN."""

    def retyped(line: re.Match[str]) -> str:
        kinds = (_LIGHTGBM_ZERO_TO_NAN.get(kind, kind) for kind in line[0].split())
        return " ".join(kinds)

    text = re.sub(r"(?m)^tree_sizes=.*\n", "", text)  # optional, and about to be wrong
    return re.sub(r"(?m)(?<=^decision_type=).*", retyped, text)


def _through_treelite(module: str, importer: str, model: Any) -> tuple[Tree, ...]:
    import treelite

    try:
        return tuple(_treelite_trees(getattr(getattr(treelite, module), importer)(model)))
    except (treelite.TreeliteError, NotImplementedError) as error:
        raise Untranslatable(f"its trees can't be read: {error}") from error


def _treelite_trees(model: Any) -> Iterator[Tree]:
    columns = model.get_header_accessor().get_field("class_id")
    if (columns < 0).any():
        raise Untranslatable("its leaves hold vectors")
    for number, column in enumerate(columns):
        get = model.get_tree_accessor(number).get_field
        threshold = get("threshold").astype(float)
        below = np.nextafter(threshold, -np.inf)
        categories = {
            int(node): (
                get("category_list")[
                    get("category_list_begin")[node] : get("category_list_end")[node]
                ].astype(int),
                not get("category_list_right_child")[node],
            )
            for node in np.flatnonzero(get("node_type") == _TREELITE_CATEGORICAL)
        }
        yield Tree(
            get("split_index").copy(),
            np.where(get("cmp") == _TREELITE_LESS_THAN, below, threshold),
            get("cleft").copy(),
            get("cright").copy(),
            get("default_left").copy(),
            get("leaf_value")[:, None] * np.eye(columns.max() + 1)[column],
            categories,
        )


def _read_catboost(classifier: Any) -> Reading:
    exported = CatBoostExport(classifier)
    if obstacle := exported.obstacle:
        raise Untranslatable(obstacle)
    combining = "CatBoost combines cat_features with other columns unless max_ctr_complexity=1"
    return Reading(
        classifier,
        "predict",
        {"prediction_type": "RawFormulaVal"},
        trees=tuple(exported.trees()),
        precision=np.float32,
        own_features=exported.features(),
        combining=combining if exported.combines_columns else None,
    )
