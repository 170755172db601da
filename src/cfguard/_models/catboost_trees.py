"""CatBoost's trees, read from its JSON export.

Their features are the model's numeric columns, then one 0/1 feature for each split on categories.
CatBoost decides those by hashes and statistics of its own, so it is asked for their outcomes.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cfguard._models.trees import Tree
from cfguard._tables.frames import as_frame
from cfguard._values import as_floats

Json = dict[str, Any]


def export(model: Any) -> Json:
    """Return all that a fitted model decides by, without the record of its training."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        document: Json = json.loads(path.read_bytes())
    del document["model_info"]
    return document


@dataclass(frozen=True)
class CatBoostFeatures:
    """Turns a model's input into the features of its trees."""

    model: Any
    numeric: list[int]  # positions in the input
    # For each split on categories: a tree that has it, and its bit in that tree's leaf numbers.
    witnesses: np.ndarray

    def __call__(self, rows: Any) -> np.ndarray:
        dense = rows.toarray() if sparse.issparse(rows) else rows
        frame = pd.DataFrame(dense) if isinstance(dense, np.ndarray) else as_frame(dense)
        features = [as_floats(frame.iloc[:, position]) for position in self.numeric]
        if len(self.witnesses):
            trees, bits = self.witnesses.T
            leaves = self.model.calc_leaf_indexes(rows, ntree_end=int(trees.max()) + 1)
            features.append(leaves[:, trees] >> bits & 1)
        return np.column_stack(features)


class CatBoostExport:
    def __init__(self, model: Any) -> None:
        self._model, self._document = model, export(model)
        self._info = self._document["features_info"]
        self._numeric = self._info.get("float_features", [])

    @property
    def obstacle(self) -> str | None:
        """Why the trees can't be read, if they can't."""
        if self._info.get("text_features") or self._info.get("embedding_features"):
            return "it has text or embedding features"
        # The leaf of such a tree shows only the splits on the way to it.
        if any(map(_splits_on_categories, self._document.get("trees", ()))):
            return "it splits on cat_features, and its grow_policy is not 'SymmetricTree'"
        return None

    @property
    def combines_columns(self) -> bool:
        return any(len(statistic["elements"]) > 1 for statistic in self._info.get("ctrs", ()))

    def features(self) -> CatBoostFeatures:
        numeric = [feature["flat_feature_index"] for feature in self._numeric]
        return CatBoostFeatures(self._model, numeric, np.array(list(self._witnesses.values())))

    def trees(self) -> Iterator[Tree]:
        """Yield the trees. The bias is left out, as every model's constant is."""
        yield from map(self._oblivious, self._document.get("oblivious_trees", ()))
        yield from map(self._nested, self._document.get("trees", ()))

    @cached_property
    def _witnesses(self) -> dict[int, tuple[int, int]]:
        witnesses: dict[int, tuple[int, int]] = {}
        for number, tree in enumerate(self._document.get("oblivious_trees", ())):
            for bit, split in enumerate(tree["splits"] or ()):
                if not _is_numeric(split):
                    witnesses.setdefault(split["split_index"], (number, bit))
        return witnesses

    @cached_property
    def _feature_of(self) -> dict[int, int]:
        return {split: k for k, split in enumerate(self._witnesses, len(self._numeric))}

    def _rule(self, split: Json | None) -> tuple[int, float, bool]:
        """Return a split's feature, its threshold, and whether NaN goes left."""
        if split is None:
            return -1, 0.0, False
        if not _is_numeric(split):
            return self._feature_of[split["split_index"]], 0.5, True
        feature = split["float_feature_index"]
        missing_left = self._numeric[feature]["nan_value_treatment"] != "AsTrue"
        return feature, float(np.float32(split["border"])), missing_left

    def _oblivious(self, tree: Json) -> Tree:
        """Lay the nodes out as a heap. The root is the last split, a leaf's highest bit."""
        splits = tree["splits"] or []
        n_leaves = 2 ** len(splits)
        by_depth = np.array([self._rule(split) for split in (*reversed(splits), None)])
        rules = by_depth.repeat(2 ** np.arange(len(by_depth)), axis=0)
        leaves = np.reshape(tree["leaf_values"], (n_leaves, -1))
        scores = np.vstack([np.zeros_like(leaves[1:]), leaves])
        return self._tree(rules, 2 * np.arange(len(rules)) + 1, scores)

    def _nested(self, root: Json) -> Tree:
        nodes, first_child = [root], []
        for node in nodes:  # the list grows, level by level
            first_child.append(len(nodes))
            if "split" in node:
                nodes += [node["left"], node["right"]]
        rules = np.array([self._rule(node.get("split")) for node in nodes])
        scores = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
        for number, node in enumerate(nodes):
            scores[number] = node.get("value", 0)
        return self._tree(rules, np.array(first_child), scores)

    def _tree(self, rules: np.ndarray, first_child: np.ndarray, scores: np.ndarray) -> Tree:
        feature, threshold, missing_left = rules.T
        left, right = (np.where(feature < 0, -1, first_child + side) for side in (0, 1))
        scale = self._document["scale_and_bias"][0]
        return Tree(
            feature.astype(int), threshold, left, right, missing_left > 0, scores * scale, {}
        )


def _is_numeric(split: Json) -> bool:
    return bool(split["split_type"] == "FloatFeature")


def _splits_on_categories(node: Json) -> bool:
    if "split" not in node:
        return False
    children = node["left"], node["right"]
    return not _is_numeric(node["split"]) or any(map(_splits_on_categories, children))
